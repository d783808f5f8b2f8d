"""A task: its input, its state and its result."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal
from uuid import UUID, uuid5

from pydantic import AfterValidator, BaseModel, Field, ValidationError
from pydantic_core import to_json
from typing_extensions import TypeVar

from stewardry.config.field_types import Count, Name
from stewardry.config.validation import ConfigModel, problems
from stewardry.errors import InvalidInput, TaskNotCompleted
from stewardry.items import Item
from stewardry.records.steps import Allowance
from stewardry.records.values import Json, JsonObject, Record, as_text, format_duration, read_duration

State = Literal["created", "running", "waiting_input", "waiting_approval", "paused", "failed", "completed", "cancelled"]
CLOSED: tuple[State, ...] = ("failed", "completed", "cancelled")

MAX_TEXT = 100_000
"""Characters in a goal, a message, or any JSON that a person sends. All of these go into Temporal's history."""

MAX_ID = 1000
"""Characters in a task's id."""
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


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text


Bounded = AfterValidator(_within_limit)
NotBlank = AfterValidator(_not_blank)
_UNLESS_NONE = Field(exclude_if=lambda value: value is None)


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

    @property
    def inherited(self) -> "Terms":
        """Those that a sub-task or an undo has too."""
        return Terms(input=self.input)

    def due(self, started: datetime) -> datetime | None:
        return due(self.deadline, started) if self.deadline else None


class TaskInput(Terms):
    """The workflow's input."""

    agent: Name
    goal: Annotated[str, NotBlank, Bounded]
    user: Annotated[JsonObject, Bounded] | None = None
    """Whom the task is for. Tools and rules are told; the model is not."""


class Starter(Record):
    name: str
    attends: bool
    """They are the task's user, and will answer its questions themselves."""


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
    cost: float = 0.0
    """Of the steps whose model has a known price."""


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


class Task(Status):
    """A task as Postgres holds it."""

    id: str
    key: UUID
    agent: str
    version: str | None
    goal: str
    user: JsonObject | None
    terms: Terms = Terms()
    phase: str | None = None
    """None until the task has left its first phase."""
    taint: str | None = None
    """Where the task first read untrusted text."""
    parent: str | None = None
    """The id of the task that called this one as a sub-agent."""
    started_by: str | None = None
    """Who started it through the cockpit."""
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


class Search(Record):
    """The filters for a list of tasks."""

    state: State | None = None
    agent: str | None = None
    user: str | None = None
    """The id of the tasks' user."""
    text: str | None = None
    """Part of the id, the user or the goal, in any case."""
    rating: bool | None = None
    origin: Provenance = "production"
    for_requester: bool = False
    """Without sub-tasks, undos, and the tasks of agents that are closed to requesters."""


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
    goal_met: bool | None = Field(default=None, exclude_if=lambda met: met is None)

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
    opened_at: datetime
    item: Item
    others: int = Field(default=0, exclude_if=lambda others: not others)
    """How many more of the agent's tasks are handed over for the same outage. This entry stands for them."""
    events: list[str] = Field(default_factory=list, exclude_if=lambda events: not events)
    """In the cockpit's inbox: what webhooks have told the task since the item was opened."""
