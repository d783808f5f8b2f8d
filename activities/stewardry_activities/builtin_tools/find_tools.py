"""`find_tools`: searches an agent's tools, when it has more than a prompt offers."""

from stewardry.records.calls import Call, Result
from stewardry.records.events import StateUpdated
from stewardry.records.values import JsonObject, cut
from stewardry.records.versions import Tool
from stewardry.store import events
from stewardry.store.session import Session
from stewardry_activities.builtin_tools.tool import BuiltinTool, taking
from stewardry_activities.prompt import tool_search
from stewardry_activities.prompt.offers import alias
from stewardry_activities.runtime.task_context import TaskContext

_FOUND = 5


async def _run(sql: Session, ctx: TaskContext, call: Call) -> Result:
    found = [tool for tool, score in tool_search.ranked(ctx.available, call.arguments["query"])[:_FOUND] if score]
    if not found:
        names = cut(", ".join(tool.name for tool in ctx.available), 2000)
        return Result(status="ok", data=[], suggestion=f"No tool has those words. Search for one by name: {names}")
    await events.append(sql, ctx.key, [StateUpdated(step=call.step, tools=tuple(tool.name for tool in found[::-1]))])
    return Result(status="ok", data=list(map(_listed, found)), message="You now have these tools.")


def _listed(tool: Tool) -> JsonObject:
    call_as = {"call_as": alias(tool.name)} if alias(tool.name) != tool.name else {}
    return {"name": tool.name, **call_as, "description": cut(tool.description, 200)}


FIND_TOOLS = BuiltinTool(
    name="find_tools",
    parameters=taking("query", query={"type": "string", "minLength": 1, "description": "A few words."}),
    exists=lambda ctx: len(ctx.version.tools) > ctx.version.context.tools,
    describe=lambda ctx, shape: "You were given only some tools. Search for others." if shape.many_tools else None,
    run=_run,
    in_order=False,
)
