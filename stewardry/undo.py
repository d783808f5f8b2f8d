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
    reported: bool = False
    """It got an MCP error, which proves that nothing changed only if the tool has `errors: final`."""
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


def worth_listing(write: SentWrite, tools: Mapping[str, Tool]) -> bool:
    return not (write.reported and write.tool in tools and tools[write.tool].errors == "final")


def reversal(write: SentWrite, tools: Mapping[str, Tool], undone: Mapping[str, str]) -> Reversal:
    """`undone` has the task that compensated a write, by the write's idempotency key."""
    tool = tools.get(write.tool)
    if write.reported:
        outcome = {"obstacle": "it got an error, which does not prove that it changed nothing; check it by hand"}
    elif not write.landed:
        outcome = {"obstacle": "it is not known whether it landed; resolve that, and undo again"}
    elif write.idempotency_key in undone:
        outcome = {
            "obstacle": f"{undone[write.idempotency_key]} has already sent its compensation, which landed or may have"
        }
    elif tool is None or tool.undo is None:
        outcome = {"obstacle": f"the agent declares no undo for {write.tool}"}
    elif write.result is None and any("result" in source for source in (tool.undo.arguments or {}).values()):
        outcome = {"obstacle": f"{tool.undo.tool} needs its result, and none is on record"}
    else:
        outcome = {"compensation": tool.undo.tool}
    return Reversal(step=write.step, tool=write.tool, arguments=write.arguments, **outcome)
