"""What each agent has spent in a day, and what is reserved for model calls under way.

A priced request spends money. One whose model has no price spends tokens, from a budget of their own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from stewardry.config.agent import Limits
from stewardry.errors import Forbidden
from stewardry.records.costs import format_amount, known_cost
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
    """None if the model has no price."""


async def today(sql: Session, agent: str | None = None) -> list[Spending]:
    """Each agent's day, or one's. A tenant's session gets that tenant's part."""
    rows = await sql.rows("spending.tenants_today" if sql.tenant else "spending.today", agent)
    return [Spending(**{**row, "spent": known_cost(row["spent"], row["unpriced_tokens"])}) for row in rows]


async def lock_day(sql: Session, agent: str) -> None:
    """Keep everyone else from reserving the agent's money until this transaction ends."""
    await sql.run("spending.lock_day", agent)
    await sql.run("spending.add_settled", agent)


async def alert_once(sql: Session, today: Spending, budget: float, *, priced: bool) -> bool:
    """Note that a budget's alert is raised. Returns True only once a day for each budget."""
    query = "spending.alert_once" if priced else "spending.alert_once_on_tokens"
    return bool(await sql.value(query, today.agent, today.day, budget))


async def reserve(
    sql: Session, task: UUID, agent: str, worst: Reservation, lasts: timedelta, accounts: Sequence[str]
) -> None:
    amounts = (worst.model, worst.input_tokens, worst.output_tokens, worst.cost)
    await sql.run("spending.reserve", worst.id, task, agent, *amounts, lasts, accounts)


@dataclass(frozen=True, kw_only=True)
class Room:
    """The limits within which a reservation needs no closer look."""

    budget: float
    """The agent's for a day, unless Postgres has one. It is in tokens for a request with no cost."""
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


async def settle(sql: Session, reservation: UUID, cost: float | None, tokens: int = 0) -> bool:
    """Replace a reservation by what was spent, on the day that it was made. False if it was settled before.

    `tokens` count only if the reservation had no cost.
    """
    used = {"cost": cost or 0, "input_tokens": tokens, "output_tokens": 0}
    return await sql.row_by_keywords("spending.settle", reservation=reservation, **used) is not None


async def set_budget(
    sql: Session, agent: str, budget: float | None, token_budget: int | None, tenant: str | None = None
) -> None:
    """Replace those of today's budgets that are given: the agent's, or one tenant's part.

    Raises `Forbidden` if a tenant asks for more than the platform allows it.
    """
    await holds.lock(sql)
    if tenant is None:
        await sql.run("spending.set_budget", agent, budget, token_budget)
        return
    own = sql.acting_tenant is not None
    for priced, amount in ((True, budget), (False, token_budget)):
        if amount is None:
            continue
        most = await sql.value("spending.tenants_most", agent, priced) if own else None
        if most is not None and amount > most:
            allowed = format_amount(most) + " unpriced tokens" * (not priced)
            raise Forbidden(f"The platform allows {tenant} {allowed} today, and only its staff can raise that.")
        await sql.run("spending.set_tenants_budget", agent, tenant, priced, amount, own)


async def note_hold(sql: Session, task: UUID, budget: float | None) -> None:
    """Keep the agent's budget that holds a tenant's task, so that a higher one frees it. None if an account does."""
    await sql.run("spending.note_hold", task, budget)


async def used_below(sql: Session, task: UUID) -> dict[str, tuple[float, float]]:
    """The `tokens` and the `cost` of a task with its sub-tasks: what is used, and what is reserved."""
    (row,) = await sql.rows("spending.family", task)
    return {name: (row[name], row[f"{name}_held"]) for name in ("tokens", "cost")}
