"""The inbox, and the decisions that have closed its items."""

from uuid import UUID

from stewardry.items import Decision
from stewardry.store.database import Session
from stewardry.tasks import InboxEntry


async def inbox(sql: Session, agent: str | None, limit: int) -> list[InboxEntry]:
    return [InboxEntry(**row) for row in await sql.rows("items.inbox", agent, limit)]


async def decisions(sql: Session, task: UUID, ids: list[str]) -> dict[str, Decision]:
    return {row["id"]: Decision(**row["decision"]) for row in await sql.rows("items.decisions", task, ids)}
