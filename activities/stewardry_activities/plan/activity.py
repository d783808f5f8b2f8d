"""The `plan` activity: say what the task does next, asking the model only if the journal does not already say."""

import asyncio
from dataclasses import replace

from stewardry.items import ESCALATED, Handover, Question, item_id
from stewardry.records.calls import Call
from stewardry.records.steps import Allowance
from stewardry.records.values import cut
from stewardry.store import steps
from stewardry.store.steps import LatestStep
from stewardry.temporal.protocol import CallRef, Complete, Fail, Plan, PlanRequest, Run, Wait
from stewardry_activities import tracing
from stewardry_activities.attempt import halted
from stewardry_activities.builtin_tools import catalogue
from stewardry_activities.gate import inputs, signatures
from stewardry_activities.gate.approvals import approval_for
from stewardry_activities.plan import deadlines, suspended_calls, undo, wrap_up
from stewardry_activities.plan.step import MAX_REPLY_IN_STATUS, take_step
from stewardry_activities.runtime import versions
from stewardry_activities.runtime.runtime import Runtime
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_policies import limits

MAX_CORRECTIONS = 3


async def plan(runtime: Runtime, request: PlanRequest) -> Plan:
    latest = await runtime.database.read(steps.latest, request.task)
    if latest.task.version is None:
        if failure := await versions.pin(runtime, latest.task):
            return Plan(step=0, next=failure)
        latest = await runtime.database.read(steps.latest, request.task)
    elif latest.task.next_version and not latest.waiting:
        await versions.upgrade(runtime, latest.task)
        latest = await runtime.database.read(steps.latest, request.task)
    with tracing.activity_span("plan", latest.task):
        return await _plan(await TaskContext.of(runtime, latest.task), latest, request)


async def _plan(ctx: TaskContext, latest: LatestStep, request: PlanRequest) -> Plan:
    after = latest
    following: Run | Wait | Complete | Fail | None = await _unfinished(ctx, latest)
    if following is None and latest.task.step <= request.after:
        match await _advance(ctx, latest):
            case LatestStep() as after:
                following = await _unfinished(replace(ctx, task=after.task), after)
            case Handover() as handover:
                following = Wait(item=handover)
            case ending:
                following = ending
    text = after.step.text if after.step and after.step.number != request.after else None
    reply = text and cut(text, MAX_REPLY_IN_STATUS)
    return Plan(
        step=after.task.step,
        reply=reply,
        deadline=deadlines.deadline(ctx),
        wraps_up=wrap_up.when(ctx),
        local=ctx.runtime.local_activities(ctx.task.agent),
        next=following or Run(calls=[]),
    )


async def _advance(ctx: TaskContext, latest: LatestStep) -> LatestStep | Handover | Complete | Fail:
    """Take the next step, unless something forbids it."""
    if ctx.task.halt:
        return halted(ctx.key, ctx.task.step, ctx.task.halt)
    if unanswered := await signatures.open_handover(ctx):
        return unanswered
    if ctx.task.terms.undoes:
        return await undo.take_step(ctx, latest)
    if forced := deadlines.too_late(ctx, latest.decisions) or await inputs.forced_handover(ctx):
        return forced
    allowance = await _allowance(ctx, latest)
    return allowance if isinstance(allowance, Handover) else await take_step(ctx, latest, allowance)


async def _unfinished(ctx: TaskContext, latest: LatestStep) -> Run | Wait | Complete | None:
    """What remains to be done of the latest step."""
    if open_calls := await suspended_calls.due_calls(ctx, latest):
        references = await asyncio.gather(*(_reference(ctx, latest, call) for call in open_calls))
        in_order = any(inputs.depends_on_earlier_calls(ctx, call) for call in open_calls)
        return Run(calls=references, in_order=in_order, attentive=ctx.version.conversation)
    if latest.step is None or latest.step.ending is None:
        return None
    number, ending = latest.step.number, latest.step.ending
    name = item_id(ctx.key, ending.kind, number)
    match ending.kind:
        case "answer" if not latest.unread:
            return Complete(output=ending.content) if await wrap_up.may_complete(ctx, latest) else Run(calls=[])
        case "question" if not latest.has_news:
            idle = ctx.version.idle_timeout if ctx.version.conversation else None
            return Wait(item=Question(id=name, step=number, text=ending.content, idle_timeout=idle))
        case "escalation" if name not in latest.decisions:
            return Wait(item=Handover(id=name, step=number, reason=f"{ESCALATED}: {cut(ending.content, 4000)}"))
        case "correction" if ending.handover and name not in latest.decisions:
            return Wait(item=Handover(id=name, step=number, reason=ending.handover))
        case "correction" if ending.streak % MAX_CORRECTIONS == 0 and name not in latest.decisions:
            reason = f"The model gave {ending.streak} unusable replies in a row. It was last told: {ending.content}"
            return Wait(item=Handover(id=name, step=number, reason=reason))
    return None


async def _reference(ctx: TaskContext, latest: LatestStep, call: Call) -> CallRef:
    """All the approvals of a reply are asked for at once, so that a person sees the whole of what is planned."""
    approval, name = None, call.approval_id(ctx.key)
    if call.verdict.asks and name not in latest.decisions and (ctx.tool(call.tool) or call.tool in catalogue.of(ctx)):
        approval = await approval_for(ctx, call, call.verdict, name)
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
    name = item_id(ctx.key, "limits", step.number, trip.reason)
    return (
        trip.renewed
        if name in latest.decisions
        else Handover(id=name, step=step.number, reason=trip.reason, limit=True)
    )
