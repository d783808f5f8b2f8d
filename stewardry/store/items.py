"""The inbox, and the decisions that have closed its items."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from stewardry.calls import Call
from stewardry.events import Decided
from stewardry.items import Decision, Item, Sleep
from stewardry.roles import EVERYTHING, Scope
from stewardry.state import brief
from stewardry.store import holds
from stewardry.store.database import Session
from stewardry.tasks import InboxEntry
from stewardry.values import JsonObject


async def inbox(
    sql: Session,
    agent: str | None,
    limit: int,
    kind: str | None = None,
    after: tuple[datetime, str] | None = None,
    scope: Scope = EVERYTHING,
) -> list[InboxEntry]:
    """What waits for staff. `after` is the `opened_at` and the id of the last item of the page before."""
    rows = await sql.fitted("items.inbox", agent, kind, *(after or (None, None)), limit, scope.agents, scope.versions)
    return await holds.restate_entries(sql, [InboxEntry(**row) for row in rows])


async def for_anyone(sql: Session, agent: str | None, limit: int) -> list[InboxEntry]:
    rows = await sql.rows("items.for_anyone", agent, limit)
    return await holds.restate_entries(sql, [InboxEntry(**row) for row in rows])


async def below(sql: Session, task: UUID, agent: str | None = None, limit: int | None = None) -> list[InboxEntry]:
    """What waits for anyone in a task and those below it."""
    rows = await sql.rows("items.below", task, agent, limit)
    return await holds.restate_entries(sql, [InboxEntry(**row) for row in rows])


async def withdraw(sql: Session, task: UUID, call: Call, why: str | None) -> list[Decided]:
    """Close a call's open approvals."""
    decision = Decision(outcome="withdrawn", note=why)
    rows = await sql.rows("items.withdraw", task, call.step, call.position, decision)
    return [Decided(step=call.step, id=row["id"], decision=decision) for row in rows]


async def withdrawn(sql: Session, task: UUID) -> dict[str, Decision]:
    """The approvals that were withdrawn in the latest step that had any."""
    return {row["id"]: Decision(outcome="withdrawn") for row in await sql.rows("items.withdrawn", task)}


async def rouse(sql: Session, task: UUID, pending: Sequence[Item]) -> list[Decided]:
    """End a task's sleep if it has anything unread, whichever of the two was stored first."""
    asleep, decision = [item.id for item in pending if isinstance(item, Sleep)], Decision(outcome="resumed")
    rows = await sql.rows("items.rouse", task, asleep, decision) if asleep else []
    return [Decided(step=row["step"], id=row["id"], decision=decision) for row in rows]


async def decisions(sql: Session, task: UUID, ids: list[str]) -> dict[str, Decision]:
    return {row["id"]: Decision(**row["decision"]) for row in await sql.rows("items.decisions", task, ids)}


async def corrections(sql: Session, task: UUID) -> list[JsonObject]:
    """The latest calls that people rejected or edited."""
    return [
        {"tool": row["tool"], "asked": brief(row["asked"])}
        | {key: brief(row["decision"][key]) for key in ("outcome", "note", "arguments") if row["decision"][key]}
        for row in await sql.rows("items.corrections", task)
    ]
