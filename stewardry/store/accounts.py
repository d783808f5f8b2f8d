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
    def __init__(self, agent: str, day: date, setting: str) -> None:
        whose = "Your organisation's" if setting.startswith("tenant_") else "Your"
        super().__init__(
            f"{whose} budget for today with {agent} is spent, or too low for another reply ({setting}). "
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


async def of_task(sql: Session, top: UUID, limits: Limits, priced: bool = True) -> list[Account]:
    """The accounts of a top-level task and its sub-tasks: those in money, or else those in tokens.

    `limits` count only if the agent has none deployed.
    """
    return [Account(**row) for row in await sql.rows("accounts.of_task", top, limits.daily, priced)]


async def note_refusal(sql: Session, agent: str, account: Account, cost: float, held: UUID | None) -> bool:
    """Record that a request did not fit, so that its requester starts no more tasks. The day must be locked.

    `held` is the task that must wait, if one must. Returns whether it is the first today that this budget holds.
    """
    return bool(await sql.value("accounts.note_refusal", agent, account.account, cost, held, account.budget))


async def admit(sql: Session, agent: str, task_id: str, requester: str) -> None:
    """Have a task spend from its requester's share. Raises `ShareSpent` for a new task that could make no request."""
    await sql.run("accounts.mark_requested", agent, task_id, requester)
    task = {"agent": agent, "id": task_id, "user": {"id": requester}, "tenant": sql.tenant}
    if spent := await sql.row("accounts.spent_day", task):
        raise ShareSpent(agent, **spent)
