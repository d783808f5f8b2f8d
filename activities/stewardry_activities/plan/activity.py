"""The `plan` activity: say what the task does next."""

from stewardry.temporal.protocol import Fail, Plan, PlanRequest
from stewardry_activities.attempt import ActivityAttempt
from stewardry_activities.plan import local_dispatch, next_action
from stewardry_activities.runtime.runtime import Runtime
from stewardry_activities.runtime.task_context import TaskContext


async def plan(runtime: Runtime, request: PlanRequest, attempt: ActivityAttempt) -> Plan:
    since = max((checkpoint.seq for checkpoint in request.checkpoints), default=0)
    latest = await next_action.load(runtime, request.task, attempt, since)
    if isinstance(latest, Fail):
        return Plan(step=0, next=latest)
    if request.may_run_ahead and runtime.dispatches_locally(latest.task.agent) and not latest.interrupted:
        return await local_dispatch.run_ahead(runtime, latest, request.after, attempt)
    ctx = await TaskContext.of(runtime, latest.task, attempt.part(f"step {latest.task.step}"))
    planned, _ = await next_action.decide(ctx, latest, request.after, may_step=latest.task.step <= request.after)
    return planned
