"""A tool's result, shaped as the agent file says."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from pydantic import TypeAdapter, ValidationError

from stewardry.calls import Result
from stewardry.values import Json
from stewardry.versions import Tool

_TIME = TypeAdapter(datetime)


def shaped(tool: Tool, result: Result) -> Result:
    """The file's hints come after the tool's own."""
    hint = {"ok": tool.hint, "error": tool.error_hint}.get(result.status)
    changes: dict[str, object] = {"suggestion": "\n".join(filter(None, [result.suggestion, hint])) or None}
    if result.status == "ok":
        changes["as_of"] = result.as_of or _as_of(tool, result)
        if tool.pick:
            changes["data"] = kept = picked(result.data, [path.split(".") for path in tool.pick])
            if kept != result.data and _hollow(kept):
                lost = f"The tool returned data, but none of it is in the fields that are kept: {', '.join(tool.pick)}."
                changes["message"] = f"{result.message or ''} {lost}".strip()
    return result.model_copy(update=changes)


def picked(data: Json, paths: Sequence[Sequence[str]]) -> Json:
    """Only the fields at these paths. A path passes through a list to each of its items."""
    if isinstance(data, list):
        return [picked(item, paths) for item in data]
    if not isinstance(data, dict) or not all(paths):
        return data
    below = {name: [path[1:] for path in paths if path[0] == name] for name in data}
    return {name: picked(data[name], rest) for name, rest in below.items() if rest}


def _hollow(data: Json) -> bool:
    return all(map(_hollow, data)) if isinstance(data, list) else data == {}


def _as_of(tool: Tool, result: Result) -> datetime | None:
    if tool.as_of:
        value = result.data
        with suppress(LookupError, TypeError, ValidationError):
            for name in tool.as_of.split("."):
                value = value[name]
            return _TIME.validate_python(value)
    return result.fetched_at - tool.age if tool.age and result.fetched_at else None
