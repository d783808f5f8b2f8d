"""One attempt at a write: claim it in the ledger, tell Temporal, send it, and record how it ended."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from uuid import UUID, uuid4

from temporalio import activity

from stewardry.errors import Unavailable
from stewardry.records.calls import SEND_WINDOW, Settlement, sameness
from stewardry.records.checkpoints import Sent
from stewardry.records.defaults import with_defaults
from stewardry.records.events import WriteClaimed
from stewardry.records.values import JsonObject
from stewardry.store import earlier_writes, late_outcomes, ledger, sweeps, tasks
from stewardry.store.database import Session
from stewardry.temporal import commands, protocol
from stewardry_activities.attempt import Stopwatch, halted, handover
from stewardry_activities.checkpoints import JournalCheck
from stewardry_activities.gate import inputs
from stewardry_activities.gate.authorization import Authorization, Barred
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools.runner import ToolRunner, timed_out
from stewardry_activities.tools.source import Unsent
from stewardry_policies import recovery

LISTEN_FOR_LATE_OUTCOME = 300.0
"""Seconds for which a write that has timed out is left running, so that its outcome can still be recorded."""
_WAIT_FOR_SWEEP = 300.0


@dataclass(frozen=True)
class WriteAttempt:
    ctx: TaskContext
    authorization: Authorization
    journal_check: JournalCheck
    bound: ToolRunner
    write: WriteClaimed
    resend: bool
    key_expires: float
    """On the monotonic clock."""

    @property
    def _arguments(self) -> JsonObject:
        """With the defaults that apply, which are not sent."""
        return with_defaults(self.bound.tool, self.write.arguments)

    async def run(self) -> Settlement | None:
        """None if it did not get its claim, and the ledger and the gate must be asked again."""
        sent = await self._for_temporal()
        if (send_by := await self._claim(sent.claim)) is None:
            return None
        stopwatch, timeout = Stopwatch(), self.bound.tool.timeout
        context = self.ctx.context(self.authorization.call, self.authorization.standing.approvers)
        if unsent := await self.journal_check.announce(sent):
            self.journal_check.settle(sent.claim, unsent.outcome)
            await self._settle(unsent, 0)
            return unsent
        sending = self.ctx.runtime.detach(self.bound.send(self.write.arguments, context, send_by, resend=self.resend))
        await asyncio.wait([sending], timeout=timeout.total_seconds())
        overdue = not sending.done()
        settlement = timed_out(timeout) if overdue else sending.result()
        self.journal_check.settle(sent.claim, settlement.outcome)
        await self._settle(settlement, stopwatch.ms)
        if overdue:
            self.ctx.runtime.detach(self._record_late(sending))
        return settlement

    async def _for_temporal(self) -> Sent:
        ctx, write = self.ctx, self.write
        tools = [version.tools[write.tool] for _, version in inputs.policies(ctx, write.tool)]
        return Sent(
            **write.model_dump(include={"step", "position", "tool", "idempotency_key", "undoes"}),
            claim=uuid4(),
            at=datetime.now(UTC),
            digest=sameness(write.tool, self._arguments),
            counts=await ctx.database.read(earlier_writes.digest_of, tools, self._arguments, ctx.user.get("id")),
        )

    async def _claim(self, token: UUID) -> float | None:
        """By when it must be sent, on the monotonic clock."""
        ctx, call, write, tries = self.ctx, self.authorization.call, self.write, []
        contested = inputs.depends_on_other_tasks(ctx, call)
        still_allowed = partial(self.authorization.still_allowed, write.basis) if contested else None

        async def claiming(sql: Session) -> ledger.Claim:
            tries.append(time.monotonic())
            await self.journal_check.verify(sql)
            return await ledger.claim(sql, ctx.key, token, write, self._arguments, still_allowed)

        match claim := await ctx.database.write(claiming):
            case "claimed" | "claimed_before":
                # Time spent waiting for Postgres does not count, unless the claim may have been visible all that while.
                return min(tries[-1 if claim == "claimed" else 0] + SEND_WINDOW.total_seconds(), self.key_expires)
            case "ending":
                raise Barred(handover(ctx.key, write.step, "The task was ending, so this write was not sent."))
            case "halted":
                raise Barred(halted(ctx.key, write.step, (await ctx.database.read(tasks.row, ctx.key)).halt, call))
            case "taken":  # Its owner may be alive. Give it time to record its outcome.
                await asyncio.sleep(SEND_WINDOW.total_seconds())
            case "unswept":
                await self._wait_for_sweep()
        return None

    async def _wait_for_sweep(self) -> None:
        give_up = time.monotonic() + _WAIT_FOR_SWEEP
        while await self.ctx.database.read(sweeps.pending):
            if time.monotonic() > give_up:
                raise Unsent("Postgres may have been restored, and has yet to be held against Temporal")
            await asyncio.sleep(0.2)

    async def _record_late(self, sending: asyncio.Task[Settlement]) -> None:
        try:
            settlement = await asyncio.wait_for(sending, LISTEN_FOR_LATE_OUTCOME)
        except TimeoutError:
            return
        await self._settle(settlement, 0, late=True)

    async def _settle(self, settlement: Settlement, latency_ms: int, *, late: bool = False) -> None:
        """Record an outcome. If anyone has been asked about the write meanwhile, put their item right."""
        ctx, write = self.ctx, self.write

        async def settling(sql: Session) -> bool:
            overtaken = await ledger.settle(sql, ctx.key, write, settlement, latency_ms) or late
            if not (overtaken or write.attempt > 1):
                return False
            if not (attempts := await ledger.attempts(sql, ctx.key, self.authorization.call)):
                return False  # A restore has taken them.
            answer = await late_outcomes.answer_on(sql, ctx.key, attempts[-1])
            if reason := recovery.surprise(self.bound.tool, attempts, answer):
                await late_outcomes.report(sql, ctx.key, attempts[-1], reason)
            return overtaken and await late_outcomes.close_settled(sql, ctx.key, attempts)

        if await ctx.database.write(settling):
            with suppress(Unavailable):  # The watchdog then wakes it.
                await commands.signal_each(activity.client(), protocol.WAKE, [(ctx.task.id, {})])
