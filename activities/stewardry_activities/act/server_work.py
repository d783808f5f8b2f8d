"""Waiting for a call that a server has taken on, with no slot held. The workflow runs `act` again to look at it.

Any worker can ask a server about its task. A call that is held on one worker's connection is looked after by that
worker's `Relay`, and `act` deals with it through the journal alone.
"""

from dataclasses import replace
from datetime import timedelta

from stewardry.items import Item, Question
from stewardry.records.calls import Result
from stewardry.records.continuations import Continuation
from stewardry.store import calls, continuations, ledger, tasks
from stewardry.temporal.protocol import AbandonRequest
from stewardry_activities.act import callbacks, consent, questions
from stewardry_activities.act.execution import Execution
from stewardry_activities.act.relay import LEASE, Relay, ServerCall
from stewardry_activities.attempt import Postponed
from stewardry_activities.runtime.runtime import Runtime
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_policies import recovery

_LONGEST_PAUSE = 60.0
_PAUSE_WHILE_ASKING = 5.0


async def keep(execution: Execution, continuation: Continuation) -> Continuation:
    """Store a continuation that a server has just given this worker."""
    ctx, call = execution.ctx, execution.call
    now = (await ctx.database.read(continuations.stored, ctx.key, call)).now
    continuation = continuation.model_copy(update={"since": now, "heard_at": now})
    await ctx.database.write(calls.accept, ctx.key, call, Result(status="pending", continuation=continuation))
    if continuation.held:
        ctx.runtime.detach(Relay(await _server_call(execution), continuation).run(), brief=False)
    return continuation


def wait_for(execution: Execution, continuation: Continuation) -> Item:
    """The item to wait on until the next look. Looks grow rarer as the wait grows long."""
    ctx, call = execution.ctx, execution.call
    waited = (ctx.task.now - (continuation.since or ctx.task.now)).total_seconds()
    pause = max(continuation.poll, min(waited / 10, _LONGEST_PAUSE))
    item = questions.answered(ctx, call, continuation, execution.loaded.decisions)[1] or callbacks.item(ctx, call)
    pause = max(pause, _PAUSE_WHILE_ASKING) if isinstance(item, Question) else pause
    return item.model_copy(update={"poll": timedelta(milliseconds=round(pause * 1000))})


async def look_at(execution: Execution, known: Continuation) -> Result | Item | None:
    """Pass on the user's answers, and see how the call stands. None once the journal has how it ended."""
    ctx, call = execution.ctx, execution.call
    if settled := await callbacks.called_back(ctx, call) or await ctx.hold(call):
        return settled
    continuation, _ = questions.answered(ctx, call, known, execution.loaded.decisions)
    if continuation.answers != known.answers:
        continuation = continuation.model_copy(update={"since": ctx.task.now})
    if known.held and known.heard_at and ctx.task.now - known.heard_at < LEASE:
        if continuation != known:
            news = {name: getattr(continuation, name) for name in ("answers", "asked", "since")}
            await ctx.database.write(
                continuations.change, ctx.key, call, known, lambda now: now.model_copy(update=news)
            )
        return wait_for(execution, continuation)
    return await _ask_server(execution, continuation)


async def _ask_server(execution: Execution, known: Continuation) -> Item | None:
    ctx, call, at_server = execution.ctx, execution.call, await _server_call(execution)
    settlement = await at_server.poll(known.model_copy(update={"held": False})) if known.task else at_server.lost()
    if continuation := settlement.result.continuation:
        if continuation.held:  # Its worker has gone, and this one has taken it over.
            carried = {name: getattr(known, name) for name in ("asked", "rounds", "losses")}
            continuation = await keep(execution, continuation.model_copy(update=carried))
        elif continuation != (execution.loaded.call.accepted or settlement.result).continuation:
            await ctx.database.write(continuations.change, ctx.key, call, known, lambda _: continuation)
        return wait_for(execution, continuation)
    if await at_server.end(known, settlement):
        return None
    if request := await consent.to_go_on(execution):
        return request
    error = settlement.result.message or ""
    handover = ctx.handover(
        "tool", f"The server that works on {call.tool} cannot be asked about it: {error}", call.step
    )
    if settlement.passing:
        raise Postponed(execution.fault(error, settlement.retry_after), handover)
    return handover


async def _server_call(execution: Execution) -> ServerCall:
    ctx, call = execution.ctx, execution.call
    attempts = await ctx.database.read(ledger.attempts, ctx.key, call) if call.writes else []
    tool = recovery.safest(ctx.version.tools[call.tool], ctx.deployed.version.tools.get(call.tool))
    return ServerCall(ctx, call, ctx.bind(tool), execution.tool_context, recovery.is_resend(attempts))


async def abandon(runtime: Runtime, request: AbandonRequest) -> None:
    """Ask servers to cancel their tasks for a task that is ending. A held call's own worker sees to that one."""
    ctx = await TaskContext.of(runtime, await runtime.database.read(tasks.row, request.task))
    for call in await runtime.database.read(continuations.unfinished, ctx.key):
        continuation, runner = call.accepted and call.accepted.continuation, ctx.tool(call.tool)
        if runner and continuation and continuation.task and not continuation.held:
            unwanted = continuation.model_copy(update={"unwanted": True})
            await replace(runner, continuation=unwanted).poll(call.arguments, ctx.context(call))
