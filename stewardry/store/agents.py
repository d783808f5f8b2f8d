"""The agents that workers serve, and their versions."""

from uuid import UUID

from stewardry.store import holds, tasks
from stewardry.store.database import Session
from stewardry.values import Json
from stewardry.versions import AgentVersion


async def register(sql: Session, name: str, version: AgentVersion | None, daily_cost: float | None = None) -> None:
    """`version` is None while one of the agent's tool servers has not answered."""
    if version:
        await sql.run("agents.save_version", version.id, version)
    await holds.lock(sql)
    await sql.run("agents.register", name, version and version.id, daily_cost)


async def names(sql: Session) -> list[str]:
    return [row["name"] for row in await sql.rows("agents.names")]


async def latest_version(sql: Session, name: str) -> str | None:
    """That of the worker which started last."""
    version_id: str | None = await sql.value("agents.latest_version", name)
    return version_id


async def version(sql: Session, version_id: str) -> AgentVersion:
    return AgentVersion.model_validate(await sql.value("agents.version", version_id))


async def current(sql: Session, name: str) -> AgentVersion | None:
    version_id = await latest_version(sql, name)
    return await version(sql, version_id) if version_id else None


async def pin(sql: Session, task: UUID, version: AgentVersion) -> str:
    """Pin the version unless the task has one, and return the one that it has."""
    await tasks.lock(sql, task)
    await sql.run("agents.save_version", version.id, version)
    return str(await sql.value("agents.pin", task, version.id))


async def listing(sql: Session, source: str) -> Json:
    return await sql.value("agents.listing", source)


async def save_listing(sql: Session, source: str, tools: Json) -> None:
    await sql.run("agents.save_listing", source, tools)
