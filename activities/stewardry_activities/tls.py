"""The TLS settings that all of a worker's HTTP clients share."""

from functools import cache
from ssl import SSLContext

import httpx2


@cache
def shared_context() -> SSLContext:
    """Loading the system's certificates blocks for a tenth of a second, too long to do on every reconnection."""
    return httpx2.create_ssl_context()
