"""Tools that are Python functions."""

import asyncio
import contextvars
import importlib
import importlib.util
import inspect
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from stewardry.errors import InvalidInput
from stewardry.tools import SETUP_MARK, TOOL_MARK, Declaration, Pending, ToolContext
from stewardry.validation import problems
from stewardry.values import Json, JsonObject, clean, digest
from stewardry_activities.tools.source import Invocation
from stewardry_policies.risk import Listed


def import_tools(reference: str, folder: Path) -> ModuleType:
    """The module that `python: REFERENCE` means in an agent file in `folder`. Each is imported once."""
    is_file = reference.endswith(".py")
    path = (folder / reference).resolve()
    if is_file and not path.is_file():
        raise InvalidInput(f"names {reference}, but there is no such file in {folder.resolve()}")
    root = str(path.parent if is_file else folder.resolve())
    if root not in sys.path:
        sys.path.append(root)
    try:
        return _import_file(path) if is_file else importlib.import_module(reference)
    except Exception as error:
        raise InvalidInput(f"cannot import {reference}: {_located(error, root)}") from error


def _import_file(path: Path) -> ModuleType:
    # Two agents may each have a tools.py, so the name is made from the whole path.
    name = f"{path.stem}_{digest(str(path), length=8)}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _located(error: Exception, root: str) -> str:
    """An exception, with the last line of the user's own code that led to it."""
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).parent == Path(root)]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}"


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


class _Function:
    """One `@tool`, with a validator made from its signature."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        hints = get_type_hints(function, include_extras=True)
        parameters = inspect.signature(function).parameters
        if odd := [p for p in parameters.values() if p.kind not in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]:
            raise TypeError(f"every parameter must be one that can be named, and {odd[0]} is not")
        self.context = [name for name in parameters if _is_context(name, hints.get(name))]
        taken = [p.replace(kind=p.KEYWORD_ONLY) for name, p in parameters.items() if name not in self.context]

        def collect(**arguments: Any) -> dict[str, Any]:
            return {parameter.name: arguments[parameter.name] for parameter in taken}

        collect.__signature__ = inspect.Signature(taken)  # type: ignore[attr-defined]
        collect.__annotations__ = {parameter.name: hints.get(parameter.name, Any) for parameter in taken}
        self._arguments: TypeAdapter[dict[str, Any]] = TypeAdapter(
            collect,  # type: ignore[arg-type]
            config=ConfigDict(allow_inf_nan=False),
        )
        declaration: Declaration = getattr(function, TOOL_MARK)
        self.listed = Listed(
            name=declaration.name,
            description=inspect.getdoc(function) or "",
            parameters=self._arguments.json_schema(schema_generator=_Untitled),
            declared=declaration.policy,
            gets_key=bool(self.context),
        )

    def parse(self, arguments: JsonObject) -> dict[str, Any]:
        try:
            return self._arguments.validate_json(to_json(arguments))
        except ValidationError as error:
            raise InvalidInput("; ".join(problems(error))) from None


def _is_context(name: str, hint: object) -> bool:
    return (get_origin(hint) or hint) is ToolContext or (name == "ctx" and hint is None)


class PythonSource:
    def __init__(self, module: ModuleType) -> None:
        members = list(dict.fromkeys(member for member in vars(module).values() if inspect.isfunction(member)))
        self._functions: dict[str, _Function] = {}
        for member in members:
            if hasattr(member, TOOL_MARK):
                self._add(member)
        if not self._functions:
            raise InvalidInput("has no function marked with @tool")
        self._hooks = [member for member in members if hasattr(member, SETUP_MARK)]
        if len(self._hooks) > 1:
            raise InvalidInput("has more than one @setup function; let one return all that the tools share")
        self._shared: object = None
        self._exit = AsyncExitStack()

    def _add(self, member: Callable[..., Any]) -> None:
        try:
            function = _Function(member)
        except Exception as error:
            cause = str(error).splitlines()[0]
            raise InvalidInput(f"has the tool {member.__name__}, whose signature cannot be used: {cause}") from error
        if self._functions.setdefault(function.listed.name, function) is not function:
            raise InvalidInput(f"has two tools named {function.listed.name}")

    async def list_tools(self) -> list[Listed]:
        return [function.listed for function in self._functions.values()]

    def final_arguments(self, tool: Listed, arguments: JsonObject) -> JsonObject:
        function = self._functions[tool.name]
        parsed = function.parse(arguments)
        final: JsonObject = clean(parsed)
        # They are parsed again when the call runs. A validator that changed them again would run what nobody saw.
        if clean(function.parse(final)) != final:
            raise InvalidInput("the tool's validators change these arguments each time that they are applied")
        return final

    async def start(self) -> None:
        for hook in self._hooks:
            try:
                self._shared = await self._enter(hook)
            except Exception as error:
                where = str(Path(hook.__code__.co_filename).parent)
                raise InvalidInput(f"The @setup function {hook.__name__} failed: {_located(error, where)}") from error

    async def _enter(self, hook: Callable[[], Any]) -> object:
        if inspect.isasyncgenfunction(hook):
            return await self._exit.enter_async_context(asynccontextmanager(hook)())
        if inspect.isgeneratorfunction(hook):
            return self._exit.enter_context(contextmanager(hook)())
        return await hook() if inspect.iscoroutinefunction(hook) else hook()

    async def connect(self, *, writing: bool) -> None:
        """A function is always at hand."""

    async def call(self, invocation: Invocation) -> Json:
        tool = self._functions[invocation.tool]
        context = replace(invocation.context, shared=self._shared)
        arguments = tool.parse(invocation.arguments) | dict.fromkeys(tool.context, context)

        def run() -> Any:
            invocation.ensure_in_time()
            return tool.function(**arguments)

        try:
            value = run() if inspect.iscoroutinefunction(tool.function) else await _in_own_thread(run)
            value = await value if inspect.isawaitable(value) else value
        except SystemExit as error:
            raise RuntimeError(f"the tool called exit({error.code})") from error
        if isinstance(value, Exception):
            raise value  # Returned by a slip. It must not pass for a success.
        return Pending() if value is Pending else value

    async def close(self) -> None:
        await self._exit.aclose()


def _in_own_thread(function: Callable[[], Any]) -> asyncio.Future[Any]:
    """A pool would let blocked tools hold up the others, and would keep the process from exiting."""
    outcome: Future[Any] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(function())
            except StopIteration as error:
                outcome.set_exception(RuntimeError(repr(error)))  # An asyncio future cannot carry this one.
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return asyncio.wrap_future(outcome)
