"""The timeout of one attempt at a call."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from stewardry_activities import debugger

Value = TypeVar("Value")

_STRETCH = 0.5
"""Seconds between two looks at the clock."""
_LATE = 0.25
"""A look that comes this much too late shows that the event loop was blocked."""
_MOST_BLOCKED = 60.0
"""Seconds of blocking that are left out, so that a call also times out on a worker that is never well."""
_current: ContextVar["CallTimer"] = ContextVar("call_timer")


class CallTimer:
    """Counts the time that a tool takes, which leaves out time in which the timer is held or the event loop blocked.

    An answer that came while the loop was blocked has yet to be read, and is not late.
    """

    def __init__(self, timeout: float, cap: float = 0.0) -> None:
        """`cap` is the time in all beyond which `restart` does not extend the call."""
        self._timeout, self._cap = timeout, max(timeout, cap)
        self._counted, self._limit = 0.0, timeout
        self._holds, self._excused = 0, False
        self.expired = False
        self.on_expiry: Callable[[], None] = lambda: None
        self._began = self._restarted = time.monotonic()

    @staticmethod
    def current() -> "CallTimer":
        """The timer of the call that is running. Outside one, a timer that nothing waits on."""
        return _current.get(None) or CallTimer(0)

    @property
    def capped(self) -> bool:
        """Whether restarts have taken the call as far as they can."""
        return self._timeout < self._cap <= self._limit

    @property
    def seen_at_work(self) -> float:
        """How many seconds after its start the call was last restarted."""
        return self._restarted - self._began

    def restart(self) -> None:
        """Give the call its whole timeout again, as far as the cap allows."""
        self._restarted = time.monotonic()
        self._limit = min(self._counted + _STRETCH + self._timeout, self._cap)

    def stop(self) -> None:
        """Count no more: the tool has answered."""
        self._holds, self._excused = self._holds + 1, True

    @contextmanager
    def held(self) -> Iterator[None]:
        """Count none of the time inside the block."""
        self.stop()
        try:
            yield
        finally:
            self._holds -= 1

    def start(
        self,
        call: Coroutine[Any, Any, Value],
        spawn: Callable[[Coroutine[Any, Any, Value]], asyncio.Task[Value]] = asyncio.create_task,
    ) -> asyncio.Task[Value]:
        """Run a call in a task of its own, for which this is the `current` timer."""
        token = _current.set(self)
        try:
            return spawn(call)
        finally:
            _current.reset(token)

    async def wait(self, call: asyncio.Future[Any]) -> bool:
        """Wait until a call ends or its time is up, and return whether it has ended. It is left running."""
        blocked = 0.0
        while not call.done() and self._counted < self._limit:
            began, self._excused = time.monotonic(), self._holds > 0 or debugger.is_stopped()
            stretch = _STRETCH if self._excused else min(self._limit - self._counted, _STRETCH)
            await asyncio.wait([call], timeout=stretch)
            if self._excused:
                continue
            took = time.monotonic() - began
            blocked += took if took >= stretch + _LATE else 0
            if took < stretch + _LATE or (blocked > _MOST_BLOCKED and not debugger.is_loaded()):
                self._counted += max(took, stretch)
        self.expired = not call.done()
        if self.expired:
            self.on_expiry()
        return call.done()

    async def run(self, call: Coroutine[Any, Any, Value]) -> Value:
        """Return a call's value. Once its time is up, cancel it and raise `TimeoutError`."""
        running = self.start(call)
        try:
            if await self.wait(running):
                return running.result()
            raise TimeoutError
        finally:
            if running.cancel():
                await asyncio.wait([running])
