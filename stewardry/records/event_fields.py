"""What the events of a trajectory have in common."""

from datetime import datetime

from pydantic import Field

from stewardry.records.values import Record, is_none


class EventFields(Record):
    """The fields that every event has.

    `seq`, `at` and `version` are set when the event is stored. A task's usage is the sum over its events.
    """

    seq: int = 0
    at: datetime | None = None
    step: int = 0
    version: str | None = None
    attempt: int = 1
    latency_ms: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    """None if the model's price is not known."""
    thought: str | None = None
    delivery: str | None = Field(default=None, exclude_if=is_none)
    """The id of the answer that led to it, by which the audit log finds who sent that."""


class CallEventFields(EventFields):
    position: int
    tool: str
