"""A task's state in the workflow: the items that it waits for, and the decisions that have closed them."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import Field
from temporalio import workflow

from stewardry.items import (
    Approval,
    Callback,
    Cause,
    ConsentRequest,
    Decision,
    Handover,
    Item,
    Question,
    Remark,
    Sleep,
    Subtask,
    UnknownOutcome,
    with_remarks,
)
from stewardry.records.checkpoints import Checkpoint, Rollback
from stewardry.records.events import Alert, Asked, Chased, Decided, StateChanged, Voted
from stewardry.records.outages import OutageWait
from stewardry.records.tasks import Status
from stewardry.records.tenants import Tenant
from stewardry.records.values import Json, Record, cut, is_falsy
from stewardry.temporal.protocol import CallRef, Deadline, Plan, Recorded
from stewardry_policies import voting
from stewardry_workflows.deadline_timer import DeadlineTimer
from stewardry_workflows.event_buffer import EventBuffer
from stewardry_workflows.item_rules import holds_all, state_of, stops_the_task, why_overdue, with_deadline
from stewardry_workflows.item_timers import ItemTimers

_REMEMBERED = 20
"""Closed items of each kind that a new run can still say who answered."""
MAX_HISTORY = 10_000
"""Events in one run. The server also suggests continuing as new, by its own count and by size."""


class Answer(Record):
    """What closed a question."""

    message: str | None = None
    """The id of the message, if it was one."""
    how: str


class Snapshot(Record):
    """The task's state, as continue-as-new hands it on."""

    status: Status = Status(state="created")
    messages: int = 0
    resumes: int = 0
    pausing: str | None = None
    overdue: str | None = None
    decided: dict[str, Decision] = Field(default_factory=dict)
    grants: int = 0
    deadline: Deadline | None = None
    deadline_stages: int = 0
    wraps_up: str | None = None
    answered: dict[str, Answer] = Field(default_factory=dict)
    checkpoints: tuple[Checkpoint, ...] = ()
    agent: str = ""
    tenant: Tenant = None
    session: bool = Field(default=False, exclude_if=is_falsy)
    outages: dict[str, OutageWait] = Field(default_factory=dict)
    handed_over: tuple[tuple[int, int], ...] = Field(default=(), exclude_if=is_falsy)


@dataclass(frozen=True)
class End:
    state: Literal["completed", "failed", "cancelled"]
    reason: str | None
    output: Json


def history_is_long() -> bool:
    info = workflow.info()
    return info.is_continue_as_new_suggested() or info.get_current_history_length() > MAX_HISTORY


class TaskState:
    def __init__(self, event_buffer: EventBuffer, snapshot: Snapshot) -> None:
        self.event_buffer, self.agent, self.outages = event_buffer, snapshot.agent, dict(snapshot.outages)
        self.tenant, self.is_session = snapshot.tenant, snapshot.session
        self.state, self.reason = snapshot.status.state, snapshot.status.reason
        self.step, self.reply = snapshot.status.step, snapshot.status.reply
        self.items: dict[str, Item] = {item.id: item for item in snapshot.status.pending}
        self.decided = dict(snapshot.decided)
        self.handed_over = set(snapshot.handed_over)
        """The step and position of each call whose trouble a person has been handed since it was last tried."""
        self.answered = dict(snapshot.answered)
        """The questions that are closed, which have no decision."""
        self.messages, self.resumes, self.grants = snapshot.messages, snapshot.resumes, snapshot.grants
        """How many of each have come."""
        self.has_unread_input = False
        """Whether a message or an event has come since the latest plan began."""
        self._deadline = DeadlineTimer(snapshot.deadline, snapshot.deadline_stages, self._warn, self._pass_deadline)
        self.pausing = snapshot.pausing
        """The reason for a pause that takes effect after the step under way."""
        self.overdue = snapshot.overdue
        """Likewise for the deadline's handover, which no resume takes back before it has opened."""
        self.wraps_up = snapshot.wraps_up
        self.ending: End | None = None
        self.waiting = 0
        """How many parts of the loop are waiting here."""
        self.timers = ItemTimers(event_buffer, self._on_due, self._on_subtask_end, self._put_off, snapshot.tenant)
        self.rollbacks = 0
        self.stale = False
        """Whether the journal has gone back since the latest plan began, so that nothing of that plan may be done."""
        event_buffer.checkpoints.on_rollback = self._roll_back

    def begin(self) -> None:
        for item in self.items.values():
            self.timers.start(item)
        self._deadline.watch(None)
        self._publish()

    def status(self) -> Status:
        pending = list(self.items.values())
        return Status(state=self.state, reason=self.reason, step=self.step, reply=self.reply, pending=pending)

    def snapshot(self) -> Snapshot:
        recent = dict(list(self.decided.items())[-_REMEMBERED:])
        brief = {item_id: Decision(outcome=decision.outcome, by=decision.by) for item_id, decision in recent.items()}
        return Snapshot(
            status=self.status(),
            agent=self.agent,
            tenant=self.tenant,
            session=self.is_session,
            outages=self.outages,
            handed_over=tuple(sorted(self.handed_over)),
            messages=self.messages,
            resumes=self.resumes,
            pausing=self.pausing,
            overdue=self.overdue,
            decided=brief,
            answered=dict(list(self.answered.items())[-_REMEMBERED:]),
            grants=self.grants,
            checkpoints=self.event_buffer.checkpoints.known,
            wraps_up=self.wraps_up,
            deadline=self._deadline.deadline,
            deadline_stages=self._deadline.stages,
        )

    @property
    def handovers(self) -> list[Handover]:
        return [item for item in self.items.values() if isinstance(item, Handover)]

    @property
    def unknown(self) -> bool:
        """Whether a person is being asked if a write landed."""
        return any(isinstance(item, UnknownOutcome) for item in self.items.values())

    def unknown_under(self, key: str) -> list[str]:
        """The ids of the unknown outcomes of the write with this idempotency key."""
        return [
            item.id for item in self.items.values() if isinstance(item, UnknownOutcome) and item.idempotency_key == key
        ]

    def note_wait(self, call: CallRef, item: Item) -> None:
        if isinstance(item, Handover) and not item.hold:
            self.handed_over.add((call.step, call.position))

    def advance(self, plan: Plan) -> None:
        self.step, self.reply = plan.step, plan.reply or self.reply
        self.wraps_up = plan.wraps_up or self.wraps_up
        self._deadline.watch(plan.deadline)

    def _warn(self, text: str) -> None:
        if not self.ending:
            self.event_buffer.append(Alert(step=self.step, about="deadline", text=text))

    def _pass_deadline(self, reason: str) -> None:
        if not self.waiting and workflow.patched("overdue"):
            self.overdue = reason
        elif self.waiting:
            self._hand_over("deadline", reason)
        else:
            self.pause(f"{self.pausing} {reason}" if self.pausing else reason)

    async def between_steps(self) -> None:
        """Wait until the next step may begin: the task is not paused, and no write's outcome is unknown.

        A long history holds the loop here until the workflow has continued as new.
        """
        await self.wait_until(lambda: not history_is_long() and not self.unknown)

    async def unless_paused(self) -> None:
        await self.wait_until(lambda: True)

    async def wait(self, item: Item, unless: Callable[[], bool] = lambda: False) -> None:
        """Open the item, and return once it is closed, or `unless` holds, and the task is not paused."""
        if not self.stale:
            self.open(item)
        await self.wait_until(lambda: item.id not in self.items or unless())

    async def wait_until(self, condition: Callable[[], bool]) -> None:
        """Return once a condition holds, and the task is neither paused nor ending."""

        def free() -> bool:
            return condition() and not holds_all(self.handovers, in_session=self.is_session) and not self.ending

        self.waiting += 1
        try:
            if self.pausing:
                self.pause(self.pausing)
            if self.overdue:
                self._hand_over("deadline", self.overdue)
                self.overdue = None
            while not free():
                await workflow.wait_condition(free)
        finally:
            self.waiting -= 1

    def open(self, *items: Item) -> None:
        for item in items:
            called_back = isinstance(item, UnknownOutcome) and item.idempotency_key in self.decided
            if item.id not in self.items and item.id not in self.decided and not called_back and not self.ending:
                self.items[item.id] = item = with_deadline(item, workflow.now())
                self.timers.start(item)
                self.event_buffer.append(Asked(step=self.step, item=item))
        self._publish()

    def amend(self, approval: Approval, event: Voted | Chased) -> None:
        """Replace an open approval by one with more votes or later timers."""
        self.items[approval.id] = approval
        self.event_buffer.append(event)
        self._publish()

    def decide(self, item_id: str, decision: Decision, successor: Approval | None = None) -> None:
        """Close an item with a decision, and open the `successor` that an edit leads to."""
        item = self.items.get(item_id)
        self.decided[item_id] = decision
        self._remove(item_id)
        self.event_buffer.append(Decided(step=self.step, id=item_id, decision=decision))
        if successor:
            self.open(successor)
        if isinstance(item, Approval) and stops_the_task(item, decision, in_session=self.is_session):
            self._hand_over("not_approved", f"The call to {item.tool} was not approved: {decision}.")
        for waiting in list(self.items.values()) if decision.outcome == "resumed" else ():
            if isinstance(waiting, Question | Callback):
                self.items[waiting.id] = renewed = with_deadline(waiting, workflow.now())
                self.timers.start(renewed)
        self._publish()

    def drop(self, item_id: str) -> None:
        """Close an item that takes no decision."""
        self._remove(item_id)
        self._publish()

    def republish_state(self) -> None:
        """Tell the journal the state and the open items again, and learn which of them it has decisions for."""
        self.event_buffer.append(StateChanged(step=self.step, state=self.state, reason=self.reason))

    def follow_journal(self, recorded: Recorded) -> None:
        """Take over whatever the journal, in storing a batch, has turned out to know better."""
        for item_id, remarks in recorded.remarks.items():
            if item_id in self.items:
                self.items[item_id] = self.items[item_id].model_copy(update=dict(remarks))
        if recorded.standing:
            self.apply_stored_decisions(recorded.standing)
        if recorded.reopened:
            self._reopen(recorded.reopened)
        if recorded.stirred:
            self.mark_unread_input()

    def _roll_back(self, rollback: Rollback) -> None:
        """Go back to where the journal stands, and leave the task with a person."""
        self.step, self.stale = rollback.step, True
        if rollback.handover is None:
            self.wraps_up = None
            self.end("failed", reason="Postgres has lost this sub-task. The task above it names its writes.")
        elif rollback.handover.id not in self.items and rollback.handover.id not in self.decided:
            self.rollbacks += 1
            self.event_buffer.forget_items()
            for item in list(self.items.values()):
                if not (isinstance(item, Subtask) and item.task in rollback.subtasks):
                    self._remove(item.id)
            self.decided, self.answered, self.handed_over = {}, {}, set()
            self.open(rollback.handover)

    def apply_stored_decisions(self, standing: dict[str, Decision]) -> None:
        """Take over decisions that the journal holds and this run has not seen, as after a reset."""
        for item_id, decision in standing.items():
            self.decided[item_id] = decision
            self._remove(item_id)
        self._publish()

    def _reopen(self, reopened: dict[str, Item | None]) -> None:
        """Take back what the journal has refused to close for want of a signature."""
        for item_id in reopened:
            self.decided.pop(item_id, None)
        if not self.ending:
            self.open(*filter(None, reopened.values()))
            self.republish_state()

    @property
    def questions(self) -> list[Question]:
        return [item for item in self.items.values() if isinstance(item, Question)]

    def add_message(self, message_id: str, remark: Remark, answers: str | None) -> None:
        """Take a message, which shows on every item. It closes the agent's question, and a tool's that it `answers`."""
        self.messages += 1
        for item in self.items.values():
            self.items[item.id] = with_remarks(item, [remark])
        self.mark_unread_input(Answer(message=message_id, how=cut(str(remark), 300)), answers)

    def mark_unread_input(self, answer: Answer | None = None, answers: str | None = None) -> None:
        """Note that the model has something new to read, and close the question that waited for it."""
        self.has_unread_input = True
        for question in (each for each in self.questions if each.call is None or each.id == answers):
            self.answered[question.id] = answer or Answer(how="an event came")
            self._remove(question.id)
        self._publish()

    def pause(self, reason: str) -> None:
        self.pausing = None if self.waiting else reason
        if self.waiting:
            self._hand_over("paused", reason)

    def _hand_over(self, cause: Cause, reason: str) -> None:
        self.open(Handover(id=workflow.uuid4().hex[:16], step=self.step, cause=cause, reason=reason))

    def end(
        self, state: Literal["completed", "failed", "cancelled"], reason: str | None = None, output: Json = None
    ) -> None:
        """Decide how the task ends. From here on it takes no answers and starts nothing."""
        self.ending = self.ending or End(state, reason, output)
        for item in self.items.values():
            if isinstance(item, Subtask):
                self.timers.stop(item.id)

    def close(self, end: End) -> None:
        """Make the ending the task's state. The journal itself keeps any unknown outcome in the inbox."""
        for item_id in list(self.items):
            self._remove(item_id)
        self.state, self.reason = end.state, end.reason
        self.event_buffer.append(StateChanged(step=self.step, state=end.state, reason=end.reason, output=end.output))
        self.event_buffer.set_pending([])

    def expire_if_due(self, item: Item) -> None:
        """Act on an approval's or a question's deadline, if it has passed.

        It is called before an answer is taken, since a timer that is due may be delivered after a signal.
        """
        deadline = item.expires_at if isinstance(item, Approval | Question) else None
        if deadline is None or workflow.now() < deadline or self.ending:
            return
        self._expire(item, deadline)

    def _expire(self, item: Item, due: datetime) -> None:
        if isinstance(item, Approval):
            happened, after = voting.due_action(item, max(due, workflow.now()))
            if voting.carried(after.ballot):  # Someone who had voted also holds a role that it was escalated to.
                self.decide(item.id, Decision(outcome="approved", by=after.ballot.votes[-1].by, ballot=after.ballot))
            elif happened in ("reminded", "escalated"):
                self.amend(after, Chased(type=happened, step=self.step, id=item.id, awaits=voting.awaits(after.ballot)))
                self.timers.start(after)
            elif happened:
                self.decide(item.id, Decision(outcome="expired"))
        elif isinstance(item, Handover):
            self.decide(item.id, Decision(outcome="resumed", note="The day has turned."))
        elif isinstance(item, Sleep | ConsentRequest):
            self.decide(item.id, Decision(outcome="expired"))
        elif isinstance(item, Question) and not self.handovers:
            self.end("completed", reason="The conversation went idle.", output=item.text)
        elif isinstance(item, Callback):
            self._hand_over("tool", why_overdue(item))

    def _on_due(self, item_id: str, due: datetime) -> None:
        if not self.ending:
            self._expire(self.items[item_id], due)

    def _on_subtask_end(self, item_id: str, decision: Decision) -> None:
        if not self.ending:
            self.decide(item_id, decision)

    def _put_off(self, item_id: str, expires_at: datetime) -> None:
        self.items[item_id] = self.items[item_id].model_copy(update={"expires_at": expires_at})
        self._publish()

    def _remove(self, item_id: str) -> None:
        self.items.pop(item_id, None)
        self.timers.stop(item_id)

    def _publish(self) -> None:
        if self.ending:
            return
        state, reason = state_of(list(self.items.values()), in_session=self.is_session)
        if (state, reason) != (self.state, self.reason):
            self.state, self.reason = state, reason
            self.event_buffer.append(StateChanged(step=self.step, state=state, reason=reason))
        self.event_buffer.set_pending(list(self.items.values()))
