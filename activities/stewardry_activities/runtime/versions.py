"""Giving a task its version: at its first step, and again when it is upgraded."""

from stewardry.config.validation import suggest
from stewardry.errors import InvalidInput
from stewardry.records.tasks import takes_no_goal
from stewardry.records.tenants import closed_to
from stewardry.records.values import cut
from stewardry.records.versions import AgentVersion
from stewardry.store import agents, uploads
from stewardry.store.tasks import TaskRow
from stewardry.temporal.protocol import Fail
from stewardry_activities.consent import first_step
from stewardry_activities.retries import try_again
from stewardry_activities.runtime import task_schemas
from stewardry_activities.runtime.runtime import Runtime
from stewardry_policies import subagents


async def pin(runtime: Runtime, task: TaskRow) -> Fail | None:
    """Give a task its agent's deployed version. Returns a failure if no worker has that, or it refuses the task."""
    name, database = task.agent, runtime.database.for_tenant(task.tenant)
    if task.tenant and not await _takes(runtime, name, task.tenant):
        return Fail(reason=closed_to(name, task.tenant))
    if name not in runtime.agents and name not in (known := await database.read(agents.names)):
        remedy = suggest(name, known) or f"the agents are {cut(', '.join(known), 500)}"
        return Fail(reason=f"No worker has registered an agent named {name}; {remedy}")
    if task.terms.attachments and not task.attachments:
        return Fail(reason=str(uploads.unknown(task.terms.attachments)))
    version = (await first_step.deployed_to_pin(runtime, task)).version
    if not task.terms.undoes and version.gateway != bool(task.terms.session):
        return Fail(reason=takes_no_goal(name) if version.gateway else f"{name} is no gateway, so it has no sessions.")
    try:
        if version.input and not task.terms.undoes:
            input_class = runtime.agents[name].agent.class_for("input", version.input)
            task_schemas.validate(version.input, task.terms.input or {}, input_class)
    except InvalidInput as error:
        return Fail(reason=f"The task's input does not fit {name}: {cut(str(error), 2000)}")
    await runtime.database.change(agents.pin, task.key, await _within_its_parent(runtime, task, version))
    return None


async def _takes(runtime: Runtime, name: str, tenant: str) -> bool:
    """Whether both this worker's file and the current deploy let a tenant's task start."""
    if name in runtime.agents and not runtime.agents[name].agent.settings.takes(tenant):
        return False
    return not await runtime.database.read(agents.is_closed_to, name, tenant)


async def upgrade(runtime: Runtime, task: TaskRow) -> None:
    """Move a task to the version that it is marked for.

    This is done only between steps, so that every call runs under the version that planned it.
    """
    version = await runtime.pinned(task.next_version or "")
    if task.agent in runtime.agents and (own := await runtime.deployed(task.agent)).listed_per_task:
        # That version lacks the tools that are listed for each task, which only a worker that has it can add.
        if own.version.id != version.id == await runtime.database.read(agents.latest_version, task.agent):
            raise try_again(f"no running worker has the version {version.id}")
        version = (await runtime.deployed_for(task, to_pin=True)).version
    if version.gateway:  # It has become one, and the task needs the model that it has.
        version = await runtime.pinned(task.version or "")
    await runtime.database.write(agents.upgrade, task, await _within_its_parent(runtime, task, version))


async def _within_its_parent(runtime: Runtime, task: TaskRow, version: AgentVersion) -> AgentVersion:
    if task.lineage and (parent := task.lineage[-1]).binds:
        above = await runtime.pinned(parent.version)
        if task.terms.undoes:
            return subagents.to_undo_under(version, above)
        return subagents.under(version, above, parent.phase)
    return version
