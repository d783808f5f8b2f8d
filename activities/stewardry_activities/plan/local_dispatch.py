"""`dispatch: local`: one `plan` activity takes step after step, and runs their reads itself.

It returns to the workflow for whatever else is to be done, such as a write or a wait. Each step starts from the
journal, as a queued one does, so it sees a halt and any message that the workflow has stored meanwhile.
"""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from uuid import UUID

from temporalio import activity

from stewardry.store import calls
from stewardry.store.steps import LatestStep
from stewardry.temporal.protocol import CallRef, Fail, Plan, Run
from stewardry_activities.act.executor import execute
from stewardry_activities.attempt import ActivityAttempt, Postponed
from stewardry_activities.plan import deadlines, next_action
from stewardry_activities.runtime.runtime import Runtime, ToolsUnlisted
from stewardry_activities.runtime.task_context import TaskContext

TIME_LIMIT = 5.0
"""Seconds after which no further step is begun, so that the workflow hears of progress and work spreads out."""


async def run_ahead(ctx: TaskContext, latest: LatestStep, known_step: int, attempt: ActivityAttempt) -> Plan:
    """Take steps for as long as they only read, and return the last one's plan, or what remains of it."""
    runtime, began, reply = ctx.runtime, time.monotonic(), None
    while True:
        plan, after = await next_action.decide(ctx, latest, known_step, may_step=True)
        reply = plan.reply or reply
        plan = plan.model_copy(update={"reply": reply})
        if not isinstance(plan.next, Run) or after.parked:
            return plan
        if not needs_no_workflow(ctx, plan.next.calls, [call.tool for call in after.calls]):
            return plan
        left = await _read(runtime, after, plan.next, attempt)
        plan = plan.model_copy(update={"next": plan.next.model_copy(update={"calls": left})})
        # After a failure the activity ends, so that no task's retries use up those that Temporal allows one activity.
        if left or attempt.number > 1 or time.monotonic() > began + TIME_LIMIT:
            return plan
        following = await next_action.load(runtime, ctx.key, attempt, since=latest.last_seq, held=after)
        if isinstance(following, Fail) or workflow_has_news(ctx, following) or activity.is_worker_shutdown():
            return plan
        ctx, latest = await next_action.step_context(runtime, following, attempt), following


def needs_no_workflow(ctx: TaskContext, references: Sequence[CallRef], tool_names: Sequence[str]) -> bool:
    """Whether some calls are all reads that need no person, timer, callback or other queue."""
    if any(call.writes or call.approval or call.delegates or call.task_queue for call in references):
        return False
    return not any(tool and (tool.sleeps or tool.completes_within) for tool in map(ctx.version.tools.get, tool_names))


async def read_here(runtime: Runtime, task: UUID, attempt: ActivityAttempt, call: CallRef) -> CallRef | None:
    """Run a read in this activity. Returns it if it is left for the workflow, with any item that it waits on."""
    loaded = await runtime.database.read(calls.load, task, call.step, call.position, attempt.journal.known)
    if loaded is None or loaded.call.result:
        return None
    own_attempt = replace(attempt.part(f"call {call.step}.{call.position}"), retry=None)
    try:
        item = await execute(await TaskContext.of(runtime, loaded.task, own_attempt), loaded)
    except (Postponed, ToolsUnlisted):
        return call  # An `act` of its own waits that out.
    return call.model_copy(update={"wait": item}) if item else None


async def _read(runtime: Runtime, latest: LatestStep, run: Run, attempt: ActivityAttempt) -> list[CallRef]:
    """Run the calls, and return those that are left for the workflow."""
    read = partial(read_here, runtime, latest.task.key, attempt)
    if run.in_order or len(run.calls) == 1:
        for index, call in enumerate(run.calls):
            if unfinished := await read(call):
                return [unfinished, *run.calls[index + 1 :]]
        return []
    left = []
    # A read that fails ends the attempt, but only once the others have stored their results.
    outcomes = await asyncio.gather(*map(read, run.calls), return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
        left += [outcome] if outcome else []
    return left


def workflow_has_news(ctx: TaskContext, latest: LatestStep) -> bool:
    """Whether the workflow must have the word before another step, because of a request, an item or the deadline."""
    deadline = deadlines.deadline(ctx)
    stages = (deadline.warn_at, deadline.at) if deadline else ()
    return latest.interrupted or any(activity.info().scheduled_time < stage <= latest.task.now for stage in stages)
