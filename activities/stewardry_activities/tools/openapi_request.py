"""Putting arguments into an HTTP request, in such a way that they stay data."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from pydantic_core import to_json

from stewardry.errors import InvalidInput
from stewardry.values import Json, JsonObject, as_text
from stewardry_activities.tools.openapi_spec import FORM, Operation, Parameter

_SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|"}


@dataclass(frozen=True, kw_only=True)
class Parts:
    path: str
    query: list[tuple[str, str]]
    headers: dict[str, str]
    body: bytes | None


def parts(operation: Operation, arguments: JsonObject) -> Parts:
    """Raises `InvalidInput` for an argument that would be more than a value."""
    path, query, headers = operation.path, list[tuple[str, str]](), {}
    for name, parameter in operation.parameters.items():
        if (value := arguments.get(name)) is None:
            continue
        if parameter.place == "query":
            query += _query(parameter, value)
        elif parameter.place == "header":
            if not re.fullmatch(r"[ -~]*", text := _joined(value)):
                raise InvalidInput(f"{name}: a header may hold only printable ASCII, on one line")
            headers[parameter.name] = text.strip()
        else:
            # Many servers decode %2F before they route, so encoding a slash is not enough.
            if not (text := _joined(value)) or re.search(r"[/\\]|%(2f|5c|2e)", text, re.IGNORECASE):
                raise InvalidInput(f"{name}: a part of a path may not be empty or hold a slash")
            path = path.replace(f"{{{parameter.name}}}", quote(text, safe=""))
    if re.search(r"/\.\.?(/|$|%3B)", path) or "{" in path:
        raise InvalidInput("a part of a path may not be missing, or be . or ..")
    body = _body(operation, arguments)
    if body is not None:
        headers["Content-Type"] = operation.media_type or ""
    return Parts(path=path, query=query, headers=headers, body=body)


def _joined(value: Json, separator: str = ",") -> str:
    return separator.join(map(as_text, value)) if isinstance(value, list) else as_text(value)


def _query(parameter: Parameter, value: Json) -> list[tuple[str, str]]:
    if parameter.style == "deepObject":
        return list(_bracketed(parameter.name, value))
    if isinstance(value, list) and parameter.explode:
        return [(parameter.name, as_text(item)) for item in value]
    # An object goes as JSON. Spread out, its keys would be parameters of the model's choosing.
    return [(parameter.name, _joined(value, _SEPARATORS.get(parameter.style, ",")))]


def _bracketed(name: str, value: Json) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _bracketed(f"{name}[{key}]" if name else key, item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _bracketed(f"{name}[{index}]" if isinstance(item, dict | list) else name, item)
    elif value is not None:
        yield name, as_text(value)


def _body(operation: Operation, arguments: JsonObject) -> bytes | None:
    if operation.media_type is None or (operation.body_argument and operation.body_argument not in arguments):
        return None
    fields = {name: value for name, value in arguments.items() if name not in operation.parameters}
    body = arguments[operation.body_argument] if operation.body_argument else fields
    return urlencode(list(_bracketed("", body))).encode() if operation.media_type == FORM else to_json(body)
