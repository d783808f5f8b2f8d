"""The `plan` activity: say what the task does next."""

from stewardry.temporal.protocol import Fail, Plan, PlanRequest
from stewardry_activities.attempt import ActivityAttempt
from stewardry_activities.plan import local_dispatch, next_action
from stewardry_activities.runtime.runtime import Runtime


async def plan(runtime: Runtime, request: PlanRequest, attempt: ActivityAttempt) -> Plan:
    since = max((checkpoint.seq for checkpoint in request.checkpoints), default=0)
    latest = await next_action.load(runtime, request.task, attempt, since)
    if isinstance(latest, Fail):
        return Plan(step=0, next=latest)
    ctx = await next_action.step_context(runtime, latest, attempt)
    local = runtime.dispatches_locally(latest.task.agent)
    if local and request.may_run_ahead and not local_dispatch.workflow_has_news(ctx, latest):
        planned = await local_dispatch.run_ahead(ctx, latest, request.after, attempt)
    else:
        planned, _ = await next_action.decide(ctx, latest, request.after, may_step=latest.task.step <= request.after)
    return planned.model_copy(update={"ran_ahead": local and planned.step > request.after + 1})
