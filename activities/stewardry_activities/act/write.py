"""Carrying out a write: send it, and recover for as long as its outcome is unknown."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from stewardry.items import Handover, Item
from stewardry.records.calls import Attempt, Basis, Call, Result, doubts
from stewardry.records.defaults import with_defaults
from stewardry.records.events import WriteChecked, WriteClaimed
from stewardry.records.values import as_text, cut
from stewardry.records.versions import Tool
from stewardry.store import events, knowledge, ledger
from stewardry_activities.act import callbacks, results
from stewardry_activities.act.write_attempt import WriteAttempt
from stewardry_activities.attempt import Stopwatch, backoff, handover
from stewardry_activities.checkpoints import JournalCheck
from stewardry_activities.gate import signatures
from stewardry_activities.gate.authorization import Authorization, Barred
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools.runner import ToolRunner, success
from stewardry_activities.tools.source import Unsent
from stewardry_policies import recovery

Cleared = Callable[[Basis], Awaitable[ToolRunner]]


@dataclass(frozen=True)
class Write:
    ctx: TaskContext
    authorization: Authorization
    journal_check: JournalCheck
    resumed: bool

    @property
    def call(self) -> Call:
        return self.authorization.call

    @property
    def approvers(self) -> tuple[str, ...]:
        return self.authorization.standing.approvers

    @property
    def _tool(self) -> Tool:
        name = self.call.tool
        return recovery.safest(self.ctx.version.tools[name], self.ctx.today.version.tools.get(name))

    async def carry_out(self, cleared: Cleared) -> Result | Item:
        """`cleared` is asked before every send. Raises `Barred`, or `Unsent` while nothing is in doubt."""
        ctx, mended = self.ctx, self.resumed
        while True:
            read_at = time.monotonic()
            attempts = await ctx.database.read(ledger.attempts, ctx.key, self.call)
            if doubts(attempts) and (told := await callbacks.called_back(ctx, self.call)):
                return told
            resolution = (
                self.authorization.decisions.get(attempts[-1].unknown_outcome_id(ctx.key)) if attempts else None
            )
            move = recovery.next_move(self._tool, attempts, resolution, mended=mended)
            mended = False
            if isinstance(move, recovery.Check):
                move = await self._check(move.tool, attempts)
                if isinstance(move, recovery.Ask) and (wait := recovery.wait_before_check(self._tool, attempts)):
                    await asyncio.sleep(wait.total_seconds())
                    continue
            if isinstance(move, recovery.GiveUp):
                await ctx.database.write(ledger.give_up, ctx.key, self.call)
            if isinstance(move, recovery.Done | recovery.GiveUp):
                return move.result
            if isinstance(move, recovery.Ask):
                return self._unknown(attempts, move.reason)
            if move.basis == "person" and not await signatures.may_resend(
                ctx, attempts[-1].unknown_outcome_id(ctx.key)
            ):
                reason = (
                    "The word that this write did not land is not signed, so it is not sent again. Cancel the task."
                )
                return handover(ctx.key, self.call.step, reason)
            left = recovery.key_time_left(self._tool, attempts).total_seconds() if move.basis == "key" else math.inf
            try:
                await self._send(cleared, move.basis, attempts, read_at + left)
            except (Barred, Unsent) as obstacle:
                held = isinstance(obstacle, Barred) and isinstance(obstacle.instead, Handover) and obstacle.instead.hold
                if move.basis != "key" or held:
                    raise
                # The first attempt is still in doubt, so the model must not be told that the call did not run.
                why = obstacle if isinstance(obstacle, Unsent) else "the task is ending, or the tool or policy changed"
                reason = f"The write's outcome is unknown, and it cannot be sent again: {why}"
                return self._unknown(attempts, reason)

    def _unknown(self, attempts: Sequence[Attempt], reason: str) -> Item:
        item = attempts[-1].unknown_outcome(self.ctx.key, reason)
        return item.model_copy(update={"ballot": self.authorization.to_resend})

    async def _send(self, cleared: Cleared, basis: Basis, earlier: Sequence[Attempt], key_expires: float) -> None:
        ctx, call, number = self.ctx, self.call, len(earlier) + 1
        bound = replace(await cleared(basis), tool=self._tool)
        if basis in ("key", "check"):
            await asyncio.sleep(backoff(number - 1))
        await self._connect(bound, patiently=basis == "key")
        if basis != "key":  # The attempt in doubt may itself have changed what the precheck reads.
            await self.authorization.precheck()
        context = ctx.context(call, self.approvers)
        write = WriteClaimed(
            step=call.step,
            position=call.position,
            tool=call.tool,
            attempt=number,
            arguments=call.arguments,
            idempotency_key=context.idempotency_key,
            basis=basis,
            approvers=list(self.approvers),
            undoes=call.undoes,
        )
        sending = WriteAttempt(
            ctx, self.authorization, self.journal_check, bound, write, recovery.is_resend(earlier), key_expires
        )
        # From the claim to the record of its outcome, nothing is left half done by the activity being cancelled.
        settlement = await asyncio.shield(ctx.runtime.detach(sending.run()))
        if settlement and settlement.outcome == "unsent" and basis != "key":
            raise Unsent(settlement.result.message or "", settlement.retry_after)

    async def _connect(self, bound: ToolRunner, *, patiently: bool) -> None:
        """A server that broke off a write is often restarting, and a little patience saves asking a person."""
        for failures in range(1, 5 if patiently else 1):
            try:
                return await bound.source.connect(writing=True)
            except Unsent:
                await asyncio.sleep(backoff(failures))
        return await bound.source.connect(writing=True)

    async def _check(self, name: str, attempts: Sequence[Attempt]) -> recovery.Send | recovery.Ask | recovery.Done:
        ctx, call = self.ctx, self.call
        stopwatch = Stopwatch()
        answer = await self._ask_check(name)
        said = answer.data if isinstance(answer.data, dict) else {"landed": answer.data}
        landed = said.get("landed") if answer.status == "ok" and isinstance(said.get("landed"), bool) else None
        detail = answer.message or cut(as_text(answer.data), 500)
        event = WriteChecked(
            step=call.step,
            position=call.position,
            tool=call.tool,
            attempt=attempts[-1].number,
            latency_ms=stopwatch.ms,
            check=name,
            landed=landed,
            detail=detail,
        )
        await ctx.database.write(events.append, ctx.key, [event])
        if landed is None:
            return recovery.Ask(f"The write's outcome is unknown, and its check {name} gave no yes or no: {detail}")
        if landed and ctx.untrusted(name):  # What it found becomes the write's result.
            await ctx.database.write(knowledge.taint, ctx.key, name, call.step)
        if checker := ctx.version.tools.get(name):
            said = results.kept_of(checker, said)
        found = success(said.get("result")).model_copy(update={"message": f"{name} confirmed that this call landed."})
        return recovery.after_check(self._tool, attempts, found if landed else None)

    async def _ask_check(self, name: str) -> Result:
        context = self.ctx.context(self.call, self.approvers)
        key_argument = self._tool.key_argument or "idempotency_key"
        keys = dict.fromkeys(["idempotency_key", key_argument], context.idempotency_key)
        arguments = keys | with_defaults(self._tool, self.call.arguments)
        for failures in range(1, 3):
            settlement = await self.ctx.side_read(name, arguments, context)
            if settlement.outcome not in ("unsent", "unknown"):
                return settlement.result
            await asyncio.sleep(backoff(failures))
        return (await self.ctx.side_read(name, arguments, context)).result
