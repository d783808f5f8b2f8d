"""Reading a task's events a bounded number of bytes at a time."""

from uuid import UUID

from stewardry.records.events import Event
from stewardry.store import events
from stewardry.store.session import Session


async def after(sql: Session, task: UUID, seq: int, size: int) -> list[Event]:
    """Return the events after `seq`, up to the one with which they reach `size` bytes."""
    length = await sql.value("events.page_length", task, seq, size)
    return await events.after(sql, task, seq, length) if length else []
