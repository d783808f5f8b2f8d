"""What the workflow and its activities say to each other. All of it is in histories, so it may only be added to."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import Field
from temporalio.api.common.v1 import Payload
from temporalio.contrib.pydantic import PydanticJSONPlainPayloadConverter
from temporalio.converter import BinaryNullPayloadConverter, CompositePayloadConverter, DataConverter

from stewardry.config.validation import read
from stewardry.errors import InvalidInput
from stewardry.items import Approval, Decision, Item, Remark
from stewardry.records.checkpoints import Checked, Checking
from stewardry.records.events import MessageReceived, Replied, WorkflowEvent
from stewardry.records.outages import PassingFault, Retry
from stewardry.records.signals import Grant, Resolve
from stewardry.records.tasks import TaskInput, Terms, Usage, ensure_small
from stewardry.records.tenants import Tenant, is_tenant, tenant_in
from stewardry.records.values import (
    Duration,
    Json,
    JsonObject,
    Record,
    clean,
    cut,
    digest,
    is_falsy,
    is_none,
    read_json,
)

WORKFLOW = "AgentTask"
PLAN, ACT, REVIEW, RECORD, DOUBTS, GRANT = "plan", "act", "review", "record", "doubts", "grant"
WRAP_UP, VERIFY, UNSEEN, ACKNOWLEDGE, UNSENT = "wrap_up", "verify", "unseen", "acknowledge", "unsent"
EXPIRY, ABANDON, SERVE = "expiry", "abandon", "serve"
RESULT = "result"
"""The activity by which someone else's workflow waits for a task that it did not start."""
WAKE = "wake"
"""The signal that has a task look in the journal for events and decisions. It carries nothing."""
CALL = "_call"
"""The signal that tells a gateway's session of a call in the journal. It carries only the call's id."""
DETACH, CANCEL_DETACHED, DETACHED_ENDS = BETWEEN_TASKS = ("_detach", "_cancel_detached", "_detached_ends")
"""The signals between a parent that continues as new and a sub-task that outlives its run."""
PARENT = "stewardry_parent"
"""A key of a sub-task's memo."""
PREFERRED_QUEUE = "stewardry_preferred_queue"
"""A key of the workflow's memo."""
DELIVERY = "_delivery"
"""A key that any signal's payload may have. Of those with the same value, one run takes only the first."""
REFUSED = "Refused"
"""The type of the failure with which an Update is refused."""
BUSY = "Busy"
"""The type of the failure with which a worker gives back an activity that it has no slot for."""

Retrying = Annotated[Retry | None, Field(exclude_if=is_none)]
Fault = Annotated[PassingFault | None, Field(exclude_if=is_none)]
"""Set if the item that an activity returns is to be opened only once this has lasted."""


class PlanRequest(Checking):
    task: UUID
    agent: str = ""
    tenant: Tenant = None
    """These two say whose slot it takes, and nothing more."""
    retry: Retrying = None
    after: int
    """The last step that the workflow knows of. The journal is ahead of it after a retry or a reset."""
    may_run_ahead: bool = False
    """Nothing waits for the end of this step, so an agent with `dispatch: local` may take more than one."""


class CallRef(Record):
    step: int
    position: int
    digest: str
    writes: bool
    approval: Approval | None = None
    task_queue: str | None = None
    delegates: bool = Field(default=False, exclude_if=is_falsy)
    """It starts a sub-agent, which may write."""
    wait: Item | None = Field(default=None, exclude_if=is_none)
    """What the call waits on, if `plan` has already tried it."""


class Run(Record):
    kind: Literal["run"] = "run"
    calls: list[CallRef]
    in_order: bool = False
    """The verdict on one of them may depend on those before it."""
    attentive: bool = False
    """While one of them waits for approval, a message is answered."""


class Wait(Record):
    kind: Literal["wait"] = "wait"
    item: Item


class Complete(Record):
    kind: Literal["complete"] = "complete"
    output: Json


class Fail(Record):
    kind: Literal["fail"] = "fail"
    reason: str


class Deadline(Record):
    warn_at: datetime
    at: datetime


Local = Annotated[tuple[str, ...], Field(exclude_if=is_falsy)]
"""The activities to run as local ones. Only a worker of format 1 names any."""


class Plan(Checked):
    step: int
    reply: str | None = None
    deadline: Deadline | None = None
    wraps_up: Literal["end", "turns"] | None = None
    """When `wrap_up` has something to do: at the task's end, or after each turn too."""
    local: Local = ()
    ran_ahead: bool = Field(default=False, exclude_if=is_falsy)
    """The step was begun without the workflow, which may have had a pause or a message that was not stored yet."""
    fault: Fault = None
    next: Annotated[Run | Wait | Complete | Fail, Field(discriminator="kind")]


class ServeRequest(PlanRequest):
    """As a plan, for one call to a gateway."""

    call: str | None
    """Its id. None asks which calls are unfinished."""


class Served(Checked):
    step: int = 0
    idle_timeout: Duration | None = None
    unfinished: tuple[str, ...] = Field(default=(), exclude_if=is_falsy)
    fault: Fault = None
    next: Annotated[Run | Wait | Fail, Field(discriminator="kind")] | None = None
    """What must be done before `serve` is run again. None: the caller has their answer."""


class WrapUpRequest(Record):
    task: UUID
    agent: str = ""
    tenant: Tenant = None
    ending: str | None
    """How the task is ending. None after a turn of a conversation."""


class ActRequest(Checking):
    task: UUID
    agent: str = ""
    tenant: Tenant = None
    writes: bool = False
    """These three say whose slot it takes, and nothing more."""
    retry: Retrying = None
    step: int
    position: int
    digest: str
    resumed: bool = False
    """A person has already been handed this call's trouble, so if it recurs the model is told instead."""
    overtaken: bool = Field(default=False, exclude_if=is_falsy)
    """With local dispatch, a message has come that the model may not have read when it planned this."""


class Acted(Checked):
    wait: Item | None = None
    """What must be answered before `act` is run again. None: the call has its result."""
    decided: dict[str, Decision] = Field(default_factory=dict, exclude_if=is_falsy)
    """The items that the call has closed."""
    fault: Fault = None


class ReviewRequest(Record):
    """An approver's edit, to be validated and gated like the model's own call."""

    task: UUID
    step: int
    position: int
    arguments: JsonObject
    approval: str | None = None
    """The id of the approval that is being edited."""


class Reviewed(Record):
    arguments: JsonObject | None = None
    refusal: str | None = None
    approval: Approval | None = None
    """What the edited call needs. None if the gate would run it unasked."""


class GrantRequest(Record):
    task: UUID
    grant: Grant


class VerifyRequest(Record):
    """Whether a decision may be taken: either the task demands no signatures, or this one has its own."""

    task: UUID
    run: str
    delivery: str
    signal: str
    digest: str


class UnseenRequest(Record):
    """Whether an item has had more messages than the sender of an answer was shown."""

    task: UUID
    item: str
    seen: int


class ExpiryRequest(Record):
    """When the time is up for the sub-task that an item of this task waits for."""

    task: UUID
    item: str


class AbandonRequest(Record):
    """A task is ending, and servers may still be at work on its calls."""

    task: UUID


class Expiry(Record):
    at: datetime | None


class AcknowledgeRequest(Record):
    """A `resolve` of an item that the workflow does not hold, which may be about a write that landed twice."""

    task: UUID
    answer: Resolve


class Opening(Record):
    """What a task's row is made from. For malformed input, as much as could be read."""

    id: str
    agent: str
    goal: str
    user: JsonObject | None = None
    terms: Terms = Terms()

    @classmethod
    def of(cls, task_id: str, task_input: TaskInput) -> "Opening":
        """Raises `InvalidInput` if the id names one tenant, and the input another."""
        named = tenant_in(task_id)
        if named and task_input.tenant not in (None, named):
            raise InvalidInput(f"The task's id names the tenant {named}, and its input the tenant {task_input.tenant}.")
        terms = Terms(**task_input.model_dump(include=set(Terms.model_fields)) | ({"tenant": named} if named else {}))
        return cls(id=task_id, agent=task_input.agent, goal=task_input.goal, user=task_input.user, terms=terms)

    @classmethod
    def read(cls, task_id: str, inputs: Sequence[Any]) -> tuple["Opening", str | None]:
        """Make an opening from a workflow's arguments. Also returns what is wrong with them, if anything."""
        raw_input = inputs[0] if len(inputs) == 1 else list(inputs) or None
        try:
            ensure_small(raw_input, "The task's input")
            return cls.of(clean(task_id), read(TaskInput, raw_input, "The task's input")), None
        except InvalidInput as error:
            fields = raw_input if isinstance(raw_input, dict) else {}
            texts = map(fields.get, ("agent", "goal"))
            agent, goal = (cut(clean(text), 200) if isinstance(text, str) else "" for text in texts)
            tenants = {*filter(is_tenant, [tenant_in(task_id), fields.get("tenant")])}
            terms = Terms(tenant=tenants.pop() if len(tenants) == 1 else None)
            return cls(id=clean(task_id), agent=agent, goal=goal, terms=terms), cut(str(error), 2000)


class ResultRequest(Record):
    id: str
    input: TaskInput


class Batch(Checking):
    """Events of the workflow, stored together and once."""

    id: UUID
    task: UUID
    opening: Opening | None = None
    events: list[Annotated[WorkflowEvent, Field(discriminator="type")]]
    pending: list[Item] | None = None
    """The items that are open after these events. None: more events follow at once."""
    collect: bool = False
    """Also take in the events from triggers that wait for the task."""
    place: tuple[str, int] | None = None
    """The run that tells this, and how long its history was."""


class Remarks(Record):
    """The messages on an item."""

    messages: tuple[Remark, ...]
    message_count: int


class Refusal(Record):
    """Why the journal has not taken a message or a reply."""

    type: str
    """The name of the error's class, which is also the type of the Update's failure."""
    reason: str

    @staticmethod
    def key(event: MessageReceived | Replied) -> str:
        return digest(event.id, event.text, *getattr(event, "attachment_ids", ()))


class Recorded(Checked):
    usage: Usage
    goal_met: bool | None = None
    standing: dict[str, Decision]
    """Decisions that the journal already held for items in the batch, as it does after a reset."""
    stirred: bool = False
    """The model has yet to read an event that was collected."""
    reopened: dict[str, Item | None] = Field(default_factory=dict, exclude_if=is_falsy)
    """What the batch closed without the signature that it takes, and so is open still. None if it never was."""
    remarks: dict[str, Remarks] = Field(default_factory=dict, exclude_if=is_falsy)
    """Of the open items for which the journal counts other messages than the workflow does."""
    refused: dict[str, Refusal] = Field(default_factory=dict, exclude_if=is_falsy)
    """Each under its `Refusal.key`."""
    local: Local = ()


class _JsonConverter(PydanticJSONPlainPayloadConverter):
    def from_payload(self, payload: Payload, type_hint: type | None = None) -> Any:
        # Input from outside is validated by the workflow, which can say what is wrong. Pydantic's parser would refuse
        # some of it here (half an emoji), and a workflow whose input cannot be decoded is stuck for good.
        return read_json(payload.data) if type_hint in (None, Any) else super().from_payload(payload, type_hint)


class _PayloadConverter(CompositePayloadConverter):
    def __init__(self) -> None:
        super().__init__(BinaryNullPayloadConverter(), _JsonConverter())


DATA_CONVERTER = DataConverter(payload_converter_class=_PayloadConverter)
