"""Getting the workflow's own events into the journal, in order and in few activities."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import TypeVar
from uuid import UUID

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import FailureError

from stewardry.items import Item
from stewardry.records.events import (
    Asked,
    Chased,
    Decided,
    Granted,
    MessageReceived,
    Replied,
    Requested,
    SignalRefused,
    StateChanged,
    Voted,
    WorkflowEvent,
)
from stewardry.records.signals import Resolve, Signal, fingerprint
from stewardry.records.tasks import CLOSED, Usage
from stewardry.records.values import digest
from stewardry.temporal import protocol
from stewardry.temporal.protocol import (
    AcknowledgeRequest,
    Batch,
    Opening,
    Recorded,
    Refusal,
    UnseenRequest,
    VerifyRequest,
)
from stewardry_workflows.checkpoints import Checkpoints
from stewardry_workflows.task_queues import TaskQueues

Reply = TypeVar("Reply")

_LOCAL_TIMEOUT = timedelta(seconds=3)
_BATCH_BYTES = 500_000
_UNTIL_IT_WORKS = RetryPolicy(maximum_interval=timedelta(seconds=10))


class EventBuffer:
    def __init__(self, task: UUID, opening: Opening | None, queues: TaskQueues, checkpoints: Checkpoints) -> None:
        self._queues = queues
        self.checkpoints = checkpoints
        self.task = task
        self.usage = Usage()
        self.goal_met: bool | None = None
        self.refused: dict[str, Refusal] = {}
        """The messages and replies that the journal did not take when they last came, by `Refusal.key`."""
        self.delivery: str | None = None
        """The id of the answer that is being applied."""
        self._opening = opening
        self._events: list[WorkflowEvent] = []
        self._storing: list[WorkflowEvent] = []
        self._pending: list[Item] = []
        self._collect = False
        self._changes = 0
        self._stored = 0

    def append(self, event: WorkflowEvent) -> None:
        if self.delivery and _is_an_answer(event):
            event = event.model_copy(update={"delivery": self.delivery})
        self._events.append(event)
        self._changes += 1

    def set_pending(self, pending: list[Item]) -> None:
        if pending != self._pending:
            self._pending = pending
            self._changes += 1

    def request_trigger_events(self) -> None:
        """Have the next batch take in the events from triggers."""
        self._collect = True
        self._changes += 1

    def forget_items(self) -> None:
        """Drop what is yet to be stored about items, which a journal that has gone back may no longer have."""
        self._events = list(filter(_outlives_rollback, self._events))

    @property
    def settled(self) -> bool:
        return self._stored == self._changes

    async def flush(self) -> None:
        """Return once everything appended so far is in the journal."""
        wanted = self._changes
        if self._stored < wanted:
            await workflow.wait_condition(lambda: self._stored >= wanted)

    async def has_writes_in_doubt(self) -> bool:
        await self.flush()
        return await self._execute(protocol.DOUBTS, self.task, bool)

    async def unsent(self) -> str:
        """Return why the task cannot be finished, if an approved write has not been sent. Otherwise empty."""
        await self.flush()
        return await self._execute(protocol.UNSENT, self.task, str)

    async def barrier(self) -> None:
        """Return once Temporal has stored what the workflow has done so far, which a queued activity makes sure of.

        Temporal throws away a workflow task that ends the workflow while an activity's result has come in. If that
        also held the Update which ended it, the journal would say that a task has ended which in fact goes on.
        """
        await self._queues.execute(protocol.DOUBTS, self.task, bool, _UNTIL_IT_WORKS)

    async def verify_signature(self, delivery: str, name: str, signal: Signal) -> bool:
        """Whether a decision is signed, or need not be."""
        run = workflow.info().run_id
        request = VerifyRequest(task=self.task, run=run, delivery=delivery, signal=name, digest=fingerprint(signal))
        await self.flush()
        return await self._execute(protocol.VERIFY, request, bool)

    async def unseen(self, item: str, seen: int) -> str:
        """Return why an answer is refused, if its sender has `seen` too few of an item's messages. Otherwise empty."""
        await self.flush()
        return await self._execute(protocol.UNSEEN, UnseenRequest(task=self.task, item=item, seen=seen), str)

    async def subtask_expiry(self, item: str) -> datetime | None:
        """Return when a sub-task's time is up. Only the journal knows of the pauses of the tasks above this one."""
        await self.flush()
        request = protocol.ExpiryRequest(task=self.task, item=item)
        return (await self._execute(protocol.EXPIRY, request, protocol.Expiry)).at

    async def acknowledge(self, answer: Resolve) -> bool:
        """Offer an answer to an item that only the journal holds. Returns whether it has closed one."""
        return await self._execute(protocol.ACKNOWLEDGE, AcknowledgeRequest(task=self.task, answer=answer), bool)

    async def run(self, follow: Callable[[Recorded], None]) -> None:
        """Store batches for as long as the workflow runs. `follow` is given what the journal answers to each."""
        while True:
            await workflow.wait_condition(lambda: not self.settled)
            changes, events = self._changes, self._take()
            whole = not self._events
            pending = self._pending if whole else None
            collect, self._collect = self._collect, False
            # If this workflow task is run again it may have more to tell, and must not be taken for a repeat.
            batch_id = UUID(digest(workflow.uuid4(), events, pending, *["collect"] * collect, length=32))
            place = (workflow.info().run_id, workflow.info().get_current_history_length())
            batch = Batch(
                id=batch_id,
                task=self.task,
                opening=self._opening,
                events=events,
                pending=pending,
                collect=collect,
                place=place,
                checkpoints=self.checkpoints.known,
            )
            self._storing = events
            recorded = await self._record(batch)
            self._storing = []
            if recorded.rollback and recorded.rollback.handover:
                self._events[:0] = filter(_outlives_rollback, events)
                self._collect |= collect
            elif whole:
                self._stored = changes
            self.checkpoints.learn(batch, recorded)
            if recorded.rollback:
                continue
            self._opening, self.usage, self.goal_met = None, recorded.usage, recorded.goal_met
            for event in (event for event in events if isinstance(event, MessageReceived | Replied)):
                self.refused.pop(Refusal.key(event), None)
            self.refused |= recorded.refused
            self._queues.local = recorded.local or self._queues.local
            follow(recorded)

    @property
    def unstored(self) -> list[WorkflowEvent] | None:
        """The events that the journal may still lack. None while it may lack the task itself."""
        return None if self._opening else [*self._storing, *self._events]

    async def _record(self, batch: Batch) -> Recorded:
        """Store a batch. One that looks like part of a flood goes on the queue.

        A local activity keeps the workflow task open, and Temporal fails that if 100 signals or 2 MB come meanwhile.
        """
        said = [event for event in batch.events if isinstance(event, MessageReceived | Replied | SignalRefused)]
        flooded = len(said) > 5 or any(map(_is_long, said)) or (said and workflow.info().is_continue_as_new_suggested())
        if flooded and (workflow.patched("flood") or workflow.patched(f"flood-{self._changes}")):
            return await self._queues.execute(protocol.RECORD, batch, Recorded, _UNTIL_IT_WORKS)
        return await self._execute(protocol.RECORD, batch, Recorded)

    def _take(self) -> list[WorkflowEvent]:
        count = size = 0
        for event in self._events:
            size += len(event.model_dump_json().encode())
            if count and size > _BATCH_BYTES:
                break
            count += 1
        taken, self._events = self._events[:count], self._events[count:]
        return taken

    async def _execute(self, name: str, request: object, reply: type[Reply]) -> Reply:
        """Run an activity as a local one, or on the queue if that fails.

        A local activity costs Temporal little, but cannot wait for Postgres; a queued one then takes over.
        """
        try:
            result: Reply = await workflow.execute_local_activity(
                name,
                request,
                result_type=reply,
                start_to_close_timeout=_LOCAL_TIMEOUT,
                retry_policy=RetryPolicy(maximum_attempts=1),
            )
        except FailureError:
            return await self._queues.execute(name, request, reply, _UNTIL_IT_WORKS)
        return result


def _is_an_answer(event: WorkflowEvent) -> bool:
    """Whether a person's signal can have led to an event. A timer may fire while one is being applied."""
    if isinstance(event, Decided):
        return event.decision.by is not None
    return isinstance(event, Voted | Granted) or (isinstance(event, Requested) and event.action != "cancel")


def _is_long(event: MessageReceived | Replied | SignalRefused) -> bool:
    return len(event.payload) >= 2000 if isinstance(event, SignalRefused) else len(event.text) > 20_000


def _outlives_rollback(event: WorkflowEvent) -> bool:
    if isinstance(event, StateChanged):
        return event.state in CLOSED
    return not isinstance(event, Asked | Decided | Voted | Chased)
