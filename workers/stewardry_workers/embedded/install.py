"""Installing the servers' programs from conda-forge."""

import asyncio
import fcntl
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from stewardry.errors import Unavailable
from stewardry.records.values import digest

# Postgres's major version is part of the format of users' data: changing it takes an upgrade step.
PACKAGES = ["postgresql 18.*", "pgvector", "temporalio-cli"]


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for a file lock, which the system releases however its holder ends."""
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def programs(cache: Path) -> Path:
    """Return the folder that holds `temporal`, `postgres` and the rest, installing them first if they are not there."""
    prefix = cache.resolve() / f"servers-{digest(PACKAGES, length=8)}"
    complete = prefix / ".complete"
    if not complete.exists():
        umask = os.umask(0o022)  # Postgres may run as another user.
        try:
            prefix.mkdir(parents=True, exist_ok=True)
            with locked(cache / "install.lock"), ThreadPoolExecutor(1) as thread:
                if not complete.exists():
                    thread.submit(asyncio.run, _install(prefix)).result()
                    complete.touch()
        finally:
            os.umask(umask)
    return prefix / "bin"


async def _install(prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve  # Slow to import, and needed once.

    print(f"Installing Temporal and Postgres from conda-forge into {prefix.parent} (once).", file=sys.stderr)
    try:
        records = await solve(sources=["conda-forge"], specs=PACKAGES, virtual_packages=VirtualPackage.detect())
        print(f"Downloading {len(records)} packages, {sum(r.size or 0 for r in records) // 10**6} MB.", file=sys.stderr)
        await install(records, target_prefix=prefix, cache_dir=prefix.parent / "packages", show_progress=True)
    except Exception as error:
        raise Unavailable(
            f"Temporal and Postgres could not be installed from conda-forge: {error}\n"
            "Check the network, or use your own servers: set TEMPORAL_ADDRESS and STEWARDRY_DATABASE_URL."
        ) from error
    print("Installed.", file=sys.stderr)
