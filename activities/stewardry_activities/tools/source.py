"""What every kind of tool source provides."""

import time
from dataclasses import dataclass
from typing import Protocol

from stewardry.tools import ToolContext, ToolError
from stewardry.values import Json, JsonObject
from stewardry_policies.risk import Listed


class Reported(ToolError):
    """The tool answered with an error, which does not prove that it changed nothing."""


class Unsent(Exception):
    """The call provably never reached the tool."""


class Lost(Exception):
    """The call was sent, no answer will come, and it may still be running."""


@dataclass(frozen=True, kw_only=True)
class Invocation:
    tool: str
    """The source's own name for it, with no prefix."""
    arguments: JsonObject
    context: ToolContext
    timeout: float
    send_by: float = float("inf")
    """On the monotonic clock."""

    def ensure_in_time(self) -> None:
        """The last thing to do before sending: a worker that was frozen since its claim has lost its turn."""
        if time.monotonic() > self.send_by:
            raise Unsent("the worker stalled between claiming the write and sending it")


class ToolSource(Protocol):
    async def list_tools(self) -> list[Listed]:
        """Raises `Unsent` if the source cannot be reached."""

    def final_arguments(self, tool: str, arguments: JsonObject) -> JsonObject:
        """The arguments as the tool will really get them. Raises `InvalidInput`."""

    async def start(self) -> None:
        """Do what is done once per worker."""

    async def connect(self) -> None:
        """Get ready to send at once, or raise `Unsent`."""

    async def call(self, invocation: Invocation) -> Json:
        """Raises `ToolError` if refused, `Unsent`, `Lost`, or anything else if the tool broke and stopped."""

    async def close(self) -> None: ...
