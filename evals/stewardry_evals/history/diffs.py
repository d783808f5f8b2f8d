"""Where two trajectories part."""

import json
from collections import Counter
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Literal

from pydantic import computed_field

from stewardry.records import events
from stewardry.records.trajectories import Made, Trajectory
from stewardry.records.values import Json, Record, as_text, cut, digest
from stewardry_evals.grading.matching import spelt
from stewardry_evals.history.case_parts import essential
from stewardry_evals.reports.narrative import outcome

Kind = Literal["messages", "calls", "verdicts", "results", "wording"]
_KINDS: tuple[Kind, ...] = ("messages", "calls", "verdicts", "results", "wording")


class StepDiff(Record):
    step: int
    differs: Kind | None
    """The first thing that does. `wording` is the model's text, and prose in its arguments."""
    a: list[str]
    b: list[str]


class Diff(Record):
    a: str
    b: str
    steps: list[StepDiff]
    writes_only_a: list[str]
    writes_only_b: list[str]
    """Writes that the model proposed, in any step, in the one and not in the other. Their prose is not compared."""
    states: tuple[str, str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def parts_at(self) -> int | None:
        """The first step that differs in more than wording."""
        return next((step.step for step in self.steps if step.differs not in (None, "wording")), None)


@dataclass
class _Step:
    lines: list[str] = field(default_factory=list)
    of: dict[Kind, list[str]] = field(default_factory=lambda: {kind: [] for kind in _KINDS})


def diff(a: Trajectory, b: Trajectory) -> Diff:
    steps = [
        StepDiff(
            step=number,
            differs=next((kind for kind in _KINDS if one.of[kind] != other.of[kind]), None),
            a=one.lines,
            b=other.lines,
        )
        for number, (one, other) in enumerate(zip_longest(_steps(a), _steps(b), fillvalue=_Step()), 1)
    ]
    acting = {call.tool for each in (a, b) for call in each.all_calls if call.acts}
    ours, theirs = ([call for call in each.all_calls if call.tool in acting and not call.misused] for each in (a, b))
    names = {_gist(call): spelt(call.tool, essential(call, call.proposed)) for call in (*ours, *theirs)}
    here, there = Counter(map(_gist, ours)), Counter(map(_gist, theirs))
    return Diff(
        a=a.task.id,
        b=b.task.id,
        steps=steps,
        writes_only_a=[names[gist] for gist in (here - there).elements()],
        writes_only_b=[names[gist] for gist in (there - here).elements()],
        states=(a.task.state, b.task.state),
    )


def _gist(call: Made) -> str:
    return digest(call.tool, _plain(essential(call, call.proposed)))


def _plain(value: Json) -> Json:
    """80 and 80.0 are one number."""
    return json.loads(as_text([value]), parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n)


def _steps(trajectory: Trajectory) -> list[_Step]:
    steps = [_Step() for _ in range(trajectory.task.step)]
    heard = [trajectory.task.goal]
    for event in trajectory.events:
        if isinstance(event, events.MessageReceived | events.Triggered):
            heard.append(event.text)
        elif isinstance(event, events.Planned) and event.step <= len(steps):
            step = steps[event.step - 1]
            step.lines += [f"user: {cut(text, 300)}" for text in heard]
            step.lines += [f"agent: {cut(event.text, 300)}"] if event.text else []
            step.of["messages"], step.of["wording"], heard = heard, [event.text or ""], []
            step.of["calls"] = [] if event.tools else ["no call"]
    for call in (call for call in trajectory.calls if call.step <= len(steps)):
        step, result = steps[call.step - 1], call.result
        ruled = f"{call.verdict.action}, {call.decision.outcome}" if call.decision else call.verdict.action
        edit = f" as {as_text(call.arguments)}" if call.arguments != call.proposed else ""
        gave = f" -> {cut(outcome(result), 300)}" if result else ""
        step.lines.append(f"{spelt(call.tool, call.proposed)} ({ruled}{edit}){gave}")
        step.of["calls"].append(_gist(call))
        step.of["verdicts"].append(ruled.replace("expired", "rejected") + edit)
        step.of["results"].append(digest(result.status, _plain(result.data)) if result else "")
        step.of["wording"].append(digest(_plain(call.proposed)))
    return steps
