"""Where a call stands that an MCP server has answered with a question, or with a task of its own."""

from collections.abc import Mapping
from datetime import datetime

from pydantic import Field

from stewardry.records.values import JsonObject, Record, digest


class ToolQuestion(Record):
    """What a server asks the user: to fill in a `form`, or to visit a `url`."""

    id: str
    key: str
    """The server's name for it."""
    message: str
    form: JsonObject | None = None
    """A JSON Schema of an object with plain fields."""
    url: str | None = None

    @property
    def digest(self) -> str:
        """The same for the same question in another round."""
        return digest(self.key, self.message, self.form, self.url)


class ToolAnswer(Record):
    accepted: bool
    content: JsonObject | None = None


class Continuation(Record):
    """What it takes to go on with a call. With no `task`, and unless it is `held`, that is to send it again."""

    id: str
    questions: tuple[ToolQuestion, ...] = ()
    answers: Mapping[str, ToolAnswer] = {}
    """By the question's id."""
    state: str | None = None
    """What the server wants back with the answers, as a JSON string."""
    task: str | None = None
    """The server's id for the task that the call has become."""
    delivered: tuple[str, ...] = ()
    """The ids of the questions whose answers that task has been given."""
    held: bool = False
    """It lives on one worker's connection, and only that worker can reach it."""
    heard_at: datetime | None = None
    """When that worker last said that it is alive."""
    poll: float = 0.5
    """The fewest seconds between two looks at it."""
    since: datetime | None = None
    """When it began, or last had an answer."""
    asked: tuple[str, ...] = ()
    """The questions that the user has answered so far."""
    given: Mapping[str, ToolAnswer] = {}
    """Their answers, by each question's `digest`."""
    reusable: Mapping[str, ToolAnswer] = {}
    """Those that were given before the call had to start again, and have not been passed on since."""
    expired: bool = False
    """The server has refused the state that it gave, so the call starts again."""
    rounds: int = 0
    """How often the call has been sent."""
    losses: int = 0
    """How often it has had to start again."""
    unwanted: bool = Field(default=False, exclude=True)
    """The server is to be asked to cancel it."""

    @property
    def at_server(self) -> bool:
        """Whether the server has the call, so that it is waited for and not sent again."""
        return self.held or self.task is not None
