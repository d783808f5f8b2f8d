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
from stewardry_activities.act.write_attempt import Sending
from stewardry_activities.attempt import Stopwatch, backoff, handover
from stewardry_activities.checkpoints import Witness
from stewardry_activities.gate import signatures
from stewardry_activities.gate.authorization import Barred, Clearance
from stewardry_activities.runtime.task_context import Scope
from stewardry_activities.tools.runner import BoundTool, success
from stewardry_activities.tools.source import Unsent
from stewardry_policies import recovery

Cleared = Callable[[Basis], Awaitable[BoundTool]]


@dataclass(frozen=True)
class Write:
    scope: Scope
    clearance: Clearance
    witness: Witness
    resumed: bool

    @property
    def call(self) -> Call:
        return self.clearance.call

    @property
    def approvers(self) -> tuple[str, ...]:
        return self.clearance.standing.approvers

    @property
    def _tool(self) -> Tool:
        name = self.call.tool
        return recovery.safest(self.scope.version.tools[name], self.scope.today.version.tools.get(name))

    async def carry_out(self, cleared: Cleared) -> Result | Item:
        """`cleared` is asked before every send. Raises `Barred`, or `Unsent` while nothing is in doubt."""
        scope, mended = self.scope, self.resumed
        while True:
            read_at = time.monotonic()
            attempts = await scope.database.read(ledger.attempts, scope.key, self.call)
            if doubts(attempts) and (told := await callbacks.called_back(scope, self.call)):
                return told
            resolution = self.clearance.decisions.get(attempts[-1].unknown_outcome_id(scope.key)) if attempts else None
            move = recovery.next_move(self._tool, attempts, resolution, mended=mended)
            mended = False
            if isinstance(move, recovery.Check):
                move = await self._check(move.tool, attempts)
                if isinstance(move, recovery.Ask) and (wait := recovery.wait_before_check(self._tool, attempts)):
                    await asyncio.sleep(wait.total_seconds())
                    continue
            if isinstance(move, recovery.GiveUp):
                await scope.database.write(ledger.give_up, scope.key, self.call)
            if isinstance(move, recovery.Done | recovery.GiveUp):
                return move.result
            if isinstance(move, recovery.Ask):
                return self._unknown(attempts, move.reason)
            if move.basis == "person" and not await signatures.may_resend(
                scope, attempts[-1].unknown_outcome_id(scope.key)
            ):
                reason = (
                    "The word that this write did not land is not signed, so it is not sent again. Cancel the task."
                )
                return handover(scope.key, self.call.step, reason)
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
        item = attempts[-1].unknown_outcome(self.scope.key, reason)
        return item.model_copy(update={"ballot": self.clearance.to_resend})

    async def _send(self, cleared: Cleared, basis: Basis, earlier: Sequence[Attempt], key_expires: float) -> None:
        scope, call, number = self.scope, self.call, len(earlier) + 1
        bound = replace(await cleared(basis), tool=self._tool)
        if basis in ("key", "check"):
            await asyncio.sleep(backoff(number - 1))
        await self._connect(bound, patiently=basis == "key")
        if basis != "key":  # The attempt in doubt may itself have changed what the precheck reads.
            await self.clearance.precheck()
        context = scope.context(call, self.approvers)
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
        sending = Sending(scope, self.clearance, self.witness, bound, write, recovery.is_resend(earlier), key_expires)
        # From the claim to the record of its outcome, nothing is left half done by the activity being cancelled.
        settlement = await asyncio.shield(scope.runtime.detach(sending.run()))
        if settlement and settlement.outcome == "unsent" and basis != "key":
            raise Unsent(settlement.result.message or "", settlement.retry_after)

    async def _connect(self, bound: BoundTool, *, patiently: bool) -> None:
        """A server that broke off a write is often restarting, and a little patience saves asking a person."""
        for failures in range(1, 5 if patiently else 1):
            try:
                return await bound.source.connect(writing=True)
            except Unsent:
                await asyncio.sleep(backoff(failures))
        return await bound.source.connect(writing=True)

    async def _check(self, name: str, attempts: Sequence[Attempt]) -> recovery.Send | recovery.Ask | recovery.Done:
        scope, call = self.scope, self.call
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
        await scope.database.write(events.append, scope.key, [event])
        if landed is None:
            return recovery.Ask(f"The write's outcome is unknown, and its check {name} gave no yes or no: {detail}")
        if landed and scope.untrusted(name):  # What it found becomes the write's result.
            await scope.database.write(knowledge.taint, scope.key, name, call.step)
        if checker := scope.version.tools.get(name):
            said = results.kept_of(checker, said)
        found = success(said.get("result")).model_copy(update={"message": f"{name} confirmed that this call landed."})
        return recovery.after_check(self._tool, attempts, found if landed else None)

    async def _ask_check(self, name: str) -> Result:
        context = self.scope.context(self.call, self.approvers)
        key_argument = self._tool.key_argument or "idempotency_key"
        keys = dict.fromkeys(["idempotency_key", key_argument], context.idempotency_key)
        arguments = keys | with_defaults(self._tool, self.call.arguments)
        for failures in range(1, 3):
            settlement = await self.scope.side_read(name, arguments, context)
            if settlement.outcome not in ("unsent", "unknown"):
                return settlement.result
            await asyncio.sleep(backoff(failures))
        return (await self.scope.side_read(name, arguments, context)).result
