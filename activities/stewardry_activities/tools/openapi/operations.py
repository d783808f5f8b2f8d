"""Reading an OpenAPI 3.0 or 3.1 document as operations, each with one JSON Schema for all its arguments."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from stewardry.config.tool_sources import OpenApiSettings
from stewardry.errors import InvalidInput
from stewardry.records.values import Json, JsonObject
from stewardry_activities.tools import schemas
from stewardry_activities.tools.openapi.document import Node, Unsupported
from stewardry_activities.tools.openapi.schema import Converter
from stewardry_activities.tools.openapi.servers import Servers
from stewardry_activities.tools.openapi.styles import STYLES, Encoding, is_json
from stewardry_policies.tool_policy import ToolSpec

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MAX_GATHERED = 50_000
"""Parts of schemas that a document's operations may copy together."""
_LEAST_GATHERED = 100
_METHODS = ("get", "put", "post", "delete", "patch", "head")
_OTHER_METHODS = ("options", "trace", "query")
_PROVIDED_HEADERS = re.compile(
    r"accept|authorization|connection|content-(type|length)|host|idempotency-key|stewardry-.*|transfer-encoding"
)
_FORBIDDEN_HEADERS = re.compile(r"content-.*|cookie|proxy-.*|x-forwarded-.*|x-http-method-override")
_TEMPLATE = re.compile(r"\{([^{}]+)\}")
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError)


@dataclass(frozen=True, kw_only=True)
class Parameter:
    name: str
    place: str
    encoding: Encoding


@dataclass(frozen=True, kw_only=True)
class Body:
    media_type: str
    required: bool
    argument: str | None
    """The argument that is the whole body. If None, the arguments that are not parameters are the body's fields."""
    encodings: dict[str, Encoding] = field(default_factory=dict)
    """For a form, by field."""


@dataclass(frozen=True, kw_only=True)
class Operation:
    listed: ToolSpec
    method: str
    server: str
    path: str
    """It may end in a fixed query, as in `/buckets/{name}?acl`."""
    parameters: dict[str, Parameter]
    """By the name of the argument."""
    body: Body | None
    hidden: frozenset[str]
    """The names in the query that are not the model's to set."""
    unread: list[str]
    """For each part of its schema that could not be read, and so accepts any value, the reason."""
    gathered: int
    """How many parts of other schemas it has copied."""


@dataclass(frozen=True)
class LeftOut:
    """An operation that cannot be sent as its document says, or a path whose operations cannot be read."""

    name: str
    reason: str


def operations(document: Node, settings: OpenApiSettings, servers: Servers) -> list[Operation | LeftOut]:
    """Return each of a document's operations, or a `LeftOut` in its place.

    Each operation has its own copy of the schemas that it refers to. Where all refer to all, the copies would grow with
    the square of the document, so past `MAX_GATHERED` each gets an equal share. Raises `InvalidInput` if the document
    is not valid OpenAPI.
    """
    entries, gathered = [], 0
    for entry in _operations(document, settings, servers, MAX_GATHERED):
        entries.append(entry)
        if (gathered := gathered + (entry.gathered if isinstance(entry, Operation) else 0)) > MAX_GATHERED:
            break
    else:
        return entries
    least = _operations(document, settings, servers, 1)
    referring = sum(isinstance(entry, Operation) and entry.gathered > 0 for entry in least)
    return list(_operations(document, settings, servers, max(_LEAST_GATHERED, MAX_GATHERED // referring)))


def _operations(
    document: Node, settings: OpenApiSettings, servers: Servers, most: int
) -> Iterator[Operation | LeftOut]:
    where = "paths"
    try:
        for path, item in document.holding(document.value.get("paths")).members().items():
            where = path
            try:
                members = {} if path.startswith("x-") else item.members()
            except Unsupported as error:
                yield LeftOut(path, str(error))
                continue
            for method, node in _methods(members):
                where = f"{method.upper()} {path}"
                yield _Reader(settings, servers, most).read(method, path, members, node)
    except Unsupported as error:
        raise InvalidInput(f"has {where}, which cannot be followed: {error}") from None
    except _MALFORMED as error:
        raise InvalidInput(f"has {where}, which is not valid OpenAPI ({error!r})") from None


def _methods(item: dict[str, Node]) -> Iterator[tuple[str, Node]]:
    yield from ((method, item[method]) for method in _METHODS if method in item)
    yield from ((key, node) for key, node in item.items() if key not in _METHODS and key.lower() in _METHODS)
    yield from ((method, item[method]) for method in _OTHER_METHODS if method in item)
    yield from item["additionalOperations"].members().items() if "additionalOperations" in item else ()


class _Reader:
    """Reads one operation."""

    def __init__(self, settings: OpenApiSettings, servers: Servers, most: int) -> None:
        self._servers = servers
        self._fixed = {"header": {name.lower() for name in settings.headers}, "query": set(settings.query)}
        """What the agent file sends with every request."""
        self._hidden = {name.lower() for name in (*settings.headers, *settings.query)}
        self._converter = Converter(most)
        self._properties: JsonObject = {}
        self._required: list[str] = []

    def read(self, method: str, path: str, item: dict[str, Node], node: Node) -> Operation | LeftOut:
        name = re.sub(r"\W+", "_", f"{method} {path}").strip("_")
        try:
            members = node.members()
            name = _prose(members.get("operationId")) or name
            if method not in _METHODS:
                raise Unsupported(f"its method is {method}, and not one of {', '.join(_METHODS)}")
            # Some documents tell two operations on one path apart by a fragment, which is never sent.
            return self._operation(name, method, path.partition("#")[0], item, members)
        except Unsupported as error:
            return LeftOut(name, str(error))

    def _operation(
        self, name: str, method: str, path: str, item: dict[str, Node], members: dict[str, Node]
    ) -> Operation:
        if not path.startswith("/") or re.search(r"\?.*\{", path) or re.search("[{}]", _TEMPLATE.sub("", path)):
            raise Unsupported("its path should start with /, and have a {parameter} only before any ?")
        declared = [
            parameter for owner in (item, members) if "parameters" in owner for parameter in owner["parameters"].items()
        ]
        parameters = self._parameters(declared, path)
        body = self._body(members["requestBody"]) if "requestBody" in members else None
        servers = [owner["servers"] for owner in (members, item) if "servers" in owner and owner["servers"].value]
        schema: JsonObject = {"type": "object", "properties": self._properties, "required": self._required}
        schema |= {"additionalProperties": False} | self._converter.definitions()
        texts = [_prose(members.get("summary")), _prose(members.get("description"))]
        description = "\n".join(dict.fromkeys(filter(None, texts)))
        return Operation(
            listed=ToolSpec(name=name, description=description, parameters=schema, long_numbers=True),
            method=method.upper(),
            server=self._servers.address(next(iter(servers), None)),
            path=path,
            parameters=parameters,
            body=body,
            hidden=frozenset([*self._hidden, *re.findall(r"[?&]([^=&]+)", path)]),
            unread=list(dict.fromkeys(self._converter.unread)),
            gathered=self._converter.gathered,
        )

    def _parameters(self, declared: list[Node], path: str) -> dict[str, Parameter]:
        in_path = _TEMPLATE.findall(path)
        latest: dict[tuple[str, str], Node | None] = {("path", name): None for name in in_path}
        for declaration in declared:
            place, name = declaration.value["in"], declaration.value["name"]
            latest[place, name.lower() if place == "header" else name] = declaration
        parameters = {}
        for (place, name), node in latest.items():
            fields = node.value if node else {}
            name = fields.get("name", name)
            if place == "path" and name not in in_path:
                raise Unsupported(f"its path has no place for the parameter {name}")
            if place != "path" and not self._is_argument(place, name, required=bool(fields.get("required"))):
                continue
            argument = name
            while argument in self._properties:
                argument += f"_{place}"
            schema, encoding = (
                self._schema_and_encoding(node, place) if node else ({"type": "string"}, Encoding(style="simple"))
            )
            self._properties[argument] = schema
            if fields.get("required") or place == "path":
                self._required.append(argument)
            parameters[argument] = Parameter(name=name, place=place, encoding=encoding)
        return parameters

    def _is_argument(self, place: str, name: str, *, required: bool) -> bool:
        """Whether the model sets a parameter. Raises `Unsupported` for a required one that nothing would set."""
        if place not in ("query", "header", "cookie"):
            raise Unsupported(f"its parameter {name} is in {place}, and not in the path, query, headers or cookies")
        if place == "cookie":
            place, name = "header", "Cookie"
        header = name.lower() if place == "header" else ""
        if (header or name) in self._fixed[place] or _PROVIDED_HEADERS.fullmatch(header):
            return False
        if name.lower() not in self._hidden and not _FORBIDDEN_HEADERS.fullmatch(header):
            return True
        if required:
            key = "headers" if header else "query"
            raise Unsupported(f"it needs {name}, which the model may not set; set it under {key}")
        return False

    def _schema_and_encoding(self, parameter: Node, place: str) -> tuple[JsonObject, Encoding]:
        """A parameter's schema, and how its value is written."""
        members, name = parameter.members(), parameter.value["name"]
        content = members["content"].members() if "content" in members else {}
        media_type = next(iter(content), None)
        schema_node = (content[media_type].members() if media_type else members).get("schema")
        untyped = {} if media_type and is_json(media_type) else {"type": "string"}
        schema = _as_object(self._converter.convert(schema_node)) if schema_node and schema_node.value else untyped
        if description := _prose(members.get("description")):
            schema |= {"description": description}
        if media_type is None:
            return schema, self._style_encoding(name, parameter.value, place, schema)
        if not is_json(media_type) and self._types(schema) <= {"array", "object"}:
            raise Unsupported(f"its parameter {name} is a list or an object written as {media_type}")
        return schema, Encoding(media_type=media_type)

    def _style_encoding(self, name: str, fields: JsonObject, place: str, schema: Json) -> Encoding:
        style = fields.get("style") or STYLES[place][0]
        if style not in STYLES[place]:
            if style not in ("form", "simple") or self._types(schema) & {"array", "object"}:
                raise Unsupported(f"{name} has the style {style}, which OpenAPI does not define for its place")
            style = STYLES[place][0]  # The two write a plain value alike.
        explode = fields.get("explode", style == "form")
        if not isinstance(explode, bool):
            raise Unsupported(f"{name} has an explode that is neither true nor false")
        return Encoding(style=style, explode=explode, allow_reserved=fields.get("allowReserved") is True)

    def _types(self, schema: Json) -> set[str]:
        options = schemas.branches(schema, self._converter.definitions())
        return {kind for option in options for kind in schemas.types_of(option)}

    def _body(self, node: Node) -> Body | None:
        members = node.followed().members()
        required = "required" in members and bool(members["required"].value)
        if not (content := members["content"].members() if "content" in members else {}):
            if required:
                raise Unsupported("it needs a body, and its document does not say of what kind")
            return None
        for key, media_type in _sendable(content):
            media = content[key].members()
            schema = _as_object(self._converter.inlined(media["schema"]) if "schema" in media else {})
            if not self._fits(schema, key, media_type):
                continue
            if not is_json(media_type) and media_type != FORM:
                schema |= {"type": "string"}
            encodings = self._encodings(media["encoding"]) if media_type == FORM and "encoding" in media else {}
            argument = self._body_arguments(schema, required=required)
            return Body(media_type=media_type, required=required, argument=argument, encodings=encodings)
        raise Unsupported(
            f"its body ({', '.join(content)}) is not JSON, a URL-encoded form or text; write a Python tool for it"
        )

    def _fits(self, schema: JsonObject, offered: str, media_type: str) -> bool:
        """Whether a body that the document offers under one media type or range can be written as `media_type`."""
        if any(option.get("format") == "binary" for option in schemas.branches(schema, self._converter.definitions())):
            return False
        if "*" in offered and not is_json(offered):
            return "string" not in self._types(schema)  # Under a range, a string or no type at all means raw bytes.
        return is_json(media_type) or ("object" if media_type == FORM else "string") in self._types(schema)

    def _encodings(self, node: Node) -> dict[str, Encoding]:
        encodings = {}
        for name, member in node.members().items():
            fields = member.followed().value or {}
            if fields.keys() & {"style", "explode", "allowReserved"}:
                encodings[name] = self._style_encoding(name, fields, "query", True)
            elif media_type := fields.get("contentType", "").partition(",")[0].strip():
                encodings[name] = Encoding(media_type=None if media_type == "text/plain" else media_type)
        return encodings

    def _body_arguments(self, schema: JsonObject, *, required: bool) -> str | None:
        """Add a body's arguments, and return the name of the one that holds the whole body, if there is one.

        A plain object's fields become arguments of their own, so that a policy and an approver see `amount`, not
        `body`.
        """
        fields = schema.get("properties") or {}
        more = ("$ref", "allOf", "anyOf", "oneOf", "additionalProperties", "patternProperties")
        plain = fields and not any(map(schema.get, more)) and fields.keys() >= set(schema.get("required", []))
        if plain and self._properties.keys().isdisjoint(fields):
            self._properties |= fields
            self._required += schema.get("required", [])
            return None
        argument = "body"
        while argument in self._properties:
            argument = f"request_{argument}"
        self._properties[argument] = schema
        self._required += [argument] * required
        return argument


def _sendable(content: Collection[str]) -> Iterator[tuple[str, str]]:
    """The keys of a body's `content` that can be written, best first, each with the media type to send."""
    utf8 = [key for key in content if not re.search(r'charset=(?!"?utf-?8)', key, re.IGNORECASE)]
    bare = {key: key.partition(";")[0].strip().lower() for key in utf8}
    yield from ((key, key) for key in bare if bare[key] == JSON)
    yield from ((key, key) for key in bare if is_json(key) and "*" not in key)
    yield from ((key, FORM) for key in bare if bare[key] == FORM)
    yield from ((key, JSON) for key in bare if bare[key] in ("application/*+json", "application/*", "*/*"))
    yield from ((key, "text/plain; charset=utf-8") for key in bare if bare[key] == "text/plain")


def _as_object(schema: Json) -> JsonObject:
    return schema if isinstance(schema, dict) else {"not": {}} if schema is False else {}


def _prose(node: Node | None) -> str:
    """Return a description's text, which some documents keep in another file.

    Text that cannot be read is returned as empty, since it changes no request.
    """
    with suppress(Unsupported):
        if node and isinstance(text := node.followed().value, str):
            return text
    return ""
