"""One poll of Postgres for all the streams of a process, however many they are."""

import asyncio
import logging
from contextlib import suppress
from uuid import UUID

from stewardry.client.pages import Browser
from stewardry.errors import Unavailable
from stewardry.records.tasks import Pulse

_EVERY = 0.08
_log = logging.getLogger("stewardry.cockpit")


class Poller:
    def __init__(self, browse: Browser) -> None:
        self._browse = browse
        self._waiting: dict[asyncio.Future[Pulse | None], tuple[UUID, Pulse | None]] = {}
        self.closed = False
        """The server is stopping, so streams end. Their readers resume on another."""

    async def changed(self, task: UUID, seen: Pulse | None, within: float) -> Pulse | None:
        """Wait for a task's pulse to differ from `seen`, and return it. None if that takes over `within` seconds.

        The pulse comes from a poll that starts after this call.
        """
        future: asyncio.Future[Pulse | None] = asyncio.get_running_loop().create_future()
        self._waiting[future] = (task, seen)
        try:
            await asyncio.wait([future], timeout=within)
            return future.result() if future.done() else None
        finally:
            del self._waiting[future]

    def close(self) -> None:
        self.closed = True
        for future in self._waiting:
            if not future.done():
                future.set_result(None)

    async def run(self) -> None:
        while not self.closed:
            await asyncio.sleep(_EVERY)
            try:
                with suppress(Unavailable):
                    await self._poll()
            except Exception:
                _log.exception("The streams' poll failed. It will be tried again.")

    async def _poll(self) -> None:
        if waiting := dict(self._waiting):
            pulses = await self._browse.pulses(list({task for task, _ in waiting.values()}))
            for future, (task, seen) in waiting.items():
                if pulses.get(task, seen) != seen and not future.done():
                    future.set_result(pulses[task])
