"""Noticing that the worker's event loop was blocked, and by which tool."""

import asyncio
import logging
import time
import types
from collections.abc import Awaitable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from stewardry_activities import debugger

Value = TypeVar("Value")

FROZEN_AFTER = 8.0
"""Seconds of blocking after which Temporal may have taken the worker for dead."""
_WORTH_LOGGING = 1.0
_TICK = 0.25
_log = logging.getLogger("stewardry.tools")


@dataclass(eq=False)
class Watched:
    """A call to a Python tool."""

    tool: str
    on_loop: bool
    """Whether the tool is `async`. One that is not runs in a thread, and blocks only by holding the GIL."""
    blocked: float = 0.0
    """The longest that it has kept the event loop from running."""
    suspected: float = 0.0
    """The longest that the event loop has stood still during it, with no other cause known."""


class BlockingMonitor:
    def __init__(self) -> None:
        self._calls: set[Watched] = set()
        self._ticked = 0.0
        self._timer: asyncio.TimerHandle | None = None

    @contextmanager
    def watching(self, call: Watched) -> Iterator[None]:
        if self._timer is None:
            self._ticked = time.monotonic()
            self._timer = asyncio.get_running_loop().call_later(_TICK, self._tick)
        self._calls.add(call)
        try:
            yield
        finally:
            self._look()
            self._calls.discard(call)

    @types.coroutine
    def timed(self, call: Watched, work: Awaitable[Value]) -> Generator[Any, Any, Value]:
        """Await some work, and hold against the call each stretch in which it does not yield to the event loop."""
        steps, outcome = work.__await__(), None
        while True:
            began = time.monotonic()
            try:
                waits_for = steps.send(None) if outcome is None else steps.throw(outcome)
            except StopIteration as end:
                value: Value = end.value
                return value
            finally:
                self._blocked_by(call, time.monotonic() - began)
            try:
                outcome = yield waits_for
            except BaseException as error:
                outcome = error

    def _blocked_by(self, call: Watched, seconds: float) -> None:
        if call.on_loop and seconds >= _WORTH_LOGGING and not debugger.is_loaded():
            call.blocked, self._ticked = max(call.blocked, seconds), time.monotonic()
            remedy = "Await what it waits for, or make it a plain `def`, which runs in a thread."
            _log.warning("The tool %s blocked the event loop for %.1f s. %s", call.tool, seconds, remedy)

    def _tick(self) -> None:
        self._look()
        self._timer = asyncio.get_running_loop().call_later(_TICK, self._tick) if self._calls else None

    def _look(self) -> None:
        late, self._ticked = time.monotonic() - self._ticked, time.monotonic()
        if late < _WORTH_LOGGING + _TICK or not self._calls or debugger.is_loaded():
            return
        suspects = [call for call in self._calls if not call.on_loop] or self._calls
        for call in suspects:
            call.suspected = max(call.suspected, late)
        tools = " or ".join(sorted({call.tool for call in suspects}))
        _log.warning("The event loop was blocked for %.1f s, perhaps by the tool %s.", late, tools)


class LoopLag:
    """Measures how long the event loop stands still, while it is entered."""

    def __enter__(self) -> "LoopLag":
        self._longest, self._ticked = 0.0, time.monotonic()
        self._tick()
        return self

    def __exit__(self, *error: object) -> None:
        self._timer.cancel()

    @property
    def longest(self) -> float:
        return max(self._longest, time.monotonic() - self._ticked)

    def _tick(self) -> None:
        self._longest, self._ticked = self.longest, time.monotonic()
        self._timer = asyncio.get_running_loop().call_later(_TICK, self._tick)
