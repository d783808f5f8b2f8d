"""The Python tools that are known to kill or freeze a process. Every call to one runs in a process of its own."""

import logging
import time
from datetime import timedelta

from stewardry.store import failures
from stewardry.store.database import Database

_LASTS = timedelta(days=1)
_log = logging.getLogger("stewardry.tools")


class Quarantine:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._until: dict[tuple[str, str], float] = {}

    def has(self, agent: str, tool: str) -> bool:
        return self._until.get((agent, tool), 0) > time.monotonic()

    async def add(self, agent: str, tool: str) -> None:
        if not self.has(agent, tool):
            _log.warning("The tool %s of %s has killed or frozen a process. For a day it runs in its own.", tool, agent)
        self._until[agent, tool] = time.monotonic() + _LASTS.total_seconds()
        await self._database.change(failures.quarantine, agent, tool, _LASTS)

    async def refresh(self) -> None:
        """Learn what other workers have found."""
        found = await self._database.read(failures.quarantined)
        self._until |= {tool: time.monotonic() + seconds for tool, seconds in found.items()}
