"""What a task does next. The model is asked only if the journal does not already say."""

import asyncio
from collections.abc import Container
from dataclasses import replace
from uuid import UUID

from stewardry.items import Handover, Question, UnknownOutcome, item_id
from stewardry.records.calls import Call
from stewardry.records.steps import Allowance
from stewardry.records.values import cut
from stewardry.store import steps
from stewardry.store.steps import LatestStep
from stewardry.temporal.protocol import CallRef, Complete, Fail, Plan, Run, Wait
from stewardry_activities import tracing
from stewardry_activities.attempt import ActivityAttempt, Postponed
from stewardry_activities.builtin_tools.catalogue import builtin_tools
from stewardry_activities.gate import inputs, signatures
from stewardry_activities.gate.approvals import approval_for
from stewardry_activities.plan import deadlines, suspended_calls, undo, wrap_up
from stewardry_activities.plan.step import MAX_REPLY_IN_STATUS, take_step
from stewardry_activities.runtime import versions
from stewardry_activities.runtime.halt_watch import Halted
from stewardry_activities.runtime.runtime import Runtime
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_policies import limits

MAX_CORRECTIONS = 3


async def load(
    runtime: Runtime, task: UUID, attempt: ActivityAttempt, since: int, held: LatestStep | None = None
) -> LatestStep | Fail:
    """Where a task stands, once it has the version for its next step. `steps.latest` has the rest."""
    latest = await runtime.database.read(steps.latest, task, attempt.journal.known, since, held)
    if latest.task.version is None:
        if failure := await versions.pin(runtime, latest.task):
            return failure
    elif latest.task.next_version and not latest.waiting:
        await versions.upgrade(runtime, latest.task)
    else:
        return latest
    return await runtime.database.read(steps.latest, task, attempt.journal.known, since)


async def step_context(runtime: Runtime, latest: LatestStep, attempt: ActivityAttempt) -> TaskContext:
    """The context in which the step after `latest` is taken. Each step counts its own failures."""
    return await TaskContext.of(runtime, latest.task, attempt.part(f"step {latest.task.step}"))


async def decide(ctx: TaskContext, latest: LatestStep, known_step: int, *, may_step: bool) -> tuple[Plan, LatestStep]:
    """What the task does next, and where it then stands. `known_step` is the last that the workflow has heard of."""
    after, fault = latest, None
    with tracing.activity_span("plan", ctx.task, ctx.attempt.number):
        following: Run | Wait | Complete | Fail | None = await _unfinished(ctx, latest)
        if following is None and may_step:
            advanced: LatestStep | Handover | UnknownOutcome | Wait | Complete | Fail
            try:
                advanced = await _advance(ctx, latest)
            except Postponed as postponed:
                advanced, fault = postponed.item, postponed.fault
            match advanced:
                case LatestStep() as after:
                    following = await _unfinished(replace(ctx, task=after.task), after)
                case Handover() | UnknownOutcome() as item:
                    following = Wait(item=item)
                case ending:
                    following = ending
    text = after.step.text if after.step and after.step.number != known_step else None
    plan = Plan(
        step=after.task.step,
        reply=text and cut(text, MAX_REPLY_IN_STATUS),
        deadline=deadlines.deadline(ctx),
        wraps_up=wrap_up.wrap_up_schedule(ctx),
        next=following or Run(calls=[]),
        fault=fault,
    )
    return plan, after


async def _advance(ctx: TaskContext, latest: LatestStep) -> LatestStep | Handover | Wait | Complete | Fail:
    """Take the next step, unless something forbids it."""
    if held := await ctx.hold():
        return held
    if unanswered := await signatures.open_handover(ctx):
        return unanswered
    if ctx.task.terms.undoes:
        return await undo.take_step(ctx, latest)
    if forced := deadlines.too_late(ctx, latest.decisions) or await inputs.forced_handover(ctx):
        return forced
    allowance = await _allowance(ctx, latest)
    if isinstance(allowance, Handover):
        return allowance
    try:
        async with ctx.unless_halted():
            return await take_step(ctx, latest, allowance)
    except Halted as halted:
        return ctx.halted(halted.halt)


async def _unfinished(ctx: TaskContext, latest: LatestStep) -> Run | Wait | Complete | None:
    """What remains to be done of the latest step."""
    if open_calls := await suspended_calls.due_calls(ctx, latest):
        references = await asyncio.gather(*(reference(ctx, call, latest.decisions) for call in open_calls))
        in_order = any(inputs.depends_on_earlier_calls(ctx, call) for call in open_calls)
        return Run(calls=references, in_order=in_order, attentive=ctx.version.conversation)
    if latest.step is None or latest.step.ending is None:
        return None
    number, ending = latest.step.number, latest.step.ending
    ending_id = item_id(ctx.key, ending.kind, number)
    match ending.kind:
        case "answer" if not latest.unread:
            return Complete(output=ending.content) if await wrap_up.may_complete(ctx, latest) else Run(calls=[])
        case "question" if not latest.has_news:
            idle = ctx.version.idle_timeout if ctx.version.conversation else None
            return Wait(item=Question(id=ending_id, step=number, text=ending.content, idle_timeout=idle))
        case "escalation" if ending_id not in latest.decisions:
            return Wait(
                item=Handover(
                    id=ending_id,
                    step=number,
                    cause="escalated",
                    reason=f"The agent escalated: {cut(ending.content, 4000)}",
                )
            )
        case "correction" if ending.handover and ending_id not in latest.decisions:
            return Wait(item=Handover(id=ending_id, step=number, cause="filter", reason=ending.handover))
        case "correction" if ending.streak % MAX_CORRECTIONS == 0 and ending_id not in latest.decisions:
            reason = f"The model gave {ending.streak} unusable replies in a row. It was last told: {ending.content}"
            return Wait(item=Handover(id=ending_id, step=number, cause="model", reason=reason))
    return None


async def reference(ctx: TaskContext, call: Call, decided: Container[str]) -> CallRef:
    """Return the workflow's reference to a call, with the approval that it needs.

    All the approvals of a reply are asked for at once, so that a person sees the whole of what is planned.
    """
    approval, approval_id = None, call.approval_id(ctx.key)
    if call.verdict.asks and approval_id not in decided and (ctx.tool(call.tool) or call.tool in builtin_tools(ctx)):
        approval = await approval_for(ctx, call, call.verdict, approval_id)
    tool = ctx.version.tools.get(call.tool)
    return CallRef(
        task_queue=tool.task_queue if tool else None,
        step=call.step,
        position=call.position,
        digest=call.digest,
        writes=call.writes,
        delegates=bool(tool and tool.subagent),
        approval=approval,
    )


async def _allowance(ctx: TaskContext, latest: LatestStep) -> Allowance | Handover:
    """The allowance under which the next step is taken, unless a limit forbids one."""
    if (step := latest.step) is None:
        return Allowance()
    statuses = [call.result.status for call in latest.calls if call.result]
    allowance = limits.after_step(step.allowance, step.number, statuses)
    if ctx.version.conversation and step.ending and step.ending.kind == "question":
        allowance = limits.next_turn(allowance, step.number)
    tool, repeats = latest.repeats if allowance.repeats_after < step.number else ("", 0)
    progress = limits.Progress(step=step.number, active_ms=latest.task.active_ms, repeated_tool=tool, repeats=repeats)
    trip = limits.trip(ctx.version.limits, allowance, progress)
    if trip is None:
        return allowance
    handover_id = item_id(ctx.key, "limits", step.number, trip.reason)
    return (
        trip.renewed
        if handover_id in latest.decisions
        else Handover(id=handover_id, step=step.number, cause="limit", reason=trip.reason, limit=True)
    )
