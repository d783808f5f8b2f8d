"""An event from a webhook, from its acknowledgement until a task has read it."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from stewardry.records.events import Lifted
from stewardry.records.sealed_text import Sealer
from stewardry.records.tasks import TaskInput
from stewardry.records.tenants import Tenant
from stewardry.records.values import Json, JsonObject, Record, is_falsy, read_json


class TriggerEvent(Record):
    """An event from a webhook, with everything that its trigger derived from it.

    It is complete in itself, so a later change to the agent file cannot strand it.
    """

    agent: str
    trigger: str
    id: str
    key: str | None
    match_fact: str | None
    text: str
    untrusted: bool
    sealed: bool | list[str] = Field(default=False, exclude_if=is_falsy)
    """As its trigger has it. With paths, `text` is JSON."""
    facts: list[Lifted]
    start: TaskInput | None
    """The input for a new task, in case no open task has the correlation key."""
    priority: int
    user: JsonObject | None = None
    """Whom it is about, if the trigger takes its user from the event."""
    tenant: Tenant = None
    """It reaches only this tenant's tasks. Without one, it reaches only tasks that have none."""

    def told(self, sealer: Sealer) -> Json:
        """What the model reads of it."""
        return sealer.fields(read_json(self.text) if isinstance(self.sealed, list) else self.text, self.sealed)


class Receipt(Record):
    """What has become of an event."""

    id: str
    outcome: Literal["accepted", "duplicate", "filtered", "unmatched"]
    """`unmatched`: no task has its correlation key, and the trigger has no goal to start one with."""
    task: str | None = None


class PendingDelivery(Record):
    """A task that has events to collect, and may have to be started first."""

    address: str
    agent: str
    first: TriggerEvent | None
    """The event that starts it."""


class TriggerLogEntry(Record):
    number: int
    agent: str
    trigger: str
    id: str
    key: str | None
    text: str
    state: Literal["waiting", "delivered", "unmatched"]
    task: str | None
    tenant: Tenant = None
    received_at: datetime
