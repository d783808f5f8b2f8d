"""Keeping a session on its agent's deployed version. It may last for months, and has no prompt that would change."""

from stewardry.records.versions import AgentVersion
from stewardry.store import agents, gateway_calls, tasks
from stewardry.store.session import Session
from stewardry_activities.runtime.task_context import TaskContext


async def on_deployed_version(ctx: TaskContext) -> TaskContext:
    """The context on this worker's version, if that is the current deploy's and the unfinished calls allow it."""
    runtime, version = ctx.runtime, ctx.deployed.version
    if version.id == ctx.task.version or version.partial or not version.gateway:
        return ctx
    own = await runtime.deployed(ctx.task.agent)
    if own.version.id != await ctx.database.read(agents.latest_version, ctx.task.agent):
        return ctx
    return await TaskContext.of(runtime, await ctx.database.write(_upgrade, ctx, version), ctx.attempt)


async def _upgrade(sql: Session, ctx: TaskContext, version: AgentVersion) -> tasks.TaskRow:
    await tasks.lock(sql, ctx.key)
    task, under_way = await tasks.row(sql, ctx.key), (await gateway_calls.unfinished(sql, ctx.key)).values()
    if all(_signature(ctx.version, tool) == _signature(version, tool) for tool in filter(None, under_way)):
        await agents.upgrade(sql, task, version)
    return await tasks.row(sql, ctx.key)


def _signature(version: AgentVersion, name: str) -> object:
    """What a call that is under way relies on."""
    tool = version.tools.get(name)
    return (tool.parameters, tool.writes, tool.key_argument) if tool else list(version.policy.phases)
