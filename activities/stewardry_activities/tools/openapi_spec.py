"""Reading an OpenAPI 3.0 or 3.1 document as operations, each with one JSON Schema for all its arguments."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from stewardry.errors import InvalidInput
from stewardry.values import Json, JsonObject, clean
from stewardry_activities.tools.schemas import pointed_at
from stewardry_policies.risk import Listed

MAX_BYTES = 20_000_000
FORM = "application/x-www-form-urlencoded"
_METHODS = ("get", "put", "post", "delete", "patch", "head")
_OUR_HEADERS = re.compile(
    r"accept|authorization|connection|content-.*|cookie|host|idempotency-key|proxy-.*|stewardry-.*|transfer-encoding"
    r"|x-forwarded-.*|x-http-method-override"
)
_MAPS_OF_SCHEMAS = ("properties", "patternProperties", "dependentSchemas")
_NOT_SCHEMAS = ("enum", "const", "default", "examples", "required")
_OPENAPI_ONLY = ("nullable", "discriminator", "xml", "externalDocs", "example", "$id", "$schema", "$defs")


@dataclass(frozen=True, kw_only=True)
class Parameter:
    name: str
    place: str
    style: str
    explode: bool


@dataclass(frozen=True, kw_only=True)
class Operation:
    listed: Listed
    method: str
    path: str
    parameters: dict[str, Parameter]
    """By the name of the argument."""
    media_type: str | None
    body_argument: str | None
    """The argument that is the whole body. If None, the arguments that are not parameters are the body's fields."""


def load(path: Path) -> JsonObject:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InvalidInput(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
        text = path.read_text(encoding="utf-8-sig")
        document = clean(json.loads(text) if path.suffix.lower() == ".json" else YAML(typ="safe").load(text))
    except (OSError, ValueError, YAMLError, RecursionError) as error:
        raise InvalidInput(f"{path} cannot be read: {' '.join(str(error).split())}") from None
    if not isinstance(document, dict) or not str(document.get("openapi")).startswith("3."):
        raise InvalidInput(f"{path} is not an OpenAPI 3.0 or 3.1 document; convert a Swagger 2 one first")
    return document


def default_url(document: JsonObject) -> str:
    server = (document.get("servers") or [{}])[0]
    variables = server.get("variables", {})
    return re.sub(r"\{(\w+)\}", lambda name: str(variables.get(name[1], {}).get("default")), server.get("url", ""))


def operations(document: JsonObject, ours: Collection[str]) -> Iterator[Operation]:
    """`ours` are the headers and query parameters that the agent file sets, in lower case. The model gets none."""
    for path, written in (document.get("paths") or {}).items():
        for method in _METHODS if path.startswith("/") else ():
            try:
                item = _followed(written, document)
                operation = _Reader(document, ours).operation(method, path, item) if method in item else None
            except (AttributeError, KeyError, TypeError) as error:
                raise InvalidInput(f"has {method.upper()} {path}, which is not valid OpenAPI ({error!r})") from None
            if operation:
                yield operation


def _followed(node: Json, document: JsonObject) -> JsonObject:
    for _ in range(20):
        if "$ref" not in node:
            return dict(node)
        node = pointed_at(node["$ref"], document) or {}
    return {}


class _Reader:
    """Reads one operation, and gathers the schemas that it refers to."""

    def __init__(self, document: JsonObject, ours: Collection[str]) -> None:
        self._document, self._ours = document, ours
        self._names: dict[str, str] = {}
        self._properties: JsonObject = {}
        self._required: list[str] = []

    def operation(self, method: str, path: str, item: JsonObject) -> Operation | None:
        """None if it needs a body that is neither JSON nor a form, or if part of it is in another document."""
        written = item[method]
        pieces = [*item.get("parameters", []), *written.get("parameters", []), written.get("requestBody") or {}]
        if any("$ref" in piece and not _followed(piece, self._document) for piece in pieces):
            return None
        parameters = self._parameters([*item.get("parameters", []), *written.get("parameters", [])], path)
        body = _followed(written.get("requestBody") or {}, self._document)
        kinds = sorted(body.get("content", {}), key=lambda kind: "json" not in kind)
        media_type = next((kind for kind in kinds if "json" in kind or kind == FORM), None)
        if body.get("required") and media_type is None:
            return None
        body_argument = self._body(body, media_type) if media_type else None
        schema: JsonObject = {"type": "object", "properties": self._properties, "required": self._required}
        schema |= {"additionalProperties": False} | self._definitions()
        listed = Listed(
            name=written.get("operationId") or re.sub(r"\W+", "_", f"{method} {path}").strip("_"),
            description="\n".join(dict.fromkeys(filter(None, [written.get("summary"), written.get("description")]))),
            parameters=schema,
        )
        return Operation(
            listed=listed,
            method=method.upper(),
            path=path,
            parameters=parameters,
            media_type=media_type,
            body_argument=body_argument,
        )

    def _parameters(self, written: list[JsonObject], path: str) -> dict[str, Parameter]:
        undeclared = [{"in": "path", "name": name} for name in re.findall(r"\{([^}]+)\}", path)]
        followed = [_followed(each, self._document) for each in (*undeclared, *written)]
        parameters = {}
        for (place, name), each in {(each["in"], each["name"]): each for each in followed if each}.items():
            reserved = place != "path" and name.lower() in self._ours
            if place == "cookie" or reserved or (place == "header" and _OUR_HEADERS.fullmatch(name.lower())):
                continue
            argument = f"{name}_{place}" if name in self._properties else name
            described = {"description": each["description"]} if each.get("description") else {}
            self._properties[argument] = self._schema(each.get("schema") or {"type": "string"}) | described
            if each.get("required") or place == "path":
                self._required.append(argument)
            style = each.get("style", "form" if place == "query" else "simple")
            parameters[argument] = Parameter(
                name=name, place=place, style=style, explode=each.get("explode", style == "form")
            )
        return parameters

    def _body(self, body: JsonObject, media_type: str) -> str | None:
        """A plain object's fields become arguments, so that a policy and an approver see `amount`, not `body`."""
        written = body["content"][media_type].get("schema") or {}
        schema = self._schema(_followed(written, self._document))
        fields = schema.get("properties")
        plain = fields and not any(schema.get(key) for key in ("allOf", "anyOf", "oneOf", "additionalProperties"))
        if plain and self._properties.keys().isdisjoint(fields):
            self._properties |= fields
            self._required += schema.get("required", [])
            return None
        argument = "request_body" if "body" in self._properties else "body"
        self._properties[argument] = schema
        self._required += [argument] if body.get("required") else []
        return argument

    def _definitions(self) -> JsonObject:
        done: JsonObject = {}
        while waiting := [(ref, name) for ref, name in self._names.items() if name not in done]:
            done |= {name: self._schema(pointed_at(reference, self._document)) for reference, name in waiting}
        return {"$defs": done} if done else {}

    def _schema(self, node: Json) -> Json:
        """An OpenAPI schema as JSON Schema 2020-12. A `$ref` to another document stands for any value."""
        if isinstance(node, list):
            return [self._schema(item) for item in node]
        if not isinstance(node, dict):
            return node
        schema: JsonObject = {}
        for key, value in node.items():
            if key == "$ref" and pointed_at(value, self._document) is not None:
                name = re.sub(r"\W", "_", value.rpartition("/")[2])
                unique = f"{name}_{len(self._names)}" if name in self._names.values() else name
                schema[key] = f"#/$defs/{self._names.setdefault(value, unique)}"
            elif key in _MAPS_OF_SCHEMAS:
                taken = {
                    name: each for name, each in value.items() if not (isinstance(each, dict) and each.get("readOnly"))
                }
                schema[key] = {name: self._schema(each) for name, each in taken.items()}
            elif key not in ("$ref", *_OPENAPI_ONLY) and not key.startswith("x-"):
                schema[key] = value if key in _NOT_SCHEMAS else self._schema(value)
        if isinstance(required := schema.pop("required", None), list):
            read_only = node.get("properties", {}).keys() - schema.get("properties", {}).keys()
            schema["required"] = [name for name in required if name not in read_only]
        for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
                schema[exclusive] = schema.pop(bound)
        return {"anyOf": [schema, {"type": "null"}]} if node.get("nullable") else schema
