"""The agents that workers serve, and their versions."""

from collections.abc import Sequence
from uuid import UUID

from stewardry.config.agent import AgentSettings
from stewardry.config.roles import Scope
from stewardry.config.triggers import Trigger
from stewardry.errors import Forbidden, Unavailable
from stewardry.records.events import Upgraded
from stewardry.records.tenants import closed_to
from stewardry.records.values import Json, JsonObject, Record
from stewardry.records.versions import AgentVersion
from stewardry.store import attachments, events, holds, tasks
from stewardry.store.session import Session


class StartTerms(Record):
    """What a version asks of a task that is started on it."""

    input: JsonObject | None = None
    gateway: bool = False


_START_TERMS: dict[str, StartTerms] = {}


class Registered(Record):
    """An agent as the current deploy has it."""

    name: str
    version: str | None
    triggers: dict[str, Trigger]
    requesters: bool
    gateway: bool = False


async def register(sql: Session, name: str, version: AgentVersion | None, daily_cost: float | None = None) -> None:
    """Register an agent with its deployed version.

    `version` is None while one of the agent's tool servers has not answered.
    """
    if version:
        await sql.run("agents.save_version", version.id, version)
    await holds.lock(sql)
    await sql.run("agents.register", name, version and version.id, daily_cost)


async def publish(sql: Session, settings: AgentSettings, key_ids: Sequence[str] = ()) -> None:
    """Store the settings that are no part of a version, but that the cockpit and other workers must know."""
    channels, roles = [channel.stored for channel in settings.notify], sorted(settings.policy.roles)
    published = (settings.triggers, channels, settings.requesters, key_ids, roles, settings.limits.daily)
    tenants = None if settings.tenants is True else settings.tenants or []
    listed_per_task = any(source.mcp and source.mcp.listed_per_task for source in settings.tools)
    await sql.run("agents.publish", settings.name, *published, tenants, settings.gateway, listed_per_task)
    if not settings.requesters:
        await sql.run("agents.give_to_staff", settings.name)


async def ensure_readable(sql: Session, own_ids: Sequence[str]) -> None:
    """Raise `Unavailable` unless this process encrypts payloads with a key that workers have, or neither has keys.

    A payload under a key that workers lack would stop its task for good. One under no key would be in the clear.
    """
    worker_ids = [row["key_ids"] for row in await sql.rows("agents.key_ids")]
    if worker_ids and not any(own_ids[0] in ids if own_ids else not ids for ids in worker_ids):
        listed = ", ".join(sorted({key_id for ids in worker_ids for key_id in ids}))
        here = f"starts with the key {own_ids[0]}" if own_ids else "is not set"
        raise Unavailable(f"STEWARDRY_PAYLOAD_KEYS {here} here, and workers have {listed or 'none'}. Set it as theirs.")


async def registered(sql: Session, name: str | None = None) -> list[Registered]:
    return [Registered(**row) for row in await sql.rows("agents.registered", name)]


async def scope(sql: Session, roles: Sequence[str]) -> Scope:
    """The agents and the versions whose policy names one of these roles."""
    (row,) = await sql.rows("agents.naming", roles)
    return Scope(**row)


async def add_schedules(sql: Session, name: str, ids: list[str]) -> list[str]:
    """Record that these schedules are about to exist, and return the ids of the agent's other schedules."""
    return [row["id"] for row in await sql.rows("agents.add_schedules", name, ids)]


async def drop_schedule(sql: Session, schedule_id: str) -> None:
    await sql.run("agents.drop_schedule", schedule_id)


async def is_closed_to(sql: Session, name: str, tenant: str) -> bool:
    return bool(await sql.value("agents.closed_to", name, tenant))


async def ensure_open_to(sql: Session, name: str, tenant: str | None) -> None:
    """Raise `Forbidden` if the deployed agent takes no tasks of a tenant."""
    if tenant and await is_closed_to(sql, name, tenant):
        raise Forbidden(closed_to(name, tenant))


async def names(sql: Session) -> list[str]:
    """The agents' names. A tenant's session gets those that take its tasks."""
    return [row["name"] for row in await sql.rows("agents.names")]


async def latest_version(sql: Session, name: str) -> str | None:
    """Return the id of the version that the current deploy has."""
    version_id: str | None = await sql.value("agents.latest_version", name)
    return version_id


async def version(sql: Session, version_id: str) -> AgentVersion:
    return AgentVersion.model_validate(await sql.value("agents.version", version_id))


async def current(sql: Session, name: str) -> AgentVersion | None:
    version_id = await latest_version(sql, name)
    return await version(sql, version_id) if version_id else None


async def start_terms(sql: Session, name: str) -> StartTerms:
    """Those of an agent's current version. Each version is read once, since one may be large."""
    if (version_id := await latest_version(sql, name)) is None:
        return StartTerms()
    if version_id not in _START_TERMS:
        found = await version(sql, version_id)
        _START_TERMS[version_id] = StartTerms(input=found.input, gateway=found.gateway)
    return _START_TERMS[version_id]


async def pin(sql: Session, task: UUID, version: AgentVersion) -> None:
    """Give a task its version, unless it has one. That takes one statement, unless attachments may taint it."""
    if distrusts := version.policy.attachments.untrusted:
        await sql.begin()
    await sql.run("agents.pin", task, version.id, version, version.conversation)
    if distrusts:
        await attachments.taint_if_untrusted(sql, task)


async def ask_to_upgrade(sql: Session, task: UUID | None, agent: str | None) -> list[str]:
    """Mark open tasks to move to their agent's latest version, and return the ids of those that were not on it."""
    return [row["id"] for row in await sql.rows("agents.ask_to_upgrade", task, agent)]


async def upgrade(sql: Session, task: tasks.TaskRow, version: AgentVersion) -> None:
    """Move a task to `version`, unless the upgrade that it was marked for has since been made or replaced."""
    await tasks.lock(sql, task.key)
    await sql.run("agents.save_version", version.id, version)
    moved = await sql.value("agents.upgrade", task.key, task.next_version, version.id, list(version.policy.phases))
    if moved and task.version and task.version != version.id:
        await events.append(sql, task.key, [Upgraded(step=task.step, before=task.version)])
        await attachments.taint_if_untrusted(sql, task.key)


async def listing(sql: Session, source: str) -> Json:
    """Return the tools that were last saved for a tool source."""
    return await sql.value("agents.listing", source)


async def save_listing(sql: Session, source: str, tools: Json) -> None:
    await sql.run("agents.save_listing", source, tools)
