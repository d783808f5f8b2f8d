"""How an activity stays alive, and how it fails so that Temporal tries it again."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

HEARTBEAT = timedelta(seconds=2)
MAX_FAILURES = 4
"""Of a model or a tool, in one activity: the first try and three more."""
MAX_CRASHES = 3
"""Of the processes that run one call or one step, before a person is asked."""
MAX_RETRY_AFTER = 60.0
LISTEN_FOR_LATE_OUTCOME = 300.0
"""Seconds for which a write that has timed out is left running, so that its outcome can still be recorded."""


@asynccontextmanager
async def heartbeats(details: Sequence[object] = ()) -> AsyncIterator[None]:
    """Send heartbeats meanwhile, each with what `details` then holds. A local activity needs none."""
    if activity.info().is_local:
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
    """The error that has Temporal try the activity again, `after` some seconds.

    With no `after` it is another worker that should try, so a local activity gives way to a queued one.
    """
    return ApplicationError(
        reason,
        type="TryAgain",
        next_retry_delay=None if after is None else timedelta(seconds=after),
        non_retryable=after is None and activity.in_activity() and activity.info().is_local,
        category=ApplicationErrorCategory.BENIGN,
    )


def backoff(failures: int) -> float:
    return 0.5 * 2.0 ** (failures - 1) * random.uniform(1, 1.25)
