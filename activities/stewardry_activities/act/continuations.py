"""A call that its MCP server has answered with a question, or with a task of its own."""

import asyncio
from collections.abc import Awaitable, Callable

from stewardry.items import Item
from stewardry.records.calls import Result
from stewardry.records.continuations import Continuation
from stewardry.store import calls
from stewardry_activities.act import questions, server_work
from stewardry_activities.act.execution import Execution

MAX_ROUNDS = 20
"""How often one call is sent to a server that keeps asking for more."""


async def follow(
    execution: Execution, outcome: Result | Item, run: Callable[[Execution], Awaitable[Result | Item]]
) -> Result | Item:
    """Take a call from its latest outcome to its result, or to an item to wait on. `run` sends it, by the gate."""
    while isinstance(outcome, Result) and (continuation := outcome.continuation):
        if continuation.rounds == 0:
            continuation = await server_work.keep(execution, _following(execution.continuation, continuation))
            if continuation.at_server:
                return server_work.wait_for(execution, continuation)
        if continuation.at_server:
            if waiting := await server_work.look_at(execution, continuation):
                return waiting
            await _reload(execution)
            execution.continuation = None
            outcome = execution.loaded.call.result or execution.loaded.call.accepted or await run(execution)
        else:
            outcome = await _send_again(execution, continuation, run)
    return outcome


async def _reload(execution: Execution) -> None:
    ctx, call = execution.ctx, execution.call
    loaded = await ctx.database.read(calls.load, ctx.key, call.step, call.position, ctx.attempt.journal.known)
    execution.loaded = loaded or execution.loaded


def _following(before: Continuation | None, continuation: Continuation) -> Continuation:
    """A continuation that a server has just given, with what is counted across all of a call's."""
    before = before or Continuation(id="")
    used = {question.digest for question in before.questions}
    unused = {name: answer for name, answer in before.reusable.items() if name not in used}
    carried = {
        "asked": before.asked,
        "given": before.given,
        "reusable": before.given if continuation.expired else unused,
        "rounds": before.rounds + 1,
        "losses": before.losses + continuation.expired,
    }
    return continuation.model_copy(update=carried)


async def _send_again(
    execution: Execution, continuation: Continuation, run: Callable[[Execution], Awaitable[Result | Item]]
) -> Result | Item:
    ctx, call = execution.ctx, execution.call
    if continuation.rounds >= MAX_ROUNDS:
        message = f"The tool still needed more input after it had been called {MAX_ROUNDS} times."
        return Result(status="error", code="tool_error", fault="tool", message=message)
    continuation, question = questions.answered(ctx, call, continuation, execution.loaded.decisions)
    if question:
        return question
    if not continuation.questions:
        await asyncio.sleep(min(0.05 * continuation.rounds, 0.5))
    if call.writes:  # This run may have added to the ledger.
        await _reload(execution)
    execution.continuation = continuation
    outcome = await run(execution)
    if isinstance(outcome, Result) and outcome.status != "pending":
        # Also if it did not run, the model reads its questions.
        trust = {"untrusted": outcome.untrusted or ctx.untrusted(call.tool)}
        trust["to_seal"] = outcome.to_seal or bool(continuation.asked and (call.with_handles or ctx.sealed(call.tool)))
        return questions.with_what_was_asked(outcome, continuation).model_copy(update=trust)
    return outcome
