"""What holds tasks from outside: a halt, or a spent daily budget.

Whoever changes one takes the lock, and whoever acts on one shares it. So no write is claimed once a halt is stored,
and a task that is held just as the cause goes is either seen by `released` or sees for itself that it is free.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import TypeGuard
from uuid import UUID

from stewardry.errors import Forbidden, Refused
from stewardry.items import Decision, Handover, Item
from stewardry.records.events import Decided
from stewardry.records.oversight import Halt, WriteInFlight, authors, halt_reason
from stewardry.records.tasks import InboxEntry, Task
from stewardry.store.session import Session


async def lock(sql: Session) -> None:
    await sql.run("holds.lock")


async def halt(sql: Session, agent: str, by: str, note: str | None, tenant: str | None = None) -> None:
    """Add a stop to the halt on one tenant's tasks, or on everyone's. The platform's can be lifted only by it."""
    await lock(sql)
    if tenant is None:
        await sql.run("holds.halt", agent, by, note)
    else:
        await sql.run("holds.halt_tenant", agent, by, note, tenant, sql.acting_tenant is None)


async def lift(sql: Session, agent: str, seen: datetime | None = None, tenant: str | None = None) -> bool:
    """End a halt, and return whether there was one.

    Raises `Refused` if it has a stop from after `seen`, or if a tenant asks and a stop is the platform's.
    """
    await lock(sql)
    ending = [each for each in await halts(sql) if (each.agent, each.tenant) == (agent, tenant)]
    ensure_liftable(ending, sql.acting_tenant)
    if unseen := [stop for each in ending for stop in each.stops if seen and stop.at > seen]:
        raise Refused(f"Nothing was lifted. Since you looked, there has been another stop, {authors(unseen)}.")
    return bool(await (sql.value("holds.lift_tenant", agent, tenant) if tenant else sql.value("holds.lift", agent)))


def ensure_liftable(in_force: Sequence[Halt], asking: str | None) -> None:
    """Raise `Forbidden` if a tenant is asking, and one of these halts is the platform's."""
    if asking and any(each.tenant is None or stop.by_platform for each in in_force for stop in each.stops):
        raise Forbidden("Nothing was lifted. The platform has made this stop, and only its staff can lift it.")


async def halts(sql: Session, agent: str | None = None) -> list[Halt]:
    """The halts in force. A tenant's session gets those that hold its tasks."""
    return [Halt(**row).shown_to(sql.acting_tenant) for row in await sql.rows("holds.halts", agent)]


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
        holding.setdefault(row["task"], []).append(Halt(**row).shown_to(row["held"]))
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


async def last_events(sql: Session, task_ids: Sequence[str]) -> dict[str, tuple[UUID, int]]:
    """The key of each task, and the `seq` of its last event."""
    return {row["id"]: (row["key"], row["last_seq"]) for row in await sql.rows("holds.last_events", task_ids)}


async def going_on(sql: Session, since: Mapping[str, tuple[UUID, int]], resumed: Sequence[str]) -> dict[str, bool]:
    """Whether each task has gone on since its `last_events`, or is stopped by an item that is not among `resumed`.

    A task that has yet to do either is left out.
    """
    rows = await sql.rows("holds.going_on", *map(list, zip(*since.values(), strict=True)), resumed)
    return {row["id"]: row["goes_on"] for row in rows if row["goes_on"] is not None}


async def release(sql: Session, task: UUID) -> list[Decided]:
    """Close those of a task's holds whose cause went before they were stored."""
    await sql.run("holds.share")
    freed = await sql.rows("holds.released", task)
    decision = Decision(outcome="resumed")
    for row in freed:
        await sql.run("items.decide", task, row["id"], decision)
    return [Decided(step=row["step"], id=row["id"], decision=decision) for row in freed]
