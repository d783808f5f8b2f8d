"""What a tool's author writes with: `tool`, `setup`, `ToolContext` and `ToolError`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Generic, Literal, cast, overload

from typing_extensions import TypeVar

from stewardry.config.policy import Effect, Risk, ToolPolicy
from stewardry.config.validation import read
from stewardry.records.values import JsonObject, format_duration

Function = TypeVar("Function", bound=Callable[..., Any])
Shared = TypeVar("Shared", default=Any)

TOOL_MARK = "__stewardry_tool__"
SETUP_MARK = "__stewardry_setup__"


@dataclass(frozen=True, kw_only=True)
class ToolContext(Generic[Shared]):
    """Who a call is for. A tool receives it by annotating a parameter with this class; the model never sees it."""

    idempotency_key: str
    """The same on every attempt at one call, and different for every other call."""
    task_id: str
    agent: str = ""
    user: JsonObject = field(default_factory=dict)
    """The `user` that the task was started with."""
    approvers: tuple[str, ...] = ()
    shared: Shared = field(default=cast(Any, None))
    """What the `@setup` hook of the tool's module gave."""


class ToolError(Exception):
    """The tool refused the call and changed nothing. The model reads the message and can correct itself.

    Any other exception from a write means that its outcome is unknown.
    """

    def __init__(
        self,
        message: str,
        *,
        code: str = "tool_error",
        suggestion: str | None = None,
        then: Literal["replan", "retry", "handover"] = "replan",
    ) -> None:
        """`then` says who can put it right: the model, another attempt in a moment, or only a person."""
        if then not in ("replan", "retry", "handover"):
            raise ValueError(f"ToolError's then should be replan, retry or handover, not {then!r}")
        super().__init__(message)
        self.code = code
        self.suggestion = suggestion
        self.then = then


@dataclass(frozen=True)
class ToolResult:
    """A tool's data, with what the model should know about it."""

    data: object
    hint: str | None = None
    """What to try next."""
    as_of: datetime | None = None
    """When the data was true, if it comes from a copy that may be stale."""


@dataclass(frozen=True)
class Pending:
    """The call is taken, and its result will come later, through `Client.complete` with `ctx.idempotency_key`."""

    note: str | None = None
    """For whoever looks at the task meanwhile."""


@dataclass(frozen=True)
class Declaration:
    """What `@tool` says about a function."""

    name: str
    policy: ToolPolicy


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(
    *,
    risk: Risk | None = None,
    effect: Effect | None = None,
    untrusted: bool | None = None,
    sends: bool | None = None,
    recovery: Literal["key", "ask"] | Mapping[str, str] | None = None,
    timeout: str | timedelta | None = None,
    settles_within: str | timedelta | None = None,
    key_lifetime: str | timedelta | None = None,
    repeatable: bool | None = None,
    name: str | None = None,
) -> Callable[[Function], Function]: ...
def tool(function: Any = None, /, *, name: str | None = None, **policy: Any) -> Any:
    """Mark a function as a tool. Its signature is the schema, and its docstring the description.

    The function is returned as it is, so it can still be called and tested directly.
    """
    given = {key: format_duration(value) if isinstance(value, timedelta) else value for key, value in policy.items()}
    declared = read(ToolPolicy, given, "@tool(…)")

    def mark(marked: Function) -> Function:
        if not callable(marked):
            raise TypeError(f'@tool takes its settings by name, as in @tool(risk="read"), not {marked!r}')
        setattr(marked, TOOL_MARK, Declaration(name or marked.__name__, declared))
        return marked

    return mark if function is None else mark(function)


def setup(function: Function) -> Function:
    """Mark the function that makes what a module's tools share, such as a client or a pool.

    It runs once per worker, and the tools find what it returns in `ctx.shared`. If it yields instead, the code after
    `yield` runs when the worker stops. It may be `async`.
    """
    setattr(function, SETUP_MARK, True)
    return function
