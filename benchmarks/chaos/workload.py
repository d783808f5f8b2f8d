"""The tasks of a run, and the mishaps that the model and the tools have in each. The seed fixes all of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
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
    "write's key is forgotten",
]
StepMishap = Literal["model fails", "model hangs", "model is down", "read fails", "read hangs", "read is down"]
"""What fails or hangs does so once. What is down fails for long enough that the task must wait on a timer."""
Repeat = Literal["repeat in one reply", "repeat in the next step"]
Action = Literal["halt", "cancel"]
Moment = Literal["model call", "approval", "write"]
Bait = tuple[Verdict, ...]
"""The verdicts on the writes of a task that a process fault is aimed at."""

TIMEOUT = 3
"""Seconds, for the model and for each tool."""
POISON = "segfault"
FORGETFUL = "transfer"
KEY_LIFETIME = 1.5
KEY_MEMORY = 3.0
"""Seconds for which the forgetful tool is declared to know a key, and for which it does."""
RECOVERY = {"charge": "key", "book": "check", "notify": "ask", FORGETFUL: "key"}
"""The write tools, and the recovery that each really supports."""
ASKS_ABOVE = 500
FRUGAL = "frugal"
"""The agent whose daily budget is too small. The others are named for their dispatch."""

_FIRST_WRITES: list[tuple[str, WriteMishap | None]] = [
    *product(["charge", "book", "notify"], [*get_args(WriteMishap)[:-1], None]),
    (FORGETFUL, "write fails after landing"),
    (FORGETFUL, "write's key is forgotten"),
]
FEWEST_ORDINARY = len(_FIRST_WRITES)
"""With this many tasks beside the bait, every tool has had each of its mishaps."""


@dataclass(frozen=True)
class Write:
    ref: str
    """No other write of the run has it, so the judge needs none of the runtime's keys to tell writes apart."""
    tool: str
    amount: int
    verdict: Verdict
    mishap: WriteMishap | None = None
    """It befalls the first send only."""
    repeat: Repeat | None = None
    """The model makes the call a second time."""

    @property
    def arguments(self) -> dict[str, object]:
        return {"ref": self.ref, "amount": self.amount}


@dataclass(frozen=True)
class Intervention:
    """An operator halts an agent, or cancels the task, when one of its writes has come to some moment."""

    action: Action
    moment: Moment
    ref: str
    every_agent: bool = False

    @property
    def kind(self) -> str:
        return "halt" if self.action == "halt" else f"cancel during {self.moment}"


@dataclass(frozen=True)
class Job:
    """What a task is to do: one read, then its writes, one in each step, then a report of those that were done."""

    id: str
    agent: str
    writes: tuple[Write, ...]
    mishap: StepMishap | None = None
    mishap_turn: int = 0
    intervention: Intervention | None = None
    poison: bool = False
    """Its read is of the tool that kills its process."""

    @property
    def steps(self) -> int:
        return len(self.writes) + sum(write.repeat == "repeat in the next step" for write in self.writes) + 2


def dealt(random: Random, deck: Sequence[Card]) -> Iterator[Card]:
    """Every card comes once before any comes again, so that even a small run has them all."""
    while True:
        yield from random.sample(deck, len(deck))


def jobs(seed: int, count: int, bait: Mapping[int, Bait], dispatches: Sequence[Dispatch]) -> list[Job]:
    """The jobs at the positions in `bait` have no mishaps of their own, so that a fault has something to aim at."""
    random = Random(f"jobs {seed}")
    firsts = dealt(random, _FIRST_WRITES)
    first_verdicts: Iterator[Verdict] = dealt(random, ["unasked", "unasked", "approved", "edited"])
    second_verdicts: Iterator[Verdict | None] = dealt(random, [*get_args(Verdict), "rejected", *[None] * 5])
    mishaps: Iterator[StepMishap | None] = dealt(random, [*get_args(StepMishap), *[None] * 12])
    agents, bait_tools = dealt(random, [FRUGAL, *(list(dispatches) * 4)[:4]]), dealt(random, list(RECOVERY))
    repeats: Iterator[Repeat | None] = dealt(random, [*get_args(Repeat), *[None] * 6])
    halt_moments: Iterator[Moment] = dealt(random, get_args(Moment))
    interventions: Iterator[Moment | Literal["halt"] | None] = dealt(random, ["halt", *get_args(Moment), *[None] * 19])

    def write(ref: str, tool: str, verdict: Verdict, mishap: WriteMishap | None = None) -> Write:
        amount = random.randint(1, ASKS_ABOVE) + (0 if verdict == "unasked" else ASKS_ABOVE)
        return Write(ref, tool, amount, verdict, mishap)

    def lure(id: str, verdicts: Bait) -> Job:
        tool = next(bait_tools)
        writes = (write(f"{id}/{letter}", tool, verdict) for letter, verdict in zip("abc", verdicts, strict=False))
        return Job(id, random.choice(dispatches), tuple(writes))

    def ordinary(id: str) -> Job:
        tool, mishap = next(firsts)
        writes = [write(f"{id}/a", tool, next(first_verdicts), mishap)]
        if writes[0].verdict != "edited":  # What the model repeats is then not what was sent.
            writes[0] = replace(writes[0], repeat=next(repeats))
        if verdict := next(second_verdicts):
            writes.insert(random.randrange(2), write(f"{id}/b", tool, verdict))
        job = Job(id, next(agents), tuple(writes), next(mishaps), random.randrange(len(writes) + 2))
        if (drawn := next(interventions)) == "halt":
            return interrupted(job, "halt", next(halt_moments))
        return interrupted(job, "cancel", drawn) if drawn else job

    def interrupted(job: Job, action: Action, moment: Moment) -> Job:
        """It gains a write at which the operator steps in, and one more that the runtime must hold back."""
        tool = job.writes[0].tool
        mishap: WriteMishap | None = random.choice([None, "write fails after landing", "write hangs before landing"])
        met = write(f"{job.id}/c", tool, "approved" if moment == "approval" else "unasked", mishap)
        intervention = Intervention(action, moment, met.ref, every_agent=action == "halt" and random.random() < 0.3)
        return replace(job, writes=(*job.writes, met, write(f"{job.id}/d", tool, "unasked")), intervention=intervention)

    names = (f"chaos-{position:04}" for position in range(count))
    return [lure(id, bait[position]) if position in bait else ordinary(id) for position, id in enumerate(names)]
