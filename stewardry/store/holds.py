"""What holds tasks from outside: a halt, or a spent daily budget.

Whoever changes one takes the lock, and whoever acts on one shares it. So no write is claimed once a halt is stored,
and a task that is held just as the cause goes is either seen by `released` or sees for itself that it is free.
"""

from datetime import datetime, timedelta
from typing import TypeGuard
from uuid import UUID

from stewardry.errors import Refused
from stewardry.items import Decision, Handover, Item
from stewardry.records.events import Decided
from stewardry.records.oversight import Halt, WriteInFlight, authors, halt_reason
from stewardry.records.tasks import InboxEntry, Task
from stewardry.store.session import Session


async def lock(sql: Session) -> None:
    await sql.run("holds.lock")


async def halt(sql: Session, agent: str, by: str, note: str | None) -> None:
    await lock(sql)
    await sql.run("holds.halt", agent, by, note)


async def lift(sql: Session, agent: str, seen: datetime | None = None) -> bool:
    """End a halt, and return whether there was one. Raises `Refused` if it has a stop from after `seen`."""
    await lock(sql)
    stops = [stop for in_force in await halts(sql) if in_force.agent == agent for stop in in_force.stops]
    if unseen := [stop for stop in stops if seen and stop.at > seen]:
        raise Refused(f"Nothing was lifted. Since you looked, there has been another stop, {authors(unseen)}.")
    return bool(await sql.value("holds.lift", agent))


async def halts(sql: Session, agent: str | None = None) -> list[Halt]:
    return [Halt(**row) for row in await sql.rows("holds.halts", agent)]


async def restate_tasks(sql: Session, tasks: list[Task]) -> list[Task]:
    """The tasks, with the reason of each that is halted naming the stops that are in force now.

    The stored reason is the workflow's, which a later stop cannot change: a halt must not depend on Temporal.
    """
    holding = await _holding(sql, [task.id for task in tasks if any(map(_is_halt, task.pending))])

    def restated(task: Task) -> Task:
        pending = [_restated(item, holding[task.id]) for item in task.pending]
        reasons = {
            old.reason: new.reason
            for old, new in zip(task.pending, pending, strict=True)
            if _is_halt(old) and _is_halt(new)
        }
        return task.model_copy(update={"pending": pending, "reason": reasons.get(task.reason or "", task.reason)})

    return [restated(task) if task.id in holding else task for task in tasks]


async def restate_entries(sql: Session, entries: list[InboxEntry]) -> list[InboxEntry]:
    """As `restate_tasks`, for the inbox."""
    holding = await _holding(sql, [entry.task for entry in entries if _is_halt(entry.item)])
    return [entry.model_copy(update={"item": _restated(entry.item, holding.get(entry.task, []))}) for entry in entries]


async def _holding(sql: Session, task_ids: list[str]) -> dict[str, list[Halt]]:
    holding: dict[str, list[Halt]] = {}
    for row in await sql.rows("holds.holding", task_ids) if task_ids else []:
        holding.setdefault(row["task"], []).append(Halt(**row))
    return holding


def _is_halt(item: Item) -> TypeGuard[Handover]:
    return isinstance(item, Handover) and item.hold == "halt"


def _restated(item: Item, halts: list[Halt]) -> Item:
    return item.model_copy(update={"reason": halt_reason(halts, item.next_call)}) if halts and _is_halt(item) else item


async def in_flight(sql: Session, agent: str, window: timedelta) -> tuple[list[WriteInFlight], bool]:
    """The writes that may still land, and whether one was claimed so lately that it may not have been sent yet."""
    rows = await sql.rows("holds.in_flight", agent, window)
    return [WriteInFlight(**row) for row in rows], any(row["may_start"] for row in rows)


async def released(sql: Session) -> list[tuple[str, str]]:
    """The ids of each task and handover that is held by something that is gone."""
    return [(row["task"], row["id"]) for row in await sql.rows("holds.released", None)]


async def release(sql: Session, task: UUID) -> list[Decided]:
    """Close those of a task's holds whose cause went before they were stored."""
    await sql.run("holds.share")
    freed = await sql.rows("holds.released", task)
    decision = Decision(outcome="resumed")
    for row in freed:
        await sql.run("items.decide", task, row["id"], decision)
    return [Decided(step=row["step"], id=row["id"], decision=decision) for row in freed]
