"""`read_link`: reads a resource that an MCP tool's result has pointed to. `act/links.py` runs it."""

from stewardry.records.calls import Call, Verdict
from stewardry.store import calls
from stewardry.store.session import Session
from stewardry_activities.builtin_tools.tool import BuiltinTool, taking
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_policies.gate.inputs import deny

HINT = "Use read_link to read what a link points to."
DESCRIPTION = "Read what a link in a tool's result points to. A link is shown as [name at uri]."


async def linking_tool(sql: Session, ctx: TaskContext, call: Call) -> str | None:
    """The tool that has given the task this call's link, if one has."""
    return await calls.tool_that_linked(sql, ctx.key, call.arguments["uri"], call.step)


async def _judge(sql: Session, ctx: TaskContext, call: Call) -> Verdict:
    if (name := await linking_tool(sql, ctx, call)) is None:
        return deny("read_link", "no result in this task has that link", "Copy a link's address exactly.")
    if ctx.tool(name) is None or all(tool.name != name for tool in ctx.available):
        return deny("read_link", f"the link is from {name}, which the task no longer has")
    return Verdict(action="allow", checks=("read_link",), rule=f"{name} gave the task this link")


READ_LINK = BuiltinTool(
    name="read_link",
    parameters=taking("uri", uri={"type": "string", "maxLength": 8000}),
    describe=lambda ctx, shape: DESCRIPTION if shape.links else None,
    exists=lambda ctx: ctx.deployed.servers,
    run=None,
    judge=_judge,
    in_order=False,
    in_gateways=True,
)
