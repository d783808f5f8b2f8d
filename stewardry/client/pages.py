"""Reading in pages, and following tasks, through `Client.browse`. It is what the cockpit reads by."""

import base64
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Generic, TypeVar
from uuid import UUID

from pydantic import AwareDatetime, TypeAdapter

from stewardry.config.roles import EVERYTHING, Scope
from stewardry.errors import InvalidInput
from stewardry.records.events import Event
from stewardry.records.tasks import InboxEntry, Pulse, Search, Task
from stewardry.records.tokens import Token
from stewardry.records.trigger_events import TriggerLogEntry
from stewardry.records.values import Record, clean
from stewardry.records.versions import AgentVersion
from stewardry.store import agents, event_pages, inputs, items, tasks, tokens, trigger_events
from stewardry.store.agents import Registered
from stewardry.store.database import Database

Row = TypeVar("Row")
_Position = tuple[datetime, str]
_POSITION = TypeAdapter(tuple[AwareDatetime, str])


class Page(Record, Generic[Row]):
    items: list[Row]
    next: str | None
    """The cursor of the next page. Later pages cost no more than the first, and new rows do not shift them."""


class Browser:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._versions: dict[str, AgentVersion] = {}

    async def scope(self, roles: Sequence[str]) -> Scope:
        """Return what someone may read who has these custom roles, and no built-in one."""
        return await self._database.read(agents.scope, roles)

    async def in_scope(self, task: Task, scope: Scope) -> bool:
        return scope.has(task.agent) or await self._database.read(tasks.in_scope, task.key, scope)

    async def tasks(
        self, search: Search, *, limit: int = 50, cursor: str | None = None, scope: Scope = EVERYTHING
    ) -> Page[Task]:
        """Return a page of tasks, newest first."""
        search, position = Search(**clean(search)), _read_cursor(cursor)
        rows = [] if scope.empty else await self._database.read(tasks.recent, search, limit + 1, position, scope)
        return _page(rows, limit, lambda task: (task.created_at, str(task.key)))

    async def inbox(
        self,
        *,
        agent: str | None = None,
        kind: str | None = None,
        limit: int = 50,
        cursor: str | None = None,
        scope: Scope = EVERYTHING,
    ) -> Page[InboxEntry]:
        """Return a page of open items, oldest first."""
        rows = await self._database.read(items.inbox, clean(agent), limit + 1, clean(kind), _read_cursor(cursor), scope)
        return _page(rows, limit, lambda entry: (entry.opened_at, entry.item.id))

    async def arrivals(
        self, *, agent: str | None = None, limit: int = 50, cursor: str | None = None, scope: Scope = EVERYTHING
    ) -> Page[TriggerLogEntry]:
        """Return a page of trigger events, newest first."""
        position = _read_cursor(cursor)
        before = int(position[1]) if position and position[1].isdecimal() and len(position[1]) < 19 else None
        names = [clean(agent)] if scope.agents is None else [name for name in scope.agents if agent in (None, name)]
        rows = [
            entry
            for name in names
            for entry in await self._database.read(trigger_events.newest, name, before, limit + 1)
        ]
        rows.sort(key=lambda row: row.number, reverse=True)
        return _page(rows, limit, lambda row: (row.received_at, str(row.number)))

    async def tokens(self, *, name: str | None = None, limit: int = 50, cursor: str | None = None) -> Page[Token]:
        """Return a page of tokens, oldest first."""
        rows = await self._database.read(tokens.page, clean(name), _read_cursor(cursor), limit + 1)
        return _page(rows, limit, lambda token: (token.created_at, token.id))

    async def agents(self, name: str | None = None) -> list[Registered]:
        return await self._database.read(agents.registered, clean(name))

    async def version(self, version_id: str) -> AgentVersion:
        if version_id not in self._versions:
            self._versions[version_id] = await self._database.read(agents.version, version_id)
        return self._versions[version_id]

    async def again(self, task: Task) -> Task:
        """Read a task again by its key, so that it is the same task even if its id has since been reused."""
        return await self._database.read(tasks.by_key, task.key) or task

    async def events(self, task: Task, after: int, size: int) -> list[Event]:
        """Return the next events, up to the one with which they reach `size` bytes."""
        return await self._database.read(event_pages.after, task.key, after, size)

    async def waiting(self, task: Task) -> list[InboxEntry]:
        """Return the items that wait for anyone, in the task or in its sub-tasks."""
        return await self._database.read(items.below, task.key)

    async def said_last(self, task: Task) -> str | None:
        """Return the latest reply to the task's user, from the model or from staff."""
        return await self._database.read(tasks.said_last, task.key)

    async def has_message(self, task: Task, message_id: str, text: str) -> bool:
        """Whether the task, or one below it, has this message. Raises `MessageConflict` if the id names another."""
        return await self._database.read(inputs.is_stored_in_family, task.key, message_id, text)

    async def pulses(self, keys: Sequence[UUID]) -> dict[UUID, Pulse]:
        return await self._database.read(tasks.pulses, keys)


def _page(rows: list[Row], limit: int, position_of: Callable[[Row], _Position]) -> Page[Row]:
    """Make a page of up to `limit` rows. One row more than that means that there is a next page."""
    cursor = base64.urlsafe_b64encode(_POSITION.dump_json(position_of(rows[limit - 1]))) if len(rows) > limit else b""
    return Page(items=rows[:limit], next=cursor.decode().rstrip("=") or None)


def _read_cursor(cursor: str | None) -> _Position | None:
    if not cursor:
        return None
    try:
        moment, name = _POSITION.validate_json(base64.urlsafe_b64decode(cursor + "=="))
        return moment.astimezone(UTC), clean(name)
    except (ValueError, OverflowError):
        raise InvalidInput("cursor should be the `next` of an earlier page.") from None
