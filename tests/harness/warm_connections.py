"""Handing one test's connections to the shared database on to the next, since a new one costs Postgres some 40 ms.

The runtime sets no session state, so a used connection is as good as a new one. Any other URL gets new ones.
"""

import asyncio
import time
from contextlib import asynccontextmanager, suppress

import asyncpg
import pytest

from stewardry.store.connections.hosts import Hosts
from stewardry.store.connections.pool import Pool
from stewardry.store.connections.url import DatabaseUrl

_MOST = 20


class _Spares(list):
    async def take(self):
        while self:
            connection = self.pop()
            with suppress(OSError, asyncpg.PostgresError, asyncpg.InterfaceError):  # A test may have ended it.
                await connection.execute("select")
                return connection
        return None


@asynccontextmanager
async def kept_warm(url):
    shared, loop, spares = DatabaseUrl.parse(url), asyncio.get_running_loop(), _Spares()
    connect, close = Hosts.connect, Pool.close

    def is_shared(hosts):
        return hosts._url == shared and asyncio.get_running_loop() is loop

    async def connect_or_reuse(hosts):
        if is_shared(hosts) and (connection := await spares.take()):
            connection.opened_at = time.monotonic()
            return connection
        return await connect(hosts)

    async def close_and_keep(pool):
        for holder in pool._connections._holders if is_shared(pool.liveness._hosts) else ():
            if holder.is_connected() and holder.is_idle() and len(spares) < _MOST:
                spares.append(holder._con)
                holder._release_on_close()
        await close(pool)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Hosts, "connect", connect_or_reuse)
        patch.setattr(Pool, "close", close_and_keep)
        yield
    await asyncio.gather(*(connection.close() for connection in spares))
