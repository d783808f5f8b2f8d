"""A call to `read_link`. It is made on the terms of the tool that gave the link, and is trusted as far as that."""

from dataclasses import replace

from stewardry.items import Item
from stewardry.records.calls import Result
from stewardry_activities.act import read
from stewardry_activities.act.execution import Execution
from stewardry_activities.builtin_tools import read_link


async def run(execution: Execution) -> Result | Item:
    ctx, call = execution.ctx, execution.call
    if objection := await ctx.hold(call) or await execution.authorization.gate_objects():
        return objection
    name = await ctx.database.read(read_link.linking_tool, ctx, call)
    runner = ctx.tool(name or "")
    assert runner is not None, "the gate lets through only a link from a tool that the task has"
    reader = replace(runner, tool=runner.tool.model_copy(update={"risk": "read"}), link=call.arguments["uri"])
    outcome = await read.send(execution, reader)
    if isinstance(outcome, Result):
        return outcome.model_copy(
            update={"untrusted": ctx.untrusted(runner.tool.name), "to_seal": bool(ctx.sealed(runner.tool.name))}
        )
    return outcome
