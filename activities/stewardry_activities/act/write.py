"""A call that changes something: one attempt after another, for as long as its outcome is unknown."""

import asyncio
import math
import time
from collections.abc import Sequence
from dataclasses import replace

from stewardry.items import Handover, Item, UnknownOutcome
from stewardry.records.calls import Attempt, Basis, Result, Settlement, doubts
from stewardry.records.versions import Tool
from stewardry.store import ledger
from stewardry_activities.act import callbacks, write_check
from stewardry_activities.act.execution import Execution
from stewardry_activities.act.write_attempt import WriteAttempt
from stewardry_activities.gate import precheck, signatures
from stewardry_activities.retries import backoff
from stewardry_activities.tools.runner import ToolRunner
from stewardry_activities.tools.source import Unsent
from stewardry_policies import recovery


async def run(execution: Execution) -> Result | Item:
    ctx, call = execution.ctx, execution.call
    tool = recovery.safest(ctx.version.tools[call.tool], ctx.deployed.version.tools.get(call.tool))
    attempts, read_at, mended = execution.loaded.attempts, execution.loaded.read_at, execution.resumed
    while True:
        move = await _next_move(execution, tool, attempts, mended=mended)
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
    if basis in ("key", "check"):
        await asyncio.sleep(backoff(len(earlier)))
    await _connect(runner, patiently=basis == "key")
    # A resend under the key has no precheck, since the attempt in doubt may itself have changed what that reads.
    if basis != "key" and (refusal := await precheck.refusal(execution.ctx, execution.call)):
        return refusal
    attempt = WriteAttempt(execution, replace(runner, tool=tool), basis, earlier, key_expires)
    # From the claim to the record of its outcome, nothing is left half done by the activity being cancelled.
    return await asyncio.shield(execution.ctx.runtime.detach(attempt.run()))


async def _send(
    execution: Execution, tool: Tool, basis: Basis, earlier: Sequence[Attempt], key_expires: float
) -> Result | Item | None:
    """Make an attempt, and return the call's outcome if that decides it.

    While a resend under the key is held up, the first attempt is still in doubt. A person is then asked, since the
    model must not be told that the call did not run.
    """
    cannot_resend = "The write's outcome is unknown, and it cannot be sent again:"
    try:
        ended = await _attempt(execution, tool, basis, earlier, key_expires)
    except Unsent as error:
        if basis == "key":
            return _unknown(execution, earlier, f"{cannot_resend} {error}")
        return await execution.fail(str(error), 0, error.retry_after)
    match ended:
        case Settlement(outcome="landed" | "accepted") if not earlier:
            return ended.result
        case Settlement(outcome="unsent") if basis != "key":
            return await execution.fail(ended.result.message or "", 0, ended.retry_after)
        case Settlement() | None:
            return None
    if basis == "key" and not (isinstance(ended, Handover) and ended.hold):
        return _unknown(execution, earlier, f"{cannot_resend} the task is ending, or the tool or policy changed")
    return ended


async def _next_move(
    execution: Execution, tool: Tool, attempts: Sequence[Attempt], *, mended: bool
) -> recovery.Send | Result | Item | None:
    """Whether to send the write, after the attempts so far; or else its outcome. None: ask again."""
    ctx, call = execution.ctx, execution.call
    if doubts(attempts) and (result := await callbacks.called_back(ctx, call)):
        return result
    unknown_id = attempts[-1].unknown_outcome_id(ctx.key) if attempts else ""
    move = recovery.next_move(tool, attempts, execution.loaded.decisions.get(unknown_id), mended=mended)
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
            return _unknown(execution, attempts, move.reason)
    if move.basis == "person" and not await signatures.may_resend(ctx, unknown_id):
        reason = "The word that this write did not land is not signed, so it is not sent again. Cancel the task."
        return ctx.handover("unknown_outcome", reason, call.step)
    return move


def _unknown(execution: Execution, attempts: Sequence[Attempt], reason: str) -> UnknownOutcome:
    item = attempts[-1].unknown_outcome(execution.ctx.key, reason)
    return item.model_copy(update={"ballot": execution.authorization.to_resend})


async def _connect(runner: ToolRunner, *, patiently: bool) -> None:
    """Reach the tool's server. One that broke off a write is often restarting, and patience saves asking a person."""
    for failures in range(1, 5 if patiently else 1):
        try:
            return await runner.source.connect(writing=True)
        except Unsent:
            await asyncio.sleep(backoff(failures))
    return await runner.source.connect(writing=True)
