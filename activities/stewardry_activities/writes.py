"""Carrying out a write: claim it in the ledger, send it, record how it ended, and recover if that is unknown."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from uuid import uuid4

from temporalio import activity

from stewardry import delivery, protocol
from stewardry.calls import SEND_WINDOW, Attempt, Basis, Call, Result, Settlement, doubts
from stewardry.defaults import with_defaults
from stewardry.errors import Unavailable
from stewardry.events import WriteChecked, WriteClaimed
from stewardry.items import Handover, Item
from stewardry.store import events, knowledge, late_outcomes, ledger, tasks
from stewardry.store.database import Session
from stewardry.values import JsonObject, as_text, cut
from stewardry.versions import Tool
from stewardry_activities import callbacks, judging, results, signing
from stewardry_activities.clearance import Barred, Clearance
from stewardry_activities.retries import Stopwatch, backoff, halted, handover
from stewardry_activities.scope import Scope
from stewardry_activities.tools.bound import BoundTool, success, timed_out
from stewardry_activities.tools.source import Unsent
from stewardry_policies import recovery

LISTEN_FOR_LATE_OUTCOME = 300.0
"""Seconds for which a write that has timed out is left running, so that its outcome can still be recorded."""

Cleared = Callable[[Basis], Awaitable[BoundTool]]


@dataclass(frozen=True)
class _Next:
    """The attempt that is to be made."""

    number: int
    basis: Basis
    resend: bool
    key_expires: float
    """On the monotonic clock."""


@dataclass(frozen=True)
class Write:
    scope: Scope
    clearance: Clearance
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

    @property
    def _arguments(self) -> JsonObject:
        """With the defaults that apply, which are not sent."""
        return with_defaults(self._tool, self.call.arguments)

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
            if isinstance(move, recovery.GiveUp):
                await scope.database.write(ledger.give_up, scope.key, self.call)
            if isinstance(move, recovery.Done | recovery.GiveUp):
                return move.result
            if isinstance(move, recovery.Ask):
                return self._unknown(attempts, move.reason)
            if move.basis == "person" and not await signing.may_resend(
                scope, attempts[-1].unknown_outcome_id(scope.key)
            ):
                reason = (
                    "The word that this write did not land is not signed, so it is not sent again. Cancel the task."
                )
                return handover(scope.key, self.call.step, reason)
            left = recovery.key_time_left(self._tool, attempts).total_seconds() if move.basis == "key" else math.inf
            try:
                await self._send(
                    cleared, _Next(len(attempts) + 1, move.basis, recovery.is_resend(attempts), read_at + left)
                )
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

    async def _send(self, cleared: Cleared, attempt: _Next) -> None:
        scope, call, basis, number = self.scope, self.call, attempt.basis, attempt.number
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
        # From the claim to the record of its outcome, nothing is left half done by the activity being cancelled.
        settlement = await asyncio.shield(scope.runtime.detach(self._claim_and_send(bound, write, attempt)))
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

    async def _claim_and_send(self, bound: BoundTool, write: WriteClaimed, attempt: _Next) -> Settlement | None:
        """None if another attempt got the claim, or another task's write has changed the verdict."""
        scope = self.scope
        token, tries = uuid4(), []
        contested = judging.depends_on_other_tasks(scope, self.call)
        still_allowed = partial(self.clearance.still_allowed, write.basis) if contested else None

        async def claiming(sql: Session) -> ledger.Claim:
            tries.append(time.monotonic())
            return await ledger.claim(sql, scope.key, token, write, self._arguments, still_allowed)

        claim = await scope.database.write(claiming)
        # Time spent waiting for Postgres does not count, unless the claim may have been visible all that while.
        send_by = min(tries[-1 if claim == "claimed" else 0] + SEND_WINDOW.total_seconds(), attempt.key_expires)
        if claim == "ending":
            raise Barred(handover(scope.key, write.step, "The task was ending, so this write was not sent."))
        if claim == "halted":
            halt = (await scope.database.read(tasks.row, scope.key)).halt
            raise Barred(halted(scope.key, write.step, halt, self.call))
        if claim == "overtaken":
            return None
        if claim == "taken":
            # Its owner may be alive. Give it time to record its outcome before the ledger is read again.
            await asyncio.sleep(SEND_WINDOW.total_seconds())
            return None
        stopwatch = Stopwatch()
        context = scope.context(self.call, self.approvers)
        sending = scope.runtime.detach(bound.send(write.arguments, context, send_by, resend=attempt.resend))
        await asyncio.wait([sending], timeout=bound.tool.timeout.total_seconds())
        overdue = not sending.done()
        settlement = timed_out(bound.tool.timeout) if overdue else sending.result()
        await self._settle(write, settlement, stopwatch.ms)
        if overdue:
            scope.runtime.detach(self._record_late(sending, write))
        return settlement

    async def _record_late(self, sending: asyncio.Task[Settlement], write: WriteClaimed) -> None:
        try:
            settlement = await asyncio.wait_for(sending, LISTEN_FOR_LATE_OUTCOME)
        except TimeoutError:
            return
        await self._settle(write, settlement, 0, late=True)

    async def _settle(
        self, write: WriteClaimed, settlement: Settlement, latency_ms: int, *, late: bool = False
    ) -> None:
        """Record an outcome. If anyone has been asked about the write meanwhile, put their item right."""
        scope = self.scope

        async def settling(sql: Session) -> bool:
            overtaken = await ledger.settle(sql, scope.key, write, settlement, latency_ms) or late
            if not (overtaken or write.attempt > 1):
                return False
            attempts = await ledger.attempts(sql, scope.key, self.call)
            answer = await late_outcomes.answer_on(sql, scope.key, attempts[-1])
            if reason := recovery.surprise(self._tool, attempts, answer):
                await late_outcomes.report(sql, scope.key, attempts[-1], reason)
            return overtaken and await late_outcomes.close_settled(sql, scope.key, attempts)

        if await scope.database.write(settling):
            with suppress(Unavailable):  # The watchdog then wakes it.
                await delivery.signal_each(activity.client(), protocol.WAKE, [(scope.task.id, {})])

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
        arguments = keys | self._arguments
        for failures in range(1, 3):
            settlement = await self.scope.side_read(name, arguments, context)
            if settlement.outcome not in ("unsent", "unknown"):
                return settlement.result
            await asyncio.sleep(backoff(failures))
        return (await self.scope.side_read(name, arguments, context)).result
