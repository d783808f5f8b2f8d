"""Running the chat apps beside a cockpit. All work is leased from Postgres, so any cockpit carries on another's."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from stewardry.client.client import Client
from stewardry.errors import Unavailable
from stewardry.records.chat_apps import Click, StoredClick
from stewardry.settings import Settings
from stewardry.store import chat_clicks
from stewardry.store.database import Database
from stewardry_cockpit.chat_apps import configured, votes
from stewardry_cockpit.chat_apps.interface import ChatApp
from stewardry_cockpit.chat_apps.posting import Poster

_POLL_SECONDS = 0.2
_CLICKS_AT_ONCE = 50
_CONNECTIONS = 3
_DRAIN = 4.0
"""Seconds that work under way gets when the cockpit stops. What is cut off waits for the end of its lease."""
_log = logging.getLogger("stewardry.cockpit")


class Relay:
    """Posts one app's messages, and takes and casts its clicks."""

    def __init__(self, app: ChatApp, database: Database, client: Client, settings: Settings) -> None:
        self.app, self._database = app, database
        self._poster = Poster(app, database, settings)
        self._voting = votes.Voting(app, database, client, settings)
        self._casting: set[asyncio.Task[None]] = set()
        self._stopping = asyncio.Event()

    async def store(self, click: Click) -> None:
        """Store a click. Once this has returned, it may be acknowledged."""
        await self._database.write(chat_clicks.store, self.app.name, click)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        listening = asyncio.create_task(self.app.listen(self.store))
        loops = [asyncio.create_task(self._repeat(work)) for work in (self._poster.send_next, self._start_casting)]
        try:
            yield
        finally:
            listening.cancel()
            self._stopping.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(_DRAIN):
                    await asyncio.wait(loops)  # Only then can no further click begin.
                    await asyncio.wait([listening, *self._casting])
            tasks = [listening, *loops, *self._casting]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _repeat(self, one_round: Callable[[], Awaitable[float | None]]) -> None:
        """Call `one_round` until the cockpit stops. It returns how long to pause, or None for the usual time."""
        while not self._stopping.is_set():
            pause = None
            try:
                with suppress(Unavailable):
                    pause = await one_round()
            except Exception:
                _log.exception("Work for %s failed. It will be tried again.", self.app.name)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), _POLL_SECONDS if pause is None else pause)

    async def _start_casting(self) -> None:
        room = _CLICKS_AT_ONCE - len(self._casting)
        for stored in await self._database.change(chat_clicks.claim, self.app.name, room, votes.LEASE):
            self._casting.add(task := asyncio.create_task(self._cast(stored)))
            task.add_done_callback(self._casting.discard)

    async def _cast(self, stored: StoredClick) -> None:
        try:
            await self._voting.carry_on(stored)
        except Unavailable as error:
            _log.warning("%s A click in %s will be tried again.", error, self.app.name)


@asynccontextmanager
async def relaying(client: Client, settings: Settings, environ: Mapping[str, str]) -> AsyncIterator[dict[str, Relay]]:
    """Run every app that `environ` sets up, and yield them by name.

    They have connections of their own, so that a busy API does not make a click miss its acknowledgement.
    """
    relays = {}
    async with AsyncExitStack() as stack:
        for app in configured(environ):
            database = await Database.connect(settings.database_url or "", size=_CONNECTIONS)
            stack.push_async_callback(database.close)
            relays[app.name] = Relay(app, database, client, settings)
            await stack.enter_async_context(relays[app.name].running())
        yield relays
