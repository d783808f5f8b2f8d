"""What operators see of agents as a whole: halts, spending, and how often people agree with a tool's calls."""

import math
from datetime import date, datetime
from typing import Literal

from pydantic import computed_field

from stewardry.policy import Mode
from stewardry.values import JsonObject, Record

EVERY_AGENT = "*"
PROMOTE_ABOVE = 0.95
_Z = 1.959964


class Halt(Record):
    agent: str
    """`*` is every agent."""
    by: str
    note: str | None
    at: datetime


class WriteInFlight(Record):
    """A write that was sent before a halt, and may still land."""

    task: str
    agent: str
    tool: str
    arguments: JsonObject
    claimed_at: datetime


class Spending(Record):
    agent: str
    day: date
    spent: float
    reserved: float
    """For model calls that are under way."""
    budget: float | None


class Agreement(Record):
    """How often people have agreed with one tool's calls, by their marks and their answers to approvals."""

    agent: str
    tool: str
    mode: Mode | None
    """Today's. None if the agent no longer has the tool."""
    judged: int
    agreed: int
    unmarked: int
    """Calls made in shadow that nobody has marked."""
    asked: int = 0
    approved: int = 0
    """The part of `judged` and of `agreed` that came from approvals."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def lower_bound(self) -> float:
        return wilson(self.agreed, self.judged)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def promote_to(self) -> Literal["guarded", "auto"] | None:
        """The marks that took a tool out of shadow do not also take it to `auto`."""
        if self.lower_bound <= PROMOTE_ABOVE:
            return None
        if self.mode == "guarded" and wilson(self.approved, self.asked) > PROMOTE_ABOVE:
            return "auto"
        return "guarded" if self.mode == "shadow" else None


def wilson(agreed: float, n: int) -> float:
    """The lower end of Wilson's 95% interval for a rate."""
    if not agreed:
        return 0.0
    margin = _Z * math.sqrt(agreed * (n - agreed) / n + _Z**2 / 4)
    return (agreed + _Z**2 / 2 - margin) / (n + _Z**2)


class Proposed(Record):
    """A call that was made in shadow."""

    task: str
    agent: str
    goal: str
    step: int
    position: int
    tool: str
    arguments: JsonObject
