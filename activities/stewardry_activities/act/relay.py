"""Carrying answers to a call that lives on this worker's connection, and its questions and its end to the journal."""

import asyncio
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from uuid import uuid4

from stewardry.records.calls import Call, Result, Settlement
from stewardry.records.continuations import Continuation
from stewardry.store import continuations
from stewardry.tools import ToolContext
from stewardry_activities.act import attachments, questions
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools import large_results
from stewardry_activities.tools.runner import ToolRunner

LEASE = timedelta(seconds=15)
"""A worker that has said nothing of a held call for this long has lost it."""
MAX_LOSSES = 3
_RENEW_AFTER = timedelta(seconds=2)


@dataclass(frozen=True)
class ServerCall:
    """A call that its server has taken on."""

    ctx: TaskContext
    call: Call
    runner: ToolRunner | None
    """None if the agent no longer has the tool."""
    context: ToolContext
    resend: bool

    async def poll(self, continuation: Continuation) -> Settlement:
        if self.runner is None:
            return Settlement(outcome="unsent", result=Result.unavailable("the agent no longer has the tool"))
        runner = replace(self.runner, continuation=continuation)
        return await runner.poll(self.call.arguments, self.context, resend=self.resend)

    @staticmethod
    def lost() -> Settlement:
        return Settlement(
            outcome="unknown", result=Result.unavailable("the worker that held the call's connection stopped")
        )

    async def end(self, known: Continuation, settlement: Settlement) -> bool:
        """Store how the call has ended. False if the look has only failed, and says nothing of the call."""
        if settlement.outcome == "unsent" or settlement.passing:
            return False
        result, lost = questions.with_what_was_asked(settlement.result, known), settlement.outcome == "unknown"
        if lost and self.call.writes:
            result = settlement.result
        elif lost and known.losses < MAX_LOSSES:
            again = Continuation(id=uuid4().hex, asked=known.asked, rounds=known.rounds, losses=known.losses + 1)
            result = Result(status="pending", continuation=again)
        settlement = settlement.model_copy(update={"result": result, "abandoned": lost})
        settlement = await attachments.stored_in(self.ctx, self.call, settlement)
        await self.ctx.database.write(continuations.end, self.ctx.key, self.call, known, settlement)
        return True


class Relay:
    def __init__(self, at_server: ServerCall, continuation: Continuation) -> None:
        self._at_server, self._known = at_server, continuation
        self._database, self._place = at_server.ctx.database, (at_server.ctx.key, at_server.call)

    async def run(self) -> None:
        """Look after the call until it ends. If nothing waits for it any more, it is cancelled."""
        async with large_results.holding_turn(wanted=False):
            going = await self._step()
            while going:
                await asyncio.sleep(min(self._known.poll, LEASE.total_seconds() / 3))
                going = await self._step()

    async def _step(self) -> bool:
        stored = await self._database.read(continuations.stored, *self._place)
        if stored.continuation is None or stored.continuation.id != self._known.id:
            taken_over = stored.continuation is not None and stored.continuation.task == self._known.task
            task = None if taken_over else self._known.task
            await self._at_server.poll(self._known.model_copy(update={"task": task, "unwanted": True}))
            return False
        self._known = known = stored.continuation
        settlement = await self._at_server.poll(known)
        if (latest := settlement.result.continuation) is None and await self._at_server.end(known, settlement):
            return False
        await self._store(latest or known, stored.now)
        return True

    async def _store(self, latest: Continuation, now: datetime) -> None:
        """Store what is new, and renew the lease. The answers are left alone, since `act` writes those."""
        known = self._known
        news = {name: getattr(latest, name) for name in ("questions", "task", "delivered", "poll")}
        if known.model_copy(update=news) != known or now - (known.heard_at or now) > _RENEW_AFTER:
            news["heard_at"] = now
            await self._database.write(
                continuations.change, *self._place, known, lambda was: was.model_copy(update=news)
            )
