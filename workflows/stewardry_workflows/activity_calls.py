"""Running the activities. One that Temporal gives up on becomes a handover, so that no task dies of it."""

import asyncio
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, is_cancelled_exception

from stewardry.items import Approval, Handover, Item, Question
from stewardry.records.calls import idempotency_key
from stewardry.records.checkpoints import Checked, Checking
from stewardry.records.outages import Retry
from stewardry.records.signals import Grant
from stewardry.records.values import JsonObject, Record, cut
from stewardry.temporal import protocol
from stewardry.temporal.protocol import (
    AbandonRequest,
    Acted,
    ActRequest,
    CallRef,
    Complete,
    GrantRequest,
    Plan,
    PlanRequest,
    Reviewed,
    ReviewRequest,
    Run,
    Served,
    ServeRequest,
    Wait,
    WrapUpRequest,
)
from stewardry_workflows.outages import Outages
from stewardry_workflows.task_queues import TaskQueues
from stewardry_workflows.task_state import TaskState
from stewardry_workflows.tool_waits import ToolWaits

Reply = TypeVar("Reply", bound=Record)
CheckedReply = TypeVar("CheckedReply", bound=Checked)

# Activities count the failures of models and tools themselves. This bounds workers that die or lack the agent.
_RETRIES = RetryPolicy(
    initial_interval=timedelta(milliseconds=200), maximum_interval=timedelta(seconds=5), maximum_attempts=50
)
_REVIEW_TIMEOUT = timedelta(seconds=30)
_WRAP_UP_TIMEOUT = timedelta(minutes=2)


class Activities:
    def __init__(self, task_state: TaskState, queues: TaskQueues) -> None:
        self._queues = queues
        self._task_state = task_state
        self._task = task_state.event_buffer.task
        self._checkpoints = task_state.event_buffer.checkpoints
        self._outages = Outages(task_state)
        self.tool_waits = ToolWaits(task_state)
        self._ran_ahead = False
        self._local_plans = 0
        self.running = 0
        self.keys: set[str] = set()
        """The idempotency keys of the calls that are in an activity."""
        self._writes: list[asyncio.Task[Acted]] = []
        """The activities that may be sending a write, and the latest to have begun."""

    async def plan(self) -> Plan:
        """Run `plan`, and return what the task does next. A plan that a rollback has made stale becomes empty."""
        task_state = self._task_state
        task_state.stale, began = False, workflow.now()
        try:
            await self._caught_up()
            free = not (task_state.pausing or task_state.overdue or task_state.handovers or self._queues.local)
            known = self._checkpoints.known
            request = PlanRequest(
                task=self._task,
                agent=task_state.agent,
                tenant=task_state.tenant,
                after=task_state.step,
                checkpoints=known,
                may_run_ahead=free,
                retry=self._outages.retry(_place(task_state.step)),
            )
            plan = None if task_state.stale else await self._checked(protocol.PLAN, request, Plan, nearby=True)
        except ActivityError as error:
            self._outages.keep_only(())
            return Plan(step=task_state.step, next=Wait(item=self._handover("Planning", error)))
        if plan is None or task_state.stale:
            return Plan(step=task_state.step, next=Run(calls=[]))
        plan = self._as_first_taken(plan)
        self._queues.local, self._ran_ahead = plan.local, plan.ran_ahead
        if await self._waited_out(plan, began):
            return plan.model_copy(update={"next": Run(calls=[])})
        if isinstance(plan.next, Complete):
            await self._receive_signals()
        return plan

    async def serve(self, call_id: str | None) -> Served:
        """Run `serve` for a call to a gateway, through any outage."""
        task_state, place = self._task_state, call_id or "session"
        while True:
            began = workflow.now()
            await self._caught_up()
            request = ServeRequest(
                task=self._task,
                agent=task_state.agent,
                tenant=task_state.tenant,
                after=task_state.step,
                checkpoints=self._checkpoints.known,
                retry=self._outages.retry(place),
                call=call_id,
            )
            try:
                served = await self._checked(protocol.SERVE, request, Served)
            except ActivityError as error:
                served = Served(next=Wait(item=self._handover("Taking a call", error)))
            if task_state.stale:
                return Served()
            task_state.step = max(task_state.step, served.step)
            item = served.next.item if isinstance(served.next, Wait) else None
            if not await self._outages.wait_out(place, began, item, served.fault):
                return served

    async def _waited_out(self, plan: Plan, began: datetime) -> bool:
        """Wait, if the plan has ended on a passing fault, and return whether it has."""
        calls = plan.next.calls if isinstance(plan.next, Run) else []
        self._outages.keep_only([_place(plan.step), *(_place(call.step, call.position) for call in calls)])
        if plan.fault:
            self._task_state.advance(plan)  # The deadline runs during the wait.
        item = plan.next.item if isinstance(plan.next, Wait) else None
        return await self._outages.wait_out(_place(plan.step), began, item, plan.fault)

    def _as_first_taken(self, plan: Plan) -> Plan:
        """The plan without what local dispatch adds to it, if a worker of format 1 has taken it and ignored that."""
        if not isinstance(run := plan.next, Run):
            return plan
        if not any(call.wait or (plan.ran_ahead and (call.writes or call.delegates)) for call in run.calls):
            return plan
        self._local_plans += 1
        if workflow.patched("ran-ahead") or workflow.patched(f"ran-ahead-{self._local_plans}"):
            return plan
        calls = [call.model_copy(update={"wait": None}) for call in run.calls]
        return plan.model_copy(update={"ran_ahead": False, "next": run.model_copy(update={"calls": calls})})

    async def _receive_signals(self) -> bool:
        """Receive the signals that local activities have hidden, if any may have. A queued activity brings them."""
        if not self._queues.signals_unseen:
            return False
        await self._task_state.event_buffer.barrier()
        await workflow.wait_condition(workflow.all_handlers_finished)
        return True

    async def act(self, call: CallRef) -> Item | None:
        """Run `act` for a call, through any outage, and return the item that it waits on, if any."""
        place = _place(call.step, call.position)
        resumed = (call.step, call.position) in self._task_state.handed_over
        while True:
            began, acted = workflow.now(), await self._act(call, resumed, self._outages.retry(place))
            if not await self._outages.wait_out(place, began, acted.wait, acted.fault):
                self._task_state.handed_over.discard((call.step, call.position))
                self.tool_waits.keep_only(idempotency_key(self._task, call.step, call.position), acted.wait)
                return acted.wait

    async def _act(self, call: CallRef, resumed: bool, retry: Retry | None) -> Acted:
        acts = call.writes or call.delegates
        if acts and self._ran_ahead:
            await asyncio.sleep(0)  # The deadline's timer may only just have been started, by this very plan.
        if acts and (await self._receive_signals() or self._ran_ahead):
            await self._task_state.unless_paused()
        place = call.model_dump(include={"step", "position", "digest", "writes"})
        overtaken = acts and (self._ran_ahead or bool(self._queues.local)) and self._task_state.has_unread_input
        key = idempotency_key(self._task, call.step, call.position)
        self.keys.add(key)
        try:
            await self._caught_up()
            if self._task_state.stale:
                return Acted()
            request = ActRequest(
                task=self._task,
                agent=self._task_state.agent,
                tenant=self._task_state.tenant,
                **place,
                resumed=resumed,
                overtaken=overtaken,
                checkpoints=self._checkpoints.known,
                retry=retry,
            )
            summary = f"{'write' if call.writes else 'read'} {call.step}.{call.position}"
            acting = self._checked(
                protocol.ACT, request, Acted, nearby=not call.writes, summary=summary, queue=call.task_queue
            )
            if not call.writes:
                acted = await acting
                if acted.decided:
                    self._task_state.apply_stored_decisions(acted.decided)
                return acted
            self._writes = [*(write for write in self._writes if not write.done()), asyncio.create_task(acting)]
            return await asyncio.shield(self._writes[-1])
        except ActivityError as error:
            return Acted(wait=self._handover(f"Call {call.position} of step {call.step}", error))
        finally:
            self.keys.discard(key)

    @property
    def writing(self) -> bool:
        return not all(write.done() for write in self._writes)

    async def wrap_up(self, ending: str | None = None) -> None:
        """Have a turn, or the whole task, remembered. No task is held up for long by that, or fails of it."""
        request = WrapUpRequest(
            task=self._task, agent=self._task_state.agent, tenant=self._task_state.tenant, ending=ending
        )
        await self._task_state.event_buffer.flush()
        try:
            await self._execute(protocol.WRAP_UP, request, Record, schedule_to_close_timeout=_WRAP_UP_TIMEOUT)
        except ActivityError as error:
            if is_cancelled_exception(error):
                raise asyncio.CancelledError from error

    @property
    def leaves_work(self) -> bool:
        """Whether a server may still be at work on a call, for a task that is ending."""
        returned = (write for write in self._writes if write.done() and not write.cancelled() and not write.exception())
        return self.tool_waits.leaves_work([write.result().wait for write in returned])

    async def abandon(self) -> None:
        """Have that work cancelled. No task is held up for long by that, or fails of it."""
        request = AbandonRequest(task=self._task)
        with suppress(ActivityError):
            await self._execute(protocol.ABANDON, request, Record, schedule_to_close_timeout=_REVIEW_TIMEOUT)

    async def ask(self, question: Question) -> None:
        """Wait for an answer. The turn is remembered while the person reads the question."""
        if self._task_state.wraps_up == "turns":
            self._task_state.open(question)
            await self.wrap_up()
            if question.id not in self._task_state.items:
                return
        await self._task_state.wait(question)

    async def review(self, approval: Approval, arguments: JsonObject) -> Reviewed:
        place = {"step": approval.step, "position": approval.position}
        request = ReviewRequest(task=self._task, **place, arguments=arguments, approval=approval.id)
        return await self._review(protocol.REVIEW, request)

    async def review_grant(self, grant: Grant) -> Reviewed:
        await self._task_state.event_buffer.flush()
        return await self._review(protocol.GRANT, GrantRequest(task=self._task, grant=grant))

    async def _review(self, name: str, request: Record) -> Reviewed:
        try:
            return await self._execute(name, request, Reviewed, schedule_to_close_timeout=_REVIEW_TIMEOUT)
        except ActivityError as error:
            return Reviewed(refusal=f"it could not be checked ({error.cause}); try again")

    async def _caught_up(self) -> None:
        """Store the buffered events, since activities read decisions and messages from the journal.

        Raises `CancelledError` if the task is ending.
        """
        await self._task_state.event_buffer.flush()
        if self._task_state.ending:
            raise asyncio.CancelledError

    async def _checked(self, name: str, request: Checking, reply: type[CheckedReply], **options: Any) -> CheckedReply:
        result = await self._execute(name, request, reply, **options)
        self._checkpoints.learn(request, result)
        return result

    async def _execute(
        self, name: str, request: Record, reply: type[Reply], nearby: bool = False, **options: Any
    ) -> Reply:
        execute = self._queues.execute_local_or_queued if nearby else self._queues.execute
        self.running += 1
        try:
            return await execute(name, request, reply, _RETRIES, **options)
        finally:
            self.running -= 1

    def _handover(self, what: str, error: ActivityError) -> Handover:
        if is_cancelled_exception(error):
            raise asyncio.CancelledError from error
        reason = f"{what} failed on every attempt: {cut(str(error.cause).removeprefix('TryAgain: '), 2000)}"
        return Handover(id=workflow.uuid4().hex[:16], step=self._task_state.step, cause="worker", reason=reason)


def _place(*numbers: int) -> str:
    """Names the step after this one, or with a position one of its calls."""
    return ".".join(map(str, numbers))
