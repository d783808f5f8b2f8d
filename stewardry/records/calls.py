"""A call to a tool: the verdict on it, the attempts to send it, and its result."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Literal
from uuid import UUID, uuid5

from pydantic import Field, SerializerFunctionWrapHandler, field_serializer

from stewardry.config.policy import ApprovalSettings
from stewardry.items import UnknownOutcome, item_id
from stewardry.records.attachments import Attachment
from stewardry.records.ballots import Needs
from stewardry.records.continuations import Continuation
from stewardry.records.values import Json, JsonObject, Record, Traceback, as_text, cut, digest, is_falsy, is_none

SEND_WINDOW = timedelta(seconds=5)
"""A write is sent within this time of its claim, or never. It is shorter than the wait before a retry starts."""
MAX_ARGUMENTS = 200_000
"""Bytes, for a call or for all those of one reply. What waits passes through Temporal, which takes 2 MB at once."""
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,199})(\.\d{1,200})?([eE][-+]?\d{1,3})?", re.ASCII)


class Verdict(Record):
    action: Literal["allow", "confirm", "ask", "shadow", "deny", "handover"]
    rule: str
    """What gave this verdict, in words."""
    checks: tuple[str, ...] = ()
    """The same, as keys of the agent file, such as `rules[2]` or `grounded`."""
    hint: str | None = None
    """What the model can do about a denial."""
    needs: Needs | None = None
    terms: ApprovalSettings | None = None
    """For `confirm` and `ask`: who must agree, and how long they have."""

    @property
    def asks(self) -> bool:
        return self.action in ("confirm", "ask")


class Result(Record):
    """What the model is told of a call, however it went. Only a suspended call has the status `pending`."""

    status: Literal["ok", "error", "not_run", "pending"]
    data: Json = None
    code: str | None = None
    message: str | None = None
    suggestion: str | None = None
    fetched_at: datetime | None = None
    as_of: datetime | None = None
    """When the data was true, if that is earlier than when it was fetched."""
    cached: bool = False
    fault: Literal["tool", "model"] | None = None
    """Who caused the error. It is only recorded, and the model is not told."""
    resolved: bool = Field(default=False, exclude_if=is_falsy)
    """It answers an unknown outcome, which is when statistics counted the call."""
    needs_person: bool = False
    """The tool said that only a person can put this error right."""
    untrusted: bool = False
    """It taints its task, whatever its call's tool is: it is a tainted sub-agent's answer, say, or unsealed text."""
    to_seal: bool = Field(default=False, exclude_if=is_falsy)
    """It comes from a tool that has `sealed` by a way that its paths do not fit, so all of it is to be sealed."""
    attachments: tuple[Attachment, ...] = ()
    links: tuple[str, ...] = Field(default=(), exclude_if=is_falsy)
    """The resources of the tool's server that the model may read."""
    added_field: str | None = Field(default=None, exclude_if=is_none)
    """The field of `data` that has what an MCP server said beside its structured content."""
    continuation: Continuation | None = Field(default=None, exclude_if=is_none)
    """How a pending call goes on, unless that is by a callback."""

    @field_serializer("attachments", mode="wrap")
    def _for_format_1(self, attachments: tuple[Attachment, ...], dump: SerializerFunctionWrapHandler) -> Json:
        """Workers of format 1, which may run beside this one, cannot read an attachment that has no `base64`."""
        return [attachment | {"base64": attachment.get("base64", "")} for attachment in dump(attachments)]

    @classmethod
    def unavailable(cls, message: str, suggestion: str | None = None) -> "Result":
        """The error for a tool that gave no usable answer."""
        return cls(status="error", code="unavailable", fault="tool", message=message, suggestion=suggestion)

    def shortened(self, limit: int) -> "Result":
        """The result with no links or contents of files, and with its data cut to `limit` characters, visibly."""
        text, references = as_text(self.data), tuple(attachment.reference for attachment in self.attachments)
        data = self.data if len(text) <= limit else cut(text, limit)
        return self.model_copy(update={"data": data, "attachments": references, "links": ()})

    @property
    def digest(self) -> str:
        """A hash that is the same for two results that differ only in when they were fetched."""
        return digest(self.status, self.data, self.code, self.message)


class Call(Record):
    step: int
    position: int
    id: str
    """Pairs the call with its result in prompts. It is never a key."""
    tool: str
    arguments: JsonObject
    """After validation, and before any edit by an approver."""
    with_handles: JsonObject = Field(default_factory=dict, exclude_if=is_falsy)
    """The arguments as the model wrote them, if any holds a handle. A model is shown these in place of `arguments`."""
    unmasked: tuple[str, ...] = Field(default=(), exclude_if=is_falsy)
    """The arguments in which a mask's placeholder has been filled in."""
    reason: str | None = None
    writes: bool = False
    verdict: Verdict
    """The latest verdict. A call is judged when it is planned, and again just before it runs."""
    undoes: str | None = None
    """The idempotency key of the write that it compensates."""
    meanwhile: bool = False
    """It was made while a call of an earlier step waited for approval."""
    phase: str | None = Field(default=None, exclude_if=is_falsy)
    facts: JsonObject = Field(default_factory=dict, exclude_if=is_falsy)
    """In a gateway's session, the phase and the facts with no key when it came, which later calls may change."""
    result: Result | None = None
    accepted: Result | None = None
    """The tool's answer that the result will come by a callback."""

    @property
    def digest(self) -> str:
        return digest(self.tool, self.arguments)

    def approval_id(self, task: UUID) -> str:
        return item_id(task, "approval", self.step, self.position, self.digest)


def idempotency_key(task: UUID, step: int, position: int) -> str:
    return str(uuid5(task, f"{step}/{position}"))


def sameness(tool: str, arguments: JsonObject) -> str:
    """A digest that two writes share if they differ only in how numbers are spelt, or in fields that are null."""
    return digest(tool, _normalized(arguments))


def _normalized(value: Json) -> Json:
    match value:
        case dict():
            return {name: _normalized(item) for name, item in value.items() if item is not None}
        case list():
            return [_normalized(item) for item in value]
        case str() | int() | float() if _NUMBER.fullmatch(str(value)):
            return str(Fraction(str(value)))
    return value


Basis = Literal["first", "key", "check", "person"]
"""Why a write may be sent: none was sent before, the tool honours the key, or a check or a person found none."""

SHOWN_IN_EVENT = 4000
"""Characters of a result that its event repeats. The journal has all of it."""

Outcome = Literal["landed", "accepted", "refused", "reported", "unsent", "unknown"]
"""`accepted` waits for its callback. `refused` and `unsent` prove that nothing changed. `reported` is an MCP error,
or a server's question, which do not."""


class Settlement(Record):
    """How one attempt to run a call ended."""

    outcome: Outcome
    result: Result
    resend_refused: bool = False
    """The tool refused it, but it was a resend, so the outcome is unknown."""
    retry_after: float | None = None
    passing: bool = False
    """It gave no result, for a reason that is likely to pass."""
    outlasted: bool = Field(default=False, exclude_if=is_falsy)
    """It reported progress for longer than `settles_within`, which therefore does not hold for it."""
    abandoned: bool = Field(default=False, exclude_if=is_falsy)
    traceback: Traceback = None
    stopped: bool = False
    """Never set. It is stored for workers of format 1, which may run beside this one.

    Such a worker resends an attempt unless this field is there and false.
    """


class Attempt(Record):
    """A row of the ledger. It is stored before the write is sent."""

    step: int
    position: int
    number: int
    tool: str
    arguments: JsonObject
    """What was sent."""
    basis: Basis
    age: timedelta
    """The time since it was claimed, by Postgres's clock."""
    settlement: Settlement | None = None

    @property
    def landed(self) -> bool:
        """Whether its tool took it, perhaps with the result to follow by a callback."""
        return self.settlement is not None and self.settlement.outcome in ("landed", "accepted")

    @property
    def asks(self) -> Result | None:
        """Its tool's answer, if that was to be called again with more input."""
        result = self.settlement.result if self.settlement and not self.landed else None
        return result if result and result.continuation else None

    @property
    def unknown(self) -> bool:
        return self.settlement is None or self.settlement.outcome == "unknown"

    def unknown_outcome_id(self, task: UUID) -> str:
        # An earlier doubt about the same attempt may have been closed when the server was heard to have taken it on.
        later = ["abandoned"] if self.settlement and self.settlement.abandoned else []
        return item_id(task, "unknown_outcome", self.step, self.position, self.number, *later)

    def unknown_outcome(self, task: UUID, reason: str) -> UnknownOutcome:
        return UnknownOutcome(
            id=self.unknown_outcome_id(task),
            step=self.step,
            tool=self.tool,
            arguments=self.arguments,
            idempotency_key=idempotency_key(task, self.step, self.position),
            reason=reason,
            tool_failed=self.settlement is not None and self.settlement.outcome == "unknown",
        )


class Evidence(Record):
    """A call that succeeded, as a source for the values that the model goes on to use."""

    tool: str
    arguments: JsonObject
    data: Json


class TotalQuery(Record):
    """Which of an agent's writes count together."""

    tools: tuple[str, ...]
    arguments: JsonObject
    """The arguments that the writes must share."""
    optional: JsonObject
    """The arguments that the writes must either share or have left out."""
    summed: tuple[str, ...] = ()
    """The path of the argument that is added up."""
    task: bool = False
    user: str | None = None
    day: bool = False
    within: timedelta | None = None


class EarlierWrite(Record):
    """A write of any task that landed, or may have."""

    idempotency_key: str
    at: datetime
    task: str | None = None
    """None if only its digest is left, and then so are `step` and `arguments`."""
    step: int | None = None
    arguments: JsonObject | None = None
    outcome: str | None = None


class WriteDigest(Record):
    """What business keys and totals need of a write. It holds no argument but the amounts that a total adds up."""

    keys: dict[str, str | None]
    amounts: dict[str, str]
    user: str | None


class Total(Record):
    """The count and the sum of the writes that a `TotalQuery` selects."""

    count: int = 0
    total: Decimal = Decimal()
    last: EarlierWrite | None = None


def doubts(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Return the attempts at one write whose outcome is still in doubt. There are none once one has landed.

    An attempt that was sent because a check or a person found no earlier write clears the attempts before it.
    """
    if any(attempt.landed for attempt in attempts):
        return []
    start = max((index for index, attempt in enumerate(attempts) if attempt.basis in ("check", "person")), default=0)
    return [attempt for attempt in attempts[start:] if attempt.unknown]
