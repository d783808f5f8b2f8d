"""The errors that users meet. Each message says what is wrong, where, and what to do."""


class StewardryError(Exception):
    """An expected failure: its message is all that a person needs, so commands print it with no traceback."""


class InvalidInput(StewardryError):
    """A goal, an answer or a setting is malformed or past a limit."""


class AgentFileError(InvalidInput):
    """An agent file, or a tool that it lists, cannot be used. The message has one line per problem."""


class Unavailable(StewardryError):
    """Temporal, Postgres or a tool server cannot be reached."""


class TaskNotFound(StewardryError):
    """No task has this id."""


class TaskConflict(StewardryError):
    """The id already names a task that was started with other input."""


class TaskNotCompleted(StewardryError):
    """The task failed or was cancelled, so it has no result."""


class Refused(StewardryError):
    """The task did not accept an answer, and is unchanged."""


class MessageConflict(Refused, TaskConflict):
    """The id already names a message with other text."""


class TooManyMessages(Refused):
    """The task has as much unread as it may. The same message can be sent again later."""


def cause(error: BaseException) -> str:
    """What another library's error says, or else its type: many a timeout and lost connection says nothing."""
    return str(error) or type(error).__name__
