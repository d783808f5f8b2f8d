"""An MCP result as the data that is stored of it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from mcp import types

from stewardry.records import large_values
from stewardry.records.values import Json, as_text, cut, read_json
from stewardry.tools import Pending
from stewardry_activities.tools.large_results import Unparsed
from stewardry_activities.tools.mcp import large_messages
from stewardry_activities.tools.mcp.content import Content, without_files
from stewardry_activities.tools.mcp.large_messages import MAX_MESSAGE, LargeMessage
from stewardry_activities.tools.source import MAX_RESULT, Invocation, Reported


def outcome(result: types.CallToolResult, invocation: Invocation) -> Json:
    """A call's value, or `Unparsed` for a large one. Raises `Reported` for a tool's error."""
    large = large_messages.claim(getattr(result.content[0], "text", "")) if result.content else None
    return Unparsed(partial(_large_value, large)) if large else _value(result, invocation.may_pend)


def _value(result: types.CallToolResult, may_pend: bool) -> Json:
    """Convert an MCP result to data with attachments, or to `Pending`. Raises `Reported` for a tool's error."""
    content = Content.of(result.content, result.structured_content)
    if result.is_error:
        raise Reported(content.text or "The tool reported an error.", content.structured)
    plain = content.structured is None
    data, added = (_parsed(content.text), None) if plain else _structured(content.structured, content.texts)
    if may_pend and isinstance(data, dict) and data.get("status") == "pending":
        return Pending(cut(as_text(data), 500))
    return content.around(data, added)


def _large_value(message: LargeMessage) -> Json:
    """As `_value`, with no more copies than it takes. What cannot be parsed in the memory allowed is kept as text."""
    whole = message.size <= MAX_MESSAGE
    text = message.read(-1 if whole else MAX_RESULT).decode(errors="replace")
    if not whole or large_values.is_too_dense(text):
        text = without_files(text)
        start = text.index("{", text.index('"result"'))
        if message.may_be_error:
            raise Reported(text[start : start + 4000])
        kept = MAX_RESULT - 100
        return text[start : start + kept] + ("" if whole and len(text) < kept else large_values.past(MAX_RESULT))
    result = large_values.parsed(text.lstrip().removeprefix("data:"))["result"]
    del text
    if "taskId" in result and isinstance(result.get("result"), dict):
        result = result["result"]
    content = Content.of(result.pop("content", []), result.pop("structuredContent", None))
    texts, structured = content.texts, content.structured
    if result.get("isError"):
        raise Reported(cut("\n".join(texts), 4000) or "The tool reported an error.", structured)
    if structured is None:
        return content.around(_parsed(content.text))
    value = _unwrapped(structured)
    return content.around(*_beside(value, _more_than(texts, value, structured)))


def contents_of(resource: types.ReadResourceResult) -> Json:
    """Convert a resource that has been read, as if a tool had returned it."""
    blocks: list[types.ContentBlock] = [types.EmbeddedResource(resource=part) for part in resource.contents]
    return _value(types.CallToolResult(content=blocks), may_pend=False)


def _more_than(texts: list[str], value: Json, structured: Json) -> list[str]:
    """Return the texts that are neither a copy of a large value, nor one of the item at their own place."""
    items = value if isinstance(value, list) else []
    return [
        text
        for place, text in enumerate(texts)
        if text.strip() and text not in (copies := [value, structured, *items[place : place + 1]])
        if _parsed(text, scalars=True) not in copies
    ]


def _unwrapped(structured: Json) -> Json:
    """Undo the wrapping that SDKs give a value that is not an object, since structured content had to be one."""
    return structured["result"] if isinstance(structured, dict) and list(structured) == ["result"] else structured


def _structured(structured: Json, texts: list[str]) -> tuple[Json, str | None]:
    """Return the structured content with any text that is not just a copy of it, as `_beside` does."""
    known = {(name, leaf) for key, leaf in _keyed_leaves(structured) for name in (key, None)}
    value = _with_all_digits(_unwrapped(structured), texts)
    return _beside(value, [text for text in texts if text.strip() and not _is_copy(text, known)])


def _beside(value: Json, extra: list[str]) -> tuple[Json, str | None]:
    """Return a value with some texts as one more field, and that field's name."""
    if not extra:
        return value, None
    fields = value if isinstance(value, dict) else {"result": value}
    name = "text"
    while name in fields:
        name = f"_{name}"
    return fields | {name: "\n".join(extra)}, name


def _with_all_digits(value: Json, texts: list[str]) -> Json:
    """Restore the digits that the SDK lost when it read structured content into floats, from a copy of it in text."""
    for text in texts:
        with suppress(ValueError, RecursionError):
            if json.loads(text) == value and (exact := read_json(text)) != value:
                return exact
    return value


def _keyed_leaves(value: Json, key: str | None = None) -> Iterator[tuple[str | None, Json]]:
    """Yield each plain value in some JSON, with the key that it is under."""
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else ((key, element) for element in value):
            yield from _keyed_leaves(item, name)
    else:
        yield key, value


def _is_copy(text: str, known: set[tuple[str | None, Json]]) -> bool:
    """Whether a text block holds nothing but values that the structured content has too."""
    with suppress(ValueError, RecursionError):
        return (None, text) in known or known.issuperset(_keyed_leaves(json.loads(text)))
    return False


def _parsed(text: str, *, scalars: bool = False) -> Json:
    with suppress(ValueError, RecursionError):
        parsed = text if large_values.is_too_dense(text) else large_values.parsed(text)
        if scalars or isinstance(parsed, dict | list | bool):
            return parsed
    return text
