"""Storing and reading the trajectory."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from pydantic import TypeAdapter, ValidationError

from stewardry.records import statistics
from stewardry.records.events import Event, Unreadable
from stewardry.records.values import JsonObject
from stewardry.store import outbox
from stewardry.store.database import Session

_EVENT: TypeAdapter[Event] = TypeAdapter(Event)
_COLUMNS = {"seq", "at", "version"}


@dataclass(frozen=True)
class Appended:
    key: UUID
    id: str
    agent: str
    version: str | None
    above: list[UUID]
    created_at: datetime
    events: Sequence[Event]


async def append(sql: Session, task: UUID, events: Sequence[Event]) -> None:
    """Number the events, store them with their notifications, and add them to the task's totals."""
    if events:
        await append_by(sql, "events.append", task, events)


async def append_by(sql: Session, query: str, task: UUID, events: Sequence[Event], *more: object) -> bool:
    """By a query that also makes the change which they tell of. False if it finds that made, and stores nothing."""
    row = await sql.row(
        query,
        task,
        [event.type for event in events],
        [event.model_dump_json(exclude=_COLUMNS) for event in events],
        sum(event.input_tokens for event in events),
        sum(event.output_tokens for event in events),
        sum(event.cost or 0 for event in events),
        sum(event.latency_ms for event in events),
        *statistics.counts(events),
        *more,
    )
    if row:
        await outbox.store(sql, task, events)
        sql.appended.append(Appended(task, events=events, **row))
    return row is not None


async def after(sql: Session, task: UUID, seq: int, limit: int | None = None) -> list[Event]:
    rows = await sql.rows("events.after", task, seq, limit)
    return [read(row["body"], {column: row[column] for column in _COLUMNS}) for row in rows]


def read(body: JsonObject, columns: JsonObject) -> Event:
    try:
        return _EVENT.validate_python(body | columns)
    except ValidationError:
        return Unreadable(step=body["step"], body=body, **columns)
