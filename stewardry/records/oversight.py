"""What operators see of agents as a whole: halts, spending, and how often people agree with a tool's calls."""

import math
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from typing import Any, Literal

from pydantic import computed_field, model_validator

from stewardry.config.policy import Mode
from stewardry.records.values import JsonObject, Record, cut

EVERY_AGENT = "*"
PROMOTE_ABOVE = 0.95
_Z = 1.959964
_STOPS_NAMED = 10


class Stop(Record):
    """One use of the emergency stop."""

    by: str
    note: str | None
    at: datetime


class Halt(Stop):
    """All the stops on one agent since it was last lifted. Its own `by`, `note` and `at` are those of the first."""

    agent: str
    """`*` is every agent."""
    stops: list[Stop]
    """The oldest first."""

    @model_validator(mode="before")
    @classmethod
    def _from_row(cls, data: Any) -> Any:
        if isinstance(data, dict) and "stops" not in data:
            return data | {"stops": [data, *data.get("later", [])]}
        return data


def authors(stops: Iterable[Stop]) -> str:
    """Such as `by ana: Bad prompt; by bo`. Of very many, the first and the latest are named."""
    said = [f"by {stop.by}" + (f": {cut(stop.note, 1000).rstrip('.')}" if stop.note else "") for stop in stops]
    said = list(dict.fromkeys(said))
    if (more := len(said) - _STOPS_NAMED) > 0:
        said[1 : more + 1] = [f"{more} more"]
    return "; ".join(said)


def halt_reason(halts: Sequence[Halt], next_call: str | None = None) -> str:
    """Why a task is held by these halts."""
    stops = sorted((stop for halt in halts for stop in halt.stops), key=lambda stop: stop.at)
    halted = f"The agent is halted {authors(stops)}".rstrip()
    reason = f"{halted}. The task goes on by itself once the halt is lifted."
    return f"{reason} Its next call is {next_call}." if next_call else reason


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
