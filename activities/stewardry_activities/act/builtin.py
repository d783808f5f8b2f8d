"""A call to a built-in tool."""

from stewardry.errors import InvalidInput
from stewardry.items import Item
from stewardry.records.calls import Result
from stewardry.store import calls, tasks
from stewardry.store.session import Session
from stewardry_activities.act import links
from stewardry_activities.act.execution import Execution
from stewardry_activities.builtin_tools.tool import BuiltinTool, EndsStep
from stewardry_activities.tools.runner import invalid_arguments


async def run(execution: Execution, tool: BuiltinTool) -> Result | Item | None:
    """None once the tool has run. Its effect and its result are stored together, so it happens once."""
    ctx, call = execution.ctx, execution.call
    if (how := tool.run) is None:
        return await links.run(execution)

    async def run_and_store(sql: Session) -> None:
        await tasks.lock(sql, ctx.key)
        if await calls.result(sql, ctx.key, call.step, call.position):
            return
        try:
            result = how.result if isinstance(how, EndsStep) else await how(sql, ctx, call)
        except InvalidInput as error:
            result = invalid_arguments(error)
        await calls.finish(sql, ctx.key, call, execution.with_edit(result), attempt=ctx.attempt.number)

    if objection := await execution.authorization.gate_objects():
        return objection
    await ctx.database.write(run_and_store)
    return None
