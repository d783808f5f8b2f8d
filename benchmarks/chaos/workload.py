"""The tasks of a run, and the mishaps that the model and the tools have in each. The seed fixes all of it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from random import Random
from typing import Literal, TypeVar, get_args

Card = TypeVar("Card")
Dispatch = Literal["queued", "local"]
Verdict = Literal["unasked", "approved", "edited", "rejected"]
WriteMishap = Literal[
    "write fails before landing",
    "write fails after landing",
    "write is cut off before landing",
    "write is cut off after landing",
    "write hangs before landing",
    "write hangs after landing",
]
StepMishap = Literal["model fails", "model hangs", "model is down", "read fails", "read hangs", "read is down"]
"""What is down stays down until an operator has resumed the task."""

RECOVERY = {"charge": "key", "book": "check", "notify": "ask"}
"""The write tools, and the recovery that each really supports."""
ASKS_ABOVE = 500
FRUGAL = "frugal"
"""The agent whose daily budget is too small. The others are named for their dispatch."""

_FIRST_WRITES: list[tuple[str, WriteMishap | None]] = [*product(RECOVERY, [*get_args(WriteMishap), None])]
FEWEST_ORDINARY = len(_FIRST_WRITES)
"""With this many tasks beside the bait, every tool has had every mishap."""


@dataclass(frozen=True)
class Write:
    ref: str
    """No other write of the run has it, so the judge needs none of the runtime's keys to tell writes apart."""
    tool: str
    amount: int
    verdict: Verdict
    mishap: WriteMishap | None = None
    """It befalls the first send only."""

    @property
    def arguments(self) -> dict[str, object]:
        return {"ref": self.ref, "amount": self.amount}


@dataclass(frozen=True)
class Job:
    """What a task is to do: one read, then its writes, one in each step, then a report of those that were done."""

    id: str
    agent: str
    writes: tuple[Write, ...]
    mishap: StepMishap | None = None
    mishap_turn: int = 0

    @property
    def steps(self) -> int:
        return len(self.writes) + 2


def dealt(random: Random, deck: Sequence[Card]) -> Iterator[Card]:
    """Every card comes once before any comes again, so that even a small run has them all."""
    while True:
        yield from random.sample(deck, len(deck))


def jobs(seed: int, count: int, bait: Collection[int], dispatches: Sequence[Dispatch]) -> list[Job]:
    """The jobs at the positions in `bait` have no mishaps of their own, so that a fault has something to aim at."""
    random = Random(f"jobs {seed}")
    firsts = dealt(random, _FIRST_WRITES)
    first_verdicts: Iterator[Verdict] = dealt(random, ["unasked", "unasked", "approved", "edited"])
    second_verdicts: Iterator[Verdict | None] = dealt(random, [*get_args(Verdict), "rejected", *[None] * 5])
    mishaps: Iterator[StepMishap | None] = dealt(random, [*get_args(StepMishap), *[None] * 12])
    agents, bait_tools = dealt(random, [FRUGAL, *(list(dispatches) * 4)[:4]]), dealt(random, list(RECOVERY))

    def write(ref: str, tool: str, verdict: Verdict, mishap: WriteMishap | None = None) -> Write:
        amount = random.randint(1, ASKS_ABOVE) + (0 if verdict == "unasked" else ASKS_ABOVE)
        return Write(ref, tool, amount, verdict, mishap)

    def lure(id: str) -> Job:
        tool = next(bait_tools)
        return Job(id, random.choice(dispatches), tuple(write(f"{id}/{letter}", tool, "unasked") for letter in "ab"))

    def ordinary(id: str) -> Job:
        tool, mishap = next(firsts)
        writes = [write(f"{id}/a", tool, next(first_verdicts), mishap)]
        if verdict := next(second_verdicts):
            writes.insert(random.randrange(2), write(f"{id}/b", tool, verdict))
        return Job(id, next(agents), tuple(writes), next(mishaps), random.randrange(len(writes) + 2))

    return [(lure if position in bait else ordinary)(f"chaos-{position:04}") for position in range(count)]
