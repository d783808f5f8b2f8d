"""What runs beside an open item: the timer that tells when it is due, or the child workflow of a sub-task."""

import asyncio
from collections.abc import Callable
from datetime import datetime

from temporalio import workflow

from stewardry.items import Approval, Decision, Item, Outage, Subtask, UnknownOutcome
from stewardry_workflows.child_workflows import Children
from stewardry_workflows.event_buffer import EventBuffer


class ItemTimers:
    def __init__(
        self,
        event_buffer: EventBuffer,
        due: Callable[[str, datetime], None],
        ended: Callable[[str, Decision], None],
        put_off: Callable[[str, datetime], None],
        tenant: str | None,
    ) -> None:
        self._due, self._ended = due, ended
        self._running: dict[str, asyncio.Task[None]] = {}
        self.children = Children(event_buffer, put_off, tenant)

    def start(self, item: Item) -> None:
        """Start a sub-task, or set an item's timer in place of any that it had."""
        if isinstance(item, Subtask):
            self._running[item.id] = asyncio.create_task(self._supervise(item))
        elif not isinstance(item, UnknownOutcome | Outage) and item.expires_at:
            self.stop(item.id)
            self._running[item.id] = asyncio.create_task(self._time(item, item.expires_at))

    def stop(self, item_id: str) -> None:
        """Cancel an item's timer, or its sub-task."""
        if timer := self._running.pop(item_id, None):
            timer.cancel()

    async def _time(self, item: Item, deadline: datetime) -> None:
        due = min(deadline, item.remind_at or deadline) if isinstance(item, Approval) else deadline
        if (left := due - workflow.now()).total_seconds() > 0:
            await workflow.sleep(left, summary=f"{item.kind} {item.id} {'expires' if due == deadline else 'reminds'}")
        del self._running[item.id]
        self._due(item.id, due)

    async def _supervise(self, item: Subtask) -> None:
        decision = await self.children.supervise(item)
        del self._running[item.id]
        self._ended(item.id, decision)
