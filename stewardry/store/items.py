"""The inbox, and the decisions that have closed its items."""

from uuid import UUID

from stewardry.events import Decided
from stewardry.items import Decision
from stewardry.store import events, tasks
from stewardry.store.database import Session
from stewardry.tasks import InboxEntry


async def inbox(sql: Session, agent: str | None, limit: int) -> list[InboxEntry]:
    return [InboxEntry(**row) for row in await sql.rows("items.inbox", agent, limit)]


async def decisions(sql: Session, task: UUID, ids: list[str]) -> dict[str, Decision]:
    return {row["id"]: Decision(**row["decision"]) for row in await sql.rows("items.decisions", task, ids)}


async def decide_after_close(sql: Session, task_id: str, item_id: str, decision: Decision) -> bool:
    """Close an unknown outcome that outlived its task. False if there is none such."""
    row = await sql.row("items.left_open", task_id, item_id)
    if row is None:
        return False
    await tasks.lock(sql, row["key"])
    if not await sql.value("items.decide", row["key"], item_id, decision):
        return False
    await events.append(sql, row["key"], [Decided(step=row["step"], id=item_id, decision=decision)])
    return True
