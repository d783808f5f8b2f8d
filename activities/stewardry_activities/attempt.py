"""One attempt of an activity: staying alive, and failing so that Temporal starts another."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from uuid import UUID

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from stewardry.items import Handover, item_id
from stewardry.records.calls import Call
from stewardry.records.events import ModelFailed, ToolFailed
from stewardry.records.oversight import Halt, halt_reason
from stewardry.records.values import as_text, cut
from stewardry.store import tasks
from stewardry.store.database import Database

HEARTBEAT = timedelta(seconds=2)
MAX_FAILURES = 4
"""Of a model or a tool, in one activity: the first try and three more."""
MAX_RETRY_AFTER = 60.0


@asynccontextmanager
async def heartbeats(details: Sequence[object] = ()) -> AsyncIterator[None]:
    """Each beat carries what `details` then holds."""
    if activity.info().is_local:  # Its workflow task stands for it.
        yield
        return
    loop = asyncio.get_running_loop()

    def beat() -> None:
        activity.heartbeat(*details)
        timers[0] = loop.call_later(HEARTBEAT.total_seconds(), beat)

    timers = [loop.call_later(HEARTBEAT.total_seconds(), beat)]
    try:
        yield
    finally:
        timers[0].cancel()


class Stopwatch:
    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self._start = time.monotonic()

    @property
    def ms(self) -> int:
        return round((time.monotonic() - self._start) * 1000)


def try_again(reason: str, after: float | None = None) -> ApplicationError:
    """With no `after` it is another worker that should try, so a local activity gives way to a queued one."""
    return ApplicationError(
        reason,
        type="TryAgain",
        next_retry_delay=None if after is None else timedelta(seconds=after),
        non_retryable=after is None and activity.in_activity() and activity.info().is_local,
        category=ApplicationErrorCategory.BENIGN,
    )


def leave_if_draining() -> None:
    """Local activities are not polled for, so they would go on after polling has stopped."""
    if activity.info().is_local and activity.is_worker_shutdown():
        raise try_again("the worker is stopping")


def backoff(failures: int) -> float:
    return 0.5 * 2.0 ** (failures - 1) * random.uniform(1, 1.25)


def _this_activity() -> str:
    info = activity.info()
    return f"{info.workflow_run_id}/{info.activity_id}"


async def retry_unless_spent(
    database: Database,
    task: UUID,
    event: ModelFailed | ToolFailed,
    *,
    subject: str = "",
    retry: bool = True,
    after: float | None = None,
) -> None:
    """Record a failure and end this attempt; or return, if `subject` is not to be tried again in this activity."""
    weight = 1 if retry else MAX_FAILURES
    failures = await database.write(tasks.count_failure, task, f"{_this_activity()}/{subject}", event, weight)
    if failures < MAX_FAILURES:
        raise try_again(event.error, max(backoff(failures), min(after or 0, MAX_RETRY_AFTER)))


async def spent(database: Database, task: UUID, subject: str) -> str | None:
    """The error on which an earlier attempt gave `subject` up."""
    if activity.info().attempt == 1:
        return None
    return await database.read(tasks.failed, task, f"{_this_activity()}/{subject}", MAX_FAILURES)


def handover(task: UUID, step: int, reason: str) -> Handover:
    """A handover of this activity's trouble. After `resume` a new activity starts afresh."""
    return Handover(id=item_id(task, "handover", _this_activity()), step=step, reason=reason)


def halted(task: UUID, step: int, halt: Halt | None, call: Call | None = None) -> Handover:
    reason = halt_reason([halt] if halt else [])
    reason += f" Its next call is {call.tool} {cut(as_text(call.arguments), 300)}." if call else ""
    return handover(task, step, reason).model_copy(update={"hold": "halt"})
