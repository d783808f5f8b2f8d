"""Which process fault comes when, and what it is aimed at. The seed fixes all of it.

The pace is what makes it fair to demand that a `key` write never needs a person. Such a write is sent up to four times.
Mishaps and aimed faults spoil only a first send, and never both the same one. Faults are struck one at a time, `REST`
seconds apart at least, and none while a server is down. So all three resends would have to be caught by chance, by
three more faults, each in the instant between a claim and the record of its outcome.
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
    "Postgres restored",
]
Aim = Literal["unlanded write", "landed write", "model call", "nothing"]

KINDS: tuple[Kind, ...] = get_args(Kind)
BAIT_PER_ROUND = len(KINDS) + 1
TASKS_PER_ROUND = 150
REST = 2.0
_FROZEN_FOR = (12.0, 14.0)
"""Temporal takes a worker for dead after 10 s with no heartbeat."""
_DOWN_FOR = (1.0, 3.0)
_LONG_OUTAGE = 12.0
"""Longer than that timeout, and than the 5 s within which a claimed write must be sent."""


@dataclass(frozen=True)
class Fault:
    kind: Kind
    aim: Aim
    position: int
    """It is due once the tasks before this one have been started. Its bait begins with this one."""
    lasts: float
    """Seconds for which a worker stays frozen, a server down, or the network cut."""
    chance: float
    """From 0 to 1. It picks the moment and the worker of a fault that is aimed at nothing."""

    @property
    def bait(self) -> dict[int, Bait]:
        """By position. A restore has a task that is open throughout, and one that lives and ends after the backup."""
        if self.kind == "Postgres restored":
            return {self.position: ("approved", "unasked", "approved"), self.position + 1: ("approved",)}
        return {self.position: ("unasked", "unasked")}


def faults(seed: int, tasks: int, rounds: int) -> list[Fault]:
    """A round has each kind once. The first is aimed at writes, and every third from the second has long outages.

    A restore is always aimed at a write. Its backup is taken before the fault that precedes it, so it is never first.
    """
    random = Random(f"faults {seed}")
    at_writes: list[Aim] = ["unlanded write", "landed write"]
    aims = {kind: dealt(random, [*at_writes, "model call", "nothing", "nothing"]) for kind in KINDS}
    restore_aims = dealt(random, at_writes)
    schedule: list[Fault] = []
    for number in range(rounds):
        kinds = random.sample(KINDS[:-1], len(KINDS) - 1)
        kinds.insert(random.randint(1, len(kinds)), "Postgres restored")
        for kind in kinds:
            aim = next(aims[kind]) if number else random.choice(at_writes)
            if kind == "Postgres restored":
                aim = next(restore_aims)
            outage = _LONG_OUTAGE if number % 3 == 1 else random.uniform(*_DOWN_FOR)
            lasts = random.uniform(*_FROZEN_FOR) if kind == "worker frozen" else outage
            position = len(schedule) * tasks // (rounds * len(KINDS))
            schedule.append(Fault(kind, aim, position, lasts, random.random()))
    return schedule
