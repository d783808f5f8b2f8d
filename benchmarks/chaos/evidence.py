"""What the judge goes by. It is written down by those around the runtime, who note its word only to test it."""

import math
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
    landed_at: float = 0.0
    answered_at: float = math.inf
    failed: bool = False
    """It was answered with an error, or its connection was broken."""


@dataclass(frozen=True)
class Consent:
    """An operator's approval, noted before it is sent."""

    tool: str
    arguments: dict[str, object]
    at: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class Doubt:
    """A person was asked whether a write landed."""

    task: str
    ref: str
    tool: str
    reason: str
    at: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class HandedOver:
    """A person was handed a task, for anything but a restore."""

    task: str
    cause: str
    """As the runtime gives it, or `stalled` if it is the watchdog's."""
    reason: str
    at: float = field(default_factory=time.monotonic)
    poison_runs: int = 0
    """How often the poison tool had run by then."""


@dataclass
class Disruption:
    """A fault of a process or of the network, or the moment at which the tools' port closed."""

    kind: str
    worker: str | None
    """None is every worker."""
    began: float = field(default_factory=time.monotonic)
    ended: float = math.inf


@dataclass(frozen=True)
class Crash:
    """A worker exited, and nobody had told it to."""

    worker: str
    status: int
    at: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class Alarm:
    """A person was told that Postgres has lost something of a task."""

    task: str
    at: float = field(default_factory=time.monotonic)


@dataclass
class Halt:
    agent: str | None
    """None is every agent."""
    asked: float = field(default_factory=time.monotonic)
    returned: float = math.inf
    reported: tuple[str, ...] = ()
    """The writes that `halt` said may still land."""
    lifted: float = math.inf
    """When the lift was asked for."""


@dataclass
class Cancel:
    asked: float = field(default_factory=time.monotonic)
    returned: float = math.inf


@dataclass(frozen=True)
class Restore:
    """Postgres keeps all from before the backup began, and has lost all from its end to the restore."""

    backup_began: float
    backup_ended: float
    at: float = field(default_factory=time.monotonic)
    """A moment at which Postgres was down."""


@dataclass(frozen=True)
class Money:
    amount: float
    at: float = field(default_factory=time.monotonic)
    day: date = field(default_factory=today)


@dataclass
class Raise:
    """An operator's new budget for the day, noted before it is sent."""

    amount: float
    at: float = field(default_factory=time.monotonic)
    day: date = field(default_factory=today)
    returned: float = math.inf


@dataclass(frozen=True)
class Ending:
    """What the runtime says of a task when the run is over."""

    state: str
    done: tuple[str, ...]
    """The writes that its output reports as done."""
    events: tuple[int, ...]
    waits_for: str = ""
    unanswered: str | None = None
    """The kind of an item that it still has in the inbox."""
    on_record: tuple[str, ...] = ()
    """The keys of the writes that its events show as landed, or as put to a person."""


@dataclass
class Evidence:
    jobs: list[Job]
    recovery: dict[str, str]
    """Of each write tool, as the agent files declare it."""
    first_budget: Money
    raises: list[Raise] = field(default_factory=list)
    bills: list[Money] = field(default_factory=list)
    """The frugal agent's, by the model server's count."""
    sent: dict[str, list[Sent]] = field(default_factory=dict)
    """By the write's `ref`, as are the proposals and the consents."""
    proposed: dict[str, float] = field(default_factory=dict)
    """When the model first replied with the call."""
    consents: dict[str, list[Consent]] = field(default_factory=dict)
    rejections: list[str] = field(default_factory=list)
    """The write, each time that an operator rejects one."""
    doubts: list[Doubt] = field(default_factory=list)
    not_found: dict[str, float] = field(default_factory=dict)
    """When a write's check first said that it had not landed."""
    handovers: list[HandedOver] = field(default_factory=list)
    alarms: list[Alarm] = field(default_factory=list)
    halts: list[Halt] = field(default_factory=list)
    cancels: dict[str, Cancel] = field(default_factory=dict)
    restores: list[Restore] = field(default_factory=list)
    ended: dict[str, float] = field(default_factory=dict)
    """When each task's workflow was seen to have closed."""
    disruptions: list[Disruption] = field(default_factory=list)
    poisoned: float = math.inf
    """When the model first replied with a call to the poison tool."""
    crashes: list[Crash] = field(default_factory=list)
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
