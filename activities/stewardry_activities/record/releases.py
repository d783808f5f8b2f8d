"""Letting sub-tasks go on once the pause of a task above them has ended."""

from temporalio import activity

from stewardry.items import Subtask
from stewardry.records.events import Decided
from stewardry.store import pauses
from stewardry.store.database import Database
from stewardry.temporal import commands
from stewardry.temporal.protocol import Batch


async def release_subtasks(database: Database, batch: Batch) -> None:
    """Resume the holds below a task, if a batch that has been stored resumes it. Other handovers stay."""
    resumed = any(isinstance(event, Decided) and event.decision.outcome == "resumed" for event in batch.events)
    if resumed and (batch.pending is None or any(isinstance(item, Subtask) for item in batch.pending)):
        released = await database.write(pauses.released_below, batch.task)
        await commands.signal_each(activity.client(), "resume", [(task, {"id": hold}) for task, hold in released])
