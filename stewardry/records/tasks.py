"""A task: its input, its state and its result."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal
from uuid import UUID, uuid4, uuid5

from pydantic import AfterValidator, BaseModel, Field, ValidationError, model_validator
from pydantic_core import to_json
from typing_extensions import TypeVar

from stewardry.config.field_types import Count, Name
from stewardry.config.validation import ConfigModel, problems
from stewardry.errors import InvalidInput, TaskNotCompleted
from stewardry.items import Item
from stewardry.records.attachments import Attachments, UploadIds
from stewardry.records.costs import with_known_cost
from stewardry.records.steps import Allowance
from stewardry.records.tenants import Tenant, full_id, tenant_in
from stewardry.records.values import (
    Json,
    JsonObject,
    Record,
    as_text,
    format_duration,
    is_falsy,
    is_none,
    read_duration,
)

State = Literal["created", "running", "waiting_input", "waiting_approval", "paused", "failed", "completed", "cancelled"]
CLOSED: tuple[State, ...] = ("failed", "completed", "cancelled")

MAX_TEXT = 100_000
"""Characters in a goal, a message, or any JSON that a person sends. All of these go into Temporal's history."""

MAX_ID = 1000
"""Characters in a task's id, and the bytes that Temporal allows it."""
SCHEDULED = "cron-"
"""How the id of a task that a schedule started begins."""

_NAMESPACE = UUID("6f0f5b0e-1c1d-4d0b-9a55-3c0de57e3a2d")


def _within_limit(value: Json) -> Json:
    if (size := len(as_text(value))) > MAX_TEXT:
        raise ValueError(f"has {size:,} characters, and the limit is {MAX_TEXT:,}")
    return value


def ensure_small(payload: Json, what: str) -> None:
    """Raise `InvalidInput` for a payload that is too large to be valid, without looking at each of its values.

    Checking a million of them one by one would outlast the time that Temporal gives a workflow to answer.
    """
    parts = [*payload, *payload.values()] if isinstance(payload, dict) else [payload]
    if len(parts) > 2000 or sum(len(as_text(part)) for part in parts if not isinstance(part, str)) > 4 * MAX_TEXT:
        raise InvalidInput(f"{what} is too large: the limit for any JSON in it is {MAX_TEXT:,} characters.")


def valid_id(task_id: object) -> str:
    if not (isinstance(task_id, str) and task_id.strip() and task_id.isprintable() and len(task_id) <= MAX_ID):
        raise InvalidInput(
            f"A task's id should be a string of 1 to {MAX_ID:,} printable characters, not {task_id!r:.200}."
        )
    return task_id


def new_id(tenant: str | None, chosen: object = None) -> str:
    """The id of a task that is to be started: the one that was chosen, or a random one. Raises `InvalidInput`."""
    task_id = full_id(tenant, f"task-{uuid4().hex[:12]}" if chosen is None else valid_id(chosen))
    if tenant is None and (named := tenant_in(task_id)):
        raise InvalidInput(f"Ids that begin with tenant~{named}~ are for tasks that are started with that tenant.")
    if tenant is not None and (size := len(task_id.encode())) > MAX_ID:
        raise InvalidInput(f"With tenant~{tenant}~ before it, the id has {size:,} bytes, and the limit is {MAX_ID:,}.")
    return task_id


def fitted_id(start: str, end: str) -> str:
    """An id that is made from another's, with as much of `start` as leaves room for `end`."""
    return start.encode()[: MAX_ID - len(end.encode())].decode(errors="ignore") + end


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text


Bounded = AfterValidator(_within_limit)
NotBlank = AfterValidator(_not_blank)
_UNLESS_NONE = Field(exclude_if=is_none)


def read_moment(text: str) -> str:
    """Normalise a duration or a time to the form that `due` reads. Raises `ValueError`."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment and moment.tzinfo and 2000 < moment.year < 9000:
        return moment.isoformat()
    try:
        return format_duration(read_duration(text))
    except ValueError:
        raise ValueError(
            f"should be a duration such as 4h, or a time with its zone such as 2030-01-31T17:00:00Z, not {text!r:.60}"
        ) from None


def due(moment: str, now: datetime) -> datetime:
    return datetime.fromisoformat(moment) if "T" in moment else now + read_duration(moment)


class Terms(ConfigModel):
    """What a task may be started with, beyond its agent, goal and user."""

    deadline: Annotated[str, AfterValidator(read_moment)] | None = None
    """A duration from the start, or a time. Like `expected_tokens`, it replaces the agent's."""
    expected_tokens: Count | None = None
    undoes: Annotated[str, Field(min_length=1, max_length=MAX_ID)] | None = None
    """The id of an ended task. No model is asked: this task runs the compensations of that one's writes."""
    matter: Name | None = None
    """While the task is open, it gets the events whose key is this."""
    input: Annotated[Annotated[JsonObject, Bounded] | None, _UNLESS_NONE] = None
    """Data for the model, rules and tools. A sub-task and an undo have their task's, for rules and tools alone."""
    instructions: Annotated[Annotated[str, NotBlank, Bounded] | None, _UNLESS_NONE] = None
    """Added to the agent's."""
    attachments: UploadIds = None
    """The ids of the uploads that come with the goal."""
    tenant: Tenant = None
    """The customer or team that it belongs to."""
    session: Annotated[Literal[True] | None, _UNLESS_NONE] = None
    """It is a gateway's session. No model is asked: its calls come from outside."""

    @property
    def inherited(self) -> "Terms":
        """Those that a sub-task or an undo has too."""
        return Terms(input=self.input, tenant=self.tenant)

    def due(self, started: datetime) -> datetime | None:
        return due(self.deadline, started) if self.deadline else None


class TaskInput(Terms):
    """The workflow's input."""

    agent: Name
    goal: Annotated[str, NotBlank, Bounded]
    user: Annotated[JsonObject, Bounded] | None = None
    """Whom the task is for. Tools and rules are told; the model is not."""


def takes_no_goal(gateway: str) -> str:
    """Why a gateway's task does not start, unless it is a session."""
    return f"{gateway} is a gateway, which has no model to take a goal. Call its tools at /mcp/{gateway}."


def asks_no_model(session: str, lacking: str) -> str:
    """Why something cannot be had of a gateway's session."""
    return f"{session} is a gateway's session, which asks no model, so no {lacking}."


class Starter(Record):
    name: str
    attends: bool
    """They are the task's user, and will answer its questions themselves."""


def user_id(user: JsonObject | None) -> str | None:
    """The id of a task's user, as text."""
    return as_text(user["id"]) if user and user.get("id") is not None else None


def task_key(task_id: str, first_run_id: str) -> UUID:
    """Return the key that a task's rows are stored under.

    It outlives continue-as-new and reset, and differs when an id is reused.
    """
    return uuid5(_NAMESPACE, f"{first_run_id}/{task_id}")


class Ancestor(Record):
    """A task above a sub-task, as it stood when it called its sub-agent."""

    key: UUID
    id: str
    agent: str
    version: str
    phase: str | None
    allowance: Allowance
    binds: bool
    """Its policy holds for the sub-task, as there is no delegate in between."""


class Usage(Record):
    steps: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    """Of the requests whose model has a known price. None, and never 0, if there are others and these cost nothing."""
    unpriced_requests: int = Field(default=0, exclude_if=is_falsy)
    """Requests whose cost is not known, and is not in `cost`."""

    @model_validator(mode="before")
    @classmethod
    def _unknown_is_none(cls, data: object) -> object:
        return with_known_cost(data)


class Status(Record):
    """The answer to the `status` query."""

    state: State
    reason: str | None = None
    step: int = 0
    reply: str | None = None
    pending: list[Item] = Field(default_factory=list)


Provenance = Literal["production", "fork", "import"]


class Origin(Record):
    """Where a fork or an import comes from. Such a task is only a record: none of its writes was sent from here."""

    kind: Literal["fork", "import"]
    source: str
    """The id of the task that was forked, or the digest of the line that was imported."""
    at: int | None = None
    """A fork's first step of its own."""
    case: str | None = None
    reward: float | None = None
    """Imports with the same `case` are trials of it. One with a reward of 1 has passed."""
    instructions: str | None = None


class StopRequest(Record):
    """A pause or a cancel that has yet to take effect."""

    action: Literal["pause", "cancel"]
    by: str | None = None
    note: str | None = None


class UndoSummary(Record):
    """A task that undoes another, as that one shows it."""

    task: str
    state: State
    by: str | None
    undone: int
    """How many of its compensations have landed."""


class Task(Status):
    """A task as Postgres holds it."""

    id: str
    key: UUID
    agent: str
    version: str | None
    goal: str
    user: JsonObject | None
    tenant: Tenant = None
    terms: Terms = Terms()
    attachments: Attachments = ()
    """The files that came with the goal."""
    phase: str | None = None
    """None until the task has left its first phase."""
    taint: str | None = None
    """Where the task first read untrusted text."""
    parent: str | None = None
    """The id of the task that called this one as a sub-agent."""
    started_by: str | None = None
    """Who started it through the cockpit, or who started an undo."""
    requested: Annotated[StopRequest | None, _UNLESS_NONE] = None
    undos: list[UndoSummary] = Field(default_factory=list, exclude_if=is_falsy)
    """The oldest first."""
    rating: bool | None = None
    """The latest thumbs up or down."""
    origin: Origin | None = None
    pruned: bool = False
    """Of its trajectory, only its writes are left."""
    output: Json
    goal_met: bool | None = None
    """A model's judgement by the agent's `success` criteria. None if there was none."""
    usage: Usage
    created_at: datetime
    updated_at: datetime

    @property
    def closed(self) -> bool:
        return self.state in CLOSED

    def result(self) -> "TaskResult":
        """The result of a task whose workflow has ended. Raises `TaskNotCompleted`."""
        if self.state != "completed":
            ending = self.state if self.closed else "terminated in Temporal"
            raise TaskNotCompleted(f"{self.id} is {ending}" + (f": {self.reason}" if self.reason else "."))
        return TaskResult(output=self.output, usage=self.usage, goal_met=self.goal_met)


class Pulse(Record):
    """What tells a stream that it has something to send."""

    events: int
    """How many events the task and its sub-tasks have."""
    draft: str
    """As much of a reply as the model has written."""


Output = TypeVar("Output", default=Any)


class TaskResult(Record, Generic[Output]):
    """The workflow's result."""

    state: Literal["completed"] = "completed"
    output: Output
    usage: Usage
    goal_met: bool | None = Field(default=None, exclude_if=is_none)

    def parsed(self, output: type[BaseModel] | None) -> "TaskResult":
        """The same, with the output as an instance of a class, if one is given. Raises `InvalidInput`."""
        try:
            return self.model_copy(
                update={"output": output.model_validate_json(to_json(self.output))} if output else {}
            )
        except ValidationError as error:
            raise InvalidInput(f"The output is no {error.title}: {'; '.join(problems(error))}") from None


class InboxEntry(Record):
    """An open item, and the task that it belongs to."""

    task: str
    agent: str
    goal: str
    user: JsonObject | None = None
    tenant: Tenant = None
    session: bool = Field(default=False, exclude_if=is_falsy)
    """The task is a gateway's session."""
    opened_at: datetime
    item: Item
    others: int = Field(default=0, exclude_if=is_falsy)
    """How many more of the agent's tasks are handed over for the same outage. This entry stands for them."""
    events: list[str] = Field(default_factory=list, exclude_if=is_falsy)
    """In the cockpit's inbox: what webhooks have told the task since the item was opened."""
    attachments: Attachments = ()
    """The task's latest 20 files, people's before tools'."""
