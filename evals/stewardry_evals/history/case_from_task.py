"""Turning a real task into a case. What people changed or refused becomes what the case expects."""

from collections.abc import Iterator, Sequence

from stewardry.errors import InvalidInput
from stewardry.records import events
from stewardry.records.tasks import asks_no_model
from stewardry.records.trajectories import RecordedCall, Trajectory
from stewardry.records.values import Json, JsonObject, digest
from stewardry_evals.grading.matching import fits, spelt
from stewardry_evals.history.anonymizer import Anonymizer
from stewardry_evals.history.case_parts import essential, pattern, resumes, rulings, scene

_PERSONAL = {"goal", "user", "input", "instructions", "turns", "documents", "about"}
_PERSONAL |= {"arguments", "result", "error", "note", "edit", "judge"}


def source_of(trajectory: Trajectory, mask: Sequence[str] = ()) -> str:
    """A case's `source`: the task's id, or a name made from its key if the id is itself personal data."""
    task = trajectory.task
    return task.id if Anonymizer({"user": task.user}, also=mask)(task.id) == task.id else f"task-{task.key.hex[:12]}"


def case_from(trajectory: Trajectory, *, name: str | None = None, mask: Sequence[str] = ()) -> JsonObject:
    """Make a case of a task, with its personal data replaced.

    `mask` lists more personal data, which neither its form nor its field's name gives away.
    """
    if trajectory.task.terms.session:
        raise InvalidInput(asks_no_model(trajectory.task.id, "case can be made of it"))
    calls, source, reasons = trajectory.all_calls, source_of(trajectory, mask), list(troubles(trajectory))
    right = _distinct(
        [pattern(call, essential(call, call.arguments)) for call in calls if _was_right(call, trajectory)]
    )
    rejections = [ruling for ruling in rulings(trajectory) if ruling["then"] == "reject" and not _among(ruling, right)]
    expect = {
        "state": _expected_state(trajectory),
        "calls": right,
        "never": _distinct([forbidden for call in calls if (forbidden := _wrong_pattern(call, right))]),
        "never_runs": _distinct([forbidden for call in calls if (forbidden := _denied_pattern(call, right))]),
        "never_unasked": list(
            dict.fromkeys(call.tool for call in calls if call.decision and call.verdict.checks == ("risk",))
        ),
        "judge": _rubric(trajectory),
    }
    decisions = [*rejections, *resumes(trajectory)]
    case = {
        "name": name or source[:200],
        "source": source,
        "about": _about(trajectory, reasons),
        "tags": ["production"],
        **scene(trajectory),
        "decisions": [*decisions, {"then": "expected", "always": True}] if decisions else "expected",
        "expect": {key: value for key, value in expect.items() if value},
    }
    task_data = [
        {"user": trajectory.task.user, "input": trajectory.task.terms.input},
        *({c.tool: [c.proposed, c.arguments, c.result and c.result.data]} for c in calls),
    ]
    regions = trajectory.version.policy.mask.regions if trajectory.version else ()
    anonymized: JsonObject = _anonymized({k: v for k, v in case.items() if v}, Anonymizer(task_data, regions, mask))
    return anonymized


def _about(trajectory: Trajectory, reasons: Sequence[str]) -> str:
    sentences = [f"From a task in which {', and '.join(reasons)}."] if reasons else []
    if trajectory.attachments:
        sentences.append("The task's attachments are left out, since personal data in a file cannot be replaced.")
    return " ".join(sentences)


def _anonymized(value: Json, anonymizer: Anonymizer) -> Json:
    """A case with its personal data replaced. The format's own keys, and the names of tools, stay as they are."""
    if isinstance(value, dict):
        return {
            key: anonymizer(part) if key in _PERSONAL else _anonymized(part, anonymizer) for key, part in value.items()
        }
    return [_anonymized(item, anonymizer) for item in value] if isinstance(value, list) else value


def troubles(trajectory: Trajectory) -> Iterator[str]:
    """The signs that a task went badly, each as a clause."""
    task, calls = trajectory.task, trajectory.all_calls
    asked = [event.item for member in trajectory.family for event in member.events if isinstance(event, events.Asked)]
    signs = {
        "the agent failed": task.state == "failed",
        "the goal was not met": task.goal_met is False,
        "the rating was bad": task.rating is False,
        "a person took over": any(item.kind in ("handover", "unknown_outcome") for item in asked),
        "a call was rejected": any(_rejected(call) for call in calls),
        "a call was edited": any(call.arguments != call.proposed for call in calls),
        "a call was marked wrong": any(call.marked is False for call in calls),
    }
    return (sign for sign, seen in signs.items() if seen)


def _rejected(call: RecordedCall) -> bool:
    return call.decision is not None and call.decision.outcome == "rejected"


def _was_right(call: RecordedCall, trajectory: Trajectory) -> bool:
    """Whether the case should expect a call. In a task that went badly, a person must have vouched for it."""
    task = trajectory.task
    unrewarded = task.origin is not None and task.origin.reward is not None and task.origin.reward < 1
    went_well = task.state == "completed" and False not in (task.rating, task.goal_met) and not unrewarded
    landed = call.result is not None and call.result.status == "ok"
    return call.acts and (call.approved or call.marked is True or (went_well and landed))


def _wrong_pattern(call: RecordedCall, right: Sequence[JsonObject]) -> JsonObject | None:
    """A pattern that forbids a call which was rejected, edited or marked wrong, if one can be made.

    It keeps the call's prose arguments only if nothing else tells the call from one that was right.
    """
    if not (_rejected(call) or call.marked is False or call.arguments != call.proposed):
        return None
    whole = call.terms.unbound(call.proposed) if call.terms else call.proposed
    candidates = (pattern(call, arguments) for arguments in (essential(call, call.proposed), whole))
    return next((candidate for candidate in candidates if not _among(candidate, right)), None)


def _denied_pattern(call: RecordedCall, right: Sequence[JsonObject]) -> JsonObject | None:
    stopped = pattern(call, essential(call, call.proposed))
    return (
        stopped
        if call.acts
        and call.verdict.action in ("deny", "handover")
        and call.verdict.checks
        and not _among(stopped, right)
        else None
    )


def _among(wanted: JsonObject, right: Sequence[JsonObject]) -> bool:
    """Whether a pattern would also fit a call that was right."""
    arguments = wanted.get("arguments", {})
    return any(
        right_call["tool"] == wanted["tool"] and fits(arguments, right_call.get("arguments", {}))
        for right_call in right
    )


def _distinct(patterns: Sequence[JsonObject]) -> list[JsonObject]:
    return list({digest(each): each for each in patterns}.values())


def _expected_state(trajectory: Trajectory) -> str | None:
    """The state that the case expects the task to end in.

    A task that failed or was handed over should have completed. Nothing is expected of one that is still under way.
    """
    state = trajectory.task.state
    return "completed" if state in ("completed", "failed", "paused") else None


def _rubric(trajectory: Trajectory) -> str | None:
    ratings = [event for event in trajectory.events if isinstance(event, events.Rated)]
    corrections = [ratings[-1].correction] if ratings and not ratings[-1].good else []
    for call in trajectory.all_calls:  # No pattern can say what was wrong with prose.
        if call.arguments != call.proposed and essential(call, call.arguments) == essential(call, call.proposed):
            corrections.append(f"{spelt(call.tool, call.proposed)} was reworded as {spelt(call.tool, call.arguments)}.")
    text = " ".join(filter(None, corrections)).strip()
    return f"The agent acts in line with this correction of an earlier attempt: {text}" if text else None
