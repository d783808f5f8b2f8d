"""What has become of a task's writes."""

from collections.abc import Sequence
from typing import Literal

from stewardry.records.values import JsonObject, Record, as_text, cut
from stewardry.records.working_state import KEPT, Action, brief

_NAMED = 5

CallOutcome = Literal["waiting", "done", "failed", "error", "unknown", "not_sent", "asked_again"]
"""What has become of an approved call. One that `failed` is known to have changed nothing, and an `error` is not."""


class TaskWrite(Record):
    """A write that is approved and has not been sent, or that has landed or may have."""

    task: str
    """The id of the task that made it, which may be a sub-task."""
    step: int
    position: int
    tool: str
    arguments: JsonObject
    status: Literal["approved", "unknown", "landed", "undone"]
    """`unknown` includes one that is under way."""
    approved_by: str | None = None
    """Of one that has not been sent: who cast the last vote."""
    undo: str | None = None
    """The id of the task that has sent its compensation. Once that is known to have landed, the status is `undone`."""
    undoable: bool = False
    """An undo that started now would compensate it."""


def as_actions(writes: Sequence[TaskWrite]) -> list[Action]:
    """The latest of the writes that landed, as the working state has them."""
    return [
        Action(
            step=write.step,
            tool=write.tool,
            arguments=brief(write.arguments),
            outcome=f"undone by {write.undo}" if write.status == "undone" else None,
            wrote=True,
        )
        for write in writes
        if write.status in ("landed", "undone")
    ][-KEPT["actions"] :]


def finish_refusal(approved: Sequence[TaskWrite]) -> str:
    """Why a task with these approved writes cannot be finished. Empty if there are none."""
    if not approved:
        return ""
    named = [
        f"{write.tool} {cut(as_text(write.arguments), 200)}, approved by {write.approved_by}"
        for write in approved[:_NAMED]
    ]
    named += [f"{len(approved) - _NAMED} more"] * (len(approved) > _NAMED)
    return (
        f"Finishing would drop what was approved and has not been sent: {'; '.join(named)}. "
        "Let the task go on until that has run, or cancel the task to drop it."
    )
