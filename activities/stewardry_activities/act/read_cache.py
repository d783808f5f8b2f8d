"""Reads that the journal can answer."""

from datetime import UTC, datetime

from stewardry.records.calls import Call, Result
from stewardry.store import calls
from stewardry_activities.runtime.task_context import TaskContext


async def cached(ctx: TaskContext, call: Call) -> Result | None:
    """This task's earlier result of the same call, if it is fresh and the task has sent no write since."""
    tool = ctx.version.tools[call.tool]
    # A fact with no key is the latest call's, and only the whole result, which is not kept, can give it again.
    lifetime = tool.cache if all(lift.key for lift in tool.facts.values()) else None
    earlier = await ctx.database.read(calls.same_since_last_write, ctx.key, call) if lifetime else None
    if lifetime and earlier and earlier.fetched_at and datetime.now(UTC) - earlier.fetched_at < lifetime:
        return earlier.model_copy(update={"cached": True})
    return None
