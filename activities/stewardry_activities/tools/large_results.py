"""Taking in large results one at a time, so that a worker's memory does not grow with how many come at once.

A large answer waits in a temporary file. A read then has the turn from parsing it until it is stored.
"""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from stewardry.records.large_values import LARGE
from stewardry.records.values import Json
from stewardry_activities.tools.call_timer import CallTimer

_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()
_scope: ContextVar["Turn"] = ContextVar("scope")


@dataclass(frozen=True)
class Unparsed:
    """A large answer that has arrived whole."""

    value: Callable[[], Json]
    """Parses it, off the event loop, and returns or raises what `ToolSource.call` would have."""


class Spool:
    """The first `limit` bytes of an answer: in memory while they are few, and then in a temporary file."""

    def __init__(self, limit: int) -> None:
        self._file, self._limit = tempfile.SpooledTemporaryFile(LARGE), limit  # noqa: SIM115
        self.size = 0
        """Of all that it was given."""

    def __del__(self) -> None:
        self._file.close()

    def add(self, chunk: bytes) -> None:
        self._file.write(chunk[: max(0, self._limit - self.size)])
        self.size += len(chunk)

    def read(self, most: int = -1) -> bytes:
        self._file.seek(0)
        content = self._file.read(most)
        self._file.seek(0, 2)
        return content


@dataclass
class Turn:
    until: AsyncExitStack | None
    """What gives the turn back. None once it is taken, or if it is not wanted."""
    waited_ms: int = 0
    """How long it took to get, which is none of a task's active time."""


@asynccontextmanager
async def holding_turn(*, wanted: bool = True) -> AsyncIterator[Turn]:
    """Keep the turn, if something inside takes it, until the end of the block."""
    async with AsyncExitStack() as stack:
        token = _scope.set(turn := Turn(stack if wanted else None))
        stack.callback(_scope.reset, token)
        yield turn


async def take_turn() -> None:
    """Wait for the turn, inside `holding_turn`. A write never waits, since its outcome is owed at once."""
    CallTimer.current().stop()  # That wait is no fault of the tool.
    if (turn := _scope.get(None)) and (stack := turn.until):
        turn.until, began = None, time.monotonic()
        await stack.enter_async_context(_turns.setdefault(asyncio.get_running_loop(), asyncio.Lock()))
        turn.waited_ms = round((time.monotonic() - began) * 1000)
