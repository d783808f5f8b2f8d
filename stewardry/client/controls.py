"""Operating agents as a whole, through `Client.controls`."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime, timedelta

from pydantic import AwareDatetime
from temporalio.client import Client as TemporalClient

from stewardry.client.resumes import resume_each
from stewardry.config.roles import EVERYTHING, Scope
from stewardry.config.validation import read, read_period, suggest
from stewardry.errors import InvalidInput, Refused
from stewardry.records.calls import SEND_WINDOW
from stewardry.records.oversight import EVERY_AGENT, Agreement, Halt, Proposed, Spending, WriteInFlight
from stewardry.records.signals import Signed
from stewardry.records.statistics import Overview
from stewardry.records.trigger_events import Receipt, TriggerEvent
from stewardry.records.values import clean, cut
from stewardry.store import accounts, agents, holds, shadow_marks, spending, statistics, tasks, trigger_events
from stewardry.store.database import Database

_MOST_TOKENS = 10**15


class Lift(Signed):
    seen: AwareDatetime | None = None
    """The `at` of the halt's last stop, as its sender was shown it. The lift is refused if a later one has come."""


class Controls:
    def __init__(self, database: Database, temporal: Callable[[], Awaitable[TemporalClient]]) -> None:
        self._database, self._temporal = database, temporal

    async def halt(
        self, agent: str | None = None, *, by: str, note: str | None = None, tenant: str | None = None
    ) -> list[WriteInFlight]:
        """Stop one agent, or all, and return the writes that were already in flight.

        Once this returns, no worker starts a write. It needs only Postgres. A write that was claimed an instant ago may
        still be about to go out, so this waits until that write has an outcome or is too late to send: five seconds at
        most. If there is a halt already, this stop is added to its `stops`.

        Args:
            agent: The agent to stop. The default is every agent.
            by: Who stops it.
            note: Why.
            tenant: Stop only this tenant's tasks. If the platform asks, the tenant cannot lift that.
        """
        request, target = read(Signed, {"by": by, "note": note}, "The halt"), await self.known(agent) or EVERY_AGENT
        within = self._database.for_tenant(tenant)
        await self._database.write(holds.halt, target, request.by, request.note, within.tenant)
        while True:
            writes, may_start = await within.read(holds.in_flight, target, SEND_WINDOW)
            if not may_start:
                return writes
            await asyncio.sleep(0.1)

    async def lift(
        self, agent: str | None = None, *, by: str, seen: datetime | str | None = None, tenant: str | None = None
    ) -> list[str]:
        """End a halt, and return the ids of the tasks that go on, which nothing else holds. It is safe to repeat.

        Args:
            agent: The agent whose halt ends. The default is the halt on all agents.
            by: Who lifts it.
            seen: The `at` of the last stop that you know of. If a later one has come, this raises `Refused`.
            tenant: End the halt on this tenant's tasks, and not the one on everyone's.
        """
        request, temporal = read(Lift, {"by": by, "seen": seen}, "The lift"), await self._temporal()
        target, within = await self.known(agent) or EVERY_AGENT, self._database.for_tenant(tenant)
        lifted = await self._database.claimed_by(request.by).write(holds.lift, target, request.seen, within.tenant)
        released = await within.read(holds.released)
        resumed = await resume_each(temporal, self._database, released, {"by": request.by})
        if not lifted and not released and (others := await within.read(holds.halts, agent)):
            holds.ensure_liftable(others, self._database.acting_tenant)
            names = cut(", ".join(halt.target for halt in others), 1000)
            raise Refused(f"Nothing was lifted. A halt is lifted as it was made, and there is one on {names}.")
        return resumed

    async def halts(self) -> list[Halt]:
        """Return the halts in force. One on a tenant that nothing has comes with a `warning`."""
        halts = await self._database.read(holds.halts)
        if self._database.tenant and halts:
            shown = {EVERY_AGENT, *await self._database.read(agents.names)}
            return [halt for halt in halts if halt.tenant or halt.agent in shown]
        warnings = await self.tenant_warnings([halt.tenant for halt in halts if halt.tenant])
        return [halt.model_copy(update={"warning": warnings.get(halt.tenant or "")}) for halt in halts]

    async def tenant_warnings(self, tenants: Sequence[str]) -> dict[str, str]:
        """Return a warning for each of these tenants that no task or token has, since a halt on it may be a typo."""
        unknown = await self._database.read(tasks.unknown_tenants, tenants) if tenants else []
        known = await self._database.read(tasks.tenants) if unknown else []

        def warning(tenant: str) -> str:
            but_for_case = (f"did you mean {name}?" for name in known if name.lower() == tenant.lower())
            near = next(but_for_case, None) or suggest(tenant, known)
            return f"No task or token has the tenant {tenant}, so this halt holds nothing yet" + (
                f"; {near}" if near else "."
            )

        return {tenant: warning(tenant) for tenant in unknown}

    async def spending(self, agent: str | None = None, *, tenant: str | None = None) -> list[Spending]:
        """Return what one agent, or each, has spent today (in UTC), with its budget: in all, or for one tenant."""
        return await self._database.for_tenant(tenant).read(spending.today, await self.known(agent))

    async def set_budget(
        self, agent: str, today: float | None = None, *, today_tokens: int | None = None, tenant: str | None = None
    ) -> list[str]:
        """Change an agent's budgets until the UTC day ends, and return the ids of the tasks that go on.

        A task for whose next request they are still too small is not among those.

        Args:
            today: Replaces its `daily_cost`.
            today_tokens: Replaces its `daily_unpriced_tokens`.
            tenant: Replace this tenant's `tenant_daily_cost` and its twin instead. A tenant's own client cannot go
                above what the platform allows it.
        """
        if today is None and today_tokens is None:
            raise InvalidInput("Give a budget: today, today_tokens or both.")
        if today is not None and not (math.isfinite(today) and today >= 0):
            raise InvalidInput(f"A budget should be a number that is 0 or more, not {today}.")
        if today_tokens is not None and not (isinstance(today_tokens, int) and 0 <= today_tokens <= _MOST_TOKENS):
            raise InvalidInput(f"A budget of tokens should be a whole number from 0 to {_MOST_TOKENS:,}.")
        temporal = await self._temporal()
        await self.known(agent)
        within = self._database.for_tenant(tenant)
        await self._database.write(spending.set_budget, agent, today, today_tokens, within.tenant)
        return await resume_each(temporal, within, await within.read(holds.released), {})

    async def admit_requester(self, agent: str, task_id: str, requester: str) -> None:
        """Have a task spend from a requester's share of the day. Call it before they start the task, or write to it.

        Raises `Refused` if the task has yet to start and the share is spent.
        """
        await self._database.write(accounts.admit, agent, task_id, requester)

    async def agreement(self, agent: str | None = None, *, since: str | timedelta = "30d") -> list[Agreement]:
        """Return how often people agreed with calls made in shadow, by agent and tool.

        It covers the tasks that were started within the period `since`.
        """
        return await self._database.read(shadow_marks.by_tool, await self.known(agent), read_period(since))

    async def overview(
        self, agent: str | None = None, *, since: str | timedelta = "30d", scope: Scope = EVERYTHING
    ) -> Overview:
        """Return the statistics of the tasks that were started within the period `since`.

        `agent` narrows them to one agent, and `scope` to what a reader may see.
        """
        agent = await self.known(agent, scope)
        return await self._database.read(statistics.overview, agent, read_period(since), among=scope.agents)

    async def upgrade_all(self, agent: str | None = None) -> list[str]:
        """Do as `Client.upgrade` for every open task of one agent, or of all."""
        return await self._database.write(agents.ask_to_upgrade, None, await self.known(agent))

    async def receive(self, event: TriggerEvent, batch: timedelta | None, fingerprint: str | None = None) -> Receipt:
        """Store a trigger event for a worker to deliver. `batch` is how long it waits for others to go with it.

        An event is a duplicate if its trigger has had its id, or its `fingerprint` under any id.
        """
        if event.tenant:
            await self._database.read(agents.ensure_open_to, event.agent, event.tenant)
        return await self._database.write(trigger_events.receive, event, batch, fingerprint)

    async def unmarked(
        self, agent: str | None = None, *, limit: int = 200, scope: Scope = EVERYTHING
    ) -> list[Proposed]:
        """Return up to `limit` calls that were made in shadow and that nobody has marked, oldest first.

        `agent` narrows them to one agent, and `scope` to what a reader may see.
        """
        return await self._database.read(shadow_marks.unmarked, await self.known(agent, scope), limit, scope)

    async def known(self, agent: str | None, scope: Scope = EVERYTHING) -> str | None:
        """Return `agent`, or raise `InvalidInput` if no agent in the scope has that name.

        A halt with a typo in the name must not pass for one that has worked.
        """
        if agent is None:
            return None
        if agent not in (names := list(filter(scope.has, await self._database.read(agents.names)))):
            remedy = suggest(agent, names) or f"the agents are {cut(', '.join(names), 500) or 'none so far'}"
            missing = "No worker has registered an agent" if scope.agents is None else "Your roles read no agent"
            raise InvalidInput(f"{missing} named {cut(clean(agent), 200)}; {remedy}")
        return agent
