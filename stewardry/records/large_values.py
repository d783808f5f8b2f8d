"""Working on JSON values of many megabytes, without holding up the event loop and without copies of the whole.

A thread alone frees nothing, since a call into `json` keeps the interpreter's lock until it returns. So the work is
also done in pieces.
"""

import asyncio
import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import is_dataclass
from itertools import islice
from typing import Any, TypeVar

from pydantic import BaseModel

from stewardry.records.values import CUT_MARK, Json, as_text, clean, cut, fits_float

Value = TypeVar("Value")

LARGE = 250_000
"""Characters or bytes from which a value counts as large."""
MAX_PARSED_BYTES = 300_000_000
"""The most memory that a value may be expected to take once it is parsed."""
_AT_ONCE = 100
_DEEPEST_SPLIT = 6
_thread = ThreadPoolExecutor(1, "large-values")
"""One is enough, since they would share one lock; and each thread keeps the memory that it has once used."""


async def off_loop(function: Callable[..., Value], *arguments: Any) -> Value:
    return await asyncio.get_running_loop().run_in_executor(_thread, function, *arguments)


def is_large(value: object) -> bool:
    """Whether a value's JSON would be large. It looks at no more of the value than it takes to tell."""
    waiting, size = [value], 0
    while waiting and size <= LARGE:
        item = waiting.pop()
        if isinstance(item, str | bytes | bytearray):
            size += len(item)
        elif isinstance(item, dict | list | tuple):
            size += 10 * len(item)
            waiting += () if size > LARGE else item.values() if isinstance(item, dict) else item
        elif isinstance(item, BaseModel) or is_dataclass(item):
            waiting.append(getattr(item, "__dict__", None))
        elif not (item is None or isinstance(item, int | float)):
            size += 100
    return size > LARGE


def pieces(value: Any, to_json: Callable[[Any, int], Json] | None = None, depth: int = 0) -> Iterator[str]:
    """Yield `json.dumps` of a value in pieces. `to_json` converts each piece first, and is told how deep that lies."""
    is_object = type(value) is dict and all(type(key) is str for key in value)
    if not (is_object or type(value) in (list, tuple)) or depth > _DEEPEST_SPLIT:
        if to_json:
            yield from pieces(to_json(value, depth), None, depth)
        else:
            yield json.dumps(value, ensure_ascii=False)
        return
    yield "{" if is_object else "["
    members, separator = iter(value.items() if is_object else value), ""
    while some := list(islice(members, _AT_ONCE)):
        part = dict(some) if is_object else some
        if is_large(part):
            for member in some:
                yield separator + (f"{json.dumps(clean(member[0]), ensure_ascii=False)}: " if is_object else "")
                yield from pieces(member[1] if is_object else member, to_json, depth + 1)
                separator = ", "
        else:
            yield separator + json.dumps(to_json(part, depth) if to_json else part, ensure_ascii=False)[1:-1]
            separator = ", "
    yield "}" if is_object else "]"


def text_of(value: Json) -> str:
    """As `as_text`."""
    return "".join(pieces(value)) if not isinstance(value, str) and is_large(value) else as_text(value)


def within(value: object, limit: int, to_json: Callable[[Any, int], Json]) -> Json:
    """Convert a value to JSON, or to the start of its text if that is over `limit`. The rest is not converted."""
    if isinstance(value, str):
        return to_json(cut(value, limit), 0)
    kept, size = [], 0
    for piece in pieces(value, to_json):
        kept.append(piece[: limit - size])
        if (size := size + len(piece)) > limit:
            return "".join([*kept, past(limit)])
    text = "".join(kept)
    kept.clear()
    return text if is_too_dense(text) else parsed(text)


def past(limit: int) -> str:
    """Return the mark for a text whose rest was never read, and so cannot be counted."""
    return f"{CUT_MARK}the rest is past the limit of {limit:,} characters]"


def is_too_dense(text: str) -> bool:
    """Whether some JSON has so many small values that it must be kept as text. `{}` takes 30 times its length."""
    return 200 * text.count("{") + 70 * text.count("[") + 50 * text.count(",") > MAX_PARSED_BYTES


def parsed(text: str) -> Json:
    """As `read_json`. The call back for each object is where other threads get their turn."""
    return json.loads(
        text,
        object_hook=lambda found: found,
        parse_float=lambda number: float(number) if fits_float(number) else number,
    )
