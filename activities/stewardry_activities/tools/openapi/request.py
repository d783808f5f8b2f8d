"""Putting arguments into an HTTP request, in such a way that they stay data and none is lost."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import quote, unquote

from stewardry.errors import InvalidInput
from stewardry.records import schemas
from stewardry.records.values import Json, JsonObject
from stewardry_activities.tools.openapi import multipart, slashes, styles
from stewardry_activities.tools.openapi.multipart import MULTIPART
from stewardry_activities.tools.openapi.operations import FORM, JSON, Body, Operation, Parameter
from stewardry_activities.tools.openapi.styles import Encoding

_READS = ("GET", "HEAD", "OPTIONS")


@dataclass(frozen=True, kw_only=True)
class Parts:
    path: str
    query: list[str]
    """Each `name=value`, percent-encoded."""
    headers: dict[str, str]
    body: bytes | None


@dataclass(frozen=True)
class _Field:
    """A value for a query or a form."""

    argument: str
    name: str
    value: Json
    encoding: Encoding
    options: list[JsonObject]
    """The schemas that describe it."""


def parts(operation: Operation, arguments: JsonObject) -> Parts:
    """Encode a call's arguments as the path, query, headers and body of a request.

    Raises `InvalidInput` for an argument that would act as more than a value, or would not arrive as it is.
    """
    root = operation.listed.parameters
    path, _, fixed = operation.path.partition("?")
    fields, headers = [], {}
    for argument, parameter in operation.parameters.items():
        value = arguments.get(argument)
        # Generated documents call each optional parameter nullable. To a write, a filter that is lost does harm.
        unset = value is None and operation.method in _READS and argument not in root["required"]
        if argument not in arguments or (unset and not parameter.encoding.media_type):
            continue
        with _naming(argument):
            if parameter.place == "query":
                options = schemas.inside([root], argument, root)
                fields.append(_Field(argument, parameter.name, value, parameter.encoding, options))
            elif parameter.place == "header":
                headers[parameter.name] = styles.header(value, parameter.encoding)
            elif value == "" and _reads_a_root(operation, parameter):
                path = path.removesuffix(f"{{{parameter.name}}}")
            else:
                path = path.replace(f"{{{parameter.name}}}", styles.segment(parameter.name, value, parameter.encoding))
    if re.search(r"/\.\.?(/|$|;|%3B)", path) or "{" in path:
        raise InvalidInput("a part of a path may not be missing, or be . or ..")
    wide = [parameter.name for parameter in operation.parameters.values() if parameter.encoding.slashes != "refuse"]
    slashes.ensure_same_operation(path, operation.path.partition("?")[0], wide, operation.all_paths)
    names = [parameter.name for parameter in operation.parameters.values() if parameter.place == "query"]
    query = [*filter(None, [fixed]), *_encoded(fields, names, _elsewhere(operation, "query"))]
    body = None
    if operation.body and (written := _body(operation, operation.body, arguments)):
        headers["Content-Type"], body = written
    return Parts(path=path, query=query, headers=headers, body=body)


def _reads_a_root(operation: Operation, parameter: Parameter) -> bool:
    is_tree = operation.method in _READS and parameter.encoding.slashes == "keep"
    return is_tree and slashes.has_root(operation.path, parameter.name, operation.all_paths)


def url(operation: Operation, request: Parts, query: Mapping[str, str]) -> str:
    """Return a request's full URL. `query` holds the parameters that the agent file adds."""
    pairs = [*request.query, *(f"{quote(name, safe='')}={quote(value, safe='')}" for name, value in query.items())]
    return operation.server + request.path + ("?" + "&".join(pairs) if pairs else "")


@contextmanager
def _naming(argument: str) -> Iterator[None]:
    """Put the argument's name before the message of any `InvalidInput`."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{argument}: {error}") from None


def _body(operation: Operation, body: Body, arguments: JsonObject) -> tuple[str, bytes] | None:
    """Return a request's `Content-Type` and its body, or None if it has none."""
    root = operation.listed.parameters
    if body.argument:
        if body.argument not in arguments:
            return None
        value, options = arguments[body.argument], schemas.inside([root], body.argument, root)
    else:
        value = {name: item for name, item in arguments.items() if name not in operation.parameters}
        if not value and not body.required and operation.method in (*_READS, "DELETE"):
            return None
        options = [{"properties": schemas.without(root, list(operation.parameters))["properties"]}]
    if body.media_type not in (FORM, MULTIPART):
        return body.media_type, (styles.as_json(value) if styles.is_json(body.media_type) else str(value)).encode()
    if not isinstance(value, dict):
        raise InvalidInput(f"{body.argument}: a form should be an object")
    fields = [
        _Field(name, name, item, body.encodings.get(name, Encoding()), schemas.inside(options, name, root))
        for name, item in value.items()
        if name not in body.files
    ]
    names = {*value, *(name for option in options for name in option.get("properties", {}))}
    pairs = _encoded(fields, names, _elsewhere(operation, "body"))
    if body.media_type == FORM:
        return FORM, "&".join(pairs).replace("%20", "+").encode()
    media_types = {field.name: _part_type(field) for field in fields}
    texts = ((unquote(name), unquote(text)) for name, _, text in (pair.partition("=") for pair in pairs))
    files = {name: value[name] for name in body.files if name in value}
    return multipart.encoded([(name, text, media_types.get(name)) for name, text in texts], files)


def _part_type(field: _Field) -> str | None:
    """Return the media type of a field in a multipart form, or None for plain text."""
    items = field.value if isinstance(field.value, list) else [field.value]
    is_json = field.encoding.style is None and any(isinstance(item, dict | list) for item in items)
    return field.encoding.media_type or (JSON if is_json else None)


def _elsewhere(operation: Operation, place: str) -> set[str]:
    """The names that are set outside a query or a form. Many servers merge the path, the query and the body."""
    places = {name: operation.parameters.get(name) for name in operation.listed.parameters["properties"]}
    in_body = {argument for argument, parameter in places.items() if parameter is None and place != "body"}
    named = {other.name for other in operation.parameters.values() if other.place not in (place, "header")}
    return {*operation.hidden, "_method", *named, *in_body}


def _encoded(fields: list[_Field], names: Collection[str], elsewhere: set[str]) -> Iterator[str]:
    """Yield the `name=value` pairs of a query or a form. `names` are those that the document declares for it."""
    spread: set[str] = set()
    for field in fields:
        with _naming(field.argument):
            if field.encoding.spreads(field.value):
                _check_keys(field, {*names} - {field.name} | spread, elsewhere)
                spread |= field.value.keys()
            pairs = styles.pairs(field.name, field.value, field.encoding)
        yield from (f"{quote(name, safe='')}={text}" for name, text in pairs)


def _check_keys(field: _Field, beside: set[str], elsewhere: set[str]) -> None:
    """Check the keys of an object that is spread into parameters.

    None may pass for another parameter, or be one that the API would ignore.
    """
    declared = [name for option in field.options for name in option.get("properties", {})]
    is_open = not declared or any(
        option.get("additionalProperties", False) is not False or "patternProperties" in option
        for option in field.options
    )
    for key in field.value:
        if key not in declared and not is_open:
            raise InvalidInput(f"has no key {key}; the keys are {', '.join(declared)}")
        taken = key in beside | elsewhere if key in declared else _as_read(key) in map(_as_read, beside | elsewhere)
        if taken or not _as_read(key):
            raise InvalidInput(f"the key {key!r} cannot be sent, since the API would take it for another parameter")


def _as_read(name: str) -> str:
    """Normalise a name as the most forgiving servers do when they read it."""
    return re.sub(r"[. ]", "_", name.strip().lstrip("[").partition("[")[0].rstrip("]")).casefold()
