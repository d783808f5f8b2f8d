"""The `AgentTask` workflow: it runs the loop, takes answers beside it, and ends the task cleanly."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from stewardry.records.events import WorkflowEvent
from stewardry.records.tasks import Status, TaskResult, task_key
from stewardry.temporal import protocol
from stewardry.temporal.protocol import Opening, Refusal
from stewardry_workflows.activity_calls import Activities
from stewardry_workflows.checkpoints import Checkpoints
from stewardry_workflows.event_buffer import EventBuffer
from stewardry_workflows.loop import loop
from stewardry_workflows.renewal import CarriedOver, Renewal, history_is_overlong
from stewardry_workflows.session import SessionLoop
from stewardry_workflows.signal_handlers import SignalHandlers
from stewardry_workflows.task_queues import TaskQueues
from stewardry_workflows.task_state import End, Snapshot, TaskState

_ON_ITEMS = ("approve", "reject", "resolve", "complete", "resume")


@workflow.defn(name=protocol.WORKFLOW)
class AgentTask:
    @workflow.init
    def __init__(self, *inputs: Any) -> None:
        info = workflow.info()
        # Only the workflow's own earlier run is believed about the task's state.
        continued = bool(info.continued_run_id and inputs and isinstance(inputs[0], dict) and "carried" in inputs[0])
        opening, problem = (None, None) if continued else Opening.read(info.workflow_id, inputs)
        self._event_loop = asyncio.get_running_loop()
        snapshot = (
            Snapshot(agent=opening.agent, tenant=opening.terms.tenant, session=bool(opening.terms.session))
            if opening
            else Snapshot(**inputs[0]["carried"])
        )
        queues = TaskQueues(snapshot.agent, snapshot.tenant)
        parent = workflow.memo_value(protocol.PARENT, None)
        key = task_key(info.workflow_id, parent or info.first_execution_run_id)
        # A sub-task's row is made by its parent, which knows the policies that bind it.
        self._event_buffer = EventBuffer(key, None if parent else opening, queues, Checkpoints(snapshot.checkpoints))
        self._task_state = TaskState(self._event_buffer, snapshot)
        self._activities = Activities(self._task_state, queues)
        self._session = SessionLoop(self._task_state, self._activities) if snapshot.session else None
        self._handlers = SignalHandlers(self._task_state, self._activities)
        self._renewal = Renewal(self._task_state, self._activities, CarriedOver(**inputs[0] if continued else {}))
        if problem:
            self._task_state.end("failed", reason=problem)
        self._task_state.begin()

    @workflow.run
    async def run(self, *inputs: Any) -> TaskResult:
        task_state, renewal = self._task_state, self._renewal
        workflow.register_random_seed_callback(self._on_reset)
        recording = asyncio.create_task(self._event_buffer.run(task_state.follow_journal))
        looping = asyncio.create_task(self._session.run() if self._session else loop(task_state, self._activities))
        forced = asyncio.create_task(renewal.forced())
        await self._until(
            lambda: bool(task_state.ending) or looping.done() or recording.done() or forced.done() or renewal.is_due()
        )
        for task in (looping, recording):
            if task.done() and not task.cancelled():
                task.result()  # A bug fails the workflow task, where Temporal shows it and a fix can be deployed.
        looping.cancel()
        if forced.done():
            await self._until(asyncio.create_task(renewal.detach_subtasks()).done)
        await self._until(lambda: self._may_leave(forced) and (self._quiet() or self._must_hurry(forced)))
        if not self._quiet():
            if (unstored := renewal.unstored()) is not None:
                self._continue_as_new(unstored)
            await self._until(lambda: self._may_leave(forced) and self._quiet())
        if task_state.ending is None:
            self._continue_as_new()
        if self._activities.leaves_work:
            await self._until(asyncio.create_task(self._activities.abandon()).done)
        if task_state.wraps_up:
            await self._until(asyncio.create_task(self._activities.wrap_up(task_state.ending.state)).done)
        task_state.close(task_state.ending)
        await self._until(self._quiet)
        if renewal.parent_link != "attached":
            await self._until(asyncio.create_task(renewal.tell_parent_of_end()).done)
            await self._until(self._quiet)
        return self._result(task_state.ending)

    def _on_reset(self, seed: int) -> None:
        """Have the task's state told to the journal again.

        A reset gives the workflow a new seed, and the journal may then know more than it does.
        """
        self._event_loop.call_soon(self._task_state.republish_state)  # A call from here would wake nothing that waits.

    def _may_leave(self, forced: asyncio.Task[None]) -> bool:
        """Whether the run may close: no write is under way, and no sub-task would be left behind."""
        children, writing = self._task_state.timers.children, self._activities.writing
        if forced.done() and not self._task_state.ending:
            return children.all_detached and (not writing or history_is_overlong())
        return not children.running and not writing

    def _must_hurry(self, forced: asyncio.Task[None]) -> bool:
        """Whether to continue as new without waiting for the journal."""
        return forced.done() and history_is_overlong() and not self._task_state.ending and not self._handlers.busy

    def _quiet(self) -> bool:
        return workflow.all_handlers_finished() and self._event_buffer.settled

    async def _until(self, condition: Callable[[], bool]) -> None:
        """Wait, taking a cancellation as a request to end and not as an interruption."""
        while not condition():
            try:
                await workflow.wait_condition(condition)
            except asyncio.CancelledError:
                if (reason := workflow.cancellation_reason()) is None:
                    raise
                self._renewal.on_cancellation(reason)

    def _continue_as_new(self, unstored: list[WorkflowEvent] | None = None) -> NoReturn:
        carried_over = CarriedOver(parent_link=self._renewal.parent_link, unstored=unstored).model_dump(mode="json")
        workflow.continue_as_new({"carried": self._task_state.snapshot().model_dump(mode="json"), **carried_over})

    def _result(self, end: End) -> TaskResult:
        if end.state == "cancelled":
            raise asyncio.CancelledError
        if end.state == "failed":
            raise ApplicationError(end.reason or "", type="TaskFailed", non_retryable=True)
        return TaskResult(output=end.output, usage=self._event_buffer.usage, goal_met=self._event_buffer.goal_met)

    @workflow.query
    def status(self) -> Status:
        return self._task_state.status()

    # The handlers are dynamic and untyped because the SDK silently drops a signal that does not fit its handler.
    @workflow.signal(dynamic=True)
    async def on_signal(self, name: str, payloads: Sequence[RawValue]) -> None:
        if name in protocol.BETWEEN_TASKS:
            self._renewal.take(name, payloads)
        elif name == protocol.CALL and self._session:
            self._session.take(payloads)
        else:
            await self._handlers.take(name, payloads)

    @workflow.update(dynamic=True)
    async def on_update(self, name: str, payloads: Sequence[RawValue]) -> Status:
        """Apply an answer, and return the task's status or fail with the refusal.

        It returns once the answer is in the journal, so that whoever sent it reads its effect there.
        """
        rollbacks = self._task_state.rollbacks
        taken = await self._handlers.take(name, payloads)
        refusal = taken if isinstance(taken, str) else None
        if not refusal:  # A rollback that came while it waited for its turn has not undone it.
            rollbacks = self._task_state.rollbacks
        await self._event_buffer.flush()
        if self._task_state.rollbacks > rollbacks and name in _ON_ITEMS:
            refusal = "Your answer was not taken, since Postgres has lost part of this task's record. Read it again."
        if refusal:
            raise ApplicationError(refusal, type=protocol.REFUSED, non_retryable=True)
        if taken and not isinstance(taken, str) and (refused := self._event_buffer.refused.get(Refusal.key(taken))):
            raise ApplicationError(refused.reason, type=refused.type, non_retryable=True)
        return self._task_state.status()
