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
from stewardry.store import agents, events, items, tasks, tokens, trigger_events
from stewardry.store.agents import Registered
from stewardry.store.database import Database

Row = TypeVar("Row")
_Place = tuple[datetime, str]
_PLACE = TypeAdapter(tuple[AwareDatetime, str])


class Page(Record, Generic[Row]):
    items: list[Row]
    next: str | None
    """The cursor of the next page. A page costs the same however far on it is, and rows added meanwhile shift none."""


class Browser:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._versions: dict[str, AgentVersion] = {}

    async def scope(self, roles: Sequence[str]) -> Scope:
        """What someone may read who has only these roles of their own."""
        return await self._database.read(agents.scope, roles)

    async def in_scope(self, task: Task, scope: Scope) -> bool:
        return scope.has(task.agent) or await self._database.read(tasks.in_scope, task.key, scope)

    async def tasks(
        self, search: Search, *, limit: int = 50, cursor: str | None = None, scope: Scope = EVERYTHING
    ) -> Page[Task]:
        """The newest first."""
        search, place = Search(**clean(search)), _place(cursor)
        found = [] if scope.empty else await self._database.read(tasks.recent, search, limit + 1, place, scope)
        return _page(found, limit, lambda task: (task.created_at, str(task.key)))

    async def inbox(
        self,
        *,
        agent: str | None = None,
        kind: str | None = None,
        limit: int = 50,
        cursor: str | None = None,
        scope: Scope = EVERYTHING,
    ) -> Page[InboxEntry]:
        """The oldest first."""
        found = await self._database.read(items.inbox, clean(agent), limit + 1, clean(kind), _place(cursor), scope)
        return _page(found, limit, lambda entry: (entry.opened_at, entry.item.id))

    async def arrivals(
        self, *, agent: str | None = None, limit: int = 50, cursor: str | None = None, scope: Scope = EVERYTHING
    ) -> Page[TriggerLogEntry]:
        """The events that webhooks have brought, the newest first."""
        place = _place(cursor)
        before = int(place[1]) if place and place[1].isdecimal() and len(place[1]) < 19 else None
        names = [clean(agent)] if scope.agents is None else [name for name in scope.agents if agent in (None, name)]
        found = [
            each for name in names for each in await self._database.read(trigger_events.newest, name, before, limit + 1)
        ]
        found.sort(key=lambda logged: logged.number, reverse=True)
        return _page(found, limit, lambda logged: (logged.received_at, str(logged.number)))

    async def tokens(self, *, name: str | None = None, limit: int = 50, cursor: str | None = None) -> Page[Token]:
        """The oldest first."""
        found = await self._database.read(tokens.page, clean(name), _place(cursor), limit + 1)
        return _page(found, limit, lambda token: (token.created_at, token.id))

    async def agents(self, name: str | None = None) -> list[Registered]:
        return await self._database.read(agents.registered, clean(name))

    async def version(self, version_id: str) -> AgentVersion:
        if version_id not in self._versions:
            self._versions[version_id] = await self._database.read(agents.version, version_id)
        return self._versions[version_id]

    async def again(self, task: Task) -> Task:
        """As it is now, even if its id has since come to name another."""
        return await self._database.read(tasks.by_key, task.key) or task

    async def events(self, task: Task, after: int, limit: int) -> list[Event]:
        return await self._database.read(events.after, task.key, after, limit)

    async def waiting(self, task: Task) -> list[InboxEntry]:
        """What waits for anyone, in the task or below it."""
        return await self._database.read(items.below, task.key)

    async def said_last(self, task: Task) -> str | None:
        return await self._database.read(tasks.said_last, task.key)

    async def has_message(self, task: Task, message_id: str) -> bool:
        return await self._database.read(tasks.has_message, task.key, message_id)

    async def pulses(self, keys: Sequence[UUID]) -> dict[UUID, Pulse]:
        return await self._database.read(tasks.pulses, keys)


def _page(found: list[Row], limit: int, place: Callable[[Row], _Place]) -> Page[Row]:
    cursor = base64.urlsafe_b64encode(_PLACE.dump_json(place(found[limit - 1]))) if len(found) > limit else b""
    return Page(items=found[:limit], next=cursor.decode().rstrip("=") or None)


def _place(cursor: str | None) -> _Place | None:
    if not cursor:
        return None
    try:
        moment, name = _PLACE.validate_json(base64.urlsafe_b64decode(cursor + "=="))
        return moment.astimezone(UTC), clean(name)
    except (ValueError, OverflowError):
        raise InvalidInput("cursor should be the `next` of an earlier page.") from None
