"""A call to a built-in tool."""

from collections.abc import Awaitable, Callable

from stewardry.errors import InvalidInput
from stewardry.items import Item
from stewardry.records.calls import Call, Result
from stewardry.store import calls, knowledge, tasks
from stewardry.store.session import Session
from stewardry_activities.act import links
from stewardry_activities.act.execution import Execution
from stewardry_activities.builtin_tools.tool import BuiltinTool, EndsStep, OnlyReads
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools.runner import invalid_arguments


async def run(execution: Execution, tool: BuiltinTool) -> Result | Item | None:
    """None once the tool has run. Its effect and its result are stored together, so it happens once."""
    ctx, call = execution.ctx, execution.call
    if (how := tool.run) is None:
        return await links.run(execution)

    async def store(sql: Session, make: Callable[[Session, TaskContext, Call], Awaitable[Result]] | Result) -> None:
        await tasks.lock(sql, ctx.key)
        if await calls.result(sql, ctx.key, call.step, call.position):
            return
        result = make if isinstance(make, Result) else await _or_mistake(make(sql, ctx, call))
        await calls.finish(sql, ctx.key, call, execution.with_edit(result), attempt=ctx.attempt.number)
        if result.untrusted:
            await knowledge.taint(sql, ctx.key, call.tool, call.step)

    if objection := await execution.authorization.gate_objects():
        return objection
    match how:
        case OnlyReads(read):
            await ctx.database.write(store, await _or_mistake(read(ctx, call)))
        case EndsStep(result=result):
            await ctx.database.write(store, result)
        case function:
            await ctx.database.write(store, function)
    return None


async def _or_mistake(running: Awaitable[Result]) -> Result:
    try:
        return await running
    except InvalidInput as error:
        return invalid_arguments(error)
