"""What a caller may read. Routes ask here, and a route that does not is open only to those who may read everything."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Self

from stewardry.client.client import Client
from stewardry.client.ledger_csv import CsvPiece
from stewardry.client.pages import Page
from stewardry.config.roles import EVERYTHING, Scope
from stewardry.errors import TaskNotFound
from stewardry.records.attachments import Attachment
from stewardry.records.filters import ArrivalArguments, FilterArguments, TaskFilters
from stewardry.records.oversight import EVERY_AGENT, Agreement, Halt, Proposed, Spending
from stewardry.records.principals import Principal
from stewardry.records.statistics import Overview
from stewardry.records.tasks import InboxEntry, Task
from stewardry.records.trajectories import LedgerRow
from stewardry.records.trigger_events import TriggerLogEntry
from stewardry.store.agents import Registered
from stewardry_cockpit import requester_view
from stewardry_cockpit.auth import access
from stewardry_cockpit.requester_view import Conversation


@dataclass(frozen=True)
class Reader:
    """The client's reads, cut down to one caller's. What is out of their reach reads as if it did not exist."""

    client: Client
    caller: Principal
    scope: Scope
    """Empty for a requester, whose tasks go by their user and not by their agent."""

    @classmethod
    async def of(cls, client: Client, caller: Principal) -> Self:
        client = client.acting_as(caller)
        if caller.is_requester:
            return cls(client, caller, Scope(agents=[]))
        by_own_roles = access.refusal(caller, "read_all")
        return cls(client, caller, await client.browse.scope(caller.roles) if by_own_roles else EVERYTHING)

    async def may_read(self, task: Task) -> bool:
        if access.refusal(self.caller, "take_part", tenant=task.tenant):
            return False
        if self.caller.is_requester:
            return await requester_view.is_own(self.client, task, self.caller.name)
        return await self.client.browse.in_scope(task, self.scope)

    async def task(self, task_id: str) -> Task:
        task = await self.client.get(task_id)
        if not await self.may_read(task):
            raise TaskNotFound(f"No task has the id {task_id}.")
        return task

    async def tasks(self, filters: TaskFilters, limit: int, cursor: str | None) -> Page[Task]:
        """A requester cannot search, since a match would tell of calls and votes that they may not read."""
        if not self.caller.is_requester:
            return await self.client.browse.tasks(filters, limit=limit, cursor=cursor, scope=self.scope)
        allowed = filters.model_dump(include={"state", "agent", "since", "until"})
        own = TaskFilters(**allowed, user=self.caller.name, for_requester=True)
        return await self.client.browse.tasks(own, limit=limit, cursor=cursor)

    async def conversation(self, task: Task) -> Conversation:
        """A task as its user sees it. A requester answers their sub-tasks' questions too, through their own task."""
        waiting = [] if task.closed else await self.client.browse.waiting(task)
        if not (self.caller.is_requester or self.scope == EVERYTHING):
            waiting = [entry for entry in waiting if await self.may_read(await self.client.get(entry.task))]
        return requester_view.requester_view(task, waiting, await self.client.browse.said_last(task))

    async def attachments(self, task: Task, only: str | None = None) -> list[Attachment]:
        """The files of a task that they may read, or `only` the one with an id. A requester's are those they sent."""
        sender = self.caller.name if self.caller.is_requester else None
        return await self.client.attachments.list(task.id, sender=sender, id=only)

    async def inbox(
        self, filters: FilterArguments, kind: str | None, limit: int, cursor: str | None
    ) -> Page[InboxEntry]:
        return await self.client.browse.inbox(**filters, kind=kind, limit=limit, cursor=cursor, scope=self.scope)

    async def writes(self, filters: FilterArguments, limit: int, cursor: str | None) -> Page[LedgerRow]:
        return await self.client.browse.writes(**filters, limit=limit, cursor=cursor, scope=self.scope)

    def writes_csv(self, filters: FilterArguments) -> AsyncIterator[CsvPiece]:
        return self.client.archive.ledger_csv(**filters, scope=self.scope)

    async def agents(self) -> list[Registered]:
        return [agent for agent in await self.client.browse.agents() if self.scope.has(agent.name)]

    async def tenants(self) -> list[str]:
        return [] if self.scope.empty else await self.client.browse.tenants()

    async def overview(self, agent: str | None, since: str) -> Overview:
        return await self.client.controls.overview(agent, since=since, scope=self.scope)

    async def spending(self, agent: str | None) -> list[Spending]:
        rows = await self.client.controls.spending(await self.client.controls.known(agent, self.scope))
        return [row for row in rows if self.scope.has(row.agent)]

    async def agreement(self, agent: str | None, since: str) -> list[Agreement]:
        rows = await self.client.controls.agreement(await self.client.controls.known(agent, self.scope), since=since)
        return [row for row in rows if self.scope.has(row.agent)]

    async def proposals(self, agent: str | None, limit: int) -> list[Proposed]:
        return await self.client.controls.unmarked(agent, limit=limit, scope=self.scope)

    async def arrivals(self, filters: ArrivalArguments, limit: int, cursor: str | None) -> Page[TriggerLogEntry]:
        return await self.client.browse.arrivals(**filters, limit=limit, cursor=cursor, scope=self.scope)

    async def halts(self) -> list[Halt]:
        halts = [] if self.scope.empty else await self.client.controls.halts()
        return [halt for halt in halts if halt.agent == EVERY_AGENT or self.scope.has(halt.agent)]
