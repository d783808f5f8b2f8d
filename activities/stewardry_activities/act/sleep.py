"""A call to `wait`."""

from stewardry.items import Item, Sleep, item_id
from stewardry.records.calls import Result
from stewardry.records.tasks import due
from stewardry_activities.act.execution import Execution
from stewardry_activities.tools.runner import ToolRunner, success


async def run(execution: Execution) -> Result | Item:
    ctx, call, decisions = execution.ctx, execution.call, execution.loaded.decisions
    name, now = item_id(ctx.key, "sleep", call.step, call.position), ctx.task.now
    if name not in decisions:
        if not isinstance(authorized := await execution.authorize(), ToolRunner):
            return authorized
        until = due(call.arguments["until"], now)
        return Sleep(id=name, step=call.step, note=call.arguments.get("note"), expires_at=until)
    woken_by = "the time" if decisions[name].outcome == "expired" else "what follows this result"
    return success({"woken_by": woken_by, "now": now.isoformat(timespec="milliseconds")})
