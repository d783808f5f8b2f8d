"""A task with all that happened in it, read as a whole: for grading, comparing, replaying and exporting."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from stewardry.items import Approval, Decision
from stewardry.records import events
from stewardry.records.attachments import Attachment
from stewardry.records.calls import Basis, Outcome, Result, Verdict
from stewardry.records.events import Event
from stewardry.records.tasks import Task
from stewardry.records.values import JsonObject, Record
from stewardry.records.versions import AgentVersion, Tool


@dataclass(kw_only=True)
class RecordedCall:
    """A call, and what became of it."""

    step: int
    position: int
    at: datetime
    """When it was sent, or else planned."""
    tool: str
    terms: Tool | None
    """The tool's policy. None for a built-in tool, and for one that the agent does not have."""
    proposed: JsonObject
    arguments: JsonObject
    """The arguments after any edit by an approver."""
    with_handles: JsonObject = field(default_factory=dict)
    """As `Call` has them."""
    verdict: Verdict
    """The latest verdict."""
    decision: Decision | None = None
    outcome: Outcome | None = None
    """The outcome of the latest attempt, if it is in the ledger."""
    tried: bool = False
    """It is a read, and an attempt at it has failed."""
    result: Result | None = None
    marked: bool | None = None

    @property
    def acts(self) -> bool:
        return self.terms is not None and self.terms.acts

    @property
    def misused(self) -> bool:
        return self.result is not None and self.result.fault == "model"

    @property
    def cleared(self) -> bool:
        """Whether it got past the gate and any approvers, no matter whether its tool then did it."""
        if self.outcome or self.tried or self.result is None:
            return self.outcome is not None or self.tried
        rehearsed = self.result.code == "shadow" and self.verdict.action != "shadow"
        return rehearsed or (self.result.status != "not_run" and not self.misused)

    @property
    def approved(self) -> bool:
        return self.decision is not None and self.decision.outcome == "approved"


class Trajectory(Record):
    task: Task
    version: AgentVersion | None
    """The version that the task pinned; for an import, its agent's latest."""
    events: list[Event]
    """With results whole and unsealed, and the model's text unmasked."""
    subtasks: tuple["Trajectory", ...] = ()

    @cached_property
    def calls(self) -> list[RecordedCall]:
        """The task's own calls, in the order that the model made them."""
        calls: dict[tuple[int, int], RecordedCall] = {}
        approvals: dict[str, tuple[int, int]] = {}
        for event in self.events:
            at, call = event.at or self.task.created_at, calls.get((event.step, getattr(event, "position", -1)))
            match event:
                case events.Called(step=step, position=position, tool=tool, arguments=arguments):
                    calls[step, position] = RecordedCall(
                        step=step,
                        position=position,
                        at=at,
                        tool=tool,
                        terms=self.version.tools.get(tool) if self.version else None,
                        proposed=arguments,
                        arguments=arguments,
                        with_handles=event.with_handles,
                        verdict=event.verdict,
                    )
                case events.Asked(item=Approval() as approval):
                    approvals[approval.id] = (approval.step, approval.position)
                case events.Decided(decision=decision) if approvals.get(event.id) in calls:
                    call = calls[approvals[event.id]]
                    call.decision = decision
                    call.arguments = call.arguments if decision.arguments is None else decision.arguments
                case events.Judged() if call:
                    call.verdict = event.verdict
                case events.WriteClaimed() if call:
                    call.at, call.outcome = at, "unknown"
                case events.WriteSettled() if call:
                    call.outcome = event.outcome
                case events.ToolFailed() if call and call.terms and not call.terms.writes:
                    call.tried = True
                case events.Observed() if call:
                    call.result = event.result
                case events.Marked() if call:
                    call.marked = event.right
        return list(calls.values())

    @property
    def family(self) -> list["Trajectory"]:
        """This trajectory, and those of its sub-tasks at every depth."""
        return [self, *(member for subtask in self.subtasks for member in subtask.family)]

    @property
    def attachments(self) -> list[tuple[Task, Attachment]]:
        """The files of the goals, messages and results of the task and of its sub-tasks, each with its task."""
        found = []
        for member in self.family:
            sent = [event.attachments for event in member.events if isinstance(event, events.MessageReceived)]
            returned = [call.result.attachments for call in member.calls if call.result]
            found += [(member.task, file) for files in (member.task.attachments, *sent, *returned) for file in files]
        return found

    @property
    def all_calls(self) -> list[RecordedCall]:
        """The calls of the task and of its sub-tasks. A sub-task's come after the call that started it."""
        subtasks = {subtask.task.id: subtask for subtask in self.subtasks}
        started = [
            (e.step, e.item.task) for e in self.events if isinstance(e, events.Asked) and e.item.kind == "subtask"
        ]
        subtask_calls = [
            (step, call)
            for step, task_id in dict.fromkeys(started)
            if task_id in subtasks
            for call in subtasks[task_id].all_calls
        ]
        own_calls = [(call.step, call) for call in self.calls]
        return [call for _, call in sorted([*own_calls, *subtask_calls], key=lambda pair: pair[0])]


class LedgerRow(Record):
    """One attempt to send a write. Its fields are the columns of the ledger's CSV."""

    at: datetime
    agent: str
    version: str | None
    task: str
    user: str | None
    step: int
    tool: str
    arguments: JsonObject
    approvers: list[str]
    outcome: str
    result: str | None
    """The status that the call ended with, which tells how an unknown outcome was settled."""
    attempt: int
    basis: Basis
    idempotency_key: str
    undoes: str | None
    """The idempotency key of the write that it compensates."""
    undone_by: str | None = None
    """The id of the task whose compensation for it has landed."""
