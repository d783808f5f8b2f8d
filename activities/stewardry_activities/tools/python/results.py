"""What a Python tool returns: running to its end what has yet to run, and making JSON of the rest."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Iterator, MappingView, Sequence
from concurrent.futures import Future
from dataclasses import replace
from datetime import tzinfo
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

from stewardry.records.values import Json, NoJsonForm, clean
from stewardry.tools import Pending, ToolResult

_MOST_YIELDED = 1_000_000
_TO_DATA = ("_asdict", "to_dict", "tolist")
"""How SQLAlchemy's rows, the objects of SDKs such as Stripe's, and NumPy's values give their data."""


class Unfinished(Exception):
    """Some of the tool's work was left inside its result, and did not run to its end."""


async def finished(value: object) -> object:
    """Await what can be awaited and exhaust what yields, since none of that code has run yet."""
    while isinstance(value, Future) or inspect.isawaitable(value):
        value = await (asyncio.wrap_future(value) if isinstance(value, Future) else value)
    if isinstance(value, ToolResult):
        return replace(value, data=await finished(value.data))
    if not isinstance(value, AsyncIterator):
        return exhausted(value)
    items: list[object] = []
    async for item in value:
        _add(items, item)
    return _outcome(items)


def exhausted(value: object) -> object:
    """Run an iterator to its end, and list what it yields and then what it returns. Other values pass unchanged."""
    if isinstance(value, ToolResult):
        return replace(value, data=exhausted(value.data))
    if not isinstance(value, Iterator):
        return value
    items: list[object] = []
    try:
        while True:
            _add(items, next(value))
    except StopIteration as end:
        return _outcome(items if end.value is None else [*items, end.value])


def _outcome(items: list[object]) -> object:
    """Return a generator's result from its items.

    If the last item is `Pending`, an exception or a `ToolResult`, it speaks for the whole call.
    """
    last = items[-1] if items else None
    if last is Pending or isinstance(last, Pending | Exception):
        return last
    return replace(last, data=[*items[:-1], last.data]) if isinstance(last, ToolResult) else items


def _add(items: list[object], item: object) -> None:
    if len(items) == _MOST_YIELDED:
        raise Unfinished(f"it was stopped after it had yielded {_MOST_YIELDED:,} values")
    items.append(item)


def as_data(value: object, depth: int = 0) -> Json:
    """Convert a tool's result to JSON.

    Raises `NoJsonForm`, `Unfinished`, or `ValueError` for a value that is nested too deeply.
    """
    return clean(value, depth, _converted)


def _converted(value: Any) -> object:
    kind = type(value)
    if isinstance(value, Iterator):
        try:
            return exhausted(value)
        except Exception as error:
            raise Unfinished(f"a {kind.__name__} in its result raised {type(error).__name__}: {error}") from error
    if _has_not_run(value):
        if inspect.iscoroutine(value):
            value.close()
        raise Unfinished(f"its result holds a {kind.__name__}, which the tool did not run to its end")
    if method := next((name for name in _TO_DATA if hasattr(kind, name)), None):
        return getattr(value, method)()
    if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):  # The rows of sqlite3 and asyncpg.
        if len(set(columns := list(value.keys()))) < len(columns):
            raise ValueError(f"has a {kind.__name__} with two columns of the same name")
        return dict(value)
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, memoryview):
        return bytes(value)
    if isinstance(value, Sequence | MappingView):
        return list(value)  # type: ignore[arg-type]
    if isinstance(value, PurePath | tzinfo):
        return str(value)
    raise NoJsonForm(kind)


def _has_not_run(value: object) -> bool:
    is_context_manager = type(value).__module__ == "contextlib"
    return is_context_manager or inspect.isawaitable(value) or isinstance(value, AsyncIterator | Future)
