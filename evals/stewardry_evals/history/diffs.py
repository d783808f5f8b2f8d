"""Where two trajectories part."""

import json
from collections import Counter
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Literal

from pydantic import computed_field

from stewardry.records import events
from stewardry.records.trajectories import RecordedCall, Trajectory
from stewardry.records.values import Json, Record, as_text, cut, digest
from stewardry_evals.grading.matching import spelt
from stewardry_evals.history.case_parts import essential
from stewardry_evals.reports.narrative import outcome

Kind = Literal["messages", "calls", "verdicts", "results", "wording"]
_KINDS: tuple[Kind, ...] = ("messages", "calls", "verdicts", "results", "wording")


class StepDiff(Record):
    step: int
    differs: Kind | None
    """The first thing that differs. `wording` is the model's text, and prose in its arguments."""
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
    acting = {call.tool for trajectory in (a, b) for call in trajectory.all_calls if call.acts}
    writes_a, writes_b = (
        [call for call in trajectory.all_calls if call.tool in acting and not call.misused] for trajectory in (a, b)
    )
    names = {_call_digest(call): spelt(call.tool, essential(call, call.proposed)) for call in (*writes_a, *writes_b)}
    counts_a, counts_b = Counter(map(_call_digest, writes_a)), Counter(map(_call_digest, writes_b))
    return Diff(
        a=a.task.id,
        b=b.task.id,
        steps=steps,
        writes_only_a=[names[call_digest] for call_digest in (counts_a - counts_b).elements()],
        writes_only_b=[names[call_digest] for call_digest in (counts_b - counts_a).elements()],
        states=(a.task.state, b.task.state),
    )


def _call_digest(call: RecordedCall) -> str:
    return digest(call.tool, _normalized(essential(call, call.proposed)))


def _normalized(value: Json) -> Json:
    """The value with whole floats as integers, so that 80 and 80.0 are one number."""
    return json.loads(as_text([value]), parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n)


def _steps(trajectory: Trajectory) -> list[_Step]:
    steps = [_Step() for _ in range(trajectory.task.step)]
    messages = [trajectory.task.goal]
    for event in trajectory.events:
        if isinstance(event, events.MessageReceived | events.Triggered):
            messages.append(event.text)
        elif isinstance(event, events.Planned) and event.step <= len(steps):
            step = steps[event.step - 1]
            step.lines += [f"user: {cut(text, 300)}" for text in messages]
            step.lines += [f"agent: {cut(event.text, 300)}"] if event.text else []
            step.of["messages"], step.of["wording"], messages = messages, [event.text or ""], []
            step.of["calls"] = [] if event.tools else ["no call"]
    for call in (call for call in trajectory.calls if call.step <= len(steps)):
        step, result = steps[call.step - 1], call.result
        verdict = f"{call.verdict.action}, {call.decision.outcome}" if call.decision else call.verdict.action
        edit = f" as {as_text(call.arguments)}" if call.arguments != call.proposed else ""
        result_text = f" -> {cut(outcome(result), 300)}" if result else ""
        step.lines.append(f"{spelt(call.tool, call.proposed)} ({verdict}{edit}){result_text}")
        step.of["calls"].append(_call_digest(call))
        step.of["verdicts"].append(verdict.replace("expired", "rejected") + edit)
        step.of["results"].append(digest(result.status, _normalized(result.data)) if result else "")
        step.of["wording"].append(digest(_normalized(call.proposed)))
    return steps
