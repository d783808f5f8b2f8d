"""What every kind of tool source provides."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from stewardry.records.attachments import Attachment
from stewardry.records.continuations import Continuation
from stewardry.records.values import Json, JsonObject
from stewardry.tools import ToolContext
from stewardry_activities.consent.challenge import Challenge
from stewardry_policies.tool_policy import ToolSpec

if TYPE_CHECKING:
    from stewardry_activities.credentials.call import CallCredentials

MAX_RESULT = 16_000_000
"""Characters of JSON that are stored of one result."""


class Reported(Exception):
    """An MCP server answered with an error, as it may before or after it has acted."""

    def __init__(self, message: str, data: Json = None) -> None:
        super().__init__(message)
        self.data = data


class Unsent(Exception):
    """The call's own request provably never left. Unless that is `passing`, only a person can mend it."""

    def __init__(
        self,
        message: str,
        retry_after: float | None = None,
        *,
        passing: bool = True,
        challenge: Challenge | None = None,
    ) -> None:
        """`challenge` is how a request before the call's own was turned down."""
        super().__init__(message)
        self.retry_after, self.passing, self.challenge = retry_after, passing, challenge


class NoCredential(Unsent):
    """A credential that the call needs is missing, or cannot be used."""

    def __init__(self, message: str) -> None:
        super().__init__(message, passing=False)


class ErrorStatus(Exception):
    """The call's own request was answered with an HTTP status that is no success."""

    def __init__(
        self, message: str, status: int, *, passing: bool, retry_after: float | None, challenge: Challenge | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.passing, self.retry_after, self.challenge = status, passing, retry_after, challenge


def is_unauthorized(error: Exception) -> bool:
    """Whether the call, or a request that had to come before it, was answered with 401."""
    if isinstance(error, Unsent):
        return error.challenge is not None and not error.challenge.lacks_scope
    return isinstance(error, ErrorStatus) and error.status == 401


class Lost(Exception):
    """The call was sent, and no usable answer will come. Unless that is `passing`, only a person can mend it."""

    def __init__(self, message: str, *, passing: bool = True) -> None:
        super().__init__(message)
        self.passing = passing


class Rehearsed(Exception):
    """An evaluation or a fork has kept the call from its tool. The ledger counts it, as if it had landed."""


@dataclass(frozen=True)
class WithAttachments:
    data: Json
    attachments: tuple[Attachment, ...]
    links: tuple[str, ...] = ()
    """The resources of its server that it points to."""
    added_field: str | None = None
    """As `Result` has it."""


@dataclass(frozen=True, kw_only=True)
class Invocation:
    tool: str
    """The source's own name for it, with no prefix."""
    arguments: JsonObject
    context: ToolContext
    credentials: "CallCredentials"
    """Those that `connect` has read are not read again."""
    timeout: float
    writes: bool
    errors_final: bool = False
    """Whether an MCP error would prove that the call has changed nothing."""
    may_pend: bool = False
    """Whether the agent file expects callbacks from this tool."""
    send_by: float = float("inf")
    """On the monotonic clock."""
    resend: bool = False
    """Whether an earlier attempt at the same write may have arrived, so that no refusal of this one proves anything."""
    link: str | None = None
    """A resource that a result of the tool has pointed to. It is read, and the tool is not called."""
    continuation: Continuation | None = None
    """Set if the call has been made before, and its MCP server has asked something or is still at work on it."""

    def ensure_in_time(self) -> None:
        """Raise `Unsent` if `send_by` has passed.

        It is the last thing to do before sending: a worker that was frozen since its claim has lost its turn.
        """
        if time.monotonic() > self.send_by:
            raise Unsent("the worker stalled between claiming the write and sending it")


class ToolSource(Protocol):
    async def list_tools(self) -> list[ToolSpec]:
        """Return the source's tools. Raises `Unsent` if it cannot be reached."""

    def final_arguments(self, tool: ToolSpec, arguments: JsonObject) -> JsonObject:
        """The arguments as the tool will really get them. Raises `InvalidInput`."""

    async def start(self) -> None:
        """Do what is done once per worker."""

    async def connect(self, tool: str, credentials: "CallCredentials", *, writing: bool) -> None:
        """Read the credentials that a call to a tool needs, and get ready to send it at once. Raises `Unsent`."""

    async def call(self, invocation: Invocation) -> Json:
        """Run a tool and return its value, or a `Continuation`.

        Raises `ToolError`, `Reported`, `Unsent`, `ErrorStatus`, `Lost`, or whatever the tool raised.
        """

    async def close(self) -> None: ...


class ListedOnly:
    """A source of one tool that the workflow carries out, so that nothing is ever sent."""

    listed: ToolSpec

    async def list_tools(self) -> list[ToolSpec]:
        return [self.listed]

    async def start(self) -> None:
        """It has nothing to open."""

    async def connect(self, tool: str, credentials: "CallCredentials", *, writing: bool) -> None:
        raise Unsent(f"{self.listed.name} runs only on the model's own call")

    async def call(self, invocation: Invocation) -> Json:
        raise Unsent(f"{self.listed.name} runs only on the model's own call")

    async def close(self) -> None:
        """It has nothing to close."""
