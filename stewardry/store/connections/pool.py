"""The pool of connections. Once one has gone bad, all that are as old are replaced."""

import asyncio
import time
from contextlib import suppress
from typing import Any, cast

import asyncpg

from stewardry.store.connections.hosts import Connection, Hosts
from stewardry.store.connections.liveness import OVERDUE_SECONDS, Liveness


class Pool:
    def __init__(self, hosts: Hosts, liveness: Liveness, size: int) -> None:
        self.liveness = liveness
        self._connections: asyncpg.Pool[asyncpg.Record] = asyncpg.create_pool(
            min_size=0, max_size=size, connect=lambda *_, **__: hosts.connect(), reset=_keep
        )
        self._suspect_until = 0.0
        self._tidying: set[asyncio.Task[None]] = set()

    async def open(self) -> None:
        await self._connections
        await self.release(await self.acquire())

    async def close(self) -> None:
        try:
            await asyncio.wait_for(self._connections.close(), 5)
        except TimeoutError:
            self._connections.terminate()
        self.liveness.close()

    async def acquire(self) -> Connection:
        while True:
            connection = cast(Connection, await self._connections.acquire())
            if connection.opened_at > self._suspect_until:
                return connection
            connection.terminate()

    async def release(self, connection: Any) -> None:
        await self._connections.release(connection)

    def renew(self, opened_at: float) -> None:
        """Use no present connection again, since one that was `opened_at` that time has failed.

        Others that fail of the same cause do not condemn the connections that have been opened since.
        """
        if opened_at > self._suspect_until:
            self._suspect_until = time.monotonic()

    def release_later(self, connection: Connection, opened_at: float, *, begun: bool) -> None:
        """Take back a connection whose work was cancelled. The caller does not wait, since it may be silent."""
        tidying = asyncio.create_task(self.roll_back(connection, opened_at, begun=begun))
        self._tidying.add(tidying)
        tidying.add_done_callback(self._tidying.discard)

    async def roll_back(self, connection: Connection, opened_at: float, *, begun: bool, then: str = "") -> None:
        """End a connection's statement and transaction, run `then`, and take it back; or else drop it."""
        try:
            async with asyncio.timeout(OVERDUE_SECONDS):
                await connection.execute(f"{'rollback' if begun else 'select'}; {then}")
        except Exception:
            self.renew(opened_at)
            with suppress(asyncpg.InterfaceError):  # The pool has taken back a connection that is closed.
                connection.terminate()
        finally:
            await self.release(connection)


async def _keep(connection: object) -> None:
    """Leave a connection as it is when it returns to the pool.

    No session state is ever set, so there is none to reset: that saves a round trip and suits PgBouncer.
    """
