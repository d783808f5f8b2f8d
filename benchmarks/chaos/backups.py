"""A base backup of the running Postgres, and putting it back in place of the data directory."""

import asyncio
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from stewardry_workers.embedded.servers import EmbeddedServers


@dataclass(frozen=True)
class Backup:
    folder: Path
    began: float
    ended: float


async def take(servers: EmbeddedServers) -> Backup:
    data, began = servers.postgres.process.folder, time.monotonic()
    folder = data.with_suffix(".backup")
    options = ("--checkpoint=fast", "--no-sync", "--no-manifest", "--dbname", servers.postgres.url, "--pgdata", folder)
    process = await asyncio.create_subprocess_exec(
        servers.programs / "pg_basebackup", *options, stderr=asyncio.subprocess.PIPE
    )
    _, complaint = await process.communicate()
    if process.returncode:
        raise RuntimeError(f"pg_basebackup failed: {complaint.decode(errors='replace')}")
    return Backup(folder, began, time.monotonic())


def put_back(servers: EmbeddedServers, backup: Backup) -> None:
    """Postgres must be down."""
    data = servers.postgres.process.folder
    owner = data.stat()
    for path in (backup.folder, *backup.folder.rglob("*")):
        os.chown(path, owner.st_uid, owner.st_gid)
    shutil.rmtree(data)
    backup.folder.rename(data)
