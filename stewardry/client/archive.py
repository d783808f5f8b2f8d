"""Past tasks as whole trajectories, through `Client.archive`."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Unpack
from uuid import UUID

from stewardry.client.ledger_csv import CsvPiece, ledger_csv
from stewardry.config.roles import EVERYTHING, Scope
from stewardry.config.validation import read_period
from stewardry.errors import TaskNotFound
from stewardry.records.filters import FilterArguments, Filters, SearchArguments
from stewardry.records.statistics import Overview
from stewardry.records.tasks import Origin, Provenance, Task
from stewardry.records.trajectories import LedgerRow, Trajectory
from stewardry.records.values import clean
from stewardry.store import archive, lists, statistics
from stewardry.store.database import Database
from stewardry.store.session import Session

Period = str | timedelta | None
"""None is all time."""
_LEDGER_PAGE = 200


class Archive:
    def __init__(self, database: Database, get: Callable[[str], Awaitable[Task]]) -> None:
        self._database, self._get = database, get

    async def get(self, task_id: str) -> Trajectory:
        """Return a task's whole trajectory: its events, its calls and its sub-tasks."""
        if found := await self._database.read(archive.trajectory, (await self._get(task_id)).key):
            return found
        raise TaskNotFound(f"{task_id} has just been deleted.")

    async def select(
        self,
        agent: str | None = None,
        *,
        since: Period = None,
        origins: Sequence[Provenance] = ("production",),
        troubled: bool = False,
    ) -> list[UUID]:
        """Return the keys of tasks, oldest first, leaving out sub-tasks and undos.

        With `troubled`, only tasks that failed, missed their goal, were taken over or were corrected by a person.
        """
        return await self._database.read(archive.select, origins, clean(agent), _period(since), troubled)

    async def read(self, keys: Sequence[UUID]) -> AsyncIterator[Trajectory]:
        """Yield the trajectory for each key, skipping tasks that have been deleted."""
        for key in keys:
            if found := await self._database.read(archive.trajectory, key):
                yield found

    async def keep(self, imported: Sequence[Trajectory]) -> int:
        """Store imported trajectories, all or none, and return how many are new."""

        async def keep_all(sql: Session) -> int:
            return sum([await archive.keep(sql, trajectory) for trajectory in imported])

        return await self._database.write(keep_all)

    async def keep_fork(self, rows: archive.Dump) -> None:
        """Store the rows of a fork, as dumped from the scratch database that it ran in."""
        await self._database.write(archive.restore, rows)

    async def imported(
        self, agent: str | None = None, *, since: str = "30d"
    ) -> tuple[Overview, dict[str, list[Origin]]]:
        """Return the statistics of the tasks imported in a period, and their origins (with rewards) by agent."""
        where = (clean(agent), read_period(since))
        overview = await self._database.read(statistics.overview, *where, "import")
        return overview, await self._database.read(archive.origins, *where)

    async def ledger(self, agent: str | None = None, **filters: Unpack[SearchArguments]) -> list[LedgerRow]:
        """Return every attempt to send a write, oldest first.

        Args:
            agent: Only this agent's attempts, and those of its sub-agents.
            filters: `search`, `since`, `until`, `tool` and `approver`, as for `Client.list`.
        """
        return [row async for page in self._ledger_pages({**filters, "agent": agent}, EVERYTHING) for row in page]

    async def ledger_csv(
        self, *, scope: Scope = EVERYTHING, **filters: Unpack[FilterArguments]
    ) -> AsyncIterator[CsvPiece]:
        """Yield the same attempts as CSV, a few at a time. The first piece has the headings, even if it has no rows."""
        first = True
        async for page in self._ledger_pages(filters, scope):
            yield ledger_csv(page, headings=first)
            first = False

    async def _ledger_pages(self, filters: FilterArguments, scope: Scope) -> AsyncIterator[list[LedgerRow]]:
        """No connection is held between pages, so a slow reader holds up nothing."""
        read, span = Filters.read(**filters), lists.Span(_LEDGER_PAGE, scope=scope)
        while True:
            rows = await self._database.read(lists.writes, read, span, oldest_first=True)
            yield [attempt for _, attempt in rows]
            if len(rows) < span.limit:
                return
            span = replace(span, after=rows[-1][0])


def _period(since: Period) -> timedelta | None:
    return None if since is None else read_period(since)
