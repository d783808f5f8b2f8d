"""Tasks' own rows."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from uuid import UUID

import asyncpg
from pydantic_core import from_json

from stewardry.config.roles import Scope
from stewardry.errors import InvalidInput, TaskNotFound
from stewardry.items import Handover
from stewardry.records.attachments import Attachment
from stewardry.records.checkpoints import Known, RolledBack
from stewardry.records.events import Granted, Rated, StateChanged
from stewardry.records.oversight import Halt
from stewardry.records.signals import Rating
from stewardry.records.tasks import Ancestor, Pulse, Starter, StopRequest, Task, Terms, Usage, user_id
from stewardry.records.tenants import full_id, short_id
from stewardry.records.values import JsonObject, Record, as_text
from stewardry.store import attachments, events, holds
from stewardry.store.session import Session
from stewardry.temporal.protocol import Opening


class TaskRow(Record):
    """What activities need to know of the task that they work for."""

    key: UUID
    id: str
    agent: str
    version: str | None
    goal: str
    user: JsonObject | None
    tenant: str | None = None
    terms: Terms
    attachments: tuple[Attachment, ...] = ()
    """The files that came with the goal."""
    step: int
    active_ms: int
    tokens: int
    phase: str | None
    taint: str | None
    tainted_in: int | None
    grants: dict[str, datetime]
    """Until when each tool is granted."""
    halt: Halt | None
    lineage: list[Ancestor]
    next_version: str | None
    created_at: datetime
    now: datetime
    """When the row was read, by Postgres's clock."""

    @property
    def first_message(self) -> str:
        """What the model reads first: the goal, and any input that the task itself was given."""
        shown = self.terms.input is not None and not self.lineage
        return f"{self.goal}\n\nInput: {as_text(self.terms.input)}" if shown else self.goal

    def has_grant(self, tool: str) -> bool:
        return tool in self.grants and self.now < self.grants[tool]


def found(row: asyncpg.Record | None, task: UUID) -> asyncpg.Record:
    if row is None:
        raise TaskNotFound(f"This database has no task with the key {task}. Do all workers use the same database?")
    return row


def found_whole(row: asyncpg.Record | None, task: UUID, known: Known | None) -> asyncpg.Record:
    """As `found`, for a query with the column `whole`. Raises `RolledBack` if the journal lacks what is known."""
    if known and not (row and row["whole"]):
        raise RolledBack
    return found(row, task)


async def row(sql: Session, task: UUID) -> TaskRow:
    return TaskRow(**found(await sql.row("tasks.row", task), task)["task"])


async def lock(sql: Session, task: UUID) -> asyncpg.Record:
    return found(await sql.row("tasks.lock", task), task)


async def create(sql: Session, task: UUID, opening: Opening) -> None:
    """Make the task's row, unless it is there: the client and the workflow both try."""
    fields = (opening.id, opening.agent, opening.goal, opening.user, opening.terms, opening.terms.tenant)
    if await sql.value("tasks.create", task, *fields):
        await events.append(sql, task, [StateChanged(state="created")])
        if ids := opening.terms.attachments:
            with suppress(InvalidInput):  # The task fails before its first step, since it lacks them.
                await attachments.set_goal(
                    sql, task, await attachments.add_uploads(sql, task, ids, user_id(opening.user))
                )


async def adopt(sql: Session, task: UUID, lineage: Sequence[Ancestor], taint: str | None) -> None:
    """Make a task that has just been created a sub-task."""
    keys, names = [ancestor.key for ancestor in lineage], [ancestor.agent for ancestor in lineage]
    await sql.run("tasks.adopt", task, lineage, keys, names, taint)


async def family(sql: Session, task: UUID) -> list[UUID]:
    """A task and all below it."""
    return [row["key"] for row in await sql.rows("tasks.family", task)]


async def by_key(sql: Session, task: UUID) -> Task | None:
    row = await sql.row("tasks.by_key", task)
    return from_row(row) if row else None


async def set_goal_met(sql: Session, task: UUID, met: bool | None) -> None:
    await sql.run("tasks.set_goal_met", task, met)


async def add_input(sql: Session, task: UUID, input_id: str, text: str) -> None:
    """Add a text to the task's next prompt, once for each id."""
    await sql.run("tasks.add_input", task, input_id, text)


async def grant(sql: Session, task: UUID, granted: Granted) -> bool:
    """Store a grant. Returns False if the task has it already."""
    return bool(await sql.value("tasks.grant", task, granted.id, granted.tool, granted.until))


async def lock_id(sql: Session, task_id: str) -> None:
    """Make those who import a task under one id take turns."""
    await sql.run("tasks.lock_id", task_id)


async def deleted_after_writing(sql: Session, task_id: str) -> bool:
    return bool(await sql.value("retention.deleted", task_id))


async def closed(sql: Session, task: UUID) -> bool:
    return bool(await sql.value("tasks.closed", task))


async def find(sql: Session, task_id: str, before: datetime | None = None) -> Task | None:
    """The latest task with this id. Within a tenant, the id may be short or full."""
    row = None
    for spelling in dict.fromkeys([task_id, full_id(sql.tenant, task_id), short_id(sql.tenant, task_id)]):
        row = row or await sql.row("tasks.find", spelling, before)
    return (await holds.restate_tasks(sql, [from_row(row)]))[0] if row else None


async def unknown_tenants(sql: Session, names: Sequence[str]) -> list[str]:
    """Those of some tenants that have neither a task nor a token."""
    return [row["name"] for row in await sql.rows("tenants.unknown", names)]


async def tenants(sql: Session) -> list[str]:
    return [row["tenant"] for row in await sql.rows("tenants.names")]


async def in_scope(sql: Session, task: UUID, scope: Scope) -> bool:
    return bool(await sql.value("tasks.in_scope", task, scope.agents, scope.versions))


async def started_by(sql: Session, task: UUID, starter: Starter) -> None:
    await sql.run("tasks.started_by", task, starter.name, starter.attends)


async def request_stop(sql: Session, task: UUID, request: StopRequest) -> None:
    """Show on a task that it is about to pause or to be cancelled."""
    await sql.run("tasks.request_stop", task, request)


async def rate(sql: Session, task: UUID, rating: Rating) -> None:
    step = await sql.value("tasks.rate", task, rating.good)
    await events.append(sql, task, [Rated(step=step, **rating.model_dump())])


async def pulses(sql: Session, keys: Sequence[UUID]) -> dict[UUID, Pulse]:
    return {row["key"]: Pulse(**row) for row in await sql.rows("tasks.pulses", keys)}


async def draft(sql: Session, task: UUID, step: int, text: str) -> None:
    """Store the reply that a model is still writing. An empty text drops it."""
    await (sql.run("tasks.draft", task, step, text) if text else sql.run("tasks.drop_draft", task))


async def said_last(sql: Session, task: UUID) -> str | None:
    """Return what was last said to the user, by the agent or by staff."""
    text: str | None = await sql.value("tasks.said_last", task)
    return text


async def handed_over(sql: Session, agent: str | None, because: str, outage: str | None) -> list[tuple[str, str]]:
    """The ids of each task and open handover whose reason has some words in it, or that is about an outage.

    Holds are left out, since resuming cannot end one; and so are people's own pauses, unless words are given,
    and the tasks that demand signed decisions.
    """
    rows = await sql.rows("tasks.handed_over", agent, because, outage)
    found = [(row["task"], Handover(**row["body"])) for row in rows]
    return [(task, handover.id) for task, handover in found if because or handover.cause != "paused"]


async def outages(sql: Session, agent: str | None) -> list[str]:
    """What the tasks that are handed over for an outage wait for."""
    return [row["subject"] for row in await sql.rows("tasks.outages", agent)]


async def usage(sql: Session, task: UUID) -> Usage:
    """What a task and all below it have used."""
    return Usage(**await sql.value("tasks.usage_of", task))


def from_row(row: asyncpg.Record) -> Task:
    parent = row["lineage"][-1]["id"] if row["lineage"] else None
    pending = [from_json(item) for item in row["pending"]]
    return Task.model_validate({**row, "pending": pending, "parent": parent, "attachments": row["attachments"] or ()})
