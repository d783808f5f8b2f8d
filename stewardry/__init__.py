"""Stewardry: a durable runtime for AI agents that take real actions."""

from typing import TYPE_CHECKING, Any

from stewardry.errors import (
    AgentFileError,
    InvalidInput,
    MessageConflict,
    Refused,
    StewardryError,
    TaskConflict,
    TaskNotCompleted,
    TaskNotFound,
    TooManyMessages,
    Unavailable,
)
from stewardry.tools import Pending, ToolContext, ToolError, ToolResult, setup, tool

if TYPE_CHECKING:
    from stewardry.client.client import Client

__all__ = [
    "AgentFileError",
    "Client",
    "InvalidInput",
    "MessageConflict",
    "Pending",
    "Refused",
    "StewardryError",
    "TaskConflict",
    "TaskNotCompleted",
    "TaskNotFound",
    "TooManyMessages",
    "ToolContext",
    "ToolError",
    "ToolResult",
    "Unavailable",
    "setup",
    "tool",
]


def __getattr__(name: str) -> Any:
    # Workflow code and tool files import this package too, and neither should load network drivers by doing so.
    if name == "Client":
        from stewardry.client.client import Client

        return Client
    raise AttributeError(f"module 'stewardry' has no attribute {name!r}")
