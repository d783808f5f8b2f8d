"""Temporal and Postgres as `stewardry.testing.throwaway_servers` starts them, with their processes in view."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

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
def running_servers(*, fsync: bool = False) -> Iterator[Servers]:
    """With `fsync`, each commit in Postgres waits for the disk. Temporal's never do."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # The servers would outlive a sudden end.
    with TemporaryDirectory(prefix="stewardry-") as folder:
        home = Path(folder).resolve()
        embedded = EmbeddedServers(Settings(home=home), throwaway=True)
        embedded.postgres = Postgres(home, embedded.programs, throwaway=not fsync)
        with embedded as addresses:
            temporal, postgres = embedded.temporal.process.running(), embedded.postgres.process.running()
            assert temporal
            assert postgres
            yield Servers(addresses, temporal, postgres)


def cpu_seconds(process: psutil.Process) -> float:
    """All that a process and its children have used, those that have ended included."""
    total = 0.0
    for member in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            times = member.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total
