"""One attempt at a write: claim it in the ledger, tell Temporal, send it, and record how it ended."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Literal
from uuid import UUID, uuid4

from temporalio import activity

from stewardry.errors import Unavailable
from stewardry.items import Handover
from stewardry.records.argument_defaults import with_defaults
from stewardry.records.calls import SEND_WINDOW, Attempt, Basis, Settlement, sameness
from stewardry.records.checkpoints import Sent
from stewardry.records.events import WriteClaimed
from stewardry.store import earlier_writes, late_outcomes, ledger, sweeps, tasks
from stewardry.store.session import Session
from stewardry.temporal import commands, protocol
from stewardry_activities.act import attachments
from stewardry_activities.act.execution import Execution
from stewardry_activities.gate import inputs
from stewardry_activities.retries import LISTEN_FOR_LATE_OUTCOME, Stopwatch
from stewardry_activities.tools.runner import ToolRunner
from stewardry_activities.tools.source import Unsent
from stewardry_policies import recovery

_WAIT_FOR_FILES = 1.0
_WAIT_FOR_SWEEP = 300.0


class WriteAttempt:
    def __init__(
        self, execution: Execution, runner: ToolRunner, basis: Basis, earlier: Sequence[Attempt], key_expires: float
    ) -> None:
        """`key_expires` is on the monotonic clock."""
        self._execution, self._ctx, self._runner = execution, execution.ctx, runner
        self._resend, self._key_expires = recovery.is_resend(earlier), key_expires
        self._overdue: asyncio.Task[Settlement] | None = None
        call, context = execution.call, execution.tool_context
        self._arguments = with_defaults(runner.tool, call.arguments)
        """With the defaults that apply, which are not sent."""
        self._write = WriteClaimed(
            step=call.step,
            position=call.position,
            tool=call.tool,
            attempt=len(earlier) + 1,
            arguments=call.arguments,
            idempotency_key=context.idempotency_key,
            basis=basis,
            approvers=list(context.approvers),
            undoes=call.undoes,
        )

    async def run(self) -> Settlement | Handover | None:
        """How the attempt ended, or the handover that kept it from being made. None: the ledger has changed."""
        async with self._execution.guard.around(self._runner) as self._runner:
            return await self._run()

    async def _run(self) -> Settlement | Handover | None:
        journal, sent = self._ctx.attempt.journal, await self._for_temporal()
        send_by = await self._claim(sent.claim)
        if not isinstance(send_by, float):
            return send_by
        stopwatch = Stopwatch()
        settlement = await journal.announce(sent) or await self._send(send_by)
        journal.settle(sent.claim, settlement.outcome)
        settlement = await self._settle_with_files(settlement, stopwatch.ms)
        if self._overdue:
            self._ctx.runtime.detach(self._record_late(self._overdue))
        return settlement

    async def _for_temporal(self) -> Sent:
        ctx, write = self._ctx, self._write
        tools = [version.tools[write.tool] for _, version in inputs.policies(ctx, write.tool)]
        return Sent(
            **write.model_dump(include={"step", "position", "tool", "idempotency_key", "undoes"}),
            claim=uuid4(),
            at=datetime.now(UTC),
            digest=sameness(write.tool, self._arguments),
            counts=await ctx.database.read(earlier_writes.digest_of, tools, self._arguments, ctx.user.get("id")),
        )

    async def _claim(self, token: UUID) -> float | Handover | None:
        """Claim the attempt in the ledger, and return by when it must be sent, on the monotonic clock."""
        ctx, call, tries = self._ctx, self._execution.call, []

        async def claiming(sql: Session) -> ledger.Obstacle | Literal["claimed"] | None:
            tries.append(time.monotonic())
            return await self._try_to_claim(sql, token)

        match answer := await ctx.database.change(claiming):
            case "claimed" | "claimed_before":
                # Time spent waiting for Postgres does not count, unless the claim may have been visible all that while.
                return min(tries[-1 if answer == "claimed" else 0] + SEND_WINDOW.total_seconds(), self._key_expires)
            case "ending":
                return ctx.handover("other", "The task was ending, so this write was not sent.", call.step)
            case "halted":
                return ctx.halted((await ctx.database.read(tasks.row, ctx.key)).halt, call)
            case "paused":
                return ctx.paused_above(call)
            case "taken":  # Its owner may be alive. Give it time to record its outcome.
                await asyncio.sleep(SEND_WINDOW.total_seconds())
            case "unswept":
                await self._wait_for_sweep()
        return None

    async def _try_to_claim(self, sql: Session, token: UUID) -> ledger.Obstacle | Literal["claimed"] | None:
        """None if the gate must be asked again.

        A write whose verdict depends on other tasks' writes is judged once more, while none of those can be claimed.
        """
        ctx, write, journal = self._ctx, self._write, self._ctx.attempt.journal
        obstacle = None
        if inputs.depends_on_other_tasks(ctx, self._execution.call):
            await sql.begin()
            obstacle = await ledger.obstacle(sql, ctx.key, token, write, contested=True)
            if not obstacle and not await self._execution.authorization.still_allowed(sql, write.basis):
                return None
        if not obstacle and await ledger.claim(sql, ctx.key, token, write, self._arguments, journal.known):
            return "claimed"
        await journal.verify(sql, ctx.key)
        return obstacle or await ledger.obstacle(sql, ctx.key, token, write)

    async def _send(self, send_by: float) -> Settlement:
        """Run the tool. At its timeout the outcome is unknown, and it is left running."""
        timer, context = self._runner.timer(), self._execution.tool_context
        send = self._runner.send(self._write.arguments, context, send_by, resend=self._resend)
        if await timer.wait(sending := timer.start(send, self._ctx.runtime.detach)):
            return sending.result()
        self._overdue = sending
        return self._runner.timed_out(timer)

    async def _wait_for_sweep(self) -> None:
        give_up = time.monotonic() + _WAIT_FOR_SWEEP
        while await self._ctx.database.read(sweeps.pending):
            if time.monotonic() > give_up:
                raise Unsent("Postgres may have been restored, and has yet to be held against Temporal")
            await asyncio.sleep(0.2)

    async def _record_late(self, sending: asyncio.Task[Settlement]) -> None:
        try:
            settlement = await asyncio.wait_for(sending, LISTEN_FOR_LATE_OUTCOME)
        except TimeoutError:
            return
        await self._settle_with_files(settlement, 0, late=True)

    async def _settle_with_files(self, settlement: Settlement, latency_ms: int, *, late: bool = False) -> Settlement:
        """Record an outcome and store its files. If those are slow to read, the outcome does not wait for them."""
        if not settlement.result.attachments:
            await self._settle(settlement, latency_ms, late=late)
            return settlement
        storing = self._ctx.runtime.detach(attachments.stored_in(self._ctx, self._execution.call, settlement))
        stored, _ = await asyncio.wait([storing], timeout=_WAIT_FOR_FILES)
        await self._settle(
            storing.result() if stored else attachments.without_contents(settlement), latency_ms, late=late
        )
        return await storing

    async def _settle(self, settlement: Settlement, latency_ms: int, *, late: bool = False) -> None:
        """Record an outcome. If anyone has been asked about the write meanwhile, put their item right."""
        ctx, write = self._ctx, self._write
        settle = partial(ledger.settle, task=ctx.key, write=write, settlement=settlement, latency_ms=latency_ms)
        if write.attempt == 1 and not late and await ctx.database.change(settle, even_overtaken=False):
            return

        async def settling(sql: Session) -> bool:
            await tasks.lock(sql, ctx.key)
            settled = await settle(sql, even_overtaken=True)
            overtaken = late or (settled and await ledger.overtaken(sql, ctx.key, write))
            if not (overtaken or write.attempt > 1):
                return False
            if not (attempts := await ledger.attempts(sql, ctx.key, self._execution.call)):
                return False  # A restore has taken them.
            answer = await late_outcomes.answer_on(sql, ctx.key, attempts[-1])
            if reason := recovery.surprise(self._runner.tool, attempts, answer):
                await late_outcomes.report(sql, ctx.key, attempts[-1], reason)
            return overtaken and await late_outcomes.close_settled(sql, ctx.key, attempts)

        if await ctx.database.write(settling):
            with suppress(Unavailable):  # The watchdog then wakes it.
                await commands.signal_each(activity.client(), protocol.WAKE, [(ctx.task.id, {})])
