"""The trajectory: everything that happens in a task, as events numbered from 1 with no gaps."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from stewardry.items import Decision, Item
from stewardry.records.attachments import Attachments
from stewardry.records.ballots import Vote
from stewardry.records.calls import Basis, Outcome, Result, Verdict
from stewardry.records.event_fields import CallEventFields, EventFields
from stewardry.records.memory import Recollection
from stewardry.records.tasks import State
from stewardry.records.values import Json, JsonObject, Record, Traceback, is_falsy, is_none


class StateChanged(EventFields):
    type: Literal["state"] = "state"
    state: State
    reason: str | None = None
    output: Json = None


class Planned(EventFields):
    """The model replied. `thought` is its reasoning, or else the text that came with its calls."""

    type: Literal["planned"] = "planned"
    model: str
    text: str | None
    reply: str | None = None
    """What the model said to the user, whose turn it now is."""
    tools: list[str]
    cached_tokens: int = 0
    estimated: bool = False
    """The provider gave no usage, so the tokens are our estimate."""


class ModelFailed(EventFields):
    type: Literal["model_failed"] = "model_failed"
    model: str
    error: str
    cause: Literal["passing", "account", "request", "overflow"] = "passing"


class Charged(EventFields):
    """A request's usage is not known, so it was charged at the most that it can have cost."""

    type: Literal["charged"] = "charged"
    model: str
    why: str


class Called(CallEventFields):
    """The model made a call, and the gate gave its verdict. `thought` is the reason that the model gave."""

    type: Literal["call"] = "call"
    arguments: JsonObject
    with_handles: JsonObject = Field(default_factory=dict, exclude_if=is_falsy)
    """The arguments as the model wrote them, if it passed sealed text on."""
    verdict: Verdict


class Judged(CallEventFields):
    """Just before it was to run, a call got another verdict than the one on record."""

    type: Literal["verdict"] = "verdict"
    verdict: Verdict


class Prechecked(CallEventFields):
    type: Literal["prechecked"] = "prechecked"
    check: str
    held: bool
    detail: str


class Lifted(CallEventFields):
    """A fact was taken from a result. With an `error` it could not be, and any earlier value is forgotten."""

    type: Literal["fact"] = "fact"
    name: str
    key: str | None = None
    value: Json = None
    error: str | None = None
    sealed: bool = Field(default=False, exclude_if=is_falsy)
    """Some of that result is sealed, so the model is not shown the fact."""


class Tainted(EventFields):
    """The task has its first untrusted text."""

    type: Literal["tainted"] = "tainted"
    tool: str
    """The tool that the text came through, or a description of its other source."""


class Marked(CallEventFields):
    """A person said whether a call that was made in shadow was the right one."""

    type: Literal["marked"] = "marked"
    right: bool
    by: str
    note: str | None = None


class Filtered(EventFields):
    type: Literal["filtered"] = "filtered"
    action: Literal["redact", "block", "handover"]
    rule: str


class Cited(Record):
    name: str
    value: Json
    event: int


class StateUpdated(EventFields):
    """A change that the model proposed to its working state, and that the runtime has accepted."""

    type: Literal["state_updated"] = "state_updated"
    phase: str | None = None
    plan: list[str] | None = None
    done: tuple[int, ...] = ()
    facts: tuple[Cited, ...] = ()
    notes: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()
    forget: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()


class Compacted(EventFields):
    """The history had outgrown the ceiling."""

    type: Literal["compacted"] = "compacted"
    archived: int
    """How many steps have now left the prompt."""
    prompt_tokens: int


class Consulted(EventFields):
    """A side request was answered. `Client.aside` returns the exact request for `id`."""

    type: Literal["consulted"] = "consulted"
    id: str
    model: str
    text: str


class Reflected(EventFields):
    type: Literal["reflected"] = "reflected"
    on: Literal["goal", "progress"]
    met: bool
    why: str


class Recalled(EventFields):
    type: Literal["recalled"] = "recalled"
    memories: tuple[Recollection, ...]
    error: str | None = None
    """Why the search went by words alone, though the agent has embeddings."""


class Embedded(EventFields):
    """An endpoint turned texts into vectors, for a recall."""

    type: Literal["embedded"] = "embedded"
    model: str
    texts: int
    estimated: bool = False


class Remembered(EventFields):
    type: Literal["remembered"] = "remembered"
    memories: tuple[Recollection, ...]


class Alert(EventFields):
    """Something is worth a person's look. The task goes on."""

    type: Literal["alert"] = "alert"
    about: Literal["tokens", "deadline", "budget"]
    text: str


class WriteClaimed(CallEventFields):
    """A write is about to be sent."""

    type: Literal["write_claimed"] = "write_claimed"
    arguments: JsonObject
    idempotency_key: str
    basis: Basis
    approvers: list[str]
    undoes: str | None = None


class WriteSettled(CallEventFields):
    type: Literal["write_settled"] = "write_settled"
    outcome: Outcome
    detail: str | None = None
    traceback: Traceback = None


class WriteChecked(CallEventFields):
    """A check tool was asked whether a write landed."""

    type: Literal["write_checked"] = "write_checked"
    check: str
    landed: bool | None
    detail: str | None = None


class ToolFailed(CallEventFields):
    """An attempt failed, and another might succeed."""

    type: Literal["tool_failed"] = "tool_failed"
    error: str
    traceback: Traceback = None


class Observed(CallEventFields):
    type: Literal["result"] = "result"
    result: Result
    sealed: tuple[str, ...] = Field(default=(), exclude_if=is_falsy)
    """The parts of it for which the model got handles."""


class Asked(EventFields):
    type: Literal["asked"] = "asked"
    item: Item


class Voted(EventFields):
    """A vote that was not yet enough."""

    type: Literal["voted"] = "voted"
    id: str
    vote: Vote
    awaits: str


class Chased(EventFields):
    """An approval is still open, so its approvers are reminded, or it is escalated."""

    type: Literal["reminded", "escalated"]
    id: str
    awaits: str


class Granted(EventFields):
    type: Literal["granted"] = "granted"
    id: str
    tool: str
    by: str
    until: datetime
    note: str | None = None


class Decided(EventFields):
    type: Literal["decided"] = "decided"
    id: str
    decision: Decision


class MessageReceived(EventFields):
    type: Literal["message"] = "message"
    id: str
    text: str
    by: str | None = None
    answers: str | None = Field(default=None, exclude_if=is_none)
    """The id of the tool's question that it answers."""
    attachment_ids: tuple[str, ...] = Field(default=(), exclude_if=is_falsy)
    attachments: Attachments = ()
    """The workflow knows only the ids. The journal adds these."""


class Replied(EventFields):
    """Staff answered the user in the agent's place."""

    type: Literal["replied"] = "replied"
    id: str
    text: str
    by: str


class Triggered(EventFields):
    """An event came from a webhook. `text` is what the model is told of it, with any sealed text in place."""

    type: Literal["triggered"] = "triggered"
    trigger: str
    id: str
    key: str | None
    text: str


class Rated(EventFields):
    type: Literal["rated"] = "rated"
    good: bool
    by: str
    correction: str | None = None
    """What the agent should have done or said."""


class Requested(EventFields):
    """Someone told the task to stop or to go on."""

    type: Literal["requested"] = "requested"
    action: Literal["pause", "resume", "finish", "cancel"]
    id: str | None = None
    """The id under which a resume's note is given to the model, so that it is given once."""
    by: str | None = None
    note: str | None = None


class SignalRefused(EventFields):
    type: Literal["refused"] = "refused"
    signal: str
    reason: str
    payload: str


class Upgraded(EventFields):
    """From here on the task runs under another version, which is this event's."""

    type: Literal["upgraded"] = "upgraded"
    before: str


class Unreadable(EventFields):
    """An event that a later release stored, and that this one does not understand."""

    type: Literal["unreadable"] = "unreadable"
    body: JsonObject


WorkflowEvent = (
    StateChanged
    | Asked
    | Voted
    | Chased
    | Granted
    | Alert
    | Decided
    | MessageReceived
    | Replied
    | Requested
    | SignalRefused
)
"""The events that happen in the workflow. The others are stored by the activity in which they happen."""

ModelEvent = Planned | ModelFailed | Charged | Consulted | Embedded

Event = Annotated[
    WorkflowEvent
    | ModelEvent
    | Called
    | Judged
    | Prechecked
    | Lifted
    | Tainted
    | Marked
    | Rated
    | Triggered
    | Filtered
    | StateUpdated
    | Compacted
    | Reflected
    | Recalled
    | Remembered
    | WriteClaimed
    | WriteSettled
    | WriteChecked
    | ToolFailed
    | Observed
    | Upgraded
    | Unreadable,
    Field(discriminator="type"),
]
