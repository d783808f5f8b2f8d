"""Requests to a model beside a task's steps, and their replies."""

from datetime import datetime
from uuid import UUID

from stewardry.records.values import JsonObject, Record
from stewardry.store.session import Session


class SideRequest(Record):
    number: int
    """The step that it is about."""
    request: JsonObject
    reply: str
    at: datetime


async def find(sql: Session, task: UUID, purpose: str, number: int) -> SideRequest | None:
    row = await sql.row("side_requests.find", task, purpose, number)
    return SideRequest(**row) if row else None


async def before(sql: Session, task: UUID, purpose: str, number: int, limit: int = 1) -> list[SideRequest]:
    """Return the side requests for this purpose from before step `number`, latest first."""
    return [SideRequest(**row) for row in await sql.rows("side_requests.latest", task, purpose, number, limit)]


async def save(sql: Session, task: UUID, purpose: str, number: int, request: JsonObject, reply: str) -> bool:
    """Store a side request and its reply. Returns False if another activity attempt stored it first."""
    return bool(await sql.value("side_requests.save", task, purpose, number, request, reply))


async def first_use(sql: Session, task: UUID, purpose: str, number: int) -> bool:
    """Mark a reply as used. Returns True only the first time, so that what follows from the reply happens once."""
    return bool(await sql.value("side_requests.use", task, purpose, number))
