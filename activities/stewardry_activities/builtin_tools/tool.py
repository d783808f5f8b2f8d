"""What each of these tools provides."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from stewardry.records.calls import Call, Result, Verdict
from stewardry.records.values import JsonObject
from stewardry.store.database import Session
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools import coercion, schemas


@dataclass(frozen=True, kw_only=True)
class PromptShape:
    """What a prompt is like, as far as that decides which of them it offers."""

    paging: bool
    with_state: bool
    many_tools: bool = False
    waiting: bool = False
    """An earlier call waits for approval."""


@dataclass(frozen=True, kw_only=True)
class BuiltinTool:
    name: str
    parameters: JsonObject
    describe: Callable[[TaskContext, PromptShape], str | None]
    """None if it is not offered now."""
    run: Callable[[Session, TaskContext, Call], Awaitable[Result]]
    """In the transaction that stores the result. `InvalidInput` is the model's mistake."""
    exists: Callable[[TaskContext], object] = lambda ctx: True
    judge: Callable[[Session, TaskContext, Call], Awaitable[Verdict]] | None = None
    in_order: bool = True
    """Whether the calls after it in a reply must wait for it."""

    def accept(self, arguments: JsonObject) -> JsonObject:
        """Raises `InvalidInput`."""
        given = {name: value for name, value in arguments.items() if value is not None}
        return schemas.final_arguments(self.parameters, coercion.coerce(given, self.parameters))


def taking(*required: str, **properties: JsonObject) -> JsonObject:
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}
