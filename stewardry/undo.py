"""Which of a task's writes can be undone."""

from collections.abc import Mapping

from stewardry.values import Json, JsonObject, Record
from stewardry.versions import Tool


class SentWrite(Record):
    step: int
    tool: str
    arguments: JsonObject
    idempotency_key: str
    landed: bool
    """False if its outcome is unknown."""
    result: Json = None


class Reversal(Record):
    """What an undo does about one write: it has either a `compensation` or an `obstacle`."""

    step: int
    tool: str
    arguments: JsonObject
    compensation: str | None = None
    obstacle: str | None = None


class Undo(Record):
    task: str | None
    """The task that runs the compensations. None if there are none to run."""
    writes: list[Reversal]
    """The latest first."""


def reversal(write: SentWrite, tools: Mapping[str, Tool], undone: Mapping[str, str]) -> Reversal:
    """`undone` has the task that compensated a write, by the write's idempotency key."""
    tool = tools.get(write.tool)
    if not write.landed:
        outcome = {"obstacle": "it is not known whether it landed; resolve that, and undo again"}
    elif write.idempotency_key in undone:
        outcome = {"obstacle": f"{undone[write.idempotency_key]} has already sent its compensation"}
    elif tool is None or tool.undo is None:
        outcome = {"obstacle": f"the agent declares no undo for {write.tool}"}
    else:
        outcome = {"compensation": tool.undo.tool}
    return Reversal(step=write.step, tool=write.tool, arguments=write.arguments, **outcome)
