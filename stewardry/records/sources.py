"""What a task has been given, as the sources that its calls' values may have come from."""

from typing import Literal

from pydantic import Field

from stewardry.records.values import Json, JsonObject, Record


class Source(Record):
    kind: Literal["user", "policy", "result", "untrusted"]
    """`policy` is the agent's instructions. `result` is what a trusted tool or trigger gave, sealed text aside."""
    name: str
    data: Json
    arguments: JsonObject = Field(default_factory=dict)
    """What the model gave the tool. A result is no source of a value that it only repeats."""


class PastCall(Record):
    """A call of the task, as far as intents and sources depend on it."""

    step: int
    tool: str
    arguments: JsonObject
    data: Json = None
    """Its result's data, or else its message."""
    ok: bool = False
    untrusted: bool = False
