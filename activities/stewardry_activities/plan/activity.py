"""The `plan` activity: say what the task does next."""

from stewardry.store.steps import LatestStep
from stewardry.temporal.protocol import Fail, Plan, PlanRequest, Wait
from stewardry_activities.attempt import ActivityAttempt
from stewardry_activities.consent.first_step import AwaitsConsent
from stewardry_activities.crash_guard import counting_crashes
from stewardry_activities.plan import local_dispatch, next_action
from stewardry_activities.retries import MAX_CRASHES
from stewardry_activities.runtime.runtime import Runtime, ToolsUnlisted
from stewardry_activities.runtime.task_context import TaskContext


async def plan(runtime: Runtime, request: PlanRequest, attempt: ActivityAttempt) -> Plan:
    since = max((checkpoint.seq for checkpoint in request.checkpoints), default=0)
    try:
        latest = await next_action.load(runtime, request.task, attempt, since)
        if isinstance(latest, Fail):
            return Plan(step=0, next=latest)
        ctx = await next_action.step_context(runtime, latest, attempt)
    except AwaitsConsent as waiting:
        return Plan(step=request.after, next=Wait(item=waiting.item))
    except ToolsUnlisted as error:
        handover = attempt.handover(request.task, request.after, error.why, error.message)
        return Plan(step=request.after, next=Wait(item=handover), fault=error.fault)
    if attempt.number == 1:
        return await _plan(ctx, latest, request, attempt)
    async with counting_crashes(ctx, (ctx.key, ctx.task.step, -1)) as crashes:
        if crashes.in_activity < MAX_CRASHES:
            return await _plan(ctx, latest, request, attempt)
    reason = (
        f"The worker died or froze {crashes.in_activity} times while it planned this task's next step, so that step "
        "is the likely cause: its prompt, the model's reply, or a tool's validation of its arguments."
    )
    return Plan(step=latest.task.step, next=Wait(item=ctx.handover("worker", reason)))


async def _plan(ctx: TaskContext, latest: LatestStep, request: PlanRequest, attempt: ActivityAttempt) -> Plan:
    local = ctx.runtime.dispatches_locally(latest.task.agent)
    if local and request.may_run_ahead and not local_dispatch.workflow_has_news(ctx, latest):
        planned = await local_dispatch.run_ahead(ctx, latest, request.after, attempt)
    else:
        planned, _ = await next_action.decide(ctx, latest, request.after, may_step=latest.task.step <= request.after)
    return planned.model_copy(update={"ran_ahead": local and planned.step > request.after + 1})
