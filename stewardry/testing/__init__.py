"""Test your own agents on real Temporal and Postgres, with only the model played."""

from stewardry.testing.model import HttpError, HttpResponse, Reply, Request, ScriptedModel, ToolCall, call
from stewardry.testing.stack import Stack, throwaway_servers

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
