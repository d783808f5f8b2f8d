"""Keeping a call that kills or freezes its worker from doing so again.

Nothing says which call a worker died of, so it counts against each that was under way. From then on such a call, if it
is to a Python tool, runs in a process of its own. There the others end as usual, and the one at fault is found out.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, fields
from typing import Any
from uuid import uuid4

from stewardry.records.calls import Call
from stewardry.store import failures
from stewardry.store.failures import Crashes, Place
from stewardry_activities.retries import LISTEN_FOR_LATE_OUTCOME, MAX_CRASHES, try_again
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools.python.blocking import FROZEN_AFTER, LoopLag, Watched
from stewardry_activities.tools.python.runners import IsolatedRunner, WatchedRunner
from stewardry_activities.tools.python.source import PythonSource
from stewardry_activities.tools.runner import ToolRunner

_STUCK_AFTER = 2.0
"""Seconds of silence from which a process whose call has timed out counts as frozen, and not as waiting."""


@asynccontextmanager
async def counting_crashes(ctx: TaskContext, place: Place) -> AsyncIterator[Crashes]:
    """Yield the crashes at a call or a step, including any that ended the activity's last attempt.

    Heartbeats also time out when Temporal is down or overloaded. So each attempt but the first is noted as it begins,
    and takes its note back if it ends on a worker that never froze. A timeout counts only while the note stands.
    """
    attempt, database = ctx.attempt, ctx.database
    crashes = await database.write(failures.begin, place, attempt.id, attempt.number, timed_out=attempt.timed_out)
    with LoopLag() as lag:
        try:
            yield crashes
        finally:
            if lag.longest < FROZEN_AFTER:
                await database.change(failures.survived, place, attempt.id, attempt.number)


@dataclass
class CrashGuard:
    ctx: TaskContext
    call: Call
    crashes: Crashes

    @classmethod
    @asynccontextmanager
    async def of(cls, ctx: TaskContext, call: Call, *, tried_before: bool) -> AsyncIterator["CrashGuard"]:
        """The guard of a call, for one attempt of its activity."""
        if not tried_before and ctx.attempt.number == 1:
            yield cls(ctx, call, Crashes())
            return
        async with counting_crashes(ctx, (ctx.key, call.step, call.position)) as crashes:
            await ctx.runtime.quarantine.refresh()
            yield cls(ctx, call, crashes)

    @property
    def objection(self) -> str | None:
        """Why the call is not to be run again until a person has looked."""
        if self.crashes.in_activity < MAX_CRASHES:
            return None
        return (
            f"The process that ran this call to {self.call.tool} died or froze {self.crashes.in_activity} times, "
            "so the call is the likely cause."
        )

    @asynccontextmanager
    async def around(self, runner: ToolRunner) -> AsyncIterator[ToolRunner]:
        """Yield the runner for one try, and count it if that crashes. Raises `Unsent`."""
        runtime, source, tool = self.ctx.runtime, runner.source, runner.tool
        if not isinstance(source, PythonSource):
            yield runner
            return
        parts: dict[str, Any] = {field.name: getattr(runner, field.name) for field in fields(ToolRunner)}
        if source.code and (self.crashes.ever or runtime.quarantine.has(self.ctx.task.agent, tool.name)):
            code, grace = source.code, LISTEN_FOR_LATE_OUTCOME * tool.writes
            async with runtime.tool_processes.one(code, tool.name, self.ctx.deployed.secrets.out_of, grace) as process:
                yield IsolatedRunner(**parts, process=process)
                crashed = process.died or process.silence > _STUCK_AFTER
                guilty = crashed or process.longest_silence > FROZEN_AFTER
            if crashed:
                await self._count(uuid4().hex)
            if guilty:
                await runtime.quarantine.add(self.ctx.task.agent, tool.name)
            return
        watched = Watched(tool.name, on_loop=source.is_async(runner.listed.name))
        yield WatchedRunner(**parts, monitor=runtime.blocking, watched=watched)
        if watched.blocked > FROZEN_AFTER:
            await runtime.quarantine.add(self.ctx.task.agent, tool.name)
        if max(watched.blocked, watched.suspected) > FROZEN_AFTER and not tool.writes:
            await self._count(str(self.ctx.attempt.number))
            raise try_again("the worker froze", 0.1)

    async def _count(self, crashed_attempt: str) -> None:
        ctx, place = self.ctx, (self.ctx.key, self.call.step, self.call.position)
        self.crashes = await ctx.database.write(failures.crashed, place, ctx.attempt.id, crashed_attempt)
