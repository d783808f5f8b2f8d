"""What a run prints."""

from dataclasses import asdict, dataclass

from benchmarks.chaos import judge
from benchmarks.chaos.evidence import Evidence
from benchmarks.chaos.run import Options

_SHOWN = 5


@dataclass(frozen=True)
class Report:
    passed: bool
    finished: bool
    seconds: float
    options: dict[str, object]
    totals: dict[str, float]
    faults: dict[str, dict[str, int]]
    answers: dict[str, int]
    checks: dict[str, list[str]]
    """Each check's complaints."""

    @classmethod
    def of(cls, options: Options, evidence: Evidence, *, finished: bool, seconds: float) -> "Report":
        checks = judge.complaints(evidence, finished=finished)
        totals = {
            "tasks completed": sum(ending.state == "completed" for ending in evidence.endings.values()),
            "tasks cancelled": sum(ending.state == "cancelled" for ending in evidence.endings.values()),
            "events": sum(len(ending.events) for ending in evidence.endings.values()),
            "write requests": sum(map(len, evidence.sent.values())),
            "writes that took effect": sum(judge.effects(evidence, ref) for ref in evidence.sent),
            "spent under the budget": round(sum(bill.amount for bill in evidence.bills), 6),
            "last budget": round((evidence.raises or [evidence.first_budget])[-1].amount, 6),
        }
        return cls(
            passed=finished and not any(checks.values()),
            finished=finished,
            seconds=round(seconds, 1),
            options=asdict(options),
            totals=totals,
            faults={kind: {"happened": evidence.happened[kind], "hit": evidence.hit[kind]} for kind in judge.FAULTS},
            answers={kind: evidence.happened[kind] for kind in judge.ANSWERS},
            checks=checks,
        )

    def __str__(self) -> str:
        lines = [f"{'Fault':<34}{'happened':>9}{'hit':>6}"]
        lines += [f"{kind:<34}{count['happened']:>9}{count['hit']:>6}" for kind, count in self.faults.items()]
        for figures in (self.answers, self.totals):
            lines += ["", *(f"{name:<34}{figure:>9}" for name, figure in figures.items())]
        lines.append("")
        for check, complaints in self.checks.items():
            lines.append(f"{check.replace('_', ' '):<34}{f'FAILED ({len(complaints)})' if complaints else 'ok':>9}")
            lines += [f"  {complaint}" for complaint in complaints[:_SHOWN]]
        verdict = "Passed" if self.passed else "Failed" if self.finished else "Failed, and stopped early,"
        run = f"seed {self.options['seed']} and {self.options['tasks']} tasks"
        return "\n".join([*lines, "", f"{verdict} with {run}, in {self.seconds:.0f} s."])
