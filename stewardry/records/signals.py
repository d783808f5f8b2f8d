"""The payloads of the signals, each of which is also an Update of the same name."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field, StrictBool, StrictInt, StringConstraints

from stewardry.config.field_types import Name, Names
from stewardry.config.validation import ConfigModel
from stewardry.items import Decision
from stewardry.records.attachments import UploadIds
from stewardry.records.tasks import Bounded, NotBlank
from stewardry.records.values import Duration, Json, JsonObject, digest

Person = Annotated[Name, NotBlank]
Roles = Annotated[Names, Field(max_length=200)]
Note = Annotated[str, StringConstraints(max_length=10_000)]
Seen = Annotated[StrictInt, Field(ge=0, lt=2**31)]
"""The `message_count` of the item as its sender was shown it. The answer is refused if more messages have come."""
GIVEN = "given:"
"""The prefix of a message's stored id, if its sender chose that id."""


class Signed(ConfigModel):
    """Who did something that is not a signal, and why."""

    by: Person
    note: Note | None = None


class Approve(ConfigModel):
    id: Name
    by: Person
    note: Note | None = None
    arguments: Annotated[JsonObject, Bounded] | None = None
    roles: Roles = Field(default_factory=list)
    seen: Seen | None = None


class Reject(ConfigModel):
    id: Name
    by: Person
    note: Note | None = None
    roles: Roles = Field(default_factory=list)


class Resolve(ConfigModel):
    id: Name
    by: Person
    landed: StrictBool
    result: Annotated[Json, Bounded] = None
    roles: Roles = Field(default_factory=list)
    resend: StrictBool = True
    """false: a write that did not land is not sent again, and the model is told that it failed."""
    seen: Seen | None = None

    @property
    def decision(self) -> Decision:
        if self.landed:
            return Decision(outcome="landed", by=self.by, result=self.result)
        return Decision(outcome="not_landed" if self.resend else "failed", by=self.by, result=self.result)


class Message(ConfigModel):
    text: Annotated[str, NotBlank, Bounded]
    by: Person | None = None
    id: Name | None = None
    """Messages with the same id are delivered once."""
    item: Name | None = None
    """The id of the item that it answers. It is refused if that is closed."""
    attachments: UploadIds = None
    """The ids of the uploads that come with it."""


class Reply(ConfigModel):
    text: Annotated[str, NotBlank, Bounded]
    by: Person
    id: Name | None = None
    """Replies with the same id are delivered once."""
    item: Name | None = None
    """The id of the handover that it answers. It is refused if that is closed."""


class Pause(ConfigModel):
    by: Person | None = None
    note: Note | None = None


class Resume(ConfigModel):
    by: Person | None = None
    note: Note | None = None
    id: Name | None = None
    """Closes only this handover. The default is all."""
    seen: Seen | None = None


class Grant(ConfigModel):
    tool: Name
    by: Person
    roles: Roles = Field(default_factory=list)
    expires: Duration = timedelta(hours=1)
    note: Note | None = None


class Finish(ConfigModel):
    by: Person | None = None
    output: Annotated[Json, Bounded] = None
    item: Name | None = None
    """The id of the question or handover that it answers. It is refused if that is closed."""
    seen: Seen | None = None


class Complete(ConfigModel):
    id: Name
    """The call's idempotency key."""
    result: Annotated[Json, Bounded] = None
    error: Annotated[Note, NotBlank] | None = None
    """Why the call failed, having changed nothing."""
    by: Person | None = None
    roles: Roles = Field(default_factory=list)
    """They matter only for an `error`, while a person is being asked whether the write landed."""

    @property
    def decision(self) -> Decision:
        outcome: Literal["failed", "completed"] = "failed" if self.error else "completed"
        return Decision(outcome=outcome, by=self.by, note=self.error, result=self.result)


class Rating(ConfigModel):
    """It is no signal: a task can be rated after its end."""

    good: StrictBool
    by: Person
    correction: Note | None = None


Decisive = Approve | Reject | Resolve | Resume | Grant | Complete
"""The signals that may need a signature."""
Signal = Decisive | Message | Reply | Pause | Finish

SIGNALS: dict[str, type[Signal]] = {
    "approve": Approve,
    "reject": Reject,
    "resolve": Resolve,
    "message": Message,
    "reply": Reply,
    "pause": Pause,
    "resume": Resume,
    "finish": Finish,
    "complete": Complete,
    "grant": Grant,
}


def unsigned(name: str) -> str:
    """Return the reason for refusing an answer that has no signature."""
    return (
        f"This agent has approval.signed, and the cockpit did not sign this {name}. "
        "Answer in the cockpit, or through its API."
    )


def fingerprint(signal: Signal) -> str:
    """Return the digest by which a signature is matched to its signal.

    Defaults are left out, so a signature still matches once its signal has gained a field.
    """
    return digest(signal.model_dump(mode="json", exclude_defaults=True), length=64)
