"""One attempt at a step or a call. The code below the activities is given this, and does not ask Temporal."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from uuid import UUID, uuid4

from temporalio import activity

from stewardry.items import Cause, Handover, item_id
from stewardry.records.checkpoints import Checkpoint, Sent
from stewardry.records.events import ModelFailed, ToolFailed
from stewardry.store import tasks
from stewardry.store.database import Database
from stewardry_activities.checkpoints import JournalCheck
from stewardry_activities.retries import MAX_FAILURES, MAX_RETRY_AFTER, backoff, try_again


@dataclass(frozen=True, kw_only=True)
class ActivityAttempt:
    id: str = field(default_factory=lambda: uuid4().hex)
    """The same for every attempt at the same work. After `resume`, a new activity starts afresh."""
    number: int = 1
    journal: JournalCheck = field(default_factory=JournalCheck)

    @classmethod
    def current(cls, checkpoints: Sequence[Checkpoint] = (), step: int = 0) -> "ActivityAttempt":
        """That of the running activity, whose workflow knows of some checkpoints and has got to `step`."""
        info = activity.info()
        journal = JournalCheck(checkpoints, step, [Sent(**sent) for sent in info.heartbeat_details])
        return cls(id=f"{info.workflow_run_id}/{info.activity_id}", number=info.attempt, journal=journal)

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
        retry: bool = True,
        after: float | None = None,
    ) -> None:
        """Record a failure, and end this attempt so that another is made. Returns only if the work is given up."""
        failures = await database.write(tasks.count_failure, task, self.id, event, 1 if retry else MAX_FAILURES)
        if failures < MAX_FAILURES:
            raise try_again(event.error, max(backoff(failures), min(after or 0, MAX_RETRY_AFTER)))

    async def given_up(self, database: Database, task: UUID) -> str | None:
        """The error on which an earlier attempt gave this work up, if one did."""
        return await database.read(tasks.failed, task, self.id, MAX_FAILURES) if self.number > 1 else None
