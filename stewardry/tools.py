"""What a tool's author writes with: `tool`, `setup`, `Inject`, `File`, `ToolContext` and `ToolError`."""

import asyncio
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import InitVar, dataclass, field
from datetime import datetime, timedelta
from functools import partial, update_wrapper
from types import FrameType
from typing import Any, Generic, Literal, cast, overload

from typing_extensions import TypeVar

from stewardry.callables import DECLARED, SETUP_MARK, TOOL_MARK, Declaration, own_name
from stewardry.config.policy import Effect, Risk, ToolPolicy
from stewardry.config.validation import read
from stewardry.errors import InvalidInput
from stewardry.records.credentials import NO_CREDENTIAL, valid_name
from stewardry.records.values import JsonObject, format_duration

Function = TypeVar("Function", bound=Callable[..., Any])
Shared = TypeVar("Shared", default=Any)


@dataclass(frozen=True, kw_only=True)
class ToolContext(Generic[Shared]):
    """Who a call is for. A tool receives it by annotating a parameter with this class; the model never sees it."""

    idempotency_key: str
    """The same on every attempt at one call, and different for every other call."""
    task_id: str
    agent: str = ""
    user: JsonObject = field(default_factory=dict)
    """The `user` that the task was started with."""
    tenant: str | None = None
    """The tenant that the task belongs to, if any."""
    input: JsonObject = field(default_factory=dict)
    """The `input` that the task was started with."""
    approvers: tuple[str, ...] = ()
    shared: Shared = field(default=cast(Any, None))
    """What the `@setup` hook of the tool's module gave."""
    credentials: InitVar[Mapping[str, str] | Callable[[str], Any] | None] = None
    """For a test that calls a tool directly: the values of its credentials, by name."""

    def __post_init__(self, credentials: object) -> None:
        vars(self)["credentials"] = credentials  # It is no field, so it is never shown, compared or dumped.

    async def credential(self, name: str) -> str:
        """Return the credential of the task's user, or else of its tenant. Raises `MissingCredential`.

        Do not keep it: the next call may be another tenant's.
        """
        return await asyncio.wrap_future(self._reading(name))

    def credential_sync(self, name: str) -> str:
        """As `credential`, for a tool that is not `async`."""
        if _is_in_event_loop():
            raise TypeError("credential_sync would block the event loop; write `await ctx.credential(NAME)`")
        return self._reading(name).result()

    def _reading(self, name: str) -> Future[str]:
        if callable(given := vars(self).get("credentials") or {}):
            return cast("Future[str]", given(valid_name(name)))
        if name not in given:
            raise MissingCredential(f"There is no credential {name}.")
        known: Future[str] = Future()
        known.set_result(given[name])
        return known


def _is_in_event_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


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


class MissingCredential(ToolError):
    """Neither the task's user nor its tenant has a credential.

    Uncaught, it hands the task over; or, from a write that has begun, leaves the outcome unknown.
    """

    def __init__(self, message: str) -> None:
        super().__init__(message, code=NO_CREDENTIAL, then="handover")


@dataclass(frozen=True)
class ToolResult:
    """A tool's data, with what the model should know about it."""

    data: object
    hint: str | None = None
    """What to try next."""
    as_of: datetime | None = None
    """When the data was true, if it comes from a copy that may be stale."""


@dataclass(frozen=True)
class File:
    """Bytes with a name: for a tool to return, anywhere in its result, or for a goal's or a message's `attachments`."""

    content: bytes = field(repr=False)
    name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.content, bytes) or not isinstance(self.name, str | None):
            raise TypeError('File takes bytes and then a name, as in File(path.read_bytes(), "receipt.pdf")')


@dataclass(frozen=True)
class Pending:
    """The call is taken, and its result will come later, through `Client.complete` with `ctx.idempotency_key`."""

    note: str | None = None
    """For whoever looks at the task meanwhile."""


@dataclass(frozen=True)
class Inject:
    """Marks a parameter as the application's, as in `db: Annotated[Session, Inject(get_db)]`. The model never sees it.

    FastAPI's `Depends` means the same.
    """

    dependency: Callable[..., Any] | None = None
    """Makes the value for each call. It may be `async`, may yield, and may take the `ToolContext` and what is injected.

    Without it nothing is passed, for a parameter that a decorator or a default fills.
    """


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(
    *,
    risk: Risk | None = None,
    effect: Effect | None = None,
    untrusted: bool | None = None,
    sends: bool | None = None,
    sealed: bool | Sequence[str] | None = None,
    private: bool | None = None,
    recovery: Literal["key", "ask"] | Mapping[str, str] | None = None,
    timeout: str | timedelta | None = None,
    settles_within: str | timedelta | None = None,
    key_lifetime: str | timedelta | None = None,
    repeatable: bool | None = None,
    name: str | None = None,
) -> Callable[[Function], Function]: ...
def tool(function: Any = None, /, *, name: str | None = None, **policy: Any) -> Any:
    """Mark a callable as a tool. Its signature is the schema, and its docstring the description.

    It can still be called and tested directly. A function is returned as it is. What cannot take the mark, such as a
    bound method, or has one already, is returned wrapped.
    """
    given = {key: format_duration(value) if isinstance(value, timedelta) else value for key, value in policy.items()}
    declared = read(ToolPolicy, given, "@tool(…)")

    def mark(marked: Any) -> Any:
        target = marked.__func__ if isinstance(marked, staticmethod | classmethod) else marked
        if not callable(target):
            raise TypeError(
                f'@tool takes a callable, and its settings by name, as in @tool(risk="read"); not {marked!r}'
            )
        try:
            declaration = Declaration(name or own_name(target), declared)
        except InvalidInput as error:
            raise InvalidInput(f"What @tool is given {error}") from None
        if inspect.ismethod(target) or not hasattr(target, "__dict__") or _is_marked_itself(target):
            marked = target = update_wrapper(partial(target), target)
        vars(target)[TOOL_MARK] = declaration
        _note(declaration.name, sys._getframe(1 if function is None else 2))
        return marked

    return mark if function is None else mark(function)


def _is_marked_itself(function: object) -> bool:
    """Whether it has a mark, other than one that a decorator has copied from the function inside it."""
    inner = getattr(getattr(function, "__wrapped__", None), TOOL_MARK, None)
    return vars(function).get(TOOL_MARK, inner) is not inner


def _note(name: str, caller: FrameType) -> None:
    """Note a tool that is marked at the top of a module or of a class in it, so that its absence is noticed."""
    if caller.f_locals is caller.f_globals:
        caller.f_globals.setdefault(DECLARED, {})[name] = None
    elif "<locals>" not in (owner := caller.f_locals.get("__qualname__", "<locals>")):
        caller.f_globals.setdefault(DECLARED, {})[name] = owner


def setup(function: Function) -> Function:
    """Mark the function that makes what a module's tools share, such as a client or a pool.

    It runs once per worker, and the tools find what it returns in `ctx.shared`. If it yields instead, the code after
    `yield` runs when the worker stops. It may be `async`.
    """
    setattr(function, SETUP_MARK, True)
    return function
