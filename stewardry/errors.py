"""The errors that users meet. Each message says what is wrong, where, and what to do."""

from collections.abc import Mapping


class StewardryError(Exception):
    """An expected failure: its message is all that a person needs, so commands print it with no traceback."""

    code: str | None = None
    """Set where a caller of the HTTP API must tell this error from others with its status."""


class InvalidInput(StewardryError):
    """A goal, an answer or a setting is malformed or past a limit."""

    def __init__(self, *message: object, fields: Mapping[str, str] | None = None) -> None:
        super().__init__(*message)
        self.fields = fields
        """What is wrong with each key, as the rest of a sentence that starts with its name."""


class AgentFileError(InvalidInput):
    """An agent file, or a tool that it lists, cannot be used. The message has one line per problem."""


class Unavailable(StewardryError):
    """Temporal, Postgres or a tool server cannot be reached."""


class TaskNotFound(StewardryError):
    """No task has this id, or no gateway or call of one has."""


class TaskConflict(StewardryError):
    """The id already names a task that was started with other input, or the key another call to a gateway."""


class TaskNotCompleted(StewardryError):
    """The task failed or was cancelled, so it has no result."""


class Refused(StewardryError):
    """The task did not accept an answer, and is unchanged."""


class Forbidden(Refused):
    """The principal's roles or tenant do not allow it."""


class MessageConflict(Refused, TaskConflict):
    """The id already names a message with other text or attachments."""


class TooManyMessages(Refused):
    """The task has as much unread as it may. The same message can be sent again later."""


class TooManyCalls(Refused):
    """A gateway's session has as many unfinished calls as it may. The same call can be made again later."""


class UnknownToken(Refused):
    """No token has this name or id."""

    code = "unknown_token"


class LastAdmin(Refused):
    """Revoking this would leave no token with the role `admin`."""

    code = "last_admin"


def cause(error: BaseException) -> str:
    """What another library's error says, or else its type: many a timeout and lost connection says nothing."""
    return str(error) or type(error).__name__
