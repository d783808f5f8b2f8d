"""A trajectory in a few plain lines, for a report or a judge."""

from collections.abc import Iterator

from stewardry.records import events
from stewardry.records.calls import Result
from stewardry.records.trajectories import Trajectory
from stewardry.records.values import as_text, cut


def story(trajectory: Trajectory, limit: int = 600) -> list[str]:
    """The trajectory as lines of text, each cut to `limit` characters."""
    return [cut(line, limit) for line in _lines(trajectory)]


def _lines(trajectory: Trajectory) -> Iterator[str]:
    task, subtasks = trajectory.task, {subtask.task.id: subtask for subtask in trajectory.subtasks}
    yield f"goal: {task.goal}"
    for event in trajectory.events:
        match event:
            case events.Planned(text=str(text)):
                yield f"step {event.step}, the agent {'says' if event.reply or not event.tools else 'thinks'}: {text}"
            case events.Called():
                yield f"step {event.step}, call ({event.verdict.action}): {event.tool} {as_text(event.arguments)}"
            case events.Observed():
                yield f"{event.tool} gave: {outcome(event.result)}"
            case events.Decided(decision=decision) if decision.by:
                edit = f" with {as_text(decision.arguments)}" if decision.arguments else ""
                yield f"{decision}{edit}" + (f": {decision.note}" if decision.note else "")
            case events.MessageReceived():
                yield f"the user says: {event.text}"
            case events.ModelFailed() | events.ToolFailed():
                yield f"an attempt failed: {event.error}"
            case events.Asked(item=item) if item.kind == "subtask" and item.task in subtasks:
                yield from (f"  {item.agent}: {line}" for line in _lines(subtasks.pop(item.task)))
    yield f"the task is {task.state}" + (f": {task.reason}" if task.reason else "")


def outcome(result: Result) -> str:
    if result.status == "ok":
        return as_text(result.message or "" if result.data is None else result.data)
    return f"[{result.code or result.status}] {result.message or ''}"
