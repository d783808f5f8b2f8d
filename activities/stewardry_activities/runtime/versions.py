"""Giving a task its version: at its first step, and again when it is upgraded."""

from stewardry.config.validation import suggest
from stewardry.errors import InvalidInput
from stewardry.records.values import cut
from stewardry.records.versions import AgentVersion
from stewardry.store import agents
from stewardry.store.tasks import TaskRow
from stewardry.temporal.protocol import Fail
from stewardry_activities.runtime import task_schemas
from stewardry_activities.runtime.runtime import Runtime
from stewardry_policies import subagents


async def pin(runtime: Runtime, task: TaskRow) -> Fail | None:
    """Give a task its agent's deployed version. Returns a failure if no worker has that, or the input is unfit."""
    name = task.agent
    if name not in runtime.agents and name not in (known := await runtime.database.read(agents.names)):
        remedy = suggest(name, known) or f"the agents are {cut(', '.join(known), 500)}"
        return Fail(reason=f"No worker has registered an agent named {name}; {remedy}")
    version = (await runtime.deployed(name, to_pin=True)).version
    try:
        if version.input and not task.terms.undoes:
            input_class = runtime.agents[name].agent.class_for("input", version.input)
            task_schemas.validate(version.input, task.terms.input or {}, input_class)
    except InvalidInput as error:
        return Fail(reason=f"The task's input does not fit {name}: {cut(str(error), 2000)}")
    await runtime.database.change(agents.pin, task.key, await _within_its_parent(runtime, task, version))
    return None


async def upgrade(runtime: Runtime, task: TaskRow) -> None:
    """Move a task to the version that it is marked for.

    This is done only between steps, so that every call runs under the version that planned it.
    """
    version = await runtime.pinned(task.next_version or "")
    await runtime.database.write(agents.upgrade, task, await _within_its_parent(runtime, task, version))


async def _within_its_parent(runtime: Runtime, task: TaskRow, version: AgentVersion) -> AgentVersion:
    if task.lineage and (parent := task.lineage[-1]).binds:
        above = await runtime.pinned(parent.version)
        if task.terms.undoes:
            return subagents.to_undo_under(version, above)
        return subagents.under(version, above, parent.phase)
    return version
