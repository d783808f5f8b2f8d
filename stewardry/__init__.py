"""Stewardry: a durable runtime for AI agents that take real actions."""

import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stewardry.agent import Agent
    from stewardry.client.client import Client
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
    from stewardry.records.tasks import TaskResult
    from stewardry.settings import Settings
    from stewardry.temporal.from_workflow import run_agent
    from stewardry.tools import Inject, Pending, ToolContext, ToolError, ToolResult, setup, tool
    from stewardry_workers.application import Worker

__all__ = [
    "Agent",
    "AgentFileError",
    "Client",
    "Inject",
    "InvalidInput",
    "MessageConflict",
    "Pending",
    "Refused",
    "Settings",
    "StewardryError",
    "TaskConflict",
    "TaskNotCompleted",
    "TaskNotFound",
    "TaskResult",
    "TooManyMessages",
    "ToolContext",
    "ToolError",
    "ToolResult",
    "Unavailable",
    "Worker",
    "run_agent",
    "setup",
    "tool",
]

_HOMES = {
    **dict.fromkeys(__all__, "stewardry.errors"),
    **dict.fromkeys(
        ["Inject", "Pending", "ToolContext", "ToolError", "ToolResult", "setup", "tool"], "stewardry.tools"
    ),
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
