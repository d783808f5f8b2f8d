"""The tables that `speed.py` prints. Each figure is a median over the rounds."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rig.heat import Contender, Sample
from rig.tables import table
from rig.work import Workload


@dataclass(frozen=True)
class Target:
    contender: str
    workload: str
    times: float
    best_of: Sequence[str]


_PER_STEP: dict[str, Callable[[Sample], float | None]] = {
    "worker CPU ms": lambda sample: sample.worker_cpu * 1000,
    "Temporal CPU ms": lambda sample: sample.temporal_cpu * 1000,
    "Postgres CPU ms": lambda sample: sample.postgres_cpu * 1000,
    "actions": lambda sample: sample.history and sample.history.actions,
    "history events": lambda sample: sample.history and sample.history.events,
    "rows": lambda sample: sample.stored.rows,
    "stored KB": lambda sample: sample.stored.size / 1000,
    "WAL KB": lambda sample: sample.stored.log / 1000,
    "prompt KB": lambda sample: sample.request_bytes / 1000,
}


@dataclass(frozen=True)
class Standings:
    contenders: Mapping[str, Contender]
    workloads: Mapping[str, Workload]
    samples: Mapping[tuple[str, str], Sequence[Sample]]
    """By contender and workload, a sample for each round."""

    def speeds(self) -> str:
        head = ["steps a second: median (range)", *self.workloads]
        rows = [
            [contender.title, *(_spread(self._rates(name, workload)) for workload in self.workloads)]
            for name, contender in self.contenders.items()
        ]
        if long := self.workloads.get("long"):
            head.append(f"history at {long.steps} steps")
            for row, name in zip(rows, self.contenders, strict=True):
                sizes = [sample.history.size for sample in self.samples[name, "long"] if sample.history]
                row.append(f"{statistics.median(sizes) / 1e6:.2f} MB" if sizes else "")
        return table(head, rows)

    def costs(self) -> str:
        rows = [
            [self.contenders[name].title, workload, *(_per_step(samples, cost) for cost in _PER_STEP.values())]
            for (name, workload), samples in self.samples.items()
        ]
        return table(["per step", "workload", *_PER_STEP], rows)

    def can_judge(self, target: Target) -> bool:
        return all((name, target.workload) in self.samples for name in (target.contender, *target.best_of))

    def meets(self, target: Target) -> bool:
        return self._ratio(target) >= target.times

    def verdicts(self, targets: Sequence[Target]) -> str:
        rows = []
        for target in targets:
            by_round = self._by_round(target)
            figures = [f"{self._ratio(target):.2f}", f"{min(by_round):.2f} to {max(by_round):.2f}", f"{target.times:g}"]
            peers = " or ".join(self.contenders[name].title for name in target.best_of)
            titles = [self.contenders[target.contender].title, peers]
            rows.append([*titles, target.workload, *figures, "yes" if self.meets(target) else "no"])
        return table(["contender", "against", "workload", "median ratio", "range", "target", "met"], rows)

    def _ratio(self, target: Target) -> float:
        return statistics.median(self._by_round(target))

    def _by_round(self, target: Target) -> list[float]:
        """A machine's speed drifts, so each run is compared with the best peer's of the same round."""
        rates = (self._rates(name, target.workload) for name in (target.contender, *target.best_of))
        return [ours / max(theirs) for ours, *theirs in zip(*rates, strict=True)]

    def _rates(self, contender: str, workload: str) -> list[float]:
        return [sample.steps / sample.seconds for sample in self.samples[contender, workload]]


def _spread(values: Sequence[float]) -> str:
    return f"{statistics.median(values):.1f} ({min(values):.1f} to {max(values):.1f})"


def _per_step(samples: Sequence[Sample], cost: Callable[[Sample], float | None]) -> str:
    values = [total / sample.steps for sample in samples if (total := cost(sample)) is not None]
    return f"{statistics.median(values):.2f}" if values else ""
