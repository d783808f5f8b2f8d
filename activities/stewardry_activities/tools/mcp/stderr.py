"""Passing on what an MCP server's program writes to its standard error, without the secrets that it was given."""

import asyncio
import os
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import TextIO

from stewardry_activities.credentials.seen import SEEN

_LONGEST_LINE = 1_000_000
_DRAIN_SECONDS = 1.0
"""Seconds to wait for the end of the output. A process that the program left behind may hold the pipe open."""


@asynccontextmanager
async def redacted_stderr(redacted: Callable[[str], str]) -> AsyncIterator[TextIO]:
    """Yield a pipe for the program's standard error. Each line is redacted and copied to this process's own."""
    reading, writing = os.pipe()
    copying = threading.Thread(target=_copy, args=(reading, redacted), daemon=True)
    copying.start()
    try:
        with os.fdopen(writing, "w") as pipe:
            yield pipe
    finally:
        await asyncio.to_thread(copying.join, _DRAIN_SECONDS)


def _copy(descriptor: int, redacted: Callable[[str], str]) -> None:
    with os.fdopen(descriptor, errors="replace") as pipe:
        while line := pipe.readline(_LONGEST_LINE):
            with suppress(OSError, ValueError):  # If nobody read on, the program would block.
                sys.stderr.write(SEEN.out_of(redacted(line)))
