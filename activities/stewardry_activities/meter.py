"""Paying for a step: the worst case of each request is reserved before it is sent, and settled after."""

import asyncio
import random
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from uuid import uuid4

from stewardry.agents import Model
from stewardry.events import Charged
from stewardry.items import Decision, Handover, item_id
from stewardry.oversight import Spending
from stewardry.steps import Allowance
from stewardry.store import events, spending, tasks
from stewardry.store.database import Session
from stewardry.store.spending import Reservation
from stewardry_activities.models import prices
from stewardry_activities.models.replies import Tokens
from stewardry_activities.retries import handover
from stewardry_activities.scope import Scope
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


class Meter:
    def __init__(self, scope: Scope, allowance: Allowance, decisions: Mapping[str, Decision]) -> None:
        self._scope, self._decisions = scope, decisions
        self.allowance = allowance
        """Renewed, if a person has resumed the task past a limit."""
        self._open: Reservation | None = None

    async def reserve(self, model: Model, estimate: int, size: int) -> None:
        """For a prompt of `size` bytes and about `estimate` tokens. Raises `OverBudget`."""
        output = model.max_output_tokens
        likely, most = (prices.cost(model, Tokens(input=count, output=output)) for count in (estimate, size))
        if most is None and self._scope.version.limits.tokens is None:
            return
        request = _Request(
            Reservation(id=uuid4(), model=model.name, input_tokens=size, output_tokens=output, cost=most),
            model.timeout + _GRACE,
            Quote(estimate + output, size + output),
            None if likely is None or most is None else Quote(likely, most),
        )
        pause = 0.05
        while (answer := await self._scope.database.write(self._try, request)) is False:
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 2, _LONGEST_PAUSE)
        if isinstance(answer, Handover):
            raise OverBudget(answer)

    async def _try(self, sql: Session, request: _Request) -> Handover | bool:
        """Whether the request is reserved, or why it never will be."""
        scope = self._scope
        await tasks.lock(sql, scope.key)
        for earlier in await spending.unsettled(sql, scope.key):
            if earlier.id == request.worst.id:
                return True
            await self._charge(sql, earlier, "the attempt ended with no reply on record, so it is charged in full")
        used = tasks.usage(await tasks.lock(sql, scope.key))
        if stop := (
            self._over("tokens", request.tokens, used.input_tokens + used.output_tokens)
            or self._over("cost", request.cost, used.cost)
        ):
            return stop
        today = await spending.lock_today(sql, scope.task.agent)
        budget = scope.today.version.limits.daily_cost if today.budget is None else today.budget
        match budgets.admit(request.cost, budget, today.spent, today.reserved) if request.cost else "go":
            case "stop":
                return self._out_for_today(today, budget, request)
            case "wait":
                return False
        await spending.reserve(sql, scope.key, scope.task.agent, request.worst, request.lasts)
        self._open = request.worst
        return True

    def _over(self, name: str, quote: Quote | None, used: float) -> Handover | None:
        """The handover for the task's own limit on `tokens` or `cost`, unless the request fits it."""
        scope, step = self._scope, self._scope.task.step
        limit, today = getattr(scope.version.limits, name), getattr(scope.today.version.limits, name)
        if limit is None or quote is None:
            return None
        if quote.estimated > limit and quote.estimated > (limit := max(limit, today or 0)):
            reason = f"The {name} limit of {limit:,.10g} is less than one model call may take ({quote.estimated:,.6g})."
            return handover(scope.key, step, f"{reason} Raise it, deploy, and resume.")
        while budgets.admit(quote, limit, spent := used - getattr(self.allowance, f"{name}_after")) == "stop":
            item = item_id(scope.key, "limits", step, name, getattr(self.allowance, f"{name}_after"))
            if item not in self._decisions:
                figures = f"{spent:,.6g} is used, and the next model call may take {quote.estimated:,.6g}"
                return Handover(id=item, step=step, reason=f"The {name} limit of {limit:,.10g} is reached: {figures}.")
            self.allowance = self.allowance.model_copy(update={f"{name}_after": used})
        return None

    def _out_for_today(self, today: Spending, budget: float, request: _Request) -> Handover:
        reason = (
            f"The daily_cost limit of {budget:,.10g} is reached: {today.agent} has spent {today.spent:,.6g} on "
            f"{today.day} (UTC), and the next model call may take {request.cost and request.cost.estimated:,.6g}. "
            "The task goes on by itself when the day turns or the budget is raised."
        )
        hold = {"hold": "daily_cost", "budget": budget, "expires_at": budgets.end_of(today.day)}
        return handover(self._scope.key, self._scope.task.step, reason).model_copy(update=hold)

    async def settle(self, sql: Session, cost: float | None) -> None:
        """Pay for a reply, unless another attempt has taken this one for dead and charged it in full."""
        if self._open:
            await spending.settle(sql, self._open.id, cost)

    async def fail(self, *, billed: bool) -> None:
        """End a request that gave no reply. Unless the provider refused it, nobody knows what it cost."""

        async def closing(sql: Session, worst: Reservation) -> None:
            await tasks.lock(sql, self._scope.key)
            if billed:
                await self._charge(sql, worst, "the request may have been served, so it is charged in full")
            else:
                await spending.settle(sql, worst.id, 0)

        worst, self._open = self._open, None
        if worst:
            await asyncio.shield(self._scope.runtime.detach(self._scope.database.write(closing, worst)))

    async def _charge(self, sql: Session, worst: Reservation, why: str) -> None:
        if await spending.settle(sql, worst.id, worst.cost):
            charged = Charged(step=self._scope.task.step + 1, why=why, **worst.model_dump(exclude={"id"}))
            await events.append(sql, self._scope.key, [charged])
