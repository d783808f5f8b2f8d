"""What operators see of agents as a whole: halts, spending, and how often people agree with a tool's calls."""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from datetime import date, datetime
from typing import Any, Literal

from pydantic import Field, computed_field, model_validator

from stewardry.config.policy import Mode
from stewardry.records.tenants import Tenant
from stewardry.records.values import JsonObject, Record, cut, is_falsy, is_none

EVERY_AGENT = "*"
PROMOTE_ABOVE = 0.95
_Z = 1.959964
_STOPS_NAMED = 10


class Stop(Record):
    """One use of the emergency stop."""

    by: str
    note: str | None
    at: datetime
    by_platform: bool = Field(default=False, exclude_if=is_falsy)
    """The platform has made this stop on a tenant, which therefore cannot lift the halt."""


class Halt(Stop):
    """The stops on one agent since it was last lifted. The fields that it shares with a stop are the first one's."""

    agent: str
    """`*` is every agent."""
    stops: list[Stop]
    """The oldest first. After the first, only the platform's latest 20 and the tenant's latest 20 are kept."""
    tenant: Tenant = None
    """Whose tasks it holds. Without one it holds everyone's."""
    warning: str | None = Field(default=None, exclude_if=is_none)
    """Says that no task or token has its tenant."""

    @model_validator(mode="before")
    @classmethod
    def _from_row(cls, data: Any) -> Any:
        if isinstance(data, dict) and "stops" not in data:
            return data | {"stops": [data, *data.get("later", [])]}
        return data

    @property
    def target(self) -> str:
        """What is halted, such as `refunds` or `all agents for acme`."""
        agent = "all agents" if self.agent == EVERY_AGENT else self.agent
        return f"{agent} for {self.tenant}" if self.tenant else agent

    def holds(self, agents: Collection[str], tenant: str | None) -> bool:
        """Whether it holds a task of `tenant`. `agents` are the task's own and those above it."""
        return self.agent in (EVERY_AGENT, *agents) and self.tenant in (None, tenant)

    def shown_to(self, tenant: str | None) -> "Halt":
        """The halt as a tenant may read it. The notes of a halt on everyone may be about another tenant."""
        if tenant is None or self.tenant is not None:
            return self
        stop = Stop(by="the platform", note=None, at=self.at)
        return Halt(**dict(stop), agent=self.agent, stops=[stop])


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
    """An agent's day, or a tenant's part of it.

    Priced requests count against `budget`, and the others against `token_budget`.
    """

    agent: str
    tenant: Tenant = None
    day: date
    spent: float | None
    """On priced requests. None, and never 0, if they have cost nothing and there were others."""
    reserved: float
    """For model calls that are under way."""
    budget: float | None
    unpriced_tokens: int = 0
    reserved_tokens: int = 0
    token_budget: int | None = None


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

    @computed_field  # type: ignore[prop-decorator]
    @property
    def missing(self) -> int | None:
        """How many more calls must be judged, and all agreed with, before `promote_to` is set.

        In `guarded` those must be approvals. None if there is no next mode.
        """
        if self.mode == "guarded":
            return max(_missing(self.agreed, self.judged), _missing(self.approved, self.asked))
        return _missing(self.agreed, self.judged) if self.mode == "shadow" else None


def _missing(agreed: int, judged: int) -> int:
    enough = range(100 * (judged - agreed + 1))
    return bisect_left(enough, True, key=lambda more: wilson(agreed + more, judged + more) > PROMOTE_ABOVE)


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
