"""Test your own agents on real Temporal and Postgres, with only the model played."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stewardry.testing.model import HttpError, HttpResponse, Reply, Request, ScriptedModel, ToolCall, call

if TYPE_CHECKING:
    from stewardry_evals.stack import Stack
    from stewardry_workers.embedded.throwaway import throwaway_servers

_ABOVE = {"Stack": "stewardry_evals.stack", "throwaway_servers": "stewardry_workers.embedded.throwaway"}
"""The names that users import from here and that live in a layer above. Each is loaded when it is first asked for."""

__all__ = [
    "HttpError",
    "HttpResponse",
    "Reply",
    "Request",
    "ScriptedModel",
    "Stack",
    "ToolCall",
    "call",
    "throwaway_servers",
]


def __getattr__(name: str) -> Any:
    if name in _ABOVE:
        return getattr(import_module(_ABOVE[name]), name)
    raise AttributeError(f"module 'stewardry.testing' has no attribute {name!r}")
