"""Turning the keys of an agent that is written in Python into the document that a file would hold."""

import os
from collections.abc import Mapping
from datetime import timedelta
from functools import partial

from pydantic import BaseModel, PydanticUserError

from stewardry.config.validation import key_path
from stewardry.errors import InvalidInput
from stewardry.records.values import MAX_DEPTH, Json, JsonObject, as_json, format_duration


def as_document(
    keys: Mapping[str, object], agent_class: type
) -> tuple[JsonObject, dict[int, object], dict[str, type[BaseModel]]]:
    """Return the document, the objects among its tools by their place, and the classes of `input` and `output`.

    In the document each object has only a name, and each class its JSON Schema. Raises `InvalidInput`.
    """
    document, objects, classes = dict(keys), {}, {}
    for key in ("input", "output"):
        if not isinstance(given := keys.get(key), Mapping | None):
            if not (isinstance(given, type) and issubclass(given, BaseModel)):
                raise InvalidInput(f"{key} should be a Pydantic class or a JSON Schema, not {name_of(given)}")
            document[key], classes[key] = _schema_of(given, key), given
    if isinstance(tools := keys.get("tools") or [], list | tuple):
        sources = [_source(entry, index, agent_class) for index, entry in enumerate(tools)]
        document["tools"] = [source for source, _ in sources]
        objects = {index: given for index, (_, given) in enumerate(sources) if given is not None}
    else:
        raise InvalidInput("tools should be a list")
    return _plain(document, ()), objects, classes


def _schema_of(model: type[BaseModel], key: str) -> JsonObject:
    try:
        return model.model_json_schema()
    except PydanticUserError as error:
        raise InvalidInput(f"{key} has no JSON Schema: {error.message.splitlines()[0]}") from None


def _source(entry: object, index: int, agent_class: type) -> tuple[object, object]:
    """Return one entry of `tools` as a file would have it, and the object that it stands for, if any."""
    if isinstance(entry, str | os.PathLike | None):
        raise InvalidInput(f'tools[{index}] should be a callable, or a source such as {{"python": "tools.py"}}')
    if not isinstance(entry, Mapping):
        entry = {"agent" if isinstance(entry, agent_class) else "python": entry}
    if not isinstance(code := entry.get("python"), str | os.PathLike | None):
        return {**entry, "python": name_of(code)}, code
    subagent = entry.get("agent")
    subagent = subagent if isinstance(subagent, Mapping) else {"file": subagent}
    if isinstance(agent := subagent.get("file"), agent_class):
        return {**entry, "agent": {**subagent, "file": repr(agent)}}, agent
    return entry, None


def name_of(code: object) -> str:
    """What messages call a callable, a module or any other object. It is the same in every process."""
    if isinstance(code, partial):
        return name_of(code.func)
    return str(getattr(code, "__qualname__", None) or getattr(code, "__name__", None) or type(code).__qualname__)


def _plain(value: object, at: tuple[str | int, ...]) -> Json:
    if len(at) > MAX_DEPTH:
        raise InvalidInput(f"{at[0]} is nested more than {MAX_DEPTH} levels deep")
    match value:
        case Mapping():
            return {str(key): _plain(item, (*at, str(key))) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item, (*at, index)) for index, item in enumerate(value)]
        case timedelta():
            return format_duration(value)
        case os.PathLike():
            return os.fspath(value)
        case set() | frozenset():
            raise InvalidInput(f"{key_path(at)} should be a list, since a set's order would change the version")
    try:
        return as_json(value)
    except ValueError as error:
        raise InvalidInput(f"{key_path(at)} {error}") from None
