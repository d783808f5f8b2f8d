"""Running a sub-task as a child workflow, until it ends or its time is up.

A child outlives its parent's run only if it is detached first. The next run then follows it by signals, since Temporal
tells only the run that started a child of its end.
"""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from temporalio import workflow
from temporalio.exceptions import FailureError, WorkflowAlreadyStartedError

from stewardry.items import Decision, Subtask
from stewardry.temporal import protocol
from stewardry_workflows.event_buffer import EventBuffer

_LOOK_AGAIN = (timedelta(seconds=2), timedelta(minutes=10))
_SOON = timedelta(milliseconds=200)
_TIMED_OUT = "The sub-agent's timeout has passed."


class Children:
    def __init__(self, event_buffer: EventBuffer, put_off: Callable[[str, datetime], None], tenant: str | None) -> None:
        """`put_off` is told an item's id and its new expiry."""
        self._event_buffer, self._put_off = event_buffer, put_off
        self._tenant = {"tenant": tenant} if tenant else {}
        self._expiries: dict[str, datetime] = {}
        self.running: dict[asyncio.Task[Any], str] = {}
        """Each with its sub-task's id, until that has ended. With a write under way, that is after its item closes."""
        self.detached: set[str] = set()
        """The ids of the sub-tasks that the end of this run does not cancel."""
        self.endings = 0
        """How many of those have said that they are ending."""

    async def supervise(self, item: Subtask) -> Decision:
        """Run a sub-task, and return the decision that closes its item: completed, or expired.

        How it ended is in the journal, which `act` reads. Cancelling this cancels the child.
        """
        running = self._track(item, self._follow(item) if item.task in self.detached else self._run(item))
        try:
            await self._wait_for(item, running)
        except TimeoutError:
            if item.task in self.detached:
                await tell(item.task, protocol.CANCEL_DETACHED, _TIMED_OUT)
            else:
                with suppress(FailureError):
                    await workflow.get_external_workflow_handle(item.task).cancel(reason=_TIMED_OUT)
            await running  # It first lets any write under way settle.
            return Decision(outcome="expired")
        finally:
            if item.task in self.detached and not running.done():
                self._track(item, tell(item.task, protocol.CANCEL_DETACHED, ""))
            else:
                running.cancel()
        return Decision(outcome="completed")

    async def _wait_for(self, item: Subtask, running: asyncio.Task[Any]) -> None:
        """Wait for a sub-task's end. Raises `TimeoutError` once its time is up, which a pause puts off."""
        expires_at = item.expires_at
        while True:
            left = max(expires_at - workflow.now(), timedelta(milliseconds=1))
            try:
                await workflow.wait_condition(running.done, timeout=left, timeout_summary=f"{item.task} times out")
                return
            except TimeoutError:
                if not workflow.patched(f"paused-time-{item.id}"):
                    raise
                later = await asyncio.shield(self._event_buffer.subtask_expiry(item.id))
                if running.done():
                    return
                if later is None or later <= workflow.now():
                    raise
            expires_at = self._expiries[item.id] = later
            self._put_off(item.id, later)

    async def detach(self, task_ids: Iterable[str]) -> None:
        """Tell sub-tasks to outlive this run. One that has not started yet is told once it has."""
        for task_id in task_ids:
            while task_id in self.running.values() and task_id not in self.detached:
                if await tell(task_id, protocol.DETACH):
                    self.detached.add(task_id)
                else:
                    await workflow.sleep(_SOON)

    @property
    def all_detached(self) -> bool:
        return self.detached.issuperset(self.running.values())

    def _track(self, item: Subtask, work: Coroutine[Any, Any, object]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self.running[task] = item.task
        task.add_done_callback(self.running.pop)
        return task

    async def _run(self, item: Subtask) -> None:
        preferred = workflow.memo_value(protocol.PREFERRED_QUEUE, None)
        memo = {protocol.PARENT: str(self._event_buffer.task), protocol.PREFERRED_QUEUE: preferred}
        pause = _LOOK_AGAIN[0]
        while True:
            try:
                await workflow.execute_child_workflow(
                    protocol.WORKFLOW,
                    {"agent": item.agent, "goal": item.goal, "user": item.user} | self._tenant,
                    id=item.task,
                    memo={key: value for key, value in memo.items() if value},
                    parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
                )
            except WorkflowAlreadyStartedError:
                # The parent was reset, and its earlier run's child goes on. A new one catches up from the journal.
                await workflow.sleep(pause)
                pause = min(pause * 2, _LOOK_AGAIN[1])
                if workflow.now() < self._expiries.get(item.id, item.expires_at):
                    continue
            except FailureError:
                pass
            return

    async def _follow(self, item: Subtask) -> None:
        """Wait for the end of a sub-task that an earlier run started, which is when it takes no more signals.

        It says when it is about to end. One that is terminated cannot, and is found out by a later look.
        """
        pause, endings = _SOON, self.endings
        while await tell(item.task, protocol.WAKE):
            try:
                await workflow.wait_condition(lambda: self.endings != endings, timeout=pause)  # noqa: B023
                pause, endings = _SOON, self.endings
            except TimeoutError:
                pause = min(pause * 2, _LOOK_AGAIN[1])


async def tell(task_id: str, signal: str, *arguments: str) -> bool:
    """Signal another task's workflow. Returns False if that is not running."""
    try:
        await workflow.get_external_workflow_handle(task_id).signal(signal, args=arguments)
    except FailureError:
        return False
    return True
