"""Money: what each agent has spent in a day, and what is reserved for model calls under way."""

from datetime import timedelta
from uuid import UUID

from stewardry.records.oversight import Spending
from stewardry.records.values import Record
from stewardry.store import holds
from stewardry.store.database import Session


class Reservation(Record):
    """The worst case of one request to a model."""

    id: UUID
    model: str
    input_tokens: int
    output_tokens: int
    cost: float | None


async def today(sql: Session, agent: str | None = None) -> list[Spending]:
    return [Spending(**row) for row in await sql.rows("spending.today", agent)]


async def lock_today(sql: Session, agent: str) -> Spending:
    """The agent's day, which nobody else can reserve from or settle until this transaction ends."""
    await sql.run("spending.lock_day", agent)
    (spending,) = await today(sql, agent)
    return spending


async def alert_once(sql: Session, today: Spending, budget: float) -> bool:
    """True once a day for each budget."""
    return bool(await sql.value("spending.alert_once", today.agent, today.day, budget))


async def reserve(sql: Session, task: UUID, agent: str, worst: Reservation, lasts: timedelta) -> None:
    amounts = (worst.model, worst.input_tokens, worst.output_tokens, worst.cost)
    await sql.run("spending.reserve", worst.id, task, agent, *amounts, lasts)


async def reserve_with_room(
    sql: Session, task: UUID, agent: str, budget: float, share: float, worst: Reservation, lasts: timedelta
) -> bool:
    """Only if the task has nothing unsettled, and the day stays below this share of its budget whatever happens."""
    amounts = (worst.model, worst.input_tokens, worst.output_tokens, worst.cost)
    return bool(await sql.value("spending.reserve_with_room", worst.id, task, agent, *amounts, lasts, budget, share))


async def unsettled(sql: Session, task: UUID) -> list[Reservation]:
    return [Reservation(**row) for row in await sql.rows("spending.open", task)]


async def settle(sql: Session, reservation: UUID, cost: float | None) -> bool:
    """Replace a reservation by what was spent, on the day that it was made. False if it was settled before."""
    return bool(await sql.value("spending.settle", reservation, cost or 0))


async def set_budget(sql: Session, agent: str, budget: float) -> None:
    await holds.lock(sql)
    await sql.run("spending.set_budget", agent, budget)


async def used_below(sql: Session, task: UUID) -> dict[str, tuple[float, float]]:
    """The `tokens` and the `cost` of a task with its sub-tasks: what is used, and what is reserved."""
    (row,) = await sql.rows("spending.family", task)
    return {name: (row[name], row[f"{name}_held"]) for name in ("tokens", "cost")}
