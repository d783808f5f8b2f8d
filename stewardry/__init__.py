"""Stewardry: a durable runtime for AI agents that take real actions."""

import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stewardry.agent import Agent
    from stewardry.client.client import Client
    from stewardry.errors import (
        AgentFileError,
        Forbidden,
        InvalidInput,
        MessageConflict,
        Refused,
        StewardryError,
        TaskConflict,
        TaskNotCompleted,
        TaskNotFound,
        TooManyCalls,
        TooManyMessages,
        Unavailable,
    )
    from stewardry.records.tasks import TaskResult
    from stewardry.settings import Settings
    from stewardry.temporal.from_workflow import run_agent
    from stewardry.tools import (
        File,
        Inject,
        MissingCredential,
        Pending,
        ToolContext,
        ToolError,
        ToolResult,
        setup,
        tool,
    )
    from stewardry.vault import Secret, Vault
    from stewardry_workers.application import Worker

__all__ = [
    "Agent",
    "AgentFileError",
    "Client",
    "File",
    "Forbidden",
    "Inject",
    "InvalidInput",
    "MessageConflict",
    "MissingCredential",
    "Pending",
    "Refused",
    "Secret",
    "Settings",
    "StewardryError",
    "TaskConflict",
    "TaskNotCompleted",
    "TaskNotFound",
    "TaskResult",
    "TooManyCalls",
    "TooManyMessages",
    "ToolContext",
    "ToolError",
    "ToolResult",
    "Unavailable",
    "Vault",
    "Worker",
    "run_agent",
    "setup",
    "tool",
]

_HOMES = {
    **dict.fromkeys(__all__, "stewardry.errors"),
    **dict.fromkeys(
        ["File", "Inject", "Pending", "ToolContext", "ToolError", "ToolResult", "setup", "tool"], "stewardry.tools"
    ),
    **dict.fromkeys(["Secret", "Vault"], "stewardry.vault"),
    "MissingCredential": "stewardry.tools",
    "Agent": "stewardry.agent",
    "Client": "stewardry.client.client",
    "Settings": "stewardry.settings",
    "TaskResult": "stewardry.records.tasks",
    "Worker": "stewardry_workers.application",
    "run_agent": "stewardry.temporal.from_workflow",
}


def __getattr__(name: str) -> Any:
    """Import a name when it is first asked for, so that a tool's file loads no network drivers.

    Temporal's sandbox imports a workflow's file afresh for each run, and is told to share these modules.
    """
    if name not in _HOMES:
        raise AttributeError(f"module 'stewardry' has no attribute {name!r}")
    workflow = sys.modules.get("temporalio.workflow")
    with workflow.unsafe.imports_passed_through() if workflow else nullcontext():
        return getattr(__import__(_HOMES[name], fromlist=[name]), name)
