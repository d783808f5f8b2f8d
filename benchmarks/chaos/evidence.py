"""What the judge goes by. Only `endings` is the runtime's word; the rest is written down by those around it."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, date, datetime

from benchmarks.chaos.workload import Job


def today() -> date:
    return datetime.now(UTC).date()


@dataclass
class Sent:
    """One raw request for a write, as the tool server got it."""

    tool: str
    arguments: dict[str, object]
    key: str
    worker: str = ""
    landed: bool = False
    """It reached the point at which the tool acts. A tool that honours keys may have done nothing new there."""
    open: bool = False
    at: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class Consent:
    """An operator's approval, noted before it is sent."""

    tool: str
    arguments: dict[str, object]
    at: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class Doubt:
    """A person was asked whether a write landed."""

    ref: str
    tool: str
    reason: str


@dataclass(frozen=True)
class Money:
    amount: float
    at: float = field(default_factory=time.monotonic)
    day: date = field(default_factory=today)


@dataclass(frozen=True)
class Ending:
    """What the runtime says of a task when the run is over."""

    state: str
    done: tuple[str, ...]
    """The writes that its output reports as done."""
    events: tuple[int, ...]
    waits_for: str = ""


@dataclass
class Evidence:
    jobs: list[Job]
    recovery: dict[str, str]
    """Of each write tool, as the agent files declare it."""
    first_budget: Money
    raises: list[Money] = field(default_factory=list)
    bills: list[Money] = field(default_factory=list)
    """The frugal agent's, by the model server's count."""
    sent: dict[str, list[Sent]] = field(default_factory=dict)
    """By the write's `ref`, as are the consents."""
    consents: dict[str, list[Consent]] = field(default_factory=dict)
    doubts: list[Doubt] = field(default_factory=list)
    resumed: set[str] = field(default_factory=set)
    crashes: list[str] = field(default_factory=list)
    endings: dict[str, Ending] = field(default_factory=dict)
    happened: Counter[str] = field(default_factory=Counter)
    hit: Counter[str] = field(default_factory=Counter)
    """The process faults that caught a request in flight, and all else that happened."""
    in_flight: Counter[str] = field(default_factory=Counter)
    """The requests that each worker has open at the model or the tools."""

    def count(self, kind: str, *, hit: bool = True) -> None:
        self.happened[kind] += 1
        self.hit[kind] += hit

    @contextmanager
    def serving(self, worker: str) -> Iterator[None]:
        self.in_flight[worker] += 1
        try:
            yield
        finally:
            self.in_flight[worker] -= 1
