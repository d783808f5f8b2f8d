"""`withdraw`: takes back a call that waits for approval. Until it is sent, even one that is approved can be."""

from stewardry.errors import InvalidInput
from stewardry.records.calls import Call, Result
from stewardry.store import calls, events, items
from stewardry.store.session import Session
from stewardry_activities.builtin_tools.tool import BuiltinTool, taking
from stewardry_activities.runtime.task_context import TaskContext


async def _run(sql: Session, ctx: TaskContext, call: Call) -> Result:
    parked = await calls.unsent(sql, ctx.key, call.arguments["call_id"], call.step)
    if parked is None:
        raise InvalidInput(f"no call with the id {call.arguments['call_id']} is waiting")
    await events.append(sql, ctx.key, await items.withdraw(sql, ctx.key, parked, call.reason))
    withdrawn = Result(status="not_run", code="withdrawn", message="You withdrew this call.")
    await calls.finish(sql, ctx.key, parked, withdrawn, attempt=1)
    skipped = Result(status="not_run", code="skipped", message=f"It came after {parked.tool}, which you withdrew.")
    for later in await calls.unasked_after(sql, ctx.key, parked):
        await calls.finish(sql, ctx.key, later, skipped, attempt=1)
    return Result(status="ok", message=f"The call to {parked.tool} is withdrawn, and will not run.")


WITHDRAW = BuiltinTool(
    name="withdraw",
    parameters=taking("call_id", call_id={"type": "string", "maxLength": 200}),
    exists=lambda ctx: ctx.version.conversation,
    describe=lambda ctx, shape: (
        "Take back a call that is waiting, when the user no longer wants it." if shape.waiting else None
    ),
    run=_run,
)
