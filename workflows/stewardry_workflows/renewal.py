"""Continuing as new at a moment when the loop would not, so that no flood of signals can fill a run's history.

Temporal terminates a run at 50 MB or 51,200 events, and a signal takes its room whether or not it is refused.
"""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field
from temporalio import workflow
from temporalio.common import RawValue

from stewardry.items import Subtask
from stewardry.records.events import MessageReceived, Replied, Requested, SignalRefused, WorkflowEvent
from stewardry.records.values import Record, clean, cut
from stewardry.temporal import protocol
from stewardry_workflows.activity_calls import Activities
from stewardry_workflows.child_workflows import tell
from stewardry_workflows.task_state import TaskState, history_is_long

ParentLink = Literal["attached", "detaching", "detached"]
"""A sub-task's link to its parent's run. While detaching, it expects the cancellation that the run's end sends."""

MOST_BYTES = 20_000_000
MOST_EVENTS = 20_000
"""With more of either in its history, a run is left even in the middle of an activity, as a reset would leave it."""
_CARRIED_BYTES = 1_000_000


class CarriedOver(Record):
    """What a run hands to the next, beside the task's state."""

    parent_link: ParentLink = "attached"
    unstored: list[Annotated[WorkflowEvent, Field(discriminator="type")]] | None = None
    """Set if the run was left before the journal had caught up with it."""


def history_is_overlong() -> bool:
    info = workflow.info()
    return info.get_current_history_size() > MOST_BYTES or info.get_current_history_length() > MOST_EVENTS


class Renewal:
    def __init__(self, task_state: TaskState, activities: Activities, carried_over: CarriedOver) -> None:
        self._task_state, self._activities, self._children = task_state, activities, task_state.timers.children
        self.parent_link = carried_over.parent_link
        self._cancel_used = False
        """Temporal passes on only one cancellation for each run, so a run that has ignored one must be replaced."""
        self._children.detached.update(self._subtasks())
        if carried_over.unstored is not None:
            task_state.event_buffer.request_trigger_events()
            for event in carried_over.unstored:
                task_state.event_buffer.append(event)

    def _subtasks(self) -> list[str]:
        return [item.task for item in self._task_state.items.values() if isinstance(item, Subtask)]

    def _is_idle_and_long(self) -> bool:
        return bool(self._task_state.waiting) and not self._activities.running and history_is_long()

    def is_due(self) -> bool:
        """Whether to continue as new in the ordinary way: the history is long, and the loop only waits."""
        return self._is_idle_and_long() and not self._subtasks()

    async def forced(self) -> None:
        """Return once the run must be left although a sub-task or an activity is under way."""

        def must() -> bool:
            supervising = self._is_idle_and_long() and bool(self._subtasks())
            return not self._task_state.ending and (supervising or self._cancel_used or history_is_overlong())

        length = -1
        while length < 0 or not workflow.patched(f"forced-renewal-{length}"):
            await workflow.wait_condition(lambda: must() and workflow.info().get_current_history_length() > length)  # noqa: B023
            length = workflow.info().get_current_history_length()

    async def detach_subtasks(self) -> None:
        await self._children.detach(self._subtasks())

    def unstored(self) -> list[WorkflowEvent] | None:
        """Return the unstored events for the next run to store, or None if they cannot be made to fit its input.

        A flood may never let the journal catch up. Its longest messages give way, and one event says how many did.
        """
        if (events := self._task_state.event_buffer.unstored) is None:
            return None
        sizes = [len(event.model_dump_json().encode()) for event in events]
        said = [n for n, event in enumerate(events) if isinstance(event, MessageReceived | Replied | SignalRefused)]
        said.sort(key=lambda n: (isinstance(events[n], SignalRefused), sizes[n]))
        size, dropped = sum(sizes), set()
        while size > _CARRIED_BYTES and said:
            dropped.add(longest := said.pop())
            size -= sizes[longest]
        if size > _CARRIED_BYTES:
            return None
        reason = f"{len(dropped):,} signals were dropped, since over {MOST_BYTES:,} bytes or {MOST_EVENTS:,} events "
        reason += "came faster than they could be stored."
        told = [SignalRefused(step=self._task_state.step, signal="message", reason=reason, payload="")]
        return [event for n, event in enumerate(events) if n not in dropped] + [*told] * bool(dropped)

    def take(self, name: str, payloads: Sequence[RawValue]) -> None:
        """Take one of the signals that a parent and its detached sub-task send each other."""
        if name == protocol.DETACHED_ENDS:
            self._children.endings += 1
        elif name == protocol.DETACH and self.parent_link == "attached" and workflow.info().parent:
            self.parent_link = "detaching"
        elif name == protocol.CANCEL_DETACHED and self.parent_link != "attached":
            self._cancel(payloads[0].payload.data[:200].decode(errors="replace").strip('"') if payloads else "")

    def on_cancellation(self, reason: str) -> None:
        """End the task, unless this cancellation only says that the parent has continued as new."""
        if self.parent_link == "detaching" and not reason:
            self.parent_link, self._cancel_used = "detached", True
        else:
            self._cancel(reason)

    def _cancel(self, reason: str) -> None:
        if not self._task_state.ending:
            self._task_state.event_buffer.append(Requested(step=self._task_state.step, action="cancel"))
            self._task_state.end("cancelled", reason=clean(cut(reason, 10_000)) or None)

    async def tell_parent_of_end(self) -> None:
        if parent := workflow.info().parent:
            await tell(parent.workflow_id, protocol.DETACHED_ENDS)
