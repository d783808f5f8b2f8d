"""Checking the journal against Temporal, from outside any workflow: for tasks that are stuck, terminated or reset.

A task that waits costs nothing here. Temporal is asked only about those that should be at work and are quiet, and for
one list of what has been terminated.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal, NoReturn
from uuid import UUID, uuid4

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowExecutionDescription, WorkflowExecutionStatus

from stewardry.errors import Unavailable
from stewardry.items import Handover, item_id
from stewardry.records.events import Asked, SignalRefused, StateChanged
from stewardry.records.tasks import CLOSED, State, Task
from stewardry.records.values import Record, cut
from stewardry.store import consent_requests, events, items, search_backlog, tasks, uploads, watchdog, workflow_events
from stewardry.store.database import Database
from stewardry.store.session import Session, StatementTimeout
from stewardry.temporal import executions, protocol
from stewardry.temporal.commands import explained, signal_each
from stewardry.temporal.protocol import Batch
from stewardry.watchdog import restores, sweeps, terminations

_LOOK_BACK = timedelta(days=1)
"""How far a watchdog that has just started looks for terminations."""
_UNKNOWN = (
    "Temporal does not know its workflow. Check TEMPORAL_NAMESPACE; if it is gone, run `watchdog --close-missing`."
)
_log = logging.getLogger("stewardry.watchdog")


class Finding(Record):
    task: str
    what: Literal["stalled", "moving", "closed", "reopened", "restored"]
    why: str


class Watchdog:
    def __init__(
        self, database: Database, temporal: Callable[[], Awaitable[TemporalClient]], patience: timedelta
    ) -> None:
        self._database, self._temporal, self._patience = database, temporal, patience
        self._since = datetime.now(UTC) - _LOOK_BACK

    async def run(self) -> NoReturn:
        """Look for trouble at intervals, and log what is found. Any number of watchdogs may run."""
        while True:
            await asyncio.gather(self._index_backlog(pause := self._patience.total_seconds() / 4), asyncio.sleep(pause))
            try:
                for found in await self.look():
                    _log.warning("%s is %s, by the watchdog", found.task, found.what, extra={"task": found.task})
            except Unavailable as error:
                _log.warning("The watchdog cannot look: %s", error)
            except Exception:
                _log.exception("The watchdog failed. It will look again.")

    async def _index_backlog(self, seconds: float) -> None:
        """Spend up to some seconds on what a migration has left for the search to index."""
        until = time.monotonic() + seconds
        try:
            while time.monotonic() < until and await self._database.write(search_backlog.index_some):
                pass
        except Unavailable:
            pass  # The look that follows reports it.
        except Exception:
            _log.exception("Older tasks could not be indexed for the search. It will be tried again.")

    async def expect(self, task_id: str) -> None:
        """Note that a task has an answer waiting, and so should move soon. The answer stands even if this fails."""
        with suppress(Unavailable):
            await self._database.change(watchdog.expect_movement, task_id)

    async def look(self, *, everywhere: bool = False, close_missing: bool = False) -> list[Finding]:
        """Check the suspect tasks once, mend what can be, and return the findings.

        `everywhere`: ask about every open task, the waiting ones too.
        """
        temporal, began, patience = await self._temporal(), datetime.now(UTC), self._patience
        ended = f"ExecutionStatus IN ('Terminated', 'TimedOut') AND CloseTime > '{self._since.isoformat()}'"
        with explained("the watchdog"):
            listed = temporal.list_workflows(f"WorkflowType = '{protocol.WORKFLOW}' AND {ended}")
            terminated_ids = list({each.id async for each in listed})
        await self._database.change(watchdog.name_agents)
        await self._database.change(uploads.drop_expired)
        lost = await sweeps.sweep(self._database, temporal, _LOOK_BACK) if everywhere else {}
        found: list[Finding | None] = [Finding(task=task, what="restored", why=why) for task, why in lost.items()]
        for key, task_id in (
            await self._database.read(watchdog.suspects, patience, terminated_ids, everywhere)
        ).items():
            try:
                found.append(await self._examine(temporal, key, task_id, close_missing))
            except Unavailable:
                raise
            except Exception:
                _log.exception("%s cannot be examined.", task_id)
        self._since = began - timedelta(minutes=1)  # Temporal's index lags.
        return [each for each in found if each]

    async def _examine(self, temporal: TemporalClient, key: UUID, task_id: str, close_missing: bool) -> Finding | None:
        """Compare one task with its workflow, and store what differs.

        Whatever is found is stored only if the task has recorded nothing since before Temporal was asked.
        """
        if (before := await self._database.read(tasks.by_key, key)) is None:
            return None
        change: _State | _Stall | None = None
        run = await executions.describe(temporal, task_id)
        ours = run is not None and await executions.key_of(run) == key
        if run and ours and run.status in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW):
            if before.closed:
                was_reset = run.start_time > before.updated_at
                change = _State("running", "It was reset in Temporal.") if was_reset else None
            else:
                change = _Stall(_obstacle(run, self._patience))
                if _waits_in_vain(before, run) or await self._database.read(consent_requests.unheard, key):
                    await signal_each(temporal, protocol.WAKE, [(task_id, {})])
        elif not before.closed:
            if run and ours and (lost := await restores.check(self._database, temporal, run)) and lost.news:
                return Finding(task=task_id, what="restored", why=lost.news)
            if run and ours and run.status == WorkflowExecutionStatus.TERMINATED:
                if await terminations.reset_if_overflowed(temporal, run):
                    told = SignalRefused(step=before.step, signal="any", reason=terminations.OVERFLOWED, payload="")
                    await self._database.write(events.append, key, [told])
                    return Finding(task=task_id, what="reopened", why=terminations.OVERFLOWED)
                with_items = await self._database.read(tasks.find, task_id)
                await terminations.cancel_subtasks(temporal, with_items or before)
            change = _ending(run if ours else None, missing=run is None and not close_missing)
        if change is None:
            return None

        async def mend(sql: Session) -> Finding | None:
            await tasks.lock(sql, key)
            now = await tasks.by_key(sql, key)
            return await change.apply(sql, now) if now and now.updated_at == before.updated_at else None

        return await self._database.write(mend)


def _waits_in_vain(task: Task, run: WorkflowExecutionDescription) -> bool:
    """Whether the journal has closed the item that the workflow waits on.

    A late outcome does that, and so does an Update that a worker stored just before Temporal died.
    """
    if task.state == "paused":
        return not {"handover", "unknown_outcome"} & {item.kind for item in task.pending}
    at_work = run.raw_description.pending_activities or run.raw_description.HasField("pending_workflow_task")
    return task.state == "running" and not task.pending and not at_work


def _ending(run: WorkflowExecutionDescription | None, *, missing: bool) -> "_State | _Stall":
    if missing:
        return _Stall(_UNKNOWN)
    if run is None:
        return _State("failed", "Its workflow is gone from Temporal.")
    if run.status == WorkflowExecutionStatus.TERMINATED:
        return _State("cancelled", "It was terminated in Temporal.")
    status = (run.status.name if run.status else "closed").lower().replace("_", " ")
    return _State("failed", f"Its workflow is {status} in Temporal, and the journal has no record of its end.")


def _obstacle(run: WorkflowExecutionDescription, patience: timedelta) -> str | None:
    """Return what keeps a running workflow from moving, if anything does.

    A slow model or tool is none, since each has a deadline of its own.
    """
    described, long_ago = run.raw_description, datetime.now(UTC) - patience
    if described.HasField("pending_workflow_task"):
        pending = described.pending_workflow_task
        if pending.attempt > 2:
            return (
                "Its workflow fails whenever it runs. The workers' logs say why; deploy a fix, or the release before."
            )
        if not pending.HasField("started_time") and pending.scheduled_time.ToDatetime(UTC) < long_ago:
            return f"No worker has taken it from the queue {run.task_queue}. Start one, or add more."
    for activity in described.pending_activities:
        unstarted = activity.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
        if activity.paused or (unstarted and activity.scheduled_time.ToDatetime(UTC) < long_ago):
            queue = activity.activity_options.task_queue.name or run.task_queue
            how = "is paused in Temporal" if activity.paused else f"waits for a worker on the queue {queue}"
            return f"Its activity {activity.activity_type.name} {how}."
        failure = activity.last_failure
        timed_out = failure.application_failure_info.type == StatementTimeout.__name__
        given_back = failure.application_failure_info.type == protocol.BUSY
        if timed_out or (activity.attempt > 5 and failure.message and not given_back):
            return keeps_failing(activity.activity_type.name, failure.message)
    return None


def keeps_failing(activity: str, failure: str) -> str:
    return f"Its activity {activity} keeps failing: {cut(failure, 500)}"


async def report(database: Database, task_id: str, obstacle: str) -> None:
    """Report a task as stalled without waiting for the watchdog, which closes the item once the task moves.

    The item is committed before its event, since storing an event may be the very thing that fails.
    """
    task = await database.read(tasks.find, task_id)
    if task is None or task.closed or await database.read(watchdog.is_stalled, task.key):
        return
    item = _stall_item(task, obstacle)
    if await database.change(items.open_without_event, task.key, item):
        await database.write(events.append, task.key, [Asked(step=item.step, item=item)])


def _stall_item(task: Task, obstacle: str) -> Handover:
    stall_id, reason = item_id(task.key, "stalled", task.updated_at), f"The task has stalled. {obstacle}"
    return Handover(id=stall_id, step=task.step, cause="worker", reason=reason, stalled=True)


@dataclass(frozen=True)
class _State:
    state: State
    reason: str

    async def apply(self, sql: Session, task: Task) -> Finding:
        """Store the state as the workflow would have, so that a write in doubt is left in the inbox."""
        changed = StateChanged(step=task.step, state=self.state, reason=self.reason)
        closed = self.state in CLOSED
        await workflow_events.apply(
            sql, Batch(id=uuid4(), task=task.key, events=[changed], pending=[] if closed else None)
        )
        return Finding(task=task.id, what="closed" if closed else "reopened", why=self.reason)


@dataclass(frozen=True)
class _Stall:
    obstacle: str | None

    async def apply(self, sql: Session, task: Task) -> Finding | None:
        if self.obstacle is None:
            moved = await watchdog.close_stall(sql, task.key)
            return Finding(task=task.id, what="moving", why="It is no longer stalled.") if moved else None
        if await watchdog.is_stalled(sql, task.key):
            return None
        await items.open_for_staff(sql, task.key, _stall_item(task, self.obstacle))
        return Finding(task=task.id, what="stalled", why=self.obstacle)
