"""Accounts: the parts of an agent's day that may have budgets of their own, such as one user's.

The SQL function `stewardry.accounts` says which a task spends from, and what their budgets are.
"""

from datetime import date
from uuid import UUID

from stewardry.config.agent import Limits
from stewardry.errors import Refused
from stewardry.items import Cause
from stewardry.records.values import Record
from stewardry.store.session import Session


class ShareSpent(Refused):
    def __init__(self, agent: str, day: date) -> None:
        super().__init__(
            f"Your budget for today with {agent} is spent, or too low for another reply (user_daily_cost). "
            "It is renewed at 00:00 UTC."
        )
        self.day = day


class Account(Record):
    """An account as it stands today."""

    account: str
    setting: Cause
    """The key under `limits` that gives its budget."""
    budget: float | None
    spent: float
    reserved: float


async def of_task(sql: Session, top: UUID, limits: Limits) -> list[Account]:
    """The accounts of a top-level task and its sub-tasks. `limits` count only if the agent has none deployed."""
    return [Account(**row) for row in await sql.rows("accounts.of_task", top, limits.daily)]


async def note_refusal(sql: Session, agent: str, account: Account, cost: float, held: UUID | None) -> bool:
    """Record that a request did not fit, so that its requester starts no more tasks. The day must be locked.

    `held` is the task that must wait, if one must. Returns whether it is the first today that this budget holds.
    """
    return bool(await sql.value("accounts.note_refusal", agent, account.account, cost, held, account.budget))


async def admit(sql: Session, agent: str, task_id: str, requester: str) -> None:
    """Have a task spend from its requester's share. Raises `ShareSpent` for a new task that could make no request."""
    await sql.run("accounts.mark_requested", agent, task_id, requester)
    if day := await sql.value("accounts.spent_day", {"agent": agent, "id": task_id, "user": {"id": requester}}):
        raise ShareSpent(agent, day)
