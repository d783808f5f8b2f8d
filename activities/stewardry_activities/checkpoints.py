"""An activity's part in keeping Temporal and Postgres in step. `stewardry.records.checkpoints` has the idea."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from typing import TypeVar
from uuid import UUID

from temporalio import activity
from temporalio.client import AsyncActivityCancelledError
from temporalio.service import RPCError

from stewardry.records.calls import Outcome, Result, Settlement
from stewardry.records.checkpoints import Checked, Checkpoint, Known, Rollback, RolledBack, Sent
from stewardry.store import restores as journal
from stewardry.store.database import Database
from stewardry.store.session import Session
from stewardry.temporal import executions
from stewardry.watchdog import restores
from stewardry_activities.retries import heartbeats, try_again

Reply = TypeVar("Reply", bound=Checked)
_TEMPORAL_TIMEOUT = timedelta(seconds=3)


class JournalCheck:
    """What Temporal knows of a task in one activity: its checkpoints, its step, and the writes sent so far.

    The statements that load and store a step or a call are given `known`, so the check costs no round trip of its own.
    """

    def __init__(self, checkpoints: Sequence[Checkpoint] = (), step: int = 0, sent: Sequence[Sent] = ()) -> None:
        self._given, self._checkpoints = tuple(checkpoints), tuple(checkpoints)
        self._step, self._sent = step, list(sent)

    @property
    def known(self) -> Known:
        return Known(self._checkpoints, self._step, [write.claim for write in self._sent])

    def advance(self, found: Known, stored: Checkpoint | None) -> None:
        """Note that a statement has `found` the journal whole, and has `stored` something in it."""
        if stored:
            self._checkpoints = (*(each for each in self._checkpoints if each not in found.checkpoints), stored)

    async def run(self, database: Database, task: UUID, work: Callable[[], Awaitable[Reply]], blank: Reply) -> Reply:
        """Do some work, and add the journal's checkpoint to its reply.

        If the journal has gone back, the reply is `blank`, with what to do about it.
        """
        async with heartbeats(self._sent):
            try:
                reply, rollback = await work(), None
                checkpoint = self._confirmed or await database.read(self.verify, task)
            except RolledBack:
                reply, rollback = blank, await self._reconcile(database, task)
                standing = await database.read(journal.standing, task)
                checkpoint = standing.checkpoint if standing else None
        return reply.model_copy(update={"checkpoint": checkpoint, "rollback": rollback, "sent": tuple(self._sent)})

    @property
    def _confirmed(self) -> Checkpoint | None:
        """The checkpoint of a statement that has found all the others, and so can stand for them."""
        return self._checkpoints[0] if len(self._checkpoints) == 1 and self._checkpoints != self._given else None

    async def verify(self, sql: Session, task: UUID) -> Checkpoint | None:
        """The journal's latest checkpoint. Raises `RolledBack` if it lacks anything."""
        standing = await journal.standing(sql, task, self._checkpoints, self._sent)
        if standing is None or standing.missing or standing.unclaimed or standing.step < self._step:
            raise RolledBack
        return standing.checkpoint

    async def _reconcile(self, database: Database, task: UUID) -> Rollback:
        temporal = activity.client()
        if (run := await executions.describe(temporal, activity.info().workflow_id or "")) is None:
            raise try_again("Temporal does not describe its workflow", 1)
        standing = await database.read(journal.standing, task, [*self._given, *self._checkpoints])
        missing = standing.missing if standing else self._given
        # The handover's id follows from these, and the watchdog knows only those that are in the history.
        missing = [checkpoint for checkpoint in missing if checkpoint in self._given] or missing
        return (await restores.reconcile(database, temporal, run, missing, self._sent)).rollback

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
            result = Result(status="error", code="unavailable", message=message)
            return Settlement(outcome="unsent", result=result, passing=True)
        return None

    def settle(self, claim: UUID, outcome: Outcome) -> None:
        self._sent[:] = [
            each.model_copy(update={"outcome": outcome}) if each.claim == claim else each for each in self._sent
        ]
        activity.heartbeat(*self._sent)
