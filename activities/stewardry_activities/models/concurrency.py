"""`model.max_concurrency`: a cap on a model's requests at once, across all workers."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from uuid import UUID, uuid4
from weakref import WeakValueDictionary

from stewardry.store import circuits
from stewardry.store.database import Database

_LEASE = timedelta(seconds=15)
"""For how long a dead worker's request still counts."""
_LONGEST_PAUSE = 0.5


class ConcurrencyCaps:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lines = WeakValueDictionary[tuple[str, int, str | None], asyncio.Lock]()

    @asynccontextmanager
    async def turn(self, endpoint: str, most: int | None, tenant: str | None = None) -> AsyncIterator[None]:
        """Wait until fewer than `most` requests are under way, and count as one meanwhile."""
        if most is None:
            yield
            return
        lease, renewing = uuid4(), None
        try:
            # Of a worker's requests that wait, only each tenant's first asks Postgres, so tenants have equal chances.
            line = self._lines.setdefault((endpoint, most, tenant), asyncio.Lock())
            async with line:
                renewing = await self._acquire(lease, endpoint, most)
            yield
        finally:
            if renewing:
                renewing.cancel()
                await asyncio.shield(self._database.change(circuits.release, lease))

    async def _acquire(self, lease: UUID, endpoint: str, most: int) -> asyncio.Task[None]:
        pause = 0.02
        while not await self._database.change(circuits.lease, lease, endpoint, most, _LEASE):
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 1.5, _LONGEST_PAUSE)
        return asyncio.create_task(self._renew(lease, endpoint))

    async def _renew(self, lease: UUID, endpoint: str) -> None:
        while True:
            await asyncio.sleep(_LEASE.total_seconds() / 3)
            await self._database.change(circuits.renew, lease, endpoint, _LEASE)
