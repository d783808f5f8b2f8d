"""A task's deadline: a warning, and then a handover, both on durable timers."""

import asyncio
from collections.abc import Callable
from datetime import UTC

from temporalio import workflow

from stewardry.temporal.protocol import Deadline


class DeadlineTimer:
    def __init__(
        self, deadline: Deadline | None, stages: int, warn: Callable[[str], None], hand_over: Callable[[str], None]
    ) -> None:
        self.deadline = deadline
        self.stages = stages
        """How many of the two have passed, in this run or an earlier one."""
        self._warn, self._hand_over = warn, hand_over
        self._watching: asyncio.Task[None] | None = None

    def watch(self, deadline: Deadline | None) -> None:
        """Start the timers as soon as the deadline is known, from a plan or from an earlier run."""
        self.deadline = self.deadline or deadline
        if self.deadline and not self._watching:
            self._watching = asyncio.create_task(self._run(self.deadline))

    async def _run(self, deadline: Deadline) -> None:
        when = f"{deadline.at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
        stages = [
            (deadline.warn_at, self._warn, f"The deadline is near: {when}."),
            (deadline.at, self._hand_over, f"The deadline has passed: it was {when}."),
        ]
        for due, tell, text in stages[self.stages :]:
            if (left := due - workflow.now()).total_seconds() > 0:
                await workflow.sleep(left, summary="deadline")
            self.stages += 1
            if due == deadline.at or workflow.now() < deadline.at:  # A warning is no use once it has passed.
                tell(text)
