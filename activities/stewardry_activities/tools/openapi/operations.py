"""Reading an OpenAPI 3.0 or 3.1 document as operations, each with one JSON Schema for all its arguments."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from stewardry.config.tool_sources import OpenApiSettings
from stewardry.errors import InvalidInput
from stewardry.records import schemas
from stewardry.records.values import Json, JsonObject
from stewardry_activities.tools.openapi import multipart, selection, slashes
from stewardry_activities.tools.openapi.document import Node, Unsupported
from stewardry_activities.tools.openapi.index import METHODS, Entry, LeftOut, entries, prose, reading
from stewardry_activities.tools.openapi.multipart import MULTIPART
from stewardry_activities.tools.openapi.schema import Converter
from stewardry_activities.tools.openapi.servers import Servers
from stewardry_activities.tools.openapi.slashes import TEMPLATE
from stewardry_activities.tools.openapi.styles import STYLES, Encoding, is_json
from stewardry_policies.tool_policy import ToolSpec, matches

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MAX_GATHERED = 50_000
"""Parts of schemas that a document's operations may copy together."""
_LEAST_GATHERED = 100
_PROVIDED_HEADERS = re.compile(
    r"accept|authorization|connection|content-(type|length)|host|idempotency-key|stewardry-.*|transfer-encoding"
)
_FORBIDDEN_HEADERS = re.compile(r"content-.*|cookie|proxy-.*|x-forwarded-.*|x-http-method-override")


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
    files: Collection[str] = ()
    """The fields of a multipart form that are files."""


@dataclass(frozen=True, kw_only=True)
class Operation:
    listed: ToolSpec
    method: str
    server: str
    path: str
    """It may end in a fixed query, as in `/buckets/{name}?acl`."""
    all_paths: Sequence[str]
    """Every path of its document, chosen or not."""
    parameters: dict[str, Parameter]
    """By the name of the argument."""
    body: Body | None
    hidden: frozenset[str]
    """The names in the query that are not the model's to set."""
    unread: list[str]
    """For each part of its schema that could not be read, and so accepts any value, the reason."""
    gathered: int
    """How many parts of other schemas it has copied."""


def operations(document: Node, settings: OpenApiSettings, servers: Servers) -> list[Operation | LeftOut]:
    """Return each operation that the agent file chooses, or a `LeftOut` in its place.

    Each operation has its own copy of the schemas that it refers to. Where all refer to all, the copies would grow with
    the square of the document, so past `MAX_GATHERED` each gets an equal share. Raises `InvalidInput` if the document
    is not valid OpenAPI, or if the agent file names what is not in it.
    """
    found = list(entries(document))
    if not found:
        raise InvalidInput(f"has no tools, since {settings.spec} has no operations under paths")
    chosen = selection.chosen(found, settings)
    slashes.ensure_known(settings.slashes, [entry for entry in chosen if isinstance(entry, Entry)])
    paths = list(dict.fromkeys(entry.path if isinstance(entry, Entry) else entry.name for entry in found))

    def read(most: int) -> Iterator[Operation | LeftOut]:
        for entry in chosen:
            yield _Reader(settings, servers, paths, most).read(entry) if isinstance(entry, Entry) else entry

    whole, gathered = [], 0
    for operation in read(MAX_GATHERED):
        whole.append(operation)
        if (gathered := gathered + (operation.gathered if isinstance(operation, Operation) else 0)) > MAX_GATHERED:
            break
    else:
        return whole
    referring = sum(isinstance(operation, Operation) and operation.gathered > 0 for operation in read(1))
    return list(read(max(_LEAST_GATHERED, MAX_GATHERED // referring)))


class _Reader:
    """Reads one operation."""

    def __init__(self, settings: OpenApiSettings, servers: Servers, paths: Sequence[str], most: int) -> None:
        self._servers, self._paths, self._slashes = servers, paths, settings.slashes
        self._uploads = settings.uploads
        self._fixed = {"header": {name.lower() for name in settings.headers}, "query": set(settings.query)}
        """What the agent file sends with every request."""
        self._hidden = {name.lower() for name in (*settings.headers, *settings.query)}
        self._converter = Converter(most)
        self._properties: JsonObject = {}
        self._required: list[str] = []

    def read(self, entry: Entry) -> Operation | LeftOut:
        method = entry.method
        with reading(f"{method.upper()} {entry.path}"):
            try:
                members = entry.node.members()
                # Gateways add a nameless OPTIONS to every path, for browsers.
                if method not in METHODS and not (method == "options" and entry.has_id):
                    named = "options with an operationId"
                    raise Unsupported(f"its method is {method}, and not {', '.join(METHODS)} or {named}")
                # Some documents tell two operations on one path apart by a fragment, which is never sent.
                return self._operation(entry.name, method, entry.path.partition("#")[0], entry.item, members)
            except Unsupported as error:
                return LeftOut(entry.name, str(error))

    def _operation(
        self, name: str, method: str, path: str, item: dict[str, Node], members: dict[str, Node]
    ) -> Operation:
        if not path.startswith("/") or re.search(r"\?.*\{", path) or re.search("[{}]", TEMPLATE.sub("", path)):
            raise Unsupported("its path should start with /, and have a {parameter} only before any ?")
        declared = [
            parameter for owner in (item, members) if "parameters" in owner for parameter in owner["parameters"].items()
        ]
        parameters = self._parameters(declared, name, path)
        body = self._body(members["requestBody"], name) if "requestBody" in members else None
        servers = [owner["servers"] for owner in (members, item) if "servers" in owner and owner["servers"].value]
        schema: JsonObject = {"type": "object", "properties": self._properties, "required": self._required}
        schema |= {"additionalProperties": False} | self._converter.definitions()
        texts = [prose(members.get("summary")), prose(members.get("description"))]
        description = "\n".join(dict.fromkeys(filter(None, texts)))
        return Operation(
            listed=ToolSpec(name=name, description=description, parameters=schema, long_numbers=True),
            method=method.upper(),
            server=self._servers.address(next(iter(servers), None)),
            path=path,
            all_paths=self._paths,
            parameters=parameters,
            body=body,
            hidden=frozenset([*self._hidden, *re.findall(r"[?&]([^=&]+)", path)]),
            unread=list(dict.fromkeys(self._converter.unread)),
            gathered=self._converter.gathered,
        )

    def _parameters(self, declared: list[Node], operation: str, path: str) -> dict[str, Parameter]:
        in_path = TEMPLATE.findall(path)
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
            if place == "path" and not encoding.media_type:
                encoding = replace(encoding, slashes=slashes.treatment(operation, name, fields, self._slashes))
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
        if description := prose(members.get("description")):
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

    def _body(self, node: Node, operation: str) -> Body | None:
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
        return self._upload(content, required=required, allowed=matches(operation, self._uploads))

    def _upload(self, content: dict[str, Node], *, required: bool, allowed: bool) -> Body:
        """Read a body that is a multipart form or a file. A file needs to be `allowed`, since it can only be text."""
        remedy = "write a Python tool for it"
        for key in sorted(content, key=lambda key: not key.lower().startswith(MULTIPART)):
            media = content[key].members()
            schema = _as_object(self._converter.inlined(media["schema"]) if "schema" in media else {})
            root, files = self._converter.definitions(), {}
            if is_form := key.lower().startswith(MULTIPART):
                if not schema.get("properties") or schema.keys() & {"allOf", "anyOf", "oneOf"}:
                    continue
                files = multipart.file_fields(schema["properties"], root)
            elif "*" in key or not multipart.is_binary(schema, root):
                continue
            if not allowed and (files or not is_form):
                remedy = f"if its file may be text that the model writes, name it under uploads, or else {remedy}"
                break
            if not is_form:
                text = {"type": "string", "description": "The file's whole content."}
                return Body(media_type=key, required=required, argument=self._body_arguments(text, required=required))
            return Body(
                media_type=MULTIPART,
                required=required,
                argument=self._body_arguments(schema | {"properties": schema["properties"] | files}, required=required),
                encodings=self._encodings(media["encoding"]) if "encoding" in media else {},
                files=list(files),
            )
        raise Unsupported(f"its body ({', '.join(content)}) is not JSON, a URL-encoded form or text; {remedy}")

    def _fits(self, schema: JsonObject, offered: str, media_type: str) -> bool:
        """Whether a body that the document offers under one media type or range can be written as `media_type`."""
        if multipart.is_binary(schema, self._converter.definitions()):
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
