"""A backup of the rig's database, taken and restored by Postgres's own tools."""

import asyncio
from pathlib import Path

from harness.polling import eventually
from stewardry.settings import Settings
from stewardry_workers.embedded.install import programs


class Backup:
    def __init__(self, rig):
        self._url, self._file = rig.settings.database_url, Path(rig.folder) / "backup.sql"

    async def _run(self, program, *arguments):
        process = await asyncio.create_subprocess_exec(
            programs(Settings().cache) / program, f"--dbname={self._url}", *arguments, stdout=asyncio.subprocess.DEVNULL
        )
        return await process.wait() == 0

    async def take(self):
        assert await self._run("pg_dump", "--schema=stewardry", f"--file={self._file}")

    async def restore(self):
        """It may deadlock with a worker, and is then tried again."""
        drop = "set client_min_messages = error; drop schema stewardry cascade"
        options = ("--single-transaction", "--set=ON_ERROR_STOP=1", f"--command={drop}", f"--file={self._file}")
        await eventually(lambda: self._run("psql", *options))


async def told(task):
    """Wait until the workflow knows of the restore. The watchdog tells it last, and an answer till then is refused."""

    async def holds_the_handover():
        causes = [item.get("cause") for item in (await task.handle.query("status"))["pending"]]
        return "restore" in causes and not (await task.handle.describe()).raw_description.pending_activities

    await eventually(holds_the_handover)
