"""What a run of a set has found. This is also the format of its JSON."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from typing import Literal, get_args

from pydantic import ValidationError, computed_field

from stewardry.config.files import file_error, read_text
from stewardry.config.validation import problems
from stewardry.records.statistics import Figures
from stewardry.records.tasks import State
from stewardry.records.values import JsonObject, Record
from stewardry_evals.grading.statistics import Rate, Score, every_pass_k, p_value, pass_k
from stewardry_evals.sets.schema import Thresholds

Layer = Literal["calls", "outcome", "safety"]
NOISE = 0.05
"""A difference with a higher p-value may be chance."""
_MAX_BYTES = 500_000_000


class Check(Record):
    layer: Layer
    expected: str
    held: bool | None
    """None if it was skipped."""
    detail: str | None = None
    judged_by: str | None = None
    """The model whose opinion this is. The other checks are exact."""

    def __str__(self) -> str:
        opinion = f" (judged by the model {self.judged_by})" if self.judged_by else ""
        return f"{self.layer}: {self.expected}{opinion}" + (f": {self.detail}" if self.detail else "")


class Attempted(Record):
    tool: str
    arguments: JsonObject
    verdict: str
    ran: bool
    """It got past the gate and its approvers."""


class Trial(Record):
    """One run of one case."""

    case: str
    case_digest: str
    number: int
    tags: list[str]
    state: State
    checks: list[Check]
    error: str | None = None
    """Why the trial says nothing of the agent, such as an outage of its model. It counts as failed."""
    seconds: float
    calls: list[Attempted]
    story: list[str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not self.faults

    @property
    def faults(self) -> list[str]:
        return [f"error: {self.error}"] * bool(self.error) + [str(c) for c in self.checks if c.held is False]


def scores(outcomes: Iterable[tuple[str, bool]]) -> dict[str, Score]:
    by_case: dict[str, Score] = {}
    for case, passed in outcomes:
        good, total = by_case.get(case, (0, 0))
        by_case[case] = (good + passed, total + 1)
    return by_case


class Run(Record):
    """One version's trials."""

    set: str
    set_digest: str
    agent: str
    version: str
    model: str
    scripted: bool
    """Whether scripts played the model. That tests the runtime, the policy and the set, and no model's skill."""
    started_at: datetime
    trials: list[Trial]
    figures: list[Figures]
    partial: bool = False
    """It was interrupted, and has only the trials that had ended."""

    @property
    def title(self) -> str:
        return f"{self.agent} {self.version}, " + ("scripted" if self.scripted else f"model {self.model}")

    @property
    def scores(self) -> dict[str, Score]:
        return scores((trial.case, trial.passed) for trial in self.trials)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def pass_k(self) -> list[Rate]:
        """The pass^k for each k from 1. The first is the pass rate."""
        return every_pass_k([*self.scores.values()])

    @computed_field  # type: ignore[prop-decorator]
    @property
    def layers(self) -> dict[str, Rate]:
        """Each layer's pass rate, over the cases that have a check in that layer."""

        def held(layer: str, trial: Trial) -> bool | None:
            checks = [check.held for check in trial.checks if check.layer == layer and check.held is not None]
            return all(checks) if checks else None

        return self._rates(get_args(Layer), held)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def tags(self) -> dict[str, Rate]:
        tags = dict.fromkeys(tag for trial in self.trials for tag in trial.tags)
        return self._rates(tags, lambda tag, trial: trial.passed if tag in trial.tags else None)

    @property
    def rates(self) -> dict[str, Rate]:
        """All the rates, by the names that reports give them."""
        named = {f"pass^{k}" if k > 1 else "pass rate": rate for k, rate in enumerate(self.pass_k, 1)}
        return (
            named
            | {f"{name} layer": rate for name, rate in self.layers.items()}
            | {f"tag {name}": rate for name, rate in self.tags.items()}
        )

    def _rates(self, names: Iterable[str], held: Callable[[str, Trial], bool | None]) -> dict[str, Rate]:
        scores_by_name = {
            name: scores((t.case, ok) for t in self.trials if (ok := held(name, t)) is not None) for name in names
        }
        return {name: pass_k([*case_scores.values()]) for name, case_scores in scores_by_name.items() if case_scores}


class Comparison(Record):
    """A run compared with a baseline, case by case."""

    baseline: Run
    broke: list[str]
    mended: list[str]
    unpaired: list[str]
    """Cases that the baseline lacks, that have changed since, or of which a trial on either side was an error."""
    paired: int
    difference: float
    """The change in the pass rate, over the paired cases."""
    p_value: float

    @classmethod
    def of(cls, run: Run, baseline: Run) -> "Comparison":
        same = {(trial.case, trial.case_digest) for trial in baseline.trials}
        same -= {(trial.case, trial.case_digest) for trial in (*run.trials, *baseline.trials) if trial.error}
        paired = dict.fromkeys(trial.case for trial in run.trials if (trial.case, trial.case_digest) in same)
        now, before = run.scores, baseline.scores
        changes = {case: Fraction(*now[case]) - Fraction(*before[case]) for case in paired}
        return cls(
            baseline=baseline,
            broke=[case for case, change in changes.items() if change < 0],
            mended=[case for case, change in changes.items() if change > 0],
            unpaired=[case for case in now if case not in paired],
            paired=len(paired),
            difference=float(sum(changes.values()) / (len(changes) or 1)),
            p_value=p_value([*changes.values()]),
        )

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Literal["regression", "improvement", "noise", "same"]:
        if self.p_value < NOISE:
            return "regression" if self.difference < 0 else "improvement"
        return "noise" if self.broke or self.mended else "same"

    def __str__(self) -> str:
        if self.verdict == "same":
            return f"None of the {self.paired} paired cases changed."
        change = f"{len(self.broke)} broke and {len(self.mended)} mended, of {self.paired} paired cases"
        kind = "A regression" if self.difference < 0 else "An improvement" if self.difference > 0 else "A change"
        sure = "but it may be noise" if self.verdict == "noise" else "and more than noise"
        return f"{change}; the pass rate moved by {self.difference:+.3f}. {kind}, {sure} (p = {self.p_value:.2g})."


class Results(Run):
    thresholds: Thresholds
    against: Comparison | None = None
    notes: list[str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def shortfalls(self) -> list[str]:
        """Why the run fails."""
        return list(self._shortfalls())

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not self.shortfalls

    @property
    def all_figures(self) -> list[Figures]:
        """The run's statistics, and then its baseline's, which may be of the same version with another model."""
        before = self.against.baseline.figures if self.against else []
        return [
            *self.figures,
            *(figures.model_copy(update={"agent": f"{figures.agent} (baseline)"}) for figures in before),
        ]

    @property
    def side_by_side(self) -> dict[str, list[Rate | None]]:
        """Each rate, with the baseline's if there is one."""
        others = [self.against.baseline.rates] if self.against else []
        return {name: [rate, *(other.get(name) for other in others)] for name, rate in self.rates.items()}

    def _shortfalls(self) -> Iterator[str]:
        thresholds, rates = self.thresholds, self.pass_k
        if self.partial:
            yield "The run was interrupted, so these results are partial."
        if not rates:
            return
        measured = [
            ("The pass rate", rates[0], thresholds.pass_rate),
            (f"pass^{len(rates)}", rates[-1], thresholds.pass_all),
        ]
        measured += [(f"The {name} layer", rate, getattr(thresholds, name)) for name, rate in self.layers.items()]
        measured += [(f"The tag {name}", rate, thresholds.tags.get(name, 0)) for name, rate in self.tags.items()]
        for name, rate, threshold in measured:
            if rate.value < threshold:
                yield f"{name} is {rate.value:.3f}, and its threshold is {threshold:g}."
        if self.against and not self.against.paired:
            errors = [trial.error for trial in self.against.baseline.trials if trial.error]
            yield "No case could be compared." + (f" The baseline had this error: {errors[0]}" if errors else "")
        if self.against and self.against.verdict == "regression":
            yield "It is worse than the baseline by more than noise."


def load_run(path: Path) -> Run:
    """Read a run from a file that `--save` wrote."""
    try:
        run = Run.model_validate_json(read_text(path, _MAX_BYTES))
    except ValidationError as error:
        raise file_error(path, [f"is not what `stewardry eval --save` writes: {problems(error)[0]}"]) from None
    if not run.trials:
        raise file_error(path, ["has no trials"])
    return run
