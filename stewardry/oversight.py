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

    @computed_field  # type: ignore[prop-decorator]
    @property
    def lower_bound(self) -> float:
        """Of Wilson's 95% interval for the rate of agreement."""
        if not self.agreed:
            return 0.0
        n, rate = self.judged, self.agreed / self.judged
        margin = _Z * math.sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n**2))
        return (rate + _Z**2 / (2 * n) - margin) / (1 + _Z**2 / n)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def promote_to(self) -> Literal["guarded", "auto"] | None:
        if self.lower_bound <= PROMOTE_ABOVE or self.mode not in ("shadow", "guarded"):
            return None
        return "guarded" if self.mode == "shadow" else "auto"


class Proposed(Record):
    """A call that was made in shadow."""

    task: str
    agent: str
    goal: str
    step: int
    position: int
    tool: str
    arguments: JsonObject
