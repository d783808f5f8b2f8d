"""Calls whose tool answered "pending", and gives the result later."""

from datetime import timedelta

from stewardry.calls import Call, Result, idempotency_key
from stewardry.items import Callback
from stewardry.store import items
from stewardry_activities.scope import Scope
from stewardry_activities.tools.bound import success

_COMPLETES_WITHIN = timedelta(days=1)


async def completion(scope: Scope, call: Call, accepted: Result) -> Result | Callback:
    """The call's result if the callback has come, even before the tool's own answer; else the item to wait on."""
    key = idempotency_key(scope.key, call.step, call.position)
    decision = (await scope.database.read(items.decisions, scope.key, [key])).get(key)
    if decision is None:
        within = scope.version.tools[call.tool].completes_within or _COMPLETES_WITHIN
        return Callback(id=key, step=call.step, tool=call.tool, note=accepted.suggestion, completes_within=within)
    if decision.outcome == "failed":
        return Result(status="error", code="tool_error", fault="tool", message=decision.note)
    return success(decision.result).model_copy(update={"message": accepted.message})
