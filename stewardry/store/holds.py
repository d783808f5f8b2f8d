"""What holds tasks from outside: a halt, or a spent daily budget.

Whoever changes one takes the lock, and whoever acts on one shares it. So no write is claimed once a halt is stored,
and a task that is held just as the cause goes is either seen by `released` or sees for itself that it is free.
"""

from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

from stewardry.events import Decided
from stewardry.items import Decision
from stewardry.oversight import EVERY_AGENT, Halt, WriteInFlight
from stewardry.store.database import Session


async def lock(sql: Session) -> None:
    await sql.run("holds.lock")


async def halt(sql: Session, agent: str, by: str, note: str | None) -> None:
    await lock(sql)
    await sql.run("holds.halt", agent, by, note)


async def lift(sql: Session, agent: str) -> bool:
    await lock(sql)
    return bool(await sql.value("holds.lift", agent))


async def halts(sql: Session, agent: str | None = None) -> list[Halt]:
    return [Halt(**row) for row in await sql.rows("holds.halts", agent)]


async def halt_on(sql: Session, agents: Sequence[str]) -> bool:
    """Whether any of some agents is halted. If not, none will be before this transaction ends."""
    await sql.run("holds.share")
    return any(each.agent in (EVERY_AGENT, *agents) for each in await halts(sql))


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
