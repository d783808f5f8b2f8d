"""What all of a worker's HTTP clients share."""

import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cache
from ssl import SSLContext

import httpx2

NEVER_ARRIVED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)
BAD_CREDENTIALS = (401, 403, 407)


@cache
def tls() -> SSLContext:
    """Return the TLS context that all clients share.

    Loading the system's certificates blocks for a tenth of a second, too long to do on every reconnection.
    """
    return httpx2.create_ssl_context()


def tool_client(auth: httpx2.Auth | None = None) -> httpx2.AsyncClient:
    """Make an HTTP client for tools. Calls have deadlines of their own, so it has only one for connecting."""
    # An idle connection that the server closes just as a write goes out would make an unknown outcome.
    limits = httpx2.Limits(max_connections=None, keepalive_expiry=2)
    return httpx2.AsyncClient(timeout=httpx2.Timeout(None, connect=10), limits=limits, verify=tls(), auth=auth)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the `Retry-After` header in seconds from now, or None if there is no readable one."""
    header = headers.get("retry-after", "")
    with suppress(ValueError):
        return float(header) if header[:1].isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
    return None
