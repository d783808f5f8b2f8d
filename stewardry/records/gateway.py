"""A call that comes to a gateway from outside: as it is stored, and as its caller is told of it."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from pydantic import Field

from stewardry.items import Approval, ConsentRequest, Handover, Item, Outage, Question, UnknownOutcome
from stewardry.records.argument_defaults import merged
from stewardry.records.attachments import Attachments
from stewardry.records.calls import Result
from stewardry.records.tasks import CLOSED, State
from stewardry.records.values import Json, JsonObject, Record

ANSWER_WITHIN = 4.0
"""Seconds after which a call is answered as pending. The OpenAI Agents SDK gives up at 5."""
MAX_OPEN, MAX_OPEN_BYTES = 64, 400_000
"""A session's unfinished writes, and their arguments; and again its reads. What waits passes through Temporal."""
MAX_RESULT_BYTES = 4_000_000
"""A larger result is cut for its caller, to a quarter as many characters."""
WITHDRAWN = Result(status="not_run", code="withdrawn", message="Not run: its caller withdrew it.")

WaitsFor = Literal["approval", "confirmation", "answer", "consent", "staff", "outcome", "service", "tool"]
_WHY: dict[WaitsFor, str] = {
    "approval": "It waits for a person's approval, which may take days.",
    "confirmation": "It waits for your user to confirm it. If nothing has asked them, tell them so.",
    "answer": "Its tool has a question for your user.",
    "consent": "It waits for your user to connect their account.",
    "staff": "It is on hold until a member of staff lets it go on.",
    "outcome": "It was sent, and a person is finding out whether it went through.",
    "service": "The service behind it is failing, and it will be tried again.",
    "tool": "It is queued, or under way.",
}
_NO_WORKER = "No worker has taken it yet. If that lasts, none is running."


class Prompt(Record):
    """What the caller's user is asked about a call: to confirm it, or to answer its tool's question."""

    id: str
    kind: Literal["confirmation", "question"]
    text: str | None
    """The question, or the call's impact."""
    arguments: JsonObject | None = None
    """What the call would run with, its defaults included."""
    withheld: bool = False
    """Those two are left out, since they may hold what is masked or sealed from a model. Fetch the prompt itself."""


class GatewayCall(Record):
    """How a call stands. All but `pending` are final."""

    id: str
    task: str | None
    """The id of its session, unless that has been deleted."""
    tool: str
    status: Literal["ok", "error", "not_run", "pending"]
    data: Json = None
    code: str | None = None
    message: str | None = None
    suggestion: str | None = None
    as_of: datetime | None = None
    attachments: Attachments = ()
    waits_for: WaitsFor | None = None
    asks: Prompt | None = None
    repeat: bool = False
    """The write had been asked for before this request, and was not made again."""
    withdrawn: bool = False
    created_at: datetime
    updated_at: datetime


class StoredCall(Record):
    """A call's row, with what the journal has of it."""

    id: str
    number: int
    tool: str
    digests: tuple[str, str]
    """Of its tool and arguments: as they were written, and as they were meant."""
    writes: bool
    session: str
    screened: bool = False
    """A mask, a filter or a seal keeps some text from its caller's model."""
    invalid: bool = False
    """Its tool or its arguments were refused before it reached the gate."""
    tainted: bool = False
    """Its task is."""
    step: int | None
    """None until a worker has given it to the gate."""
    held: bool
    """Its caller has been told that it is pending."""
    withdrawn: bool
    created_at: datetime
    delivered_at: datetime | None
    """When its caller was first given its result."""
    now: datetime
    task: UUID | None
    """This and the rest are None, or empty, once its session has been pruned."""
    task_id: str | None
    state: State | None
    reason: str | None
    updated_at: datetime | None
    answer: Result | None
    """Its result as the caller may have it."""
    ended: Result | None
    """Only the status and the code of the journal's result."""
    asked: bool
    """People were asked about it."""
    rejected_by_staff: bool
    sent: Literal["landed", "reported", "unknown"] | None
    """What the ledger says, unless that is that it changed nothing."""
    written_since: bool
    """Its session has had a write after it."""
    items: list[Item] = Field(default_factory=list)
    """Its own open items, and the session's handovers."""

    @property
    def result(self) -> Result | None:
        """What its caller is told in the end. None while it is pending."""
        if self.withdrawn and self.answer and self.answer.code == "rejected":
            return WITHDRAWN
        if self.answer or not (self.task is None or self.state in CLOSED):
            return self.answer
        if self.task is None:
            message = "The record of this call has been deleted. It may have run, and it is not run again."
            return Result(status="error", code="deleted", message=message)
        if self.ended:
            return self.ended.model_copy(update={"message": "Its session ended before its result could be passed on."})
        if self.sent == "landed":
            return Result(status="ok", message="The call went through, but its session ended before it had a result.")
        if self.sent:
            message = "The call was sent, and its session ended before it was known whether it went through."
            return Result(status="error", code="unknown_outcome", message=message, suggestion="Tell your user.")
        why = f"failed: {self.reason}" if self.state == "failed" else "was ended first."
        return Result(status="not_run", code="session_ended", message=f"Not run: its session {why}")

    @property
    def missed_its_session(self) -> bool:
        """Whether its session went idle at the very moment at which it came, and its caller has been told nothing."""
        return self.step is None and self.state == "completed" and not (self.held or self.withdrawn)

    @property
    def prompt(self) -> Prompt | None:
        return None if self.result else _prompt(self._waits[1])

    @property
    def _waits(self) -> tuple[WaitsFor, Item | None]:
        return min(map(_wait, self.items), key=lambda wait: [*_WHY].index(wait[0]), default=("tool", None))

    def for_caller(self, *, repeat: bool = False) -> GatewayCall:
        about = {"id": self.id, "task": self.task_id, "tool": self.tool, "created_at": self.created_at}
        about["updated_at"] = max(self.created_at, self.updated_at or self.created_at)
        if result := self.result:
            told = {name: value for name, value in result if name in GatewayCall.model_fields}
            withdrawn = self.withdrawn and result.status == "not_run"
            return GatewayCall(**about, **told, repeat=repeat and self.sent is not None, withdrawn=withdrawn)
        (waits_for, item), asks = self._waits, self.prompt
        message = _NO_WORKER if waits_for == "tool" and self.step is None else _WHY[waits_for]
        message += f" They can do that at {item.link}" if isinstance(item, ConsentRequest) else ""
        if asks and self.screened:
            asks = Prompt(id=asks.id, kind=asks.kind, text=None, withheld=True)
        return GatewayCall(**about, status="pending", message=message, waits_for=waits_for, asks=asks)


def _wait(item: Item) -> tuple[WaitsFor, Item | None]:
    match item:
        case Approval():
            return "confirmation" if item.ballot.awaits_user else "approval", item
        case Question():
            return "answer", item
        case ConsentRequest():
            return "consent", item
        case UnknownOutcome():
            return "outcome", item
        case Outage() | Handover(outage=str()):
            return "service", item
    return "staff" if isinstance(item, Handover) else "tool", item


def _prompt(item: Item | None) -> Prompt | None:
    if isinstance(item, Approval) and item.ballot.awaits_user:
        arguments = merged(item.arguments, item.defaults)
        return Prompt(id=item.id, kind="confirmation", text=item.impact, arguments=arguments)
    return Prompt(id=item.id, kind="question", text=item.text) if isinstance(item, Question) else None
