"""The inbox, and the decisions that have closed its items."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

import asyncpg

from stewardry.items import ITEM, Decision, Item, Sleep
from stewardry.records.calls import Call
from stewardry.records.events import Asked, Decided
from stewardry.records.tasks import InboxEntry
from stewardry.records.values import JsonObject, cut
from stewardry.records.working_state import brief
from stewardry.store import events, holds
from stewardry.store.session import Session


@dataclass(frozen=True)
class Stored:
    """An item's row."""

    item: Item | None
    """None for a callback that came before anything waited for it."""
    open: bool
    decided: bool
    opened_at: datetime


async def stored(sql: Session, task: UUID, ids: list[str]) -> dict[str, Stored]:
    return _by_id(await sql.rows("items.stored", task, ids)) if ids else {}


async def unanswered(sql: Session, task: UUID) -> dict[str, Stored]:
    return _by_id(await sql.rows("items.unanswered", task))


def _by_id(rows: list[asyncpg.Record]) -> dict[str, Stored]:
    return {
        row["id"]: Stored(
            ITEM.validate_python(row["body"]) if row["body"] else None,
            row["open"],
            row["decision"] is not None,
            row["opened_at"],
        )
        for row in rows
    }


async def of_step(sql: Session, task: UUID, step: int) -> list[str]:
    return [row["id"] for row in await sql.rows("items.of_step", task, step)]


async def forget_decisions(sql: Session, task: UUID, holds: list[str]) -> None:
    """Leave some holds closed, with no decision under their ids."""
    await sql.run("items.forget_decisions", task, holds)


async def below(sql: Session, task: UUID) -> list[InboxEntry]:
    """What waits for anyone in a task and those below it."""
    rows = await sql.rows("items.below", task)
    return await holds.restate_entries(sql, [InboxEntry(**row) for row in rows])


async def withdraw(sql: Session, task: UUID, call: Call, why: str | None) -> list[Decided]:
    """Close a call's open approvals."""
    decision = Decision(outcome="withdrawn", note=why)
    rows = await sql.rows("items.withdraw", task, call.step, call.position, decision)
    return [Decided(step=call.step, id=row["id"], decision=decision) for row in rows]


async def withdrawn(sql: Session, task: UUID) -> dict[str, Decision]:
    """The approvals that were withdrawn in the latest step that had any."""
    return {row["id"]: Decision(outcome="withdrawn") for row in await sql.rows("items.withdrawn", task)}


async def wake_sleepers(sql: Session, task: UUID, pending: Sequence[Item]) -> list[Decided]:
    """End a task's sleep if it has anything unread, whichever of the two was stored first."""
    asleep, decision = [item.id for item in pending if isinstance(item, Sleep)], Decision(outcome="resumed")
    rows = await sql.rows("items.wake_sleepers", task, asleep, decision) if asleep else []
    return [Decided(step=row["step"], id=row["id"], decision=decision) for row in rows]


async def decisions(sql: Session, task: UUID, ids: list[str]) -> dict[str, Decision]:
    return {row["id"]: Decision(**row["decision"]) for row in await sql.rows("items.decisions", task, ids)}


async def how_closed(sql: Session, task: UUID, item_id: str) -> Decision | None:
    """An item's decision; or for a question, the message or event that came first after it was asked."""
    if decision := (await decisions(sql, task, [item_id])).get(item_id):
        return decision
    answer = await sql.row("items.answer", task, item_id)
    return Decision(outcome="answered", by=answer["by"], note=cut(answer["text"], 2000)) if answer else None


async def corrections(sql: Session, task: UUID) -> list[JsonObject]:
    """The latest calls that people rejected or edited."""
    return [
        {"tool": row["tool"], "asked": brief(row["asked"])}
        | {key: brief(row["decision"][key]) for key in ("outcome", "note", "arguments") if row["decision"][key]}
        for row in await sql.rows("items.corrections", task)
    ]


async def open_for_staff(sql: Session, task: UUID, item: Item) -> bool:
    """Put an item that no workflow has opened in the inbox. False if it is there already, or has been decided."""
    if opened := await open_without_event(sql, task, item):
        await events.append(sql, task, [Asked(step=item.step, item=item)])
    return opened


async def open_without_event(sql: Session, task: UUID, item: Item) -> bool:
    return bool(await sql.value("items.open", task, item.id, item.step, item, "staff"))
