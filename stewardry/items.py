"""The items that a task waits on, and the decisions that close them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import Field, TypeAdapter, model_validator

from stewardry.config.policy import ApprovalSettings
from stewardry.records.ballots import Ballot, Vote
from stewardry.records.values import Duration, Json, JsonObject, Record, cut, digest, is_falsy, is_none

Cause = Literal[
    "paused",
    "parent_paused",
    "escalated",
    "halt",
    "daily_cost",
    "tenant_daily_cost",
    "user_daily_cost",
    "daily_unpriced_tokens",
    "tenant_daily_unpriced_tokens",
    "user_daily_unpriced_tokens",
    "limit",
    "deadline",
    "rule",
    "filter",
    "not_approved",
    "model",
    "tool",
    "credential",
    "no_progress",
    "unknown_outcome",
    "restore",
    "worker",
    "other",
]
"""Why a task is handed over. The manual's page on tasks explains each."""
ABOUT_ONE_CALL: tuple[Cause, ...] = ("tool", "credential", "worker")
"""In a gateway's session these hold only their own call, and the others go on."""
_REMARKS_SHOWN = 5


class Remark(Record):
    """A message that came while an item was open."""

    text: str
    by: str | None = None
    trigger: str | None = Field(default=None, exclude_if=is_none)
    """The webhook that it came from, if no person sent it."""

    def __str__(self) -> str:
        sender = f"the trigger {self.trigger}" if self.trigger else self.by
        return f"{sender}: {self.text}" if sender else self.text


class _Item(Record):
    id: str
    step: int
    messages: tuple[Remark, ...] = ()
    """The last few."""
    message_count: int = 0
    """How many there have been. An answer gives this back as `seen`."""

    @model_validator(mode="before")
    @classmethod
    def _count_messages(cls, data: Any) -> Any:
        """An item that was stored without a count has at least the messages that it shows."""
        uncounted = isinstance(data, dict) and "message_count" not in data and data.get("messages")
        return data | {"message_count": len(data["messages"])} if uncounted else data


class Edit(Record):
    """How an approver changed a call."""

    of: str
    """The id of the approval that was edited."""
    by: str
    note: str | None = None
    before: JsonObject
    """The arguments that were replaced."""
    voided: tuple[Vote, ...] = ()
    """The votes that had been cast for those."""


class ArgumentOrigin(Record):
    """Where the value of an argument came from. It is found by comparing text, and is never the model's word."""

    argument: str
    kind: Literal["user", "policy", "result", "nowhere", "untrusted"]
    words: str
    """The same for people, with the tool and the field, as in "only in untrusted text: list_mail.body"."""

    def __str__(self) -> str:
        return f"{self.argument}: {self.words}"


class Approval(_Item):
    """A call that runs, with exactly these arguments, only if a person approves it."""

    kind: Literal["approval"] = "approval"
    position: int
    tool: str
    arguments: JsonObject
    defaults: JsonObject = Field(default_factory=dict)
    """What the tool will use for that which `arguments` leave out, nested as they are. It is shown, and not sent."""
    origins: tuple[ArgumentOrigin, ...] = Field(default=(), exclude_if=is_falsy)
    reason: str | None
    """Why the model wants it, in the model's words."""
    impact: str | None
    rule: str
    """Why a person is asked."""
    terms: ApprovalSettings
    ballot: Ballot = Ballot()
    awaits: str | None = None
    """Who has yet to answer, in words, unless any one person will do."""
    expires_at: datetime | None = None
    remind_at: datetime | None = None
    reminders: int = 0
    edit: Edit | None = None
    """Set if `arguments` are an approver's and not the model's. `reason` is still about the model's."""
    undoes: str | None = Field(default=None, exclude_if=is_none)
    """If the call is a compensation, the idempotency key of its write. Such a call cannot be edited."""


class Question(_Item):
    """The agent waits for a message."""

    kind: Literal["question"] = "question"
    text: str
    idle_timeout: Duration | None = None
    expires_at: datetime | None = None
    """When a conversation completes if nobody has answered."""
    call: str | None = Field(default=None, exclude_if=is_none)
    """If it is a tool that asks, the idempotency key of its call."""
    poll: Duration | None = Field(default=None, exclude_if=is_none)
    """How soon the task looks whether that tool still asks."""


class UnknownOutcome(_Item):
    """A write was sent, and nobody knows whether it landed."""

    kind: Literal["unknown_outcome"] = "unknown_outcome"
    tool: str
    arguments: JsonObject
    idempotency_key: str
    reason: str
    ballot: Ballot | None = None
    """Only someone who could vote on this may have the write sent again."""
    tool_failed: bool = Field(default=False, exclude_if=is_falsy)
    """The doubt comes from the tool's error or silence, and not from a worker's death or the task's end."""
    discrepancy: bool = False
    """The write did not go as its task takes it to have gone. Nothing waits for this, and `resolve` acknowledges it."""


class SpentAccount(Record):
    """A part of an agent's day, such as one user's, that has no room for a task's next request."""

    name: str
    """Its scope, and a digest of whose it is."""
    budget: float
    first: bool
    """This is the first task today that it holds. Staff are neither shown nor told of the others."""


class Handover(_Item):
    """The task cannot go on, or was told not to."""

    kind: Literal["handover"] = "handover"
    cause: Cause
    reason: str
    """The cause in words, for people."""
    next_call: str | None = Field(default=None, exclude_if=is_none)
    """The call that a halt holds back."""
    hold: Literal["halt", "daily_cost", "parent"] | None = None
    """What holds the task from outside. It goes on by itself once that is gone. Any daily budget is `daily_cost`."""
    budget: float | None = None
    """The agent's budget for the day on which it was stopped: in tokens if the cause is a limit on those.

    A tenant's task has none, since it would tell what the others have spent.
    """
    account: SpentAccount | None = Field(default=None, exclude_if=is_none)
    """Set if only a part of that budget is spent."""
    limit: bool = False
    """One of the agent's `limits` is reached."""
    expires_at: datetime | None = None
    """When the day turns."""
    stalled: bool = Field(default=False, exclude_if=is_falsy)
    """The watchdog has opened it, and closes it once the task moves. No answer does."""
    outage: str | None = Field(default=None, exclude_if=is_none)
    """What has been failing for longer than `limits.outage`. The task keeps trying, and goes on once that answers."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, data: Any) -> Any:
        """A handover of format 1 has no `cause` or `next_call`, and tells of them in its other fields."""
        if not isinstance(data, dict) or "cause" in data:
            return data
        reason = str(data.get("reason"))
        signs = {
            "halt": data.get("hold") == "halt",
            "daily_cost": data.get("hold") == "daily_cost",
            "limit": data.get("limit"),
            "worker": data.get("stalled"),
            "paused": reason.startswith("Paused"),
            "escalated": reason.startswith("The agent escalated"),
        }
        next_call = reason.partition(" Its next call is ")[2].removesuffix(".") if signs["halt"] else None
        return data | {"cause": next(filter(signs.get, signs), "other"), "next_call": next_call or None}


class Callback(_Item):
    """A tool has taken a call and will give its result later. The `id` is the call's idempotency key."""

    kind: Literal["callback"] = "callback"
    tool: str
    note: str | None
    completes_within: Duration
    expires_at: datetime | None = None
    """When the task is handed over if the result has not come."""
    poll: Duration | None = Field(default=None, exclude_if=is_none)
    """If the task itself asks for the result, how soon it does."""


class Subtask(_Item):
    """A sub-agent is at work on a call. No person answers this."""

    kind: Literal["subtask"] = "subtask"
    task: str
    """The sub-task's id."""
    agent: str
    goal: str
    user: JsonObject | None
    expires_at: datetime
    """When it is cancelled. Once that time comes, it is put off by as long as a pause from above has held it."""


class Sleep(_Item):
    """The agent has called `wait`. An event or a message ends that early."""

    kind: Literal["sleep"] = "sleep"
    note: str | None
    expires_at: datetime


class Outage(_Item):
    """A model or a tool is failing, and the task tries it again by itself. No person answers this."""

    kind: Literal["outage"] = "outage"
    subject: str
    """What is failing, such as `the model gpt-5`."""
    error: str
    since: datetime
    asks_at: datetime
    """When people are asked, if it lasts."""

    def __str__(self) -> str:
        return f"Waiting for {self.subject}: {self.error}"


class ConsentRequest(_Item):
    """The task needs its user's own OAuth token for a service. Only that user can answer, and no signal does."""

    kind: Literal["consent"] = "consent"
    user: str
    service: str
    """The host of the server or API."""
    scopes: tuple[str, ...]
    link: str
    """Where the user answers. It is no secret, since they must be signed in there."""
    expires_at: datetime

    def __str__(self) -> str:
        return f"{self.user} is asked to connect their account at {self.service}"


Item = Annotated[
    Approval | Question | UnknownOutcome | Handover | Callback | Subtask | Sleep | Outage | ConsentRequest,
    Field(discriminator="kind"),
]


def audience(item: Item) -> Literal["staff", "user"] | None:
    """Who can answer it now. Staff also stand in for a user who is not there, but cannot consent for them."""
    if isinstance(item, Question | ConsentRequest) or (isinstance(item, Approval) and item.ballot.awaits_user):
        return "user"
    if isinstance(item, Handover) and (item.hold == "parent" or (item.account and not item.account.first)):
        return None
    return "staff" if isinstance(item, Approval | UnknownOutcome | Handover) else None


ITEM: TypeAdapter[Item] = TypeAdapter(Item)


def with_remarks(item: Item, remarks: Sequence[Remark]) -> Item:
    """The item after more messages have come."""
    brief = [remark.model_copy(update={"text": cut(remark.text, 300)}) for remark in remarks]
    messages = (*item.messages, *brief)[-_REMARKS_SHOWN:]
    return item.model_copy(update={"messages": messages, "message_count": item.message_count + len(remarks)})


def item_id(task: UUID, *subject: Json) -> str:
    """An id that only this subject in this task has, so that an answer can never be taken for another item's."""
    return digest(str(task), *subject)


class Decision(Record):
    """How an item was closed. The first decision that is stored for an item stands."""

    outcome: Literal[
        "approved",
        "edited",
        "rejected",
        "withdrawn",
        "expired",
        "landed",
        "not_landed",
        "resumed",
        "completed",
        "failed",
        "answered",
        "given",
        "declined",
    ]
    """`edited`: the call as it was edited needs more votes, and has an approval of its own.

    `failed`: a callback brought an error, or a person says that a write did not land and is not to be sent again.
    `answered`: a message closed a question, and its text is the `note`. It is stored only for a tool's question.
    `given`, `declined`: a user's answer to a request for consent. That is `answered` if a message came first.
    """
    by: str | None = None
    note: str | None = None
    arguments: JsonObject | None = None
    """The final arguments, if the approver edited them."""
    result: Json = None
    """What a write that landed returned, according to the person; or what a callback brought."""
    ballot: Ballot | None = None
    """The votes by which a call was approved. `by` cast the last."""

    def __str__(self) -> str:
        return self.outcome.replace("_", " ") + (f" by {self.by}" if self.by else "")
