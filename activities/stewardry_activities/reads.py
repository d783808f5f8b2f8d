"""Reads that the journal can answer: one that is cached, and a page of an earlier result."""

from datetime import UTC, datetime

from stewardry.calls import Call, Result
from stewardry.store import calls
from stewardry.values import as_text
from stewardry_activities.scope import Scope
from stewardry_activities.screen import Screen
from stewardry_policies import masking

PAGE = 8000


async def cached(scope: Scope, call: Call) -> Result | None:
    """This task's earlier result of the same call, if it is fresh and the task has sent no write since."""
    tool = scope.version.tools[call.tool]
    # A fact with no key is the latest call's, and only the whole result, which is not kept, can give it again.
    lifetime = tool.cache if all(lift.key for lift in tool.facts.values()) else None
    earlier = await scope.database.read(calls.same_since_last_write, scope.key, call) if lifetime else None
    if lifetime and earlier and earlier.fetched_at and datetime.now(UTC) - earlier.fetched_at < lifetime:
        return earlier.model_copy(update={"cached": True})
    return None


async def page(scope: Scope, call: Call) -> Result:
    call_id, offset = call.arguments["call_id"], int(call.arguments.get("offset", 0))
    result = await scope.database.read(calls.result_by_id, scope.key, call_id)
    if result is None:
        return Result(status="error", code="invalid_arguments", fault="model", message=f"No call has the id {call_id}.")
    text = as_text(Screen(scope).filtered("results", result.message if result.data is None else result.data))
    start, end = (masking.safe_cut(text, at, scope.masking) for at in (offset, offset + PAGE))
    following = end if end < len(text) else None
    return Result(status="ok", data={"next_offset": following, "length": len(text), "text": text[start:end]})
