"""A call that changes something: one attempt after another, for as long as its outcome is unknown."""

import asyncio
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from stewardry.items import Handover, Item, UnknownOutcome
from stewardry.records.calls import Attempt, Basis, Call, Result, Settlement, doubts
from stewardry.records.versions import Tool
from stewardry.store import failures, ledger
from stewardry_activities.act import callbacks, write_accounts, write_check
from stewardry_activities.act.execution import Execution
from stewardry_activities.act.write_attempt import WriteAttempt
from stewardry_activities.attempt import Postponed
from stewardry_activities.gate import precheck, signatures
from stewardry_activities.retries import MAX_RETRY_AFTER, backoff
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools.runner import ToolRunner
from stewardry_activities.tools.source import Unsent
from stewardry_policies import recovery

_WAIT_FOR_SENDER = timedelta(seconds=45)
"""From its claim; or for a call that progress may have kept going, from its last heartbeat."""
_UNNOTICED = timedelta(seconds=10)


class _NotClaimed(Exception):
    """The tool could not be made ready, so the ledger has no attempt."""

    def __init__(self, settlement: Settlement) -> None:
        self.settlement = settlement


async def run(execution: Execution) -> Result | Item:
    ctx, call = execution.ctx, execution.call
    tool = recovery.safest(ctx.version.tools[call.tool], ctx.deployed.version.tools.get(call.tool))
    attempts, read_at, mended = execution.loaded.attempts, execution.loaded.read_at, execution.resumed
    while True:
        move = await _next_move(execution, tool, attempts, mended=mended)
        if isinstance(move, Result) and attempts[-1].unknown_outcome_id(ctx.key) in execution.loaded.decisions:
            return move.model_copy(update={"resolved": True})
        if isinstance(move, recovery.Send):
            left = recovery.key_time_left(tool, attempts).total_seconds() if move.basis == "key" else math.inf
            move = await _send(execution, tool, move.basis, attempts, key_expires=read_at + left)
        if move is not None:
            return move
        read_at, mended = time.monotonic(), False
        attempts = await ctx.database.read(ledger.attempts, ctx.key, call)


async def _attempt(
    execution: Execution, tool: Tool, basis: Basis, earlier: Sequence[Attempt], key_expires: float
) -> Settlement | Result | Item | None:
    """Judge, claim, send and settle. A result or an item stands in the way. None: the ledger must be read again."""
    runner = await execution.authorize(basis)
    if not isinstance(runner, ToolRunner):
        return runner
    if basis == "key" and execution.ctx.attempt.retry != "resumed":
        _wait_out_retry_after(execution, earlier)
    if basis in ("key", "check") and not execution.ctx.attempt.retry:
        await asyncio.sleep(backoff(min(len(earlier), recovery.KEY_RESENDS)))
    await execution.wait_for_turn(runner)
    try:
        await runner.connect(writing=True)
        # A resend under the key has no precheck, since the attempt in doubt may itself have changed what that reads.
        refusal = basis != "key" and await precheck.refusal(execution.ctx, execution.call, execution.guard.around)
        if refusal:
            return refusal
        if runner.credentials.used and precheck.applies(execution.ctx, execution.call):
            await runner.connect(writing=True)  # That took time, in which a credential may have changed.
        if basis in ("key", "check") and (why := await write_accounts.changed(execution, runner.credentials, earlier)):
            return _cannot_resend(execution, earlier, why)
        await write_accounts.keep(execution, runner.credentials, len(earlier) + 1)
        attempt = WriteAttempt(execution, replace(runner, tool=tool), basis, earlier, key_expires)
        # From the claim to the record of its outcome, nothing is left half done by the activity being cancelled.
        return await asyncio.shield(execution.ctx.runtime.detach(attempt.run()))
    except Unsent as error:
        raise _NotClaimed(runner.failed(error)) from None


def _wait_out_retry_after(execution: Execution, earlier: Sequence[Attempt]) -> None:
    """Raise `Postponed` while the service's `Retry-After` to the latest attempt has yet to pass."""
    if (last := earlier[-1].settlement) and last.retry_after:
        error = last.result.message or ""
        if (left := min(last.retry_after, MAX_RETRY_AFTER) - earlier[-1].age.total_seconds()) > 0:
            raise Postponed(execution.fault(error, left), _cannot_resend(execution, earlier, error))


async def _send(
    execution: Execution, tool: Tool, basis: Basis, earlier: Sequence[Attempt], key_expires: float
) -> Result | Item | None:
    """Make an attempt, and return the call's outcome if that decides it.

    While a resend under the key is held up, the first attempt is still in doubt. If that lasts a person is asked about
    it, since the model must not be told that the call did not run.
    """
    in_doubt = basis == "key"
    try:
        ended = await _attempt(execution, tool, basis, earlier, key_expires)
    except Postponed as postponed:
        item = _cannot_resend(execution, earlier, postponed.fault.error) if in_doubt else postponed.item
        raise Postponed(postponed.fault, item) from None
    except _NotClaimed as error:
        await execution.report(unsent := error.settlement)
        if not in_doubt:
            return await execution.fail(unsent)
        return _ask(execution, _cannot_resend(execution, earlier, unsent.result.message or ""), unsent)
    if isinstance(ended, Settlement):
        await execution.report(ended)
    match ended:
        case Settlement(outcome="landed" | "accepted") if not earlier:
            return ended.result
        case Settlement(outcome="unsent") if not in_doubt:
            return await execution.fail(ended)
        case Settlement() | None:
            return None
        case UnknownOutcome():
            return ended
    if in_doubt and not (isinstance(ended, Handover) and ended.hold):
        why = execution.guard.objection or "the task is ending, or the tool or policy changed"
        return _cannot_resend(execution, earlier, why)
    return ended


async def _next_move(
    execution: Execution, tool: Tool, attempts: Sequence[Attempt], *, mended: bool
) -> recovery.Send | Result | Item | None:
    """Whether to send the write, after the attempts so far; or else its outcome. None: ask again."""
    ctx, call = execution.ctx, execution.call
    if doubts(attempts) and (result := await callbacks.called_back(ctx, call)):
        return result
    if attempts and (asked := attempts[-1].asks) and not execution.answers(asked):
        return asked
    unknown_id = attempts[-1].unknown_outcome_id(ctx.key) if attempts else ""
    # After a wait for an outage, a write under its key has one more try.
    probing = ctx.attempt.retry is not None and len(attempts) == len(execution.loaded.attempts)
    resolution = execution.loaded.decisions.get(unknown_id)
    move = recovery.next_move(tool, attempts, resolution, mended=mended, probing=probing)
    if isinstance(move, recovery.Check):
        move = await write_check.run(execution, tool, move.tool, attempts)
        if isinstance(move, recovery.Ask) and (wait := recovery.wait_before_check(tool, attempts)):
            await asyncio.sleep(wait.total_seconds())
            return None
    match move:
        case recovery.GiveUp():
            await ctx.database.write(ledger.give_up, ctx.key, call)
            return move.result
        case recovery.Done():
            return move.result
        case recovery.Ask():
            if await _settled_meanwhile(ctx, call, attempts[-1]):
                return None
            return _ask(execution, _unknown(execution, attempts, move.reason), move.obstacle)
    if move.basis == "person" and not await signatures.may_resend(ctx, unknown_id):
        reason = "The word that this write did not land is not signed, so it is not sent again. Cancel the task."
        return ctx.handover("unknown_outcome", reason, call.step)
    return move


def _unknown(execution: Execution, attempts: Sequence[Attempt], reason: str) -> UnknownOutcome:
    item = attempts[-1].unknown_outcome(execution.ctx.key, reason)
    return item.model_copy(update={"ballot": execution.authorization.to_resend})


def _cannot_resend(execution: Execution, attempts: Sequence[Attempt], why: str) -> UnknownOutcome:
    return _unknown(execution, attempts, f"The write's outcome is unknown, and it cannot be sent again: {why}")


def _ask(execution: Execution, item: UnknownOutcome, obstacle: Settlement | None) -> UnknownOutcome:
    """Return the question for a person, or raise `Postponed` if the `obstacle` to an answer is likely to pass."""
    if obstacle and obstacle.passing:
        raise Postponed(execution.fault(obstacle.result.message or "", obstacle.retry_after), item)
    return item


async def _settled_meanwhile(ctx: TaskContext, call: Call, attempt: Attempt) -> bool:
    """Wait a while for the outcome of an attempt whose worker may only be frozen, and return whether it came."""
    if attempt.settlement:
        return False
    patience = _WAIT_FOR_SENDER
    if call.tool in ctx.deployed.servers:
        patience += min(max(attempt.age - _UNNOTICED, timedelta()), ctx.version.tools[call.tool].longest_attempt)
    while attempt.age < patience and await ctx.database.read(failures.sender_may_be_alive, ctx.key, attempt):
        await asyncio.sleep(0.5)
        attempts = await ctx.database.read(ledger.attempts, ctx.key, call)
        if len(attempts) != attempt.number or (attempt := attempts[-1]).settlement:
            return True
    return False
