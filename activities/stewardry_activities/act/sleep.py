"""A call to `wait`."""

from collections.abc import Awaitable, Callable, Mapping

from stewardry.items import Decision, Sleep, item_id
from stewardry.records.calls import Call, Result
from stewardry.records.tasks import due
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools.runner import success


async def take(
    ctx: TaskContext, call: Call, decisions: Mapping[str, Decision], cleared: Callable[[], Awaitable[object]]
) -> Result | Sleep:
    name, now = item_id(ctx.key, "sleep", call.step, call.position), ctx.task.now
    if name not in decisions:
        await cleared()
        until = due(call.arguments["until"], now)
        return Sleep(id=name, step=call.step, note=call.arguments.get("note"), expires_at=until)
    woken_by = "the time" if decisions[name].outcome == "expired" else "what follows this result"
    return success({"woken_by": woken_by, "now": now.isoformat(timespec="milliseconds")})
