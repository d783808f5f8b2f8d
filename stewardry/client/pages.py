"""Reading in pages, and following tasks, through `Client.browse`. It is what the cockpit reads by."""

import base64
from collections.abc import Callable, Sequence
from datetime import UTC
from typing import Generic, TypeVar, Unpack
from uuid import UUID

from pydantic import AwareDatetime, TypeAdapter

from stewardry.config.roles import EVERYTHING, Scope
from stewardry.errors import InvalidInput
from stewardry.records.events import Event
from stewardry.records.filters import ArrivalArguments, FilterArguments, Filters, TaskFilters
from stewardry.records.item_activity import ItemActivity
from stewardry.records.signals import Message
from stewardry.records.task_writes import TaskWrite
from stewardry.records.tasks import InboxEntry, Pulse, Task
from stewardry.records.tokens import Token
from stewardry.records.trajectories import LedgerRow
from stewardry.records.trigger_events import TriggerLogEntry
from stewardry.records.values import Record, clean
from stewardry.records.versions import AgentVersion
from stewardry.store import agents, event_pages, inputs, item_activity, items, lists, task_writes, tasks, tokens
from stewardry.store.agents import Registered
from stewardry.store.database import Database

Row = TypeVar("Row")
_POSITION = TypeAdapter(tuple[AwareDatetime, str])


class Page(Record, Generic[Row]):
    items: list[Row]
    next: str | None
    """The cursor of the next page. Later pages cost no more than the first, and new rows do not shift them."""


class Browser:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.versions: dict[str, AgentVersion] = {}

    async def scope(self, roles: Sequence[str]) -> Scope:
        """Return what someone may read who has these custom roles, and no built-in one."""
        return await self._database.read(agents.scope, roles)

    async def in_scope(self, task: Task, scope: Scope) -> bool:
        return scope.has(task.agent) or await self._database.read(tasks.in_scope, task.key, scope)

    async def tasks(
        self, filters: TaskFilters, *, limit: int = 50, cursor: str | None = None, scope: Scope = EVERYTHING
    ) -> Page[Task]:
        """Return a page of tasks, newest first."""
        rows = await self._database.read(lists.tasks, filters, _span(limit, cursor, scope))
        return _page(rows, limit, lambda task: (task.created_at, str(task.key)))

    async def inbox(
        self,
        *,
        kind: str | None = None,
        limit: int = 50,
        cursor: str | None = None,
        scope: Scope = EVERYTHING,
        **filters: Unpack[FilterArguments],
    ) -> Page[InboxEntry]:
        """Return a page of the open items that are for staff, oldest first."""
        span = _span(limit, cursor, scope)
        rows = await self._database.read(lists.inbox, Filters.read(**filters), span, for_staff=True, kind=clean(kind))
        return _page(rows, limit, lambda entry: (entry.opened_at, entry.item.id))

    async def writes(
        self,
        *,
        oldest_first: bool = False,
        limit: int = 50,
        cursor: str | None = None,
        scope: Scope = EVERYTHING,
        **filters: Unpack[FilterArguments],
    ) -> Page[LedgerRow]:
        """Return a page of attempts to send a write, newest first by default."""
        span = _span(limit, cursor, scope)
        rows = await self._database.read(lists.writes, Filters.read(**filters), span, oldest_first=oldest_first)
        page = _page(rows, limit, lambda row: row[0])
        return Page(items=[attempt for _, attempt in page.items], next=page.next)

    async def arrivals(
        self,
        *,
        limit: int = 50,
        cursor: str | None = None,
        scope: Scope = EVERYTHING,
        **filters: Unpack[ArrivalArguments],
    ) -> Page[TriggerLogEntry]:
        """Return a page of trigger events, newest first."""
        rows = await self._database.read(lists.arrivals, Filters.read(**filters), _span(limit, cursor, scope))
        return _page(rows, limit, lambda row: (row.received_at, str(row.number)))

    async def tokens(self, *, name: str | None = None, limit: int = 50, cursor: str | None = None) -> Page[Token]:
        """Return a page of tokens, oldest first."""
        rows = await self._database.read(tokens.page, clean(name), _read_cursor(cursor), limit + 1)
        return _page(rows, limit, lambda token: (token.created_at, token.id))

    async def agents(self, name: str | None = None) -> list[Registered]:
        return await self._database.read(agents.registered, clean(name))

    async def tenants(self) -> list[str]:
        """Return the names of the tenants that have a task or a token, in order: the first 1,000."""
        return await self._database.read(tasks.tenants)

    async def version(self, version_id: str) -> AgentVersion:
        if version_id not in self.versions:
            self.versions[version_id] = await self._database.read(agents.version, version_id)
        return self.versions[version_id]

    async def again(self, task: Task) -> Task:
        """Read a task again by its key, so that it is the same task even if its id has since been reused."""
        return await self._database.read(tasks.by_key, task.key) or task

    async def events(self, task: Task, after: int, size: int) -> list[Event]:
        """Return the next events, up to the one with which they reach `size` bytes."""
        return await self._database.read(event_pages.after, task.key, after, size)

    async def waiting(self, task: Task) -> list[InboxEntry]:
        """Return the items that wait for anyone, in the task or in its sub-tasks."""
        return await self._database.read(items.below, task.key)

    async def activity(self, open_items: Sequence[tuple[str, str]]) -> dict[tuple[str, str], ItemActivity]:
        """Return the replies and the queued answers of items, each named by its task's id and its own."""
        return await self._database.read(item_activity.of_items, open_items)

    async def approved_writes(self, task_ids: Sequence[str], scope: Scope = EVERYTHING) -> dict[str, list[TaskWrite]]:
        """Return, by each task's id, its own and its sub-tasks' writes that are approved and have not been sent."""
        return await self._database.read(task_writes.approved_by_id, task_ids, scope) if task_ids else {}

    async def said_last(self, task: Task) -> str | None:
        """Return the latest reply to the task's user, from the model or from staff."""
        return await self._database.read(tasks.said_last, task.key)

    async def has_message(self, task: Task, message: Message) -> bool:
        """Whether the task, or one below it, has this message. Raises `MessageConflict` if the id names another."""
        return await self._database.read(inputs.is_stored_in_family, task.key, message)

    async def pulses(self, keys: Sequence[UUID]) -> dict[UUID, Pulse]:
        return await self._database.read(tasks.pulses, keys)


def _span(limit: int, cursor: str | None, scope: Scope) -> lists.Span:
    return lists.Span(limit + 1, _read_cursor(cursor), scope)


def _page(rows: list[Row], limit: int, position_of: Callable[[Row], lists.Position]) -> Page[Row]:
    """Make a page of up to `limit` rows. One row more than that means that there is a next page."""
    cursor = base64.urlsafe_b64encode(_POSITION.dump_json(position_of(rows[limit - 1]))) if len(rows) > limit else b""
    return Page(items=rows[:limit], next=cursor.decode().rstrip("=") or None)


def _read_cursor(cursor: str | None) -> lists.Position | None:
    if not cursor:
        return None
    try:
        moment, name = _POSITION.validate_json(base64.urlsafe_b64decode(cursor + "=="))
        return moment.astimezone(UTC), clean(name)
    except (ValueError, OverflowError):
        raise InvalidInput("cursor should be the `next` of an earlier page.") from None
