"""Keeping the activities of `stewardry run` alive in Temporal while a debugger has its process stopped.

A debugger may stop every thread, so the heartbeats then come from a second process. That ends with the first, so a
command that is killed is noticed as soon as ever.
"""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from stewardry.settings import Settings
from stewardry_activities import debugger

_TELL_EVERY = 0.5


@asynccontextmanager
async def debugging(settings: Settings) -> AsyncIterator[Interceptor]:
    """Allow for debuggers, and yield the interceptor that tells the second process which activities are running."""
    command = [sys.executable, "-m", f"{__package__}.stand_by", settings.temporal_address or ""]
    process = await asyncio.create_subprocess_exec(*command, stdin=asyncio.subprocess.PIPE, start_new_session=True)
    assert process.stdin is not None
    running = _Running(process.stdin)
    telling = asyncio.create_task(running.keep_telling())
    try:
        with debugger.allowed():
            yield running
    finally:
        telling.cancel()
        process.stdin.close()
        await process.wait()


class _Running(Interceptor):
    def __init__(self, pipe: asyncio.StreamWriter) -> None:
        self._pipe = pipe
        self.tokens: set[str] = set()

    def tell(self) -> None:
        if not self._pipe.is_closing():
            self._pipe.write(f"{' '.join(self.tokens)}\n".encode())

    async def keep_telling(self) -> None:
        while True:
            self.tell()
            await asyncio.sleep(_TELL_EVERY)

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Noting(next, self)


class _Noting(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, running: _Running) -> None:
        super().__init__(next)
        self._running = running

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        self._running.tokens.add(token := activity.info().task_token.hex())
        self._running.tell()
        try:
            return await super().execute_activity(input)
        finally:
            self._running.tokens.discard(token)
