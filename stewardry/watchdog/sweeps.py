"""Noticing that Postgres may have gone back, and then checking every workflow against it.

A task at work notices by itself. This finds those that wait, and those that have ended or begun since the backup.
"""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import NoReturn

from temporalio.client import Client, WorkflowExecutionStatus

from stewardry.errors import Unavailable
from stewardry.store import sweeps
from stewardry.store.database import Database
from stewardry.temporal import commands, executions, protocol
from stewardry.watchdog import restores

_EVERY = 2.0
_AT_ONCE = 10
_MARGIN = timedelta(minutes=5)
"""For clocks that differ, and for what was under way when the backup was taken."""
_log = logging.getLogger("stewardry.watchdog")


async def watch_for_restores(database: Database, temporal: Client, queue: str) -> NoReturn:
    """Sweep whenever Postgres may have been restored.

    Each worker runs this, and one at a time sweeps. The queues that are in no doubt are vouched for meanwhile.
    """
    vouched: datetime | None = None
    sweeping: asyncio.Task[None] | None = None

    async def sweep_and_tell() -> None:
        with _logged():
            for task, reason in (await sweep(database, temporal)).items():
                _log.warning("%s: %s", task, reason, extra={"task": task})

    async with asyncio.TaskGroup() as beside:
        while True:
            with _logged():
                vouched = await database.change(sweeps.vouch, queue, vouched)
            if sweeping is None or sweeping.done():
                sweeping = beside.create_task(sweep_and_tell())
            await asyncio.sleep(_EVERY)


@contextmanager
def _logged() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        _log.warning("Postgres cannot be held against Temporal: %s", error)
    except Exception:
        _log.exception("Holding Postgres against Temporal failed. It will be tried again.")


async def sweep(database: Database, temporal: Client, look_back: timedelta | None = None) -> dict[str, str]:
    """Check the workflows of the queues in doubt against the journal, and return what each task has lost.

    With `look_back`, it sweeps at least that far, even if nothing speaks of a restore.
    """
    found: dict[str, str] = {}

    async def work(task_ids: Iterator[str]) -> None:
        for task_id in task_ids:
            if news := await _examine(database, temporal, task_id):
                found[task_id] = news

    claimed = await database.change(sweeps.claim, bool(look_back))
    renewing = asyncio.create_task(_renew_leases(database, claimed))
    try:
        for queue in claimed:
            since = min(queue.until, datetime.now(UTC) - (look_back or timedelta())) - _MARGIN
            task_ids = iter(await _suspects(database, temporal, queue.name, since))
            await asyncio.gather(*(work(task_ids) for _ in range(_AT_ONCE)))
            await database.change(sweeps.finish, queue)
    finally:
        renewing.cancel()
    return found


async def _renew_leases(database: Database, claimed: list[sweeps.Sweep]) -> NoReturn:
    while True:
        await asyncio.sleep(_EVERY)
        with _logged():
            await database.change(sweeps.renew, claimed)


async def _suspects(database: Database, temporal: Client, queue: str, since: datetime) -> set[str]:
    """Return the ids of a queue's workflows that run, or that closed after `since` without the journal knowing.

    Another deployment may use the same namespace, so only the queues of this database's workers are listed.
    """
    ours = f"WorkflowType = '{protocol.WORKFLOW}' AND TaskQueue = {executions.quoted(queue)}"
    query = f"{ours} AND (ExecutionStatus = 'Running' OR CloseTime > '{since.isoformat()}')"
    with commands.explained("the watchdog"):
        runs = [(run.id, run.start_time, run.status) async for run in temporal.list_workflows(query)]
    closed = dict(
        sorted((task_id, start) for task_id, start, status in runs if status != WorkflowExecutionStatus.RUNNING)
    )
    ended = await database.read(sweeps.known_to_have_ended, closed)
    running = {task_id for task_id, _, status in runs if status == WorkflowExecutionStatus.RUNNING}
    return running | closed.keys() - ended


async def _examine(database: Database, temporal: Client, task_id: str) -> str | None:
    try:
        run = await executions.describe(temporal, task_id)
        if run is None or (found := await restores.check(database, temporal, run)) is None:
            return None
        await commands.signal_each(temporal, protocol.WAKE, [(task_id, {})])
    except Unavailable:
        raise
    except Exception:
        _log.exception("%s cannot be held against the journal.", task_id)
        return None
    return found.news
