"""Servers and databases that are thrown away after use."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import asyncpg

from stewardry.errors import Unavailable
from stewardry.settings import Addresses, Settings
from stewardry.store.connections.url import with_database
from stewardry.store.database import Database
from stewardry.store.session import Session
from stewardry_workers.embedded.servers import EmbeddedServers


@contextmanager
def throwaway_servers() -> Iterator[Addresses]:
    """Temporal and Postgres in a temporary folder. Give them to each `Stack`, to start them once for many tests."""
    with (
        TemporaryDirectory(prefix="stewardry-") as home,
        EmbeddedServers(Settings(home=Path(home)), throwaway=True) as addresses,
    ):
        yield addresses


async def isolated(servers: Addresses) -> Settings:
    """Settings for a new, empty database and task queue on some servers."""
    return await _apart(
        Settings(
            database_url=servers.database_url,
            temporal_address=servers.temporal_address,
            metrics_port=None,
            build_id=None,
        ),
        "test",
    )


@asynccontextmanager
async def scratch_database(servers: Settings) -> AsyncIterator[Settings]:
    """As `isolated`, and the database is dropped afterwards."""
    settings = await _apart(servers, "scratch")
    try:
        yield settings
    finally:
        await _administer(servers, f"drop database {settings.task_queue} with (force)")


async def _apart(servers: Settings, kind: str) -> Settings:
    name = f"{kind}_{uuid4().hex[:12]}"
    await _administer(servers, f"create database {name}")
    url = with_database(servers.database_url or "", name)
    unaudited = {"audit_keys": None, "audit_interval": None}  # Its log must be neither signed nor kept in Temporal.
    return servers.model_copy(update={"database_url": url, "task_queue": name, **unaudited})


async def _administer(servers: Settings, statement: str) -> None:
    async def administer(sql: Session) -> None:
        try:
            await sql.script(statement, statement)
        except asyncpg.InsufficientPrivilegeError:
            raise Unavailable(
                "This takes a database of its own, and STEWARDRY_DATABASE_URL's user may not create one."
            ) from None

    database = await Database.connect(servers.database_url or "", size=1)
    try:
        await database.change(administer)
    finally:
        await database.close()
