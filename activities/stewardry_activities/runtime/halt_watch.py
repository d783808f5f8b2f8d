"""Stopping the model requests and reads that are under way when their agent is halted, which frees their slots."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from stewardry.records.oversight import Halt
from stewardry.store import holds
from stewardry.store.database import Database

_GRACE = 2.0
"""Seconds for which a request runs before a halt can stop it. A quick one is worth its reply, and costs no look."""
_LOOK_EVERY = 1.0


class Halted(Exception):
    def __init__(self, halt: Halt) -> None:
        self.halt = halt


class HaltWatch:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._watched: dict[asyncio.Timeout, tuple[float, Collection[str], str | None]] = {}
        self._stopped: dict[asyncio.Timeout, Halt] = {}
        self._watching: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def unless_halted(self, agents: Collection[str], tenant: str | None) -> AsyncIterator[None]:
        """Cancel the work inside and raise `Halted`, if any of the agents is halted for the tenant meanwhile."""
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch())
        scope = asyncio.timeout(None)
        try:
            async with scope:
                self._watched[scope] = (asyncio.get_running_loop().time(), agents, tenant)
                yield
        except TimeoutError:
            if not scope.expired():
                raise
            raise Halted(self._stopped[scope]) from None
        finally:
            self._watched.pop(scope, None)
            self._stopped.pop(scope, None)

    async def _watch(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            if not self._watched:
                return
            slow = [scope for scope, (began, *_) in self._watched.items() if began < loop.time() - _GRACE]
            for halt in await self._database.read(holds.halts) if slow else []:
                for scope in slow:
                    if scope in self._watched and halt.holds(*self._watched[scope][1:]):
                        del self._watched[scope]
                        self._stopped[scope] = halt
                        scope.reschedule(0)

    def close(self) -> None:
        if self._watching:
            self._watching.cancel()
