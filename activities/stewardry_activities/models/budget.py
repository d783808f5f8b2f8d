"""Paying for a step: the worst case of each request is reserved before it is sent, and settled after."""

import asyncio
import random
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from uuid import UUID, uuid4

from stewardry.config.agent import Limits
from stewardry.config.models import Model
from stewardry.items import Cause, Decision, Handover, SpentAccount, item_id
from stewardry.records.costs import format_amount
from stewardry.records.events import Alert, Charged, Event
from stewardry.records.oversight import Spending
from stewardry.records.steps import Allowance
from stewardry.store import accounts, events, spending, tasks
from stewardry.store.accounts import Account
from stewardry.store.session import Session
from stewardry.store.spending import Reservation, Room
from stewardry_activities import tracing
from stewardry_activities.models import prices
from stewardry_activities.models.errors import ModelError
from stewardry_activities.models.replies import ModelReply, TokenUsage
from stewardry_activities.models.requests import ModelRequest
from stewardry_activities.retries import Stopwatch
from stewardry_activities.runtime.task_context import PolicyLevel, TaskContext
from stewardry_policies import budgets
from stewardry_policies.budgets import Quote

_GRACE = timedelta(seconds=30)
"""Past its request's timeout, for which a reservation is still expected to be settled."""
_LONGEST_PAUSE = 2.0


class OverBudget(Exception):
    def __init__(self, handover: Handover) -> None:
        self.handover = handover


@dataclass(frozen=True)
class _Request:
    worst: Reservation
    lasts: timedelta
    tokens: Quote
    cost: Quote | None
    holds_task: bool
    """The task waits if there is no money for this. It goes on without a side request."""

    @property
    def priced(self) -> bool:
        return self.cost is not None

    @property
    def daily(self) -> Quote:
        """What it takes of the day's budgets: money, or tokens if its model has no price."""
        return self.cost or self.tokens


@dataclass(frozen=True)
class _Day:
    """The one of an agent's two daily budgets that a request spends from."""

    today: Spending
    priced: bool
    budget: float
    spent: float
    reserved: float

    @classmethod
    def of(cls, today: Spending, own: Limits, *, priced: bool) -> "_Day":
        """`own` counts only if Postgres has no budget."""
        budget, spent, reserved = (
            (today.budget, today.spent or 0, today.reserved)
            if priced
            else (today.token_budget, today.unpriced_tokens, today.reserved_tokens)
        )
        return cls(today, priced, _budget(own, priced=priced) if budget is None else budget, spent, reserved)

    def amount(self, amount: float) -> str:
        return format_amount(amount, 6) if self.priced else f"{amount:,.0f} tokens"

    def reached(self, limit: float, spender: str, spent: float, needed: float) -> str:
        """How a limit is reached, in words that follow its name."""
        return (
            f"of {format_amount(limit)} is reached: {spender} has spent {self.amount(spent)} "
            f"on {self.today.day} (UTC), and the next model call may take {self.amount(needed)}"
        )


def _budget(limits: Limits, *, priced: bool) -> float:
    return limits.daily_cost if priced else limits.daily_unpriced_tokens


class BudgetGuard:
    """Sends a task's model requests within its limits on tokens and cost, and the daily budgets that it spends from."""

    def __init__(self, ctx: TaskContext, allowance: Allowance, decisions: Mapping[str, Decision]) -> None:
        self._ctx, self._decisions = ctx, decisions
        self.allowance = allowance
        """Renewed, if a person has resumed the task past a limit."""
        self._open: Reservation | None = None

    @property
    def reservation(self) -> UUID | None:
        """The id of the latest reply's reservation, for whoever stores that reply."""
        return self._open.id if self._open else None

    @property
    def _daily(self) -> Limits:
        """This worker's limits for the topmost agent. Those in Postgres come first."""
        top = self._ctx.levels[0]
        return (top.deployed or top.version).limits

    async def send(
        self,
        model: Model,
        request: ModelRequest,
        stopwatch: Stopwatch,
        purpose: str = "step",
        on_text: Callable[[str], None] | None = None,
    ) -> ModelReply:
        """Send a request. Raises `OverBudget` or `ModelError`.

        The caller settles a reply, in the transaction that stores it.
        """
        async with self.reserved(model, request.tokens, request.most_tokens, holds_task=purpose == "step"):
            stopwatch.restart()
            labels = {"Stewardry-Purpose": purpose, "Stewardry-Step": str(self._ctx.task.step + (purpose == "step"))}
            transport = self._ctx.runtime.transport
            host = partial(transport.endpoints.host, model)
            asking = partial(transport.ask, model, request.body, labels, on_text, self._ctx.credentials())
            return await tracing.chat(model, host, request, asking)

    @asynccontextmanager
    async def reserved(self, model: Model, estimate: int, size: int, *, holds_task: bool) -> AsyncIterator[None]:
        """Reserve a request whose prompt has `estimate` tokens, and `size` at most, and settle it if it fails."""
        await self._reserve(model, estimate, size, holds_task=holds_task)
        try:
            yield
        except asyncio.CancelledError:
            await self._fail(billed=True)
            raise
        except ModelError as error:
            await self._fail(billed=error.billed)
            raise

    async def _reserve(self, model: Model, estimate: int, size: int, *, holds_task: bool) -> None:
        """Reserve a request's worst case, waiting while other reservations are in the way. Raises `OverBudget`."""
        output, self._open = model.max_output_tokens, None
        endpoints = self._ctx.runtime.transport.endpoints
        likely = prices.cost(model, TokenUsage(input=estimate, output=output), endpoints)
        most = prices.worst_cost(model, size, endpoints)
        request = _Request(
            Reservation(id=uuid4(), model=model.name, input_tokens=size, output_tokens=output, cost=most),
            model.timeout + _GRACE,
            Quote(estimate + output, size + output),
            None if likely is None or most is None else Quote(likely, most),
            holds_task,
        )
        if await self._reserved_with_room(request):
            return
        pause = 0.05
        while (answer := await self._ctx.database.write(self._try, request)) is False:
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 2, _LONGEST_PAUSE)
        if isinstance(answer, Handover):
            raise OverBudget(answer)

    async def _reserved_with_room(self, request: _Request) -> bool:
        """Reserve in one round trip, in the usual case: no limit is near, and none is shared with a task above."""
        ctx, top, own = self._ctx, self._ctx.levels[0], self._ctx.levels[-1]
        if any(
            level.version.limits.tokens is not None or level.version.limits.cost is not None for level in ctx.ancestors
        ):
            return False
        limits = {name: getattr(own.version.limits, name) for name in ("tokens", "cost")}
        room = Room(
            budget=_budget(self._daily, priced=request.priced),
            top=top.key,
            limits=self._daily,
            share=budgets.WARN_AT,
            **{name: limit and self._start(own, name) + limit for name, limit in limits.items()},
        )
        if await ctx.database.change(
            spending.reserve_if_room, ctx.key, top.version.name, request.worst, request.lasts, room
        ):
            self._open = request.worst
        return self._open is not None

    async def _try(self, sql: Session, request: _Request) -> Handover | bool:
        """Try to reserve a request. Returns True if it is reserved, False to try again, or the limit's handover."""
        ctx = self._ctx
        top = ctx.levels[0]  # A sub-task spends from the budgets of the tasks above it.
        await tasks.lock(sql, ctx.key)
        await spending.lock_day(sql, top.version.name)
        for earlier in await spending.unsettled(sql, ctx.key):
            if earlier.id == request.worst.id:
                self._open = request.worst
                return True
            await self._charge(sql, earlier, "the attempt ended with no reply on record, so it is charged in full")
        (today,) = await spending.today(sql, top.version.name)
        day = _Day.of(today, self._daily, priced=request.priced)
        answers = [answer for level in reversed(ctx.levels) for answer in await self._own_limits(sql, level, request)]
        answers.append(self._admit_day(day, request.daily))
        paying = await accounts.of_task(sql, top.key, self._daily, request.priced)
        if not any(isinstance(answer, Handover) for answer in answers):
            answers += [await self._admit_account(sql, account, day, request) for account in paying]
        if stop := next((answer for answer in answers if isinstance(answer, Handover)), None):
            if stop.hold and request.holds_task and ctx.task.tenant:
                await spending.note_hold(sql, ctx.key, None if stop.account else day.budget)
            return stop
        if all(answers):
            names = [account.account for account in paying]
            await spending.reserve(sql, ctx.key, top.version.name, request.worst, request.lasts, names)
            self._open = request.worst
            await self._alert(sql, day)
        return all(answers)

    async def _alert(self, sql: Session, day: _Day) -> None:
        nearly_spent = day.spent >= budgets.WARN_AT * day.budget > 0
        if nearly_spent and await spending.alert_once(sql, day.today, day.budget, priced=day.priced):
            budget = format_amount(day.budget) + " unpriced tokens" * (not day.priced)
            text = f"{day.amount(day.spent)} of the daily budget of {budget} for {day.today.agent} is spent."
            if self._ctx.task.tenant:
                text = f"The daily budget that all tenants of {day.today.agent} share is nearly spent."
            await events.append(sql, self._ctx.key, [Alert(step=self._ctx.task.step, about="budget", text=text)])

    async def _own_limits(self, sql: Session, level: PolicyLevel, request: _Request) -> list[Handover | bool]:
        limits = level.version.limits
        quotes = {name: getattr(request, name) for name in ("tokens", "cost") if getattr(limits, name) is not None}
        used = await spending.used_below(sql, level.key) if quotes else {}
        return [self._admit(level, name, quote, *used[name]) for name, quote in quotes.items() if quote]

    def _admit(self, level: PolicyLevel, name: str, quote: Quote, used: float, reserved: float) -> Handover | bool:
        """Check a request against one task's limit on `tokens` or `cost`, which covers the tasks below it too."""
        ctx, step = self._ctx, self._ctx.task.step
        limit, deployed_limit = (
            getattr(version.limits, name) for version in (level.version, level.deployed or level.version)
        )
        whose = f" that {level.above.id} shares with its sub-tasks" if level.above else ""
        needed = format_amount(quote.estimated, 6)
        if quote.estimated > limit and quote.estimated > (limit := max(limit, deployed_limit or 0)):
            reason = f"The {name} limit of {format_amount(limit)}{whose} is less than one model call may take"
            return ctx.handover("limit", f"{reason} ({needed}). Raise it, deploy, and resume.")
        while (answer := budgets.admit(quote, limit, spent := used - self._start(level, name), reserved)) == "stop":
            item = item_id(ctx.key, "limits", step, name, self._start(level, name), *filter(None, [whose]))
            if item not in self._decisions:
                figures = f"{format_amount(spent, 6)} is used, and the next model call may take {needed}"
                reason = f"The {name} limit of {format_amount(limit)}{whose} is reached: {figures}."
                return Handover(id=item, step=step, cause="limit", reason=reason, limit=True)
            renewed = {"above": self.allowance.above | {f"{level.key} {name}": used}}
            own = {f"{name}_after": int(used) if name == "tokens" else used}
            self.allowance = self.allowance.model_copy(update=renewed if level.above else own)
        return answer == "go"

    def _start(self, level: PolicyLevel, name: str) -> float:
        """Return the usage from which a limit counts."""
        start: float = getattr(level.above.allowance if level.above else self.allowance, f"{name}_after")
        return self.allowance.above.get(f"{level.key} {name}", start)

    def _admit_day(self, day: _Day, quote: Quote) -> Handover | bool:
        if (answer := budgets.admit(quote, day.budget, day.spent, day.reserved)) != "stop":
            return answer == "go"
        setting: Cause = "daily_cost" if day.priced else "daily_unpriced_tokens"
        if self._ctx.task.tenant:  # Either figure would tell it what the others have spent.
            return self._held(setting, f"that all tenants share is reached for {day.today.day} (UTC)", day)
        return self._held(setting, day.reached(day.budget, day.today.agent, day.spent, quote.estimated), day)

    def _held(self, setting: Cause, reached: str, day: _Day) -> Handover:
        """The handover by which a day's limit holds the task. `reached` says how."""
        reason = (
            f"The {setting} limit {reached}. The task goes on by itself when the day turns or the budget is raised."
        )
        budget = None if self._ctx.task.tenant else day.budget
        hold = {"hold": "daily_cost", "budget": budget, "expires_at": budgets.end_of(day.today.day), "limit": True}
        return self._ctx.handover(setting, reason).model_copy(update=hold)

    async def _admit_account(self, sql: Session, account: Account, day: _Day, request: _Request) -> Handover | bool:
        """Check a request against one part of the day, such as its user's.

        Its worst case must fit, and not only its estimate: a user can have that charged, by cancelling.
        """
        if account.budget is None:
            return True
        most = request.daily.most
        if (answer := budgets.admit(Quote(most, most), account.budget, account.spent, account.reserved)) != "stop":
            return answer == "go"
        held = self._ctx.key if request.holds_task else None
        first = await accounts.note_refusal(sql, day.today.agent, account, most, held)
        reached = day.reached(account.budget, f"the task's {account.account.partition(' ')[0]}", account.spent, most)
        part = SpentAccount(name=account.account, budget=account.budget, first=first)
        return self._held(account.setting, reached, day).model_copy(update={"account": part})

    async def settle(self, sql: Session, reply: Event) -> None:
        """Pay for a reply, unless another attempt has taken this one for dead and charged it in full."""
        if self._open:
            await spending.settle(sql, self._open.id, reply.cost, reply.input_tokens + reply.output_tokens)

    async def _fail(self, *, billed: bool) -> None:
        """End a request that gave no reply. Unless the provider refused it, nobody knows what it cost."""

        async def closing(sql: Session, worst: Reservation) -> None:
            await tasks.lock(sql, self._ctx.key)
            if billed:
                await self._charge(sql, worst, "the request may have been served, so it is charged in full")
            else:
                await spending.settle(sql, worst.id, 0)

        worst, self._open = self._open, None
        if worst:
            await asyncio.shield(self._ctx.runtime.detach(self._ctx.database.write(closing, worst)))

    async def _charge(self, sql: Session, worst: Reservation, why: str) -> None:
        if await spending.settle(sql, worst.id, worst.cost, worst.input_tokens + worst.output_tokens):
            charged = Charged(step=self._ctx.task.step + 1, why=why, **worst.model_dump(exclude={"id"}))
            await events.append(sql, self._ctx.key, [charged])
