"""Money: what each agent has spent in a day, and what is reserved for model calls under way."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from stewardry.config.agent import Limits
from stewardry.records.oversight import Spending
from stewardry.records.values import Record
from stewardry.store import holds
from stewardry.store.session import Session


class Reservation(Record):
    """The worst case of one request to a model."""

    id: UUID
    model: str
    input_tokens: int
    output_tokens: int
    cost: float | None


async def today(sql: Session, agent: str | None = None) -> list[Spending]:
    return [Spending(**row) for row in await sql.rows("spending.today", agent)]


async def lock_day(sql: Session, agent: str) -> None:
    """Keep everyone else from reserving the agent's money until this transaction ends."""
    await sql.run("spending.lock_day", agent)
    await sql.run("spending.add_settled", agent)


async def alert_once(sql: Session, today: Spending, budget: float) -> bool:
    """Note that a budget's alert is raised. Returns True only once a day for each budget."""
    return bool(await sql.value("spending.alert_once", today.agent, today.day, budget))


async def reserve(
    sql: Session, task: UUID, agent: str, worst: Reservation, lasts: timedelta, accounts: Sequence[str]
) -> None:
    amounts = (worst.model, worst.input_tokens, worst.output_tokens, worst.cost)
    await sql.run("spending.reserve", worst.id, task, agent, *amounts, lasts, accounts)


@dataclass(frozen=True, kw_only=True)
class Room:
    """The limits within which a reservation needs no closer look."""

    budget: float
    """The agent's for a day, unless one has been set for today."""
    share: float
    """Of that budget."""
    tokens: float | None
    cost: float | None
    """What the task and those below it may have used in all."""
    top: UUID | None = None
    """The topmost task, whose accounts pay. By default it is the task itself."""
    limits: Limits | None = None
    """The accounts' budgets, unless the agent has some deployed."""


async def reserve_if_room(
    sql: Session, task: UUID, agent: str, worst: Reservation, lasts: timedelta, room: Room
) -> bool:
    """Reserve in one statement, if the task has nothing unsettled and stays within `room` whatever happens."""
    amounts = (worst.model, worst.input_tokens, worst.output_tokens, worst.cost)
    limits = (room.budget, room.share, room.tokens, room.cost, room.top, room.limits and room.limits.daily)
    return bool(await sql.value("spending.reserve_if_room", worst.id, task, agent, *amounts, lasts, *limits))


async def unsettled(sql: Session, task: UUID) -> list[Reservation]:
    return [Reservation(**row) for row in await sql.rows("spending.open", task)]


async def settle(sql: Session, reservation: UUID, cost: float | None) -> bool:
    """Replace a reservation by what was spent, on the day that it was made. False if it was settled before."""
    return await sql.row_by_keywords("spending.settle", reservation=reservation, cost=cost or 0) is not None


async def set_budget(sql: Session, agent: str, budget: float) -> None:
    await holds.lock(sql)
    await sql.run("spending.set_budget", agent, budget)


async def used_below(sql: Session, task: UUID) -> dict[str, tuple[float, float]]:
    """The `tokens` and the `cost` of a task with its sub-tasks: what is used, and what is reserved."""
    (row,) = await sql.rows("spending.family", task)
    return {name: (row[name], row[f"{name}_held"]) for name in ("tokens", "cost")}
