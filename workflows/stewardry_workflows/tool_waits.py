"""Waiting on a tool's behalf: for the answer to its question, or until the next look at its server's work."""

import asyncio
from collections.abc import Callable

from temporalio import workflow

from stewardry.items import Callback, Handover, Item, Question
from stewardry_workflows.task_state import TaskState


def _call_of(item: Item | None) -> str | None:
    """The idempotency key of the call that an item waits on behalf of."""
    if isinstance(item, Callback):
        return item.id if item.poll else None
    return item.call if isinstance(item, Question) else None


def is_polled(item: Item | None) -> bool:
    return isinstance(item, Callback | Question) and item.poll is not None


class ToolWaits:
    def __init__(self, task_state: TaskState) -> None:
        self._task_state = task_state
        self._at_servers = {_call_of(item) for item in task_state.items.values() if is_polled(item)}
        self._asked = 0

    async def wait(self, item: Item, unless: Callable[[], bool]) -> None:
        """As `TaskState.wait`, but no longer than the item's `poll`. The item then stays open."""
        if _call_of(item) and not self._is_heeded():
            item = item.model_copy(update={"poll": None} | ({"call": None} if isinstance(item, Question) else {}))
        if not (isinstance(item, Callback | Question) and item.poll):
            return await self._task_state.wait(item, unless)
        self._at_servers.add(_call_of(item))
        timer = asyncio.create_task(workflow.sleep(item.poll, summary="poll"))
        try:
            return await self._task_state.wait(item, timer.done)
        finally:
            timer.cancel()

    def keep_only(self, call: str, item: Item | None) -> None:
        """Close what a call waited on before, now that it waits on `item` or has its result."""
        if isinstance(item, Handover):
            return
        for other in list(self._task_state.items.values()):
            if _call_of(other) == call and (item is None or other.id != item.id):
                self._task_state.drop(other.id)
        if item is None:
            self._at_servers.discard(call)

    def leaves_work(self, last: list[Item | None]) -> bool:
        """Whether a server may be at work for a task that ends now. `last` is what its latest writes wait on."""
        return bool(self._at_servers or any(map(is_polled, last))) and self._is_heeded()

    def _is_heeded(self) -> bool:
        """False where a worker of an earlier release has taken the item for an ordinary one."""
        self._asked += 1
        return workflow.patched("tool-waits") or workflow.patched(f"tool-waits-{self._asked}")
