"""What a Python tool returns: running to its end what has yet to run, and making JSON of the rest."""

import asyncio
import inspect
import io
from collections.abc import AsyncIterator, Iterator, Mapping, MappingView, Sequence
from concurrent.futures import Future
from dataclasses import fields, is_dataclass, replace
from datetime import tzinfo
from functools import partial
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel

from stewardry.records.attachments import MAX_BYTES
from stewardry.records.values import MAX_DEPTH, Json, NoJsonForm, clean
from stewardry.tools import File, Pending, ToolResult
from stewardry_activities.tools.files import Files

_MOST_YIELDED = 1_000_000
_LONGEST_VALUE = 32
"""Bytes up to this length are an id or a hash, which the model may have to pass on, and no file."""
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
    if isinstance(value, io.BufferedIOBase):  # Its lines would mean nothing.
        with value:
            content = value.getvalue() if isinstance(value, io.BytesIO) else value.read(MAX_BYTES + 1)
        return File(content, name if isinstance(name := getattr(value, "name", None), str) else None)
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


def as_data(value: object, depth: int = 0, *, files: Files) -> Json:
    """Convert a tool's result to JSON, and put its files in `files`.

    Raises `NoJsonForm`, `Unfinished`, or `ValueError` for a value that is nested too deeply.
    """
    return clean(value, depth, _converted, partial(_without_files, depth=depth, files=files))


def _without_files(value: Any, depth: int, files: Files) -> Json:
    """The JSON of a file, or of a dataclass that has one. None for any other value."""
    if isinstance(value, File):
        return files.add(value.content, value.name)
    if isinstance(value, bytes | bytearray):
        return files.add(bytes(value)) if _has_file(value) else None
    return as_data(_fields(value), depth + 1, files=files) if _has_file(value) else None


def _has_file(value: object, depth: int = 0) -> bool:
    if depth > MAX_DEPTH:
        raise ValueError(f"is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, bytes | bytearray | memoryview):
        return len(value) > _LONGEST_VALUE
    if isinstance(value, File | io.BufferedIOBase):
        return True
    inside = _fields(value) if is_dataclass(value) else dict(value) if isinstance(value, BaseModel) else value
    items = inside.values() if isinstance(inside, Mapping) else inside if isinstance(inside, list | tuple) else ()
    return any(_has_file(item, depth + 1) for item in items)


def _fields(value: Any) -> dict[str, object]:
    if serializer := getattr(value, "__pydantic_serializer__", None):  # It may rename fields, and leave some out.
        return dict(serializer.to_python(value, by_alias=True))
    return {field.name: getattr(value, field.name, None) for field in fields(value)}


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
    if isinstance(value, memoryview):
        return bytes(value)
    if method := next((name for name in _TO_DATA if hasattr(kind, name)), None):
        return getattr(value, method)()
    if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):  # The rows of sqlite3 and asyncpg.
        if len(set(columns := list(value.keys()))) < len(columns):
            raise ValueError(f"has a {kind.__name__} with two columns of the same name")
        return dict(value)
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, Sequence | MappingView):
        return list(value)  # type: ignore[arg-type]
    if isinstance(value, PurePath | tzinfo):
        return str(value)
    raise NoJsonForm(kind)


def _has_not_run(value: object) -> bool:
    is_context_manager = type(value).__module__ == "contextlib"
    return is_context_manager or inspect.isawaitable(value) or isinstance(value, AsyncIterator | Future)
