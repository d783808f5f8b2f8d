"""An activity's part in keeping Temporal and Postgres in step. `stewardry.records.checkpoints` has the idea."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from typing import TypeVar
from uuid import UUID

from temporalio import activity
from temporalio.client import AsyncActivityCancelledError
from temporalio.service import RPCError

from stewardry.records.calls import Outcome, Result, Settlement
from stewardry.records.checkpoints import Checked, Checkpoint, Sent
from stewardry.store import restores as journal
from stewardry.store.database import Database, Session
from stewardry.temporal import executions
from stewardry.watchdog import restores
from stewardry_activities.attempt import heartbeats, try_again

Reply = TypeVar("Reply", bound=Checked)
_TEMPORAL_TIMEOUT = timedelta(seconds=3)


class RolledBack(Exception):
    def __init__(self, missing: Sequence[Checkpoint]) -> None:
        self.missing = missing


class JournalCheck:
    """What Temporal knows of a task in one activity: its checkpoints, its step, and the writes sent so far."""

    def __init__(self, task: UUID, checkpoints: Sequence[Checkpoint], step: int = 0) -> None:
        self._task, self._checkpoints, self._step = task, checkpoints, step
        self._sent = [Sent(**each) for each in activity.info().heartbeat_details]

    async def run(
        self, database: Database, work: Callable[[], Awaitable[Reply]], blank: Reply, *, creates: bool = False
    ) -> Reply:
        """Do some work on a journal that is whole. If it is not, the reply is `blank`, with what to do about it.

        `creates`: the work makes the task's row.
        """
        async with heartbeats(self._sent):
            try:
                if not creates:
                    await database.read(self.verify)
                reply = await work()
                checkpoint, rollback = await database.read(self.verify), None
            except RolledBack as lost:
                temporal, info = activity.client(), activity.info()
                if (run := await executions.describe(temporal, info.workflow_id or "")) is None:
                    raise try_again("Temporal does not describe its workflow", 1) from None
                rollback = (await restores.reconcile(database, temporal, run, lost.missing, self._sent)).rollback
                standing = await database.read(journal.standing, self._task)
                reply, checkpoint = blank, standing.checkpoint if standing else None
        return reply.model_copy(update={"checkpoint": checkpoint, "rollback": rollback, "sent": tuple(self._sent)})

    async def verify(self, sql: Session) -> Checkpoint | None:
        """The journal's latest checkpoint. Raises `RolledBack` if it lacks anything."""
        standing = await journal.standing(sql, self._task, self._checkpoints, self._sent)
        if standing is None:
            raise RolledBack(self._checkpoints)
        if standing.missing or standing.unclaimed or standing.step < self._step:
            raise RolledBack(standing.missing)
        return standing.checkpoint

    async def announce(self, write: Sent) -> Settlement | None:
        """Have Temporal store that a write is about to be sent. If it does not, returns how the attempt then ends.

        The SDK's own heartbeat is throttled, and so could be lost with the worker.
        """
        self._sent.append(write)
        activity.heartbeat(*self._sent)
        handle = activity.client().get_async_activity_handle(task_token=activity.info().task_token)
        try:
            await handle.heartbeat(*self._sent, rpc_timeout=_TEMPORAL_TIMEOUT)
        except (RPCError, AsyncActivityCancelledError) as error:
            message = f"Temporal could not be told of it first: {error}"
            return Settlement(outcome="unsent", result=Result(status="error", code="unavailable", message=message))
        return None

    def settle(self, claim: UUID, outcome: Outcome) -> None:
        self._sent[:] = [
            each.model_copy(update={"outcome": outcome}) if each.claim == claim else each for each in self._sent
        ]
        activity.heartbeat(*self._sent)
