"""Calling a Python tool with what the application injects. All of one call's blocking code runs in one thread."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from functools import partial
from queue import SimpleQueue
from typing import Any

from stewardry.callables import layers
from stewardry.tools import MissingCredential, ToolError
from stewardry_activities.tools.python import exceptions, results
from stewardry_activities.tools.python.credentials import UnavailableCredential
from stewardry_activities.tools.python.parameters import Parameters
from stewardry_activities.tools.source import Invocation, Lost, Unsent

_running: set[asyncio.Task[object]] = set()


def _is_async(function: Callable[..., Any]) -> bool:
    return any(inspect.iscoroutinefunction(layer) or inspect.isasyncgenfunction(layer) for layer in layers(function))


async def call(parameters: Parameters, arguments: Mapping[str, Any], invocation: Invocation) -> object:
    """Run a tool to its end, inside its dependencies, and return its value."""
    calling = _Call(invocation).run(parameters, arguments)
    if inspect.iscoroutinefunction(parameters.function):
        return await calling
    # A thread cannot be stopped. If the caller gives up on it, its dependencies stay open until it ends.
    task = asyncio.create_task(calling)
    _running.add(task)
    task.add_done_callback(_running.discard)
    return await asyncio.shield(task)


class _Call:
    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._exit, self._thread = AsyncExitStack(), _Thread()
        self._made: dict[Callable[..., Any], object] = {}

    async def run(self, tool: Parameters, arguments: Mapping[str, Any]) -> object:
        def start() -> object:
            self._invocation.ensure_in_time()
            return results.exhausted(tool.call({**arguments, **given}))

        own: BaseException | None = None
        began = False
        try:
            async with self._exit:
                self._exit.callback(self._thread.close)
                try:
                    given = await self._prepared(tool)
                    began = True
                    value = start() if inspect.iscoroutinefunction(tool.function) else await self._thread.run(start)
                    if isinstance(value := await results.finished(value), Exception):
                        raise value  # Returned by a slip. It must not pass for a success.
                    return value
                except BaseException as error:
                    own = error
                    raise
        except SystemExit as error:
            raise RuntimeError(f"the tool called exit({error.code})") from error
        except ToolError as error:
            lookups = (each for each in (own, error) if isinstance(each, MissingCredential | UnavailableCredential))
            if began and self._invocation.writes and (lookup := next(lookups, None)):
                # The tool has not said this, and may have acted before it asked.
                why = f"the tool had begun when it could not get a credential: {lookup}"
                raise Lost(why, passing=isinstance(lookup, UnavailableCredential)) from error
            if error is own or isinstance(own, ToolError) or not self._invocation.writes:
                raise
            # Only the tool can say that it has changed nothing.
            raise Lost(f"a dependency raised ToolError once the tool had run: {error}", passing=False) from error
        raise RuntimeError("the tool raised an exception, and one of its dependencies hid it")

    async def _prepared(self, tool: Parameters) -> dict[str, object]:
        """As `_given`. Raises `Unsent` if a dependency fails, since the tool has then provably not run."""
        try:
            return await self._given(tool)
        except ToolError:
            raise
        except Exception as error:
            cause = f"a dependency raised {type(error).__name__}: {error}"
            if status := exceptions.refusal_status(error):
                raise ToolError(cause, code=f"http_{status}") from error
            raise Unsent(cause, passing=exceptions.is_passing(error)) from error

    async def _given(self, parameters: Parameters) -> dict[str, object]:
        """The values of the parameters that are not the model's. A dependency runs once in a call."""
        given: dict[str, object] = dict.fromkeys(parameters.context, self._invocation.context)
        for name, dependency in parameters.injected.items():
            if dependency.function not in self._made:
                self._made[dependency.function] = await self._enter(dependency)
            given[name] = self._made[dependency.function]
        return given

    async def _enter(self, dependency: Parameters) -> object:
        make = partial(dependency.call, await self._given(dependency))
        value = make() if _is_async(dependency.function) else await self._thread.run(make)
        if inspect.isasyncgen(value):
            return await self._exit.enter_async_context(asynccontextmanager(lambda: value)())
        if inspect.isgenerator(value):
            return await self._enter_in_thread(contextmanager(lambda: value)())
        if type(value).__module__ == "contextlib" and isinstance(value, AbstractAsyncContextManager):
            return await self._exit.enter_async_context(value)
        if type(value).__module__ == "contextlib" and isinstance(value, AbstractContextManager):
            return await self._enter_in_thread(value)
        return await value if inspect.iscoroutine(value) else value

    async def _enter_in_thread(self, manager: AbstractContextManager[object]) -> object:
        async def leave(*exception: Any) -> Any:
            return await self._thread.run(partial(manager.__exit__, *exception))

        value = await self._thread.run(manager.__enter__)
        self._exit.push_async_exit(leave)
        return value


class _Thread:
    """A daemon thread that runs functions in turn, started by the first.

    A pool would let blocked tools hold up the others, and would keep the process from exiting.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._started = False

    def run(self, function: Callable[[], Any]) -> asyncio.Future[Any]:
        if not self._started:
            self._started = True
            threading.Thread(target=contextvars.copy_context().run, args=[self._serve], daemon=True).start()
        outcome: Future[Any] = Future()
        self._jobs.put((function, outcome))
        return asyncio.wrap_future(outcome)

    def close(self) -> None:
        self._jobs.put(None)

    def _serve(self) -> None:
        for function, outcome in iter(self._jobs.get, None):
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(function())
                except StopIteration as error:
                    outcome.set_exception(RuntimeError(repr(error)))  # An asyncio future cannot carry this one.
                except BaseException as error:
                    outcome.set_exception(error)
