"""What a built-in tool is. Each acts on the task itself, or on what the task has been given."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from stewardry.records import coercion, schemas
from stewardry.records.calls import Call, Result, Verdict
from stewardry.records.values import JsonObject
from stewardry.store.session import Session
from stewardry_activities.runtime.task_context import TaskContext


@dataclass(frozen=True, kw_only=True)
class PromptShape:
    """The features of a prompt that decide which built-in tools it offers."""

    paging: bool
    with_state: bool
    many_tools: bool = False
    shortened: bool = False
    """Some tool is offered with less than its whole definition."""
    waiting: bool = False
    """An earlier call waits for approval."""
    links: bool = False
    """A result has a link."""
    handles: bool = False
    """A message has a handle for sealed text."""
    files: bool = False
    """The task has an attachment that the model may be able to see."""


@dataclass(frozen=True, kw_only=True)
class EndsStep:
    """What a call does that ends its step. It has its result at once, since the model reads that only afterwards."""

    kind: Literal["question", "escalation"]
    argument: str
    """The one whose text people are shown."""
    result: Result


@dataclass(frozen=True)
class OnlyReads:
    """What a call does that changes nothing. It may take long, so it holds no connection meanwhile."""

    read: Callable[[TaskContext, Call], Awaitable[Result]]


@dataclass(frozen=True, kw_only=True)
class BuiltinTool:
    name: str
    parameters: JsonObject
    describe: Callable[[TaskContext, PromptShape], str | None]
    """Its description for the model, or None if it is not offered now."""
    run: Callable[[Session, TaskContext, Call], Awaitable[Result]] | OnlyReads | EndsStep | None
    """A function runs in the transaction that stores its result. `InvalidInput` from it is the model's mistake.

    None for `read_link`, which needs the network.
    """
    exists: Callable[[TaskContext], object] = lambda ctx: True
    judge: Callable[[Session, TaskContext, Call], Awaitable[Verdict]] | None = None
    in_order: bool = True
    """Whether the calls after it in a reply must wait for it."""
    in_gateways: bool = False
    """Whether a gateway has it too. Most are about a prompt, which there is the caller's own."""

    def accept(self, arguments: JsonObject) -> JsonObject:
        """Coerce and validate the arguments that were written, and return the final ones. Raises `InvalidInput`."""
        not_null = {name: value for name, value in arguments.items() if value is not None}
        return schemas.final_arguments(self.parameters, coercion.coerce(not_null, self.parameters))


def taking(*required: str, **properties: JsonObject) -> JsonObject:
    """Return the JSON Schema of an object that has only these properties."""
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}
