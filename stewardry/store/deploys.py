"""The deploys that workers run, and which of them decides each agent's budget, triggers and channels."""

from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from stewardry.store.session import Session

REMOVED = "removed"
"""Stands for the deploy of an agent whose schedules have been deleted."""
_ROLLOUT = timedelta(hours=1)
"""A deploy that goes on for longer than this beside a newer worker is not being replaced by it."""
_ABANDONED = timedelta(days=1)
"""An agent that has had no worker for this long is taken to be removed, though no deploy has replaced its own."""


@dataclass(frozen=True)
class Deploy:
    id: str
    agents: list[str]
    top_level: list[str]
    """Those that are no other's sub-agent."""
    queue: str
    build: str
    """Empty without a build id."""


@dataclass(frozen=True)
class Removed:
    """An agent that no current deploy has."""

    name: str
    deploy: str | None
    """The one that was last published for it."""
    replaced: bool
    """A deploy without it has taken the place of its own. Otherwise it has only had no worker for long."""


async def renew(sql: Session, worker: UUID, deploy: Deploy, lease: timedelta) -> None:
    """Say that a worker runs a deploy."""
    await sql.run("deploys.renew", worker, deploy.id, lease)


async def route(sql: Session, deploy: Deploy, current_build: str) -> None:
    """Store a deploy, and the build to which Temporal gives the tasks of its queue."""
    await sql.run("deploys.add", deploy.id, deploy.agents, deploy.top_level, deploy.queue, deploy.build, current_build)
    await sql.run("deploys.route", deploy.queue, current_build)


async def leave(sql: Session, worker: UUID) -> None:
    await sql.run("deploys.leave", worker)


async def decided_by(sql: Session, deploy: Deploy) -> dict[str, str | None]:
    """Return the agents that a deploy decides for, each with the deploy that was last published for it."""
    return {row["name"]: row["deploy"] for row in await sql.rows("deploys.decided_by", deploy.id)}


async def published(sql: Session, agent: str, deploy_id: str, before: str | None) -> None:
    """Note that Postgres and Temporal have a deploy's settings for an agent, in place of those of `before`."""
    await sql.run("deploys.published", agent, deploy_id, before)


async def settle(sql: Session, deploy: Deploy) -> None:
    """Make a deploy the newest."""
    await sql.run("deploys.settle", deploy.id)


async def removed(sql: Session, worker: UUID) -> list[Removed]:
    return [Removed(**row) for row in await sql.rows("deploys.removed", worker, _ROLLOUT, _ABANDONED, REMOVED)]


async def drop_triggers(sql: Session, agent: str) -> None:
    await sql.run("deploys.drop_triggers", agent)
