"""The `act` activity: find the call that the workflow means, and give it to the executor."""

from stewardry.items import Handover
from stewardry.store import calls, items
from stewardry.temporal.protocol import Acted, ActRequest
from stewardry_activities.act.executor import execute
from stewardry_activities.attempt import ActivityAttempt, Postponed
from stewardry_activities.runtime.runtime import Runtime, ToolsUnlisted
from stewardry_activities.runtime.task_context import TaskContext


async def act(runtime: Runtime, request: ActRequest, attempt: ActivityAttempt) -> Acted:
    place = (request.task, request.step, request.position)
    loaded = await runtime.database.read(calls.load, *place, attempt.journal.known)
    if loaded is None or loaded.call.digest != request.digest:
        return Acted(wait=None if request.resumed else _not_in_journal(request, attempt))
    if loaded.call.result is None:
        try:
            ctx = await TaskContext.of(runtime, loaded.task, attempt)
            if item := await execute(ctx, loaded, resumed=request.resumed, overtaken=request.overtaken):
                return Acted(wait=item)
        except Postponed as postponed:
            return Acted(wait=postponed.item, fault=postponed.fault)
        except ToolsUnlisted as error:
            handover = attempt.handover(request.task, request.step, error.why, error.message)
            return Acted(wait=handover, fault=error.fault)
    # A call that is made while an approval waits may have withdrawn it.
    return Acted(decided=await runtime.database.read(items.withdrawn, request.task) if loaded.call.meanwhile else {})


def _not_in_journal(request: ActRequest, attempt: ActivityAttempt) -> Handover:
    reason = (
        f"Call {request.position} of step {request.step} is not the one in the journal, so it was not run. Was the "
        "database restored? Check what has already been done; on resume the task goes on from the journal."
    )
    return attempt.handover(request.task, request.step, "restore", reason)
