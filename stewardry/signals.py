"""The payloads of the signals, each of which is also an Update of the same name."""

from typing import Annotated

from pydantic import StrictBool, StringConstraints

from stewardry.agents import Name
from stewardry.tasks import Bounded, NotBlank
from stewardry.validation import Written
from stewardry.values import Json, JsonObject

Person = Annotated[Name, NotBlank]
Note = Annotated[str, StringConstraints(max_length=10_000)]


class Approve(Written):
    id: Name
    by: Person
    note: Note | None = None
    arguments: Annotated[JsonObject, Bounded] | None = None


class Reject(Written):
    id: Name
    by: Person
    note: Note | None = None


class Resolve(Written):
    id: Name
    by: Person
    landed: StrictBool
    result: Annotated[Json, Bounded] = None


class Message(Written):
    text: Annotated[str, NotBlank, Bounded]
    by: Person | None = None
    id: Name | None = None
    """Messages with the same id are delivered once."""


class Pause(Written):
    by: Person | None = None
    note: Note | None = None


class Resume(Written):
    by: Person | None = None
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


Signal = Complete | Approve | Reject | Resolve | Message | Pause | Resume | Finish

SIGNALS: dict[str, type[Signal]] = {
    "approve": Approve,
    "reject": Reject,
    "resolve": Resolve,
    "message": Message,
    "pause": Pause,
    "resume": Resume,
    "finish": Finish,
    "complete": Complete,
}
