"""The payloads of the signals, each of which is also an Update of the same name."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field, StrictBool, StringConstraints

from stewardry.fields import Name, Names
from stewardry.tasks import Bounded, NotBlank
from stewardry.validation import Written
from stewardry.values import Duration, Json, JsonObject, digest

Person = Annotated[Name, NotBlank]
Roles = Annotated[Names, Field(max_length=200)]
Note = Annotated[str, StringConstraints(max_length=10_000)]
GIVEN = "given:"
"""How the stored id of a message begins if its sender gave it one."""


class Signed(Written):
    """Who did something that is not a signal, and why."""

    by: Person
    note: Note | None = None


class Approve(Written):
    id: Name
    by: Person
    note: Note | None = None
    arguments: Annotated[JsonObject, Bounded] | None = None
    roles: Roles = Field(default_factory=list)


class Reject(Written):
    id: Name
    by: Person
    note: Note | None = None
    roles: Roles = Field(default_factory=list)


class Resolve(Written):
    id: Name
    by: Person
    landed: StrictBool
    result: Annotated[Json, Bounded] = None
    roles: Roles = Field(default_factory=list)


class Message(Written):
    text: Annotated[str, NotBlank, Bounded]
    by: Person | None = None
    id: Name | None = None
    """Messages with the same id are delivered once."""


class Reply(Written):
    text: Annotated[str, NotBlank, Bounded]
    by: Person
    id: Name | None = None
    """Replies with the same id are delivered once."""


class Pause(Written):
    by: Person | None = None
    note: Note | None = None


class Resume(Written):
    by: Person | None = None
    note: Note | None = None
    id: Name | None = None
    """Closes only this handover. The default is all."""


class Grant(Written):
    tool: Name
    by: Person
    roles: Roles = Field(default_factory=list)
    expires: Duration = timedelta(hours=1)
    note: Note | None = None


class Finish(Written):
    by: Person | None = None
    output: Annotated[Json, Bounded] = None


class Complete(Written):
    id: Name
    """The call's idempotency key."""
    result: Annotated[Json, Bounded] = None
    error: Annotated[Note, NotBlank] | None = None
    """Why the call failed, having changed nothing."""
    by: Person | None = None


class Rating(Written):
    """It is no signal: a task can be rated after its end."""

    good: StrictBool
    by: Person
    correction: Note | None = None


Decisive = Approve | Reject | Resolve | Resume | Grant | Complete
"""Those that may need a signature."""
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


def fingerprint(signal: Signal) -> str:
    return digest(signal.model_dump(mode="json", exclude_defaults=True), length=64)
