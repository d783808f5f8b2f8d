"""One attempt at a step or a call. The code below the activities is given this, and does not ask Temporal."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from uuid import UUID, uuid4

from temporalio import activity
from temporalio.service import RPCError

from stewardry.items import Cause, Handover, UnknownOutcome, item_id
from stewardry.records.checkpoints import Checkpoint, Sent
from stewardry.records.events import ModelFailed, ToolFailed
from stewardry.records.outages import PassingFault, Retry
from stewardry.store import failures
from stewardry.store.database import Database
from stewardry.store.failures import Failure
from stewardry_activities.checkpoints import JournalCheck
from stewardry_activities.retries import MAX_FAILURES, MAX_RETRY_AFTER, backoff, try_again


class Postponed(Exception):
    """The work has met a passing fault, which the workflow is to wait out. People get `item` only if it lasts."""

    def __init__(self, fault: PassingFault, item: Handover | UnknownOutcome) -> None:
        super().__init__(fault.error)
        self.fault, self.item = fault, item


@dataclass(frozen=True, kw_only=True)
class ActivityAttempt:
    id: str = field(default_factory=lambda: uuid4().hex)
    """The same for every attempt at the same work. After `resume`, a new activity starts afresh."""
    number: int = 1
    journal: JournalCheck = field(default_factory=JournalCheck)
    retry: Retry | None = None
    """Set if an earlier activity at the same work has met an outage."""
    timed_out: bool = False
    """The last attempt's heartbeats stopped, as when its worker dies or freezes."""

    @classmethod
    async def current(
        cls, checkpoints: Sequence[Checkpoint] = (), step: int = 0, retry: Retry | None = None
    ) -> "ActivityAttempt":
        """That of the running activity, whose workflow knows of some checkpoints and has got to `step`."""
        info = activity.info()
        return cls(
            id=f"{info.workflow_run_id}/{info.activity_id}",
            number=info.attempt,
            journal=JournalCheck(checkpoints, step, [Sent(**sent) for sent in info.heartbeat_details]),
            retry=retry,
            timed_out=info.attempt > 1 and await _last_attempt_timed_out(info),
        )

    def part(self, name: str) -> "ActivityAttempt":
        """The attempt at one part of the work, such as one model of several. Its failures are counted apart."""
        return replace(self, id=f"{self.id}/{name}")

    def handover(self, task: UUID, step: int, cause: Cause, reason: str) -> Handover:
        """A handover of this attempt's trouble. If that comes back after `resume`, so does a new handover."""
        return Handover(id=item_id(task, "handover", self.id), step=step, cause=cause, reason=reason)

    async def fail(
        self,
        database: Database,
        task: UUID,
        event: ModelFailed | ToolFailed,
        *,
        passing: bool,
        again: bool = True,
        after: float | None = None,
    ) -> None:
        """Record a failure, and end this attempt so that another is made. Returns only if the work is given up.

        It is given up at once unless it is worth trying `again`, or if the workflow is already waiting the fault out.
        """
        weight = 1 if again and not (passing and self.retry) else MAX_FAILURES
        count = await database.write(failures.count, task, self.id, event, weight, passing=passing)
        if count < MAX_FAILURES:
            raise try_again(event.error, max(backoff(count), min(after or 0, MAX_RETRY_AFTER)))

    async def given_up(self, database: Database, task: UUID) -> Failure | None:
        """The failure on which an earlier attempt gave this work up, if one did."""
        return await database.read(failures.given_up, task, self.id, MAX_FAILURES) if self.number > 1 else None


async def _last_attempt_timed_out(info: activity.Info) -> bool:
    """Whether its heartbeats stopped. An activity is not told how its last attempt ended, so this asks Temporal."""
    with suppress(RPCError):
        handle = activity.client().get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id)
        run = await handle.describe()
        return any(
            pending.activity_id == info.activity_id and pending.last_failure.HasField("timeout_failure_info")
            for pending in run.raw_description.pending_activities
        )
    return False
