"""Tools that are Python functions."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from stewardry.errors import InvalidInput
from stewardry.records.values import Json, JsonObject, clean
from stewardry.tools import SETUP_MARK, TOOL_MARK, Declaration, Pending
from stewardry_activities.tools.python import results
from stewardry_activities.tools.python.importing import Code, located
from stewardry_activities.tools.python.signature import Signature
from stewardry_activities.tools.source import Invocation
from stewardry_policies.tool_policy import ToolSpec


class _Function:
    """One `@tool`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.signature = Signature(function)
        declaration: Declaration = getattr(function, TOOL_MARK)
        self.listed = ToolSpec(
            name=declaration.name,
            description=inspect.getdoc(function) or "",
            parameters=self.signature.schema,
            declared=declaration.policy,
            gets_key=bool(self.signature.context),
            null_defaults=True,
        )


class PythonSource:
    def __init__(self, module: ModuleType, code: Code | None = None) -> None:
        self.code = code
        """How another process can import the module, if one can."""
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

    async def list_tools(self) -> list[ToolSpec]:
        return [function.listed for function in self._functions.values()]

    def final_arguments(self, tool: ToolSpec, arguments: JsonObject) -> JsonObject:
        return self._functions[tool.name].signature.final_arguments(arguments)

    def is_async(self, name: str) -> bool:
        function = self._functions[name].function
        return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)

    def is_full_dump(self, tool: ToolSpec, arguments: JsonObject) -> bool:
        """Whether the arguments equal Pydantic's dump of them once parsed. Journals hold calls in that form too."""
        return bool(clean(self._functions[tool.name].signature.parse(arguments)) == arguments)

    async def start(self) -> None:
        for hook in self._hooks:
            try:
                self._shared = await self._enter(hook)
            except Exception as error:
                where = str(Path(hook.__code__.co_filename).parent)
                raise InvalidInput(f"The @setup function {hook.__name__} failed: {located(error, where)}") from error

    async def _enter(self, hook: Callable[[], Any]) -> object:
        if inspect.isasyncgenfunction(hook):
            return await self._exit.enter_async_context(asynccontextmanager(hook)())
        if inspect.isgeneratorfunction(hook):
            return self._exit.enter_context(contextmanager(hook)())
        return await hook() if inspect.iscoroutinefunction(hook) else hook()

    async def connect(self, *, writing: bool) -> None:
        """Do nothing: a function needs no connection."""

    async def call(self, invocation: Invocation) -> Json:
        tool = self._functions[invocation.tool]
        context = replace(invocation.context, shared=self._shared)
        arguments = tool.signature.parse(invocation.arguments) | dict.fromkeys(tool.signature.context, context)

        def run() -> Any:
            invocation.ensure_in_time()
            return results.exhausted(tool.function(**arguments))

        try:
            value = run() if inspect.iscoroutinefunction(tool.function) else await _in_own_thread(run)
            value = await results.finished(value)
        except SystemExit as error:
            raise RuntimeError(f"the tool called exit({error.code})") from error
        if isinstance(value, Exception):
            raise value  # Returned by a slip. It must not pass for a success.
        return Pending() if value is Pending else value

    async def close(self) -> None:
        await self._exit.aclose()


def _in_own_thread(function: Callable[[], Any]) -> asyncio.Future[Any]:
    """Run a function in a new daemon thread.

    A pool would let blocked tools hold up the others, and would keep the process from exiting.
    """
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
