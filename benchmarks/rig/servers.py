"""Temporal and Postgres as `stewardry.testing.throwaway_servers` starts them, with their processes in view."""

import asyncio
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import asyncpg
import psutil

from stewardry.settings import Addresses, Settings
from stewardry_workers.embedded.postgres import Postgres
from stewardry_workers.embedded.servers import EmbeddedServers


@dataclass(frozen=True)
class Servers:
    addresses: Addresses
    temporal: psutil.Process
    postgres: psutil.Process


@contextmanager
def running_servers() -> Iterator[Servers]:
    """Neither server waits for the disk, until `wait_for_disk` has Postgres do so."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # The servers would outlive a sudden end.
    with TemporaryDirectory(prefix="stewardry-") as folder:
        home = Path(folder).resolve()
        embedded = EmbeddedServers(Settings(home=home), throwaway=True)
        embedded.postgres = Postgres(home, embedded.programs, throwaway=False)
        with embedded as addresses:
            temporal, postgres = embedded.temporal.process.running(), embedded.postgres.process.running()
            assert temporal
            assert postgres
            servers = Servers(addresses, temporal, postgres)
            asyncio.run(wait_for_disk(servers, wanted=False))
            yield servers


async def wait_for_disk(servers: Servers, *, wanted: bool) -> None:
    """Set whether each commit in Postgres waits for the disk."""
    connection = await asyncpg.connect(servers.addresses.database_url)
    try:
        await connection.execute(f"alter system set fsync = {wanted}")
        await connection.execute("select pg_reload_conf()")
        while await connection.fetchval("select current_setting('fsync')::boolean") != wanted:
            await connection.execute("select pg_sleep(0.01)")
    finally:
        await connection.close()


def cpu_seconds(process: psutil.Process) -> float:
    """All that a process and its children have used, those that have ended included."""
    total = 0.0
    for member in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            times = member.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total
