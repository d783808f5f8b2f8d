"""A fault of a model or a tool that is likely to pass."""

from datetime import datetime
from typing import Literal

from stewardry.records.values import Duration, Record

Retry = Literal["waited", "resumed"]
"""Why an activity is run again in an outage: its wait is over, or a person has said to try now."""


class PassingFault(Record):
    """It comes with the item that people get if the fault lasts. Until then the workflow waits, and tries again."""

    subject: str
    """What is failing, such as `the model gpt-5`. An agent's tasks with the same are shown to people as one."""
    error: str
    patience: Duration
    """The agent's `limits.outage`."""
    retry_after: float = 0.0
    """The seconds to wait at the least."""
    recovering: bool = False
    """It answers again, and this task has only to wait for its turn."""
    billed: bool = False
    """The failed request was charged."""


class OutageWait(Record):
    """What a workflow keeps of a fault that it is waiting out."""

    since: datetime
    item: str
    """The id of the item that tells of it."""
