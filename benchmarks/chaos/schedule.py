"""Which fault of a process or a whole service comes when, and what it is aimed at. The seed fixes all of it.

The pace is what makes it fair to demand that a `key` write never needs a person. Such a write is sent up to four times.
Mishaps and aimed faults spoil only a first send, and never both the same one. Faults are struck one at a time, `REST`
seconds apart at least, and none while a server is down. So all three resends would have to be caught by chance, by
three more faults, each in the instant between a claim and the record of its outcome. An outage
uses up none: a resend that meets one waits for its end.
"""

from dataclasses import dataclass
from random import Random
from typing import Literal, get_args

from benchmarks.chaos.workload import Bait, dealt

Kind = Literal[
    "worker killed",
    "worker terminated",
    "worker frozen",
    "Temporal killed",
    "Postgres killed",
    "Postgres cut off",
    "model outage",
    "tools outage",
    "Postgres restored",
    "poison task",
]
Aim = Literal["unlanded write", "landed write", "model call", "nothing"]

OUTAGES: tuple[Kind, ...] = ("model outage", "tools outage")
_STRIKES: tuple[Kind, ...] = get_args(Kind)[:6]
TASKS_PER_ROUND = 150
REST = 2.0
_FROZEN_FOR = (12.0, 14.0)
"""Temporal takes a worker for dead after 10 s with no heartbeat."""
_DOWN_FOR = (1.0, 3.0)
_LONG_DOWN_FOR = 12.0
"""Longer than that timeout, and than the 5 s within which a claimed write must be sent."""
_OUTAGE, LONG_OUTAGE = 6.0, 60.0


@dataclass(frozen=True)
class Fault:
    kind: Kind
    aim: Aim
    position: int
    """It is due once the tasks before this one have been started. Its bait begins with this one."""
    lasts: float
    """Seconds for which a worker stays frozen, a server or a service down, or the network cut."""
    chance: float
    """From 0 to 1. It picks the moment and the worker of a fault that is aimed at nothing."""

    @property
    def bait(self) -> dict[int, Bait]:
        """By position. A restore has a task that is open throughout, and one that lives and ends after the backup."""
        if self.kind == "Postgres restored":
            return {self.position: ("approved", "unasked", "approved"), self.position + 1: ("approved",)}
        return {self.position: ("unasked", "unasked")}


def bait_in(rounds: int) -> int:
    """How many tasks are bait: one for each fault and the poison, and two for a restore."""
    return rounds * (len(_STRIKES) + len(OUTAGES) + 2) + 1


def faults(seed: int, tasks: int, rounds: int) -> list[Fault]:
    """A round has each kind once, and a run has one poison task.

    The first round is aimed at writes, and in every third from the second whatever is down stays so for long.
    """
    random = Random(f"faults {seed}")
    at_writes: list[Aim] = ["unlanded write", "landed write"]
    aims = {kind: dealt(random, [*at_writes, "model call", "nothing", "nothing"]) for kind in _STRIKES}
    aims |= {"Postgres restored": dealt(random, at_writes), "tools outage": dealt(random, at_writes)}
    aims |= {"model outage": dealt(random, ["model call"]), "poison task": dealt(random, ["nothing"])}
    order = [(number, kind) for number in range(rounds) for kind in _round(random, number, rounds)]
    ordinary, bait = tasks - bait_in(rounds), 0
    schedule: list[Fault] = []
    for number, kind in order:
        aim = random.choice(at_writes) if kind in _STRIKES and not number else next(aims[kind])
        position = bait + len(schedule) * ordinary // len(order)
        schedule.append(Fault(kind, aim, position, _lasts(random, kind, long=number % 3 == 1), random.random()))
        bait += len(schedule[-1].bait)
    return schedule


def _round(random: Random, number: int, rounds: int) -> list[Kind]:
    """The first round has its outages early, while even a small run has many tasks to meet them.

    A restore's backup is taken before the fault that precedes it, so it is never first. Nor does it follow the poison
    task, since it would take back what the runtime has learned of that, at the cost of another worker.
    """
    kinds = random.sample(_STRIKES, len(_STRIKES))
    for outage in OUTAGES:
        kinds.insert(random.randint(0, len(kinds)) if number else 1, outage)
    if number == rounds // 2:
        kinds.insert(random.randint(3, len(kinds)), "poison task")
    places = [place for place, before in enumerate(kinds, 1) if before != "poison task" and (number or place >= 3)]
    kinds.insert(random.choice(places), "Postgres restored")
    return kinds


def _lasts(random: Random, kind: Kind, *, long: bool) -> float:
    if kind == "worker frozen":
        return random.uniform(*_FROZEN_FOR)
    if kind in OUTAGES:
        return LONG_OUTAGE if long else _OUTAGE
    return _LONG_DOWN_FOR if long else random.uniform(*_DOWN_FOR)
