"""The inbox, and the decisions that have closed its items."""

from uuid import UUID

from stewardry.items import Decision
from stewardry.state import brief
from stewardry.store.database import Session
from stewardry.tasks import InboxEntry
from stewardry.values import JsonObject


async def inbox(sql: Session, agent: str | None, limit: int, task: UUID | None = None) -> list[InboxEntry]:
    """`task` narrows it to one task and those below it."""
    return [InboxEntry(**row) for row in await sql.rows("items.inbox", agent, limit, task)]


async def decisions(sql: Session, task: UUID, ids: list[str]) -> dict[str, Decision]:
    return {row["id"]: Decision(**row["decision"]) for row in await sql.rows("items.decisions", task, ids)}


async def corrections(sql: Session, task: UUID) -> list[JsonObject]:
    """The latest calls that people rejected or edited."""
    return [
        {"tool": row["tool"], "asked": brief(row["asked"])}
        | {key: brief(row["decision"][key]) for key in ("outcome", "note", "arguments") if row["decision"][key]}
        for row in await sql.rows("items.corrections", task)
    ]
