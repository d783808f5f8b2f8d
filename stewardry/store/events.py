"""Storing and reading the trajectory."""

from collections.abc import Sequence
from uuid import UUID

from pydantic import TypeAdapter, ValidationError

from stewardry.records import notifications, statistics
from stewardry.records.checkpoints import Checkpoint, Known
from stewardry.records.events import Event, ModelFailed, ToolFailed, Unreadable
from stewardry.records.values import JsonObject
from stewardry.store import outbox
from stewardry.store.session import Appended, Session

_EVENT: TypeAdapter[Event] = TypeAdapter(Event)
_COLUMNS = {"seq", "at", "version"}


async def append(sql: Session, task: UUID, events: Sequence[Event]) -> None:
    """Number the events, store them with their notifications, and add them to the task's totals."""
    if events:
        await append_by(sql, "events.append", task, events)


async def append_by(
    sql: Session, query: str, task: UUID, events: Sequence[Event], /, **arguments: object
) -> Checkpoint | None:
    """Append events by a query that also makes the change which they tell of, and return the last one's checkpoint.

    None if the query does not make the change. It then stores no event either.
    """
    notifying = [event for event in events if notifications.notification_for(event)]
    if notifying:
        await sql.begin()
    row = await sql.row_by_keywords(
        query,
        task=task,
        types=[event.type for event in events],
        events=[event.model_dump_json(exclude=_COLUMNS) for event in events],
        input_tokens=sum(event.input_tokens for event in events),
        output_tokens=sum(event.output_tokens for event in events),
        cost=sum(event.cost or 0 for event in events),  # A trigger counts those that have none.
        latency_ms=sum(event.latency_ms for event in events if not isinstance(event, ModelFailed | ToolFailed)),
        **dict(zip(statistics.COUNTERS, statistics.counts(events), strict=True)),
        **arguments,
    )
    if row is None:
        return None
    await outbox.store(sql, task, notifying)
    sql.appended.append(
        Appended(task, row["id"], row["agent"], row["version"], row["above"], row["created_at"], events)
    )
    return Checkpoint(seq=row["last_seq"], at=row["updated_at"])


def whole_arguments(known: Known | None) -> dict[str, object]:
    """The arguments of the condition `events.whole`. With nothing known, it holds."""
    known = known or Known()
    return {
        "known_seqs": [checkpoint.seq for checkpoint in known.checkpoints],
        "known_times": [checkpoint.at for checkpoint in known.checkpoints],
        "known_step": known.step,
        "known_claims": known.claims,
    }


async def after(sql: Session, task: UUID, seq: int, limit: int | None = None) -> list[Event]:
    rows = await sql.rows("events.after", task, seq, limit)
    return [read(row["body"], {column: row[column] for column in _COLUMNS}) for row in rows]


def read(body: JsonObject, columns: JsonObject) -> Event:
    try:
        return _EVENT.validate_python(body | columns)
    except ValidationError:
        return Unreadable(step=body["step"], body=body, **columns)
