"""What a caller may read. Routes ask here, and a route that does not is open only to those who may read everything."""

from dataclasses import dataclass
from typing import Self

from stewardry.client.client import Client
from stewardry.client.pages import Page
from stewardry.config.roles import EVERYTHING, Scope
from stewardry.errors import TaskNotFound
from stewardry.records.oversight import EVERY_AGENT, Agreement, Halt, Proposed, Spending
from stewardry.records.statistics import Overview
from stewardry.records.tasks import InboxEntry, Search, Task
from stewardry.records.trigger_events import TriggerLogEntry
from stewardry.store.agents import Registered
from stewardry_cockpit import requester_view
from stewardry_cockpit.auth.callers import Caller
from stewardry_cockpit.requester_view import Conversation


@dataclass(frozen=True)
class Reader:
    """The client's reads, cut down to one caller's. What is out of their reach reads as if it did not exist."""

    client: Client
    caller: Caller
    scope: Scope
    """Empty for a requester, whose tasks go by their user and not by their agent."""

    @classmethod
    async def of(cls, client: Client, caller: Caller) -> Self:
        if caller.is_requester:
            return cls(client, caller, Scope(agents=[]))
        return cls(client, caller, EVERYTHING if caller.reads_everything else await client.browse.scope(caller.roles))

    async def may_read(self, task: Task) -> bool:
        if self.caller.is_requester:
            return await requester_view.is_own(self.client, task, self.caller.name)
        return await self.client.browse.in_scope(task, self.scope)

    async def task(self, task_id: str) -> Task:
        task = await self.client.get(task_id)
        if not await self.may_read(task):
            raise TaskNotFound(f"No task has the id {task_id}.")
        return task

    async def tasks(self, search: Search, limit: int, cursor: str | None) -> Page[Task]:
        if not self.caller.is_requester:
            return await self.client.browse.tasks(search, limit=limit, cursor=cursor, scope=self.scope)
        own = Search(state=search.state, agent=search.agent, user=self.caller.name, for_requester=True)
        return await self.client.browse.tasks(own, limit=limit, cursor=cursor)

    async def conversation(self, task: Task) -> Conversation:
        """A task as its user sees it. A requester answers their sub-tasks' questions too, through their own task."""
        waiting = [] if task.closed else await self.client.browse.waiting(task)
        if not (self.caller.is_requester or self.caller.reads_everything):
            waiting = [entry for entry in waiting if await self.may_read(await self.client.get(entry.task))]
        return requester_view.requester_view(task, waiting, await self.client.browse.said_last(task))

    async def inbox(self, agent: str | None, kind: str | None, limit: int, cursor: str | None) -> Page[InboxEntry]:
        return await self.client.browse.inbox(agent=agent, kind=kind, limit=limit, cursor=cursor, scope=self.scope)

    async def agents(self) -> list[Registered]:
        return [agent for agent in await self.client.browse.agents() if self.scope.has(agent.name)]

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

    async def arrivals(self, agent: str | None, limit: int, cursor: str | None) -> Page[TriggerLogEntry]:
        return await self.client.browse.arrivals(agent=agent, limit=limit, cursor=cursor, scope=self.scope)

    async def halts(self) -> list[Halt]:
        halts = [] if self.scope.empty else await self.client.controls.halts()
        return [halt for halt in halts if halt.agent == EVERY_AGENT or self.scope.has(halt.agent)]
