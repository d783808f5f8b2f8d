"""Calls whose tool answered "pending", and gives the result later."""

from datetime import timedelta

from stewardry.items import Callback
from stewardry.records.calls import Call, Result, idempotency_key
from stewardry.store import calls, items, ledger
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools.runner import success

_COMPLETES_WITHIN = timedelta(days=1)


async def completion(ctx: TaskContext, call: Call, accepted: Result) -> Result | Callback:
    """The call's result if the callback has come, even before the tool's own answer; else the item to wait on."""
    await ctx.database.write(calls.accept, ctx.key, call, accepted)
    if result := await called_back(ctx, call):
        return result.model_copy(update={"message": result.message or accepted.message})
    return item(ctx, call, accepted.suggestion)


def item(ctx: TaskContext, call: Call, note: str | None = None) -> Callback:
    return Callback(
        id=idempotency_key(ctx.key, call.step, call.position),
        step=call.step,
        tool=call.tool,
        note=note,
        completes_within=ctx.version.tools[call.tool].completes_within or _COMPLETES_WITHIN,
    )


async def called_back(ctx: TaskContext, call: Call) -> Result | None:
    """What the call's callback said. It also settles a write whose own answer was lost."""
    key = idempotency_key(ctx.key, call.step, call.position)
    decision = (await ctx.database.read(items.decisions, ctx.key, [key])).get(key)
    if decision is None:
        return None
    failure = Result(status="error", code="tool_error", fault="tool", message=decision.note)
    result = failure if decision.outcome == "failed" else success(decision.result)
    if call.writes:
        await ctx.database.write(ledger.conclude, ctx.key, call, result)
    return result
