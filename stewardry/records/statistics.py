"""How well agents do. Every figure that is shown anywhere is defined here."""

from collections import Counter
from collections.abc import Iterable
from datetime import date

from pydantic import computed_field, model_validator

from stewardry.items import Handover, UnknownOutcome
from stewardry.records import events
from stewardry.records.costs import format_cost, with_known_cost
from stewardry.records.values import Record

COUNTERS = ("tool_calls", "tool_failures", "misuses", "retries", "trips", "takeovers")
_STOPPED = ("deny", "handover", "rejected", "precheck")


def counts(new_events: Iterable[events.Event]) -> list[int]:
    """Return what some events add to each of a task's `COUNTERS`, in that order."""
    names = [name for event in new_events for name in _counters(event)]
    return [names.count(name) for name in COUNTERS]


def _counters(event: events.Event) -> list[str]:
    match event:
        case events.Observed(result=result) if result.status == "not_run":
            return ["trips"] * (result.code in _STOPPED)
        case events.Observed(result=result) if not result.resolved:
            return ["tool_calls", *{"tool": ["tool_failures"], "model": ["misuses"], None: []}[result.fault]]
        case events.ModelFailed() | events.ToolFailed():
            return ["retries"]
        case events.WriteClaimed():
            return ["retries"] * (event.basis != "first")
        case events.Filtered():
            return ["trips"]
        case events.Asked(item=Handover() as handover):
            return ["trips"] * handover.limit + ["takeovers"] * (handover.hold is None and not handover.stalled)
        case events.Asked(item=UnknownOutcome(discrepancy=True)):
            return ["takeovers"]
        case events.Asked(item=UnknownOutcome() as doubt):  # The call may never get a result.
            return ["takeovers", "tool_calls"] + ["tool_failures"] * doubt.tool_failed
    return []


class Figures(Record):
    """The statistics of a group of tasks. `agent`, `version` and `day` say which; None stands for all."""

    agent: str | None = None
    version: str | None = None
    day: date | None = None
    tasks: int = 0
    ended: int = 0
    succeeded: int = 0
    """Completed, and not judged to have missed the goal."""
    steps: int = 0
    """The steps of the tasks that have ended."""
    tool_calls: int = 0
    tool_failures: int = 0
    misuses: int = 0
    """Calls to an unknown tool, or with invalid arguments."""
    retries: int = 0
    """Failed attempts at a model or a tool, and writes that were sent again."""
    trips: int = 0
    """Calls that policy, a precheck or a person stopped; filters that matched; limits that were reached."""
    taken_over: int = 0
    """Tasks that were handed over or had an unknown outcome. A halt and a daily budget do not count."""
    tokens: int = 0
    cost: float | None = 0.0
    unpriced_requests: int = 0
    """Both as in a task's `Usage`."""

    @model_validator(mode="before")
    @classmethod
    def _unknown_is_none(cls, data: object) -> object:
        return with_known_cost(data)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def completion_rate(self) -> float | None:
        return _ratio(self.succeeded, self.ended)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def mean_steps(self) -> float | None:
        return _ratio(self.steps, self.ended)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def tool_failure_rate(self) -> float | None:
        return _ratio(self.tool_failures, self.tool_calls)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def misuse_rate(self) -> float | None:
        return _ratio(self.misuses, self.tool_calls)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def takeover_rate(self) -> float | None:
        return _ratio(self.taken_over, self.tasks)


HEADINGS = (
    "Agent",
    "Version",
    "Tasks",
    "Completion",
    "Steps",
    "Tool failures",
    "Misuse",
    "Retries",
    "Safety trips",
    "Takeover",
    "Tokens",
    "Cost",
)


def row(figures: Figures) -> list[str]:
    """Format statistics as one row of a table, in the order of `HEADINGS`."""
    cells = [
        (figures.agent, ""),
        (figures.version, ""),
        (figures.tasks, ","),
        (figures.completion_rate, ".1%"),
        (figures.mean_steps, ".1f"),
    ]
    cells += [
        (figures.tool_failure_rate, ".1%"),
        (figures.misuse_rate, ".1%"),
        (figures.retries, ","),
        (figures.trips, ","),
    ]
    cells += [(figures.takeover_rate, ".1%"), (figures.tokens, ",")]
    cells += [(format_cost(figures.cost, figures.unpriced_requests), "")]
    return ["-" if value is None else format(value, spec) for value, spec in cells]


def summed(parts: Iterable[Figures]) -> list[Figures]:
    """Add up statistics by agent and version."""
    totals: dict[tuple[str | None, str | None], Counter[str]] = {}
    for part in parts:
        counted = part.model_dump(include=Figures.model_fields.keys() - {"agent", "version", "day"}, exclude_none=True)
        totals.setdefault((part.agent, part.version), Counter()).update(counted)
    return [Figures.model_validate({"agent": key[0], "version": key[1], **total}) for key, total in totals.items()]


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


class Overview(Record):
    """The statistics of the tasks that were started in a period."""

    total: Figures
    days: list[Figures]
    """By the UTC day of their start. A day without tasks is left out."""
    agents: list[Figures]
    versions: list[Figures]
