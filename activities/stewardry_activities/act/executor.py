"""The one path of every call, whoever has proposed it.

The executor keeps nothing between runs. Each run starts from what the journal has, and ends with the call's result
stored or with an item to wait on. So it is safe to run again after a crash, an answer, continue-as-new or a reset.
"""

from stewardry.items import Item
from stewardry.records.calls import Result
from stewardry.records.credentials import NO_CREDENTIAL
from stewardry.store.calls import LoadedCall
from stewardry_activities import tracing
from stewardry_activities.act import builtin, callbacks, consent, continuations, read, results, sleep, subtasks, write
from stewardry_activities.act.execution import Execution
from stewardry_activities.builtin_tools.catalogue import builtin_tools
from stewardry_activities.crash_guard import CrashGuard
from stewardry_activities.gate import signatures
from stewardry_activities.gate.authorization import Authorization
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools import large_results


async def execute(
    ctx: TaskContext, loaded: LoadedCall, *, resumed: bool = False, overtaken: bool = False
) -> Item | None:
    """Take a call as far as it can go without a person. Returns what to wait on, or None once it has its result.

    `resumed` and `overtaken` are as `Execution` has them. Raises `Postponed` if the tool has a passing fault.
    """
    with tracing.activity_span("act", ctx.task, ctx.attempt.number):
        if unanswered := await signatures.open_handover(ctx):
            return unanswered
        tried_before = bool(resumed or ctx.attempt.retry or loaded.attempts)
        async with (
            CrashGuard.of(ctx, loaded.call, tried_before=tried_before) as guard,
            large_results.holding_turn(wanted=not loaded.call.writes) as turn,
        ):
            execution = Execution(ctx, loaded, await Authorization.of(ctx, loaded), guard, resumed, overtaken)
            outcome = await execution.authorization.people_object() or await _carry_out(execution)
            if not isinstance(outcome, Result):
                return outcome
            await results.keep(ctx, execution.call, outcome, max(0, execution.latency_ms - turn.waited_ms))
        return None


async def _carry_out(execution: Execution) -> Result | Item | None:
    """Run the call in the way of its tool. None if that has stored the result too."""
    ctx, call = execution.ctx, execution.call
    if builtin_tool := builtin_tools(ctx).get(call.tool):
        return await builtin.run(execution, builtin_tool)
    if refused := await consent.refusal(execution):
        return refused
    tool = ctx.version.tools[call.tool]
    if (tool.subagent or call.writes) and (skipped := await _skipped(execution)):
        return skipped
    kind = subtasks if tool.subagent else sleep if tool.sleeps else write if call.writes else read
    outcome = await continuations.follow(execution, call.accepted or await kind.run(execution), kind.run)
    if isinstance(outcome, Result) and outcome.status == "pending":
        outcome = await callbacks.completion(ctx, call, outcome)
    if not isinstance(outcome, Result):
        return outcome
    if outcome.needs_person and outcome.code == NO_CREDENTIAL and execution.awaits_credential:
        return ctx.handover("credential", f"The tool {call.tool} could not go on. {outcome.message}", call.step)
    if outcome.needs_person and not execution.resumed:
        return ctx.handover("tool", f"The tool {call.tool} needs a person: {outcome.message}", call.step)
    return execution.with_edit(outcome)


async def _skipped(execution: Execution) -> Result | None:
    """The result of an action that nobody was asked about, if what it was planned on has not held."""
    loaded = execution.loaded
    if execution.authorization.standing.decision or loaded.call.verdict.asks:
        return None
    if execution.overtaken and loaded.has_unread_input and not await _begun(execution):
        message = "A message had come that you had not read when you planned it."
        return Result(status="not_run", code="skipped", message=message, suggestion="Read that, and plan again.")
    if loaded.failed_write_before:
        message = f"It came after {loaded.failed_write_before} in the same reply, which did not go through."
        return Result(status="not_run", code="skipped", message=message, suggestion="Plan again.")
    return None


async def _begun(execution: Execution) -> bool:
    """Whether a write may have been sent, or a sub-task started. The model must then never hear that it was not."""
    if execution.call.writes:
        return bool(execution.loaded.attempts)
    return await subtasks.started(execution.ctx, execution.call) is not None
