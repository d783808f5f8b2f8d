"""OpenAPI's schemas as JSON Schema 2020-12, with all that they refer to gathered under `$defs`."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from stewardry.records.values import Json, JsonObject
from stewardry_activities.tools.openapi.document import Node, Unsupported

_MAPS_OF_SCHEMAS = ("properties", "patternProperties", "dependentSchemas")
_FIELDS = {"properties", "required"}
_NOT_SCHEMAS = ("enum", "const", "default", "examples", "required", "dependentRequired")
_OPENAPI_ONLY = ("nullable", "discriminator", "xml", "externalDocs", "example", "$id", "$schema", "$defs")
_DESCRIBING = {"properties", "items", "enum", "const", "oneOf", "anyOf"}


class Converter:
    """Converts the schemas of one operation. Once `$defs` has `most` parts, further ones in it take any value."""

    def __init__(self, most: int) -> None:
        self._most, self._converted = most, 0
        self.gathered = 0
        """How many parts `$defs` has. A part is one schema, without those inside it."""
        self.unread: list[str] = []
        """The reason for each `$ref` that could not be followed. Such a part takes any value, and sends it as given."""
        self._names: dict[tuple[Path, str], str] = {}
        self._taken: set[str] = set()
        self._waiting: deque[tuple[str, Node]] = deque()
        self._definitions: JsonObject = {}
        self._anchor: Node | None = None
        """The schema with `$recursiveAnchor` that is being converted."""

    def definitions(self) -> JsonObject:
        """The `$defs` of all that has been converted so far, to merge into the schema that holds it."""
        while self._waiting:
            name, node = self._waiting.popleft()
            if self.gathered >= self._most:
                self._definitions[name] = {}
                self.unread.append(f"its schemas refer to more than {self._most:,} others; the nearest are checked")
                continue
            before = self._converted
            self._definitions[name] = self.convert(node)
            self.gathered += self._converted - before
        return {"$defs": self._definitions} if self._definitions else {}

    def inlined(self, node: Node) -> Json:
        """A schema whose own `$ref` is replaced by what it names, with the fields that are listed beside it."""
        try:
            *referring, last = node.chain()
        except Unsupported:
            return self.convert(node)
        schema = self.convert(last)
        for referrer in referring:
            beside = self.convert(
                referrer.holding({key: referrer.value[key] for key in referrer.value.keys() - {"$ref"}})
            )
            if not isinstance(schema, dict) or ("properties" not in schema and beside.keys() & _FIELDS):
                return self.convert(node)
            if "properties" in beside:
                schema["properties"] |= beside["properties"]
            if "required" in beside:
                schema["required"] = list(dict.fromkeys([*schema.get("required", []), *beside["required"]]))
        return schema

    def convert(self, node: Node) -> Json:
        original = node.value
        if isinstance(original, list):
            return [self.convert(node.holding(item)) for item in original]
        if not isinstance(original, dict):
            return original
        schema: JsonObject = {}
        self._converted += 1
        outer = self._anchor
        self._anchor = node if original.get("$recursiveAnchor") is True else outer
        for key, value in original.items():
            if key == "$ref":
                schema |= self._reference(node)
            elif key == "$recursiveRef":
                schema |= self._recursion()
            elif key == "oneOf" and "anyOf" not in original and _may_overlap(node.holding(value)):
                schema["anyOf"] = self.convert(node.holding(value))
            elif key in _MAPS_OF_SCHEMAS:
                schema[key] = self._writable(node.holding(value))
            elif key not in (*_OPENAPI_ONLY, "$recursiveAnchor") and not key.startswith("x-"):
                schema[key] = value if key in _NOT_SCHEMAS else self.convert(node.holding(value))
        self._anchor = outer
        if isinstance(required := schema.pop("required", None), list):
            read_only = _read_only_fields(node)
            schema["required"] = [name for name in required if name not in read_only]
        for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
                schema[exclusive] = schema.pop(bound)
        return {"anyOf": [schema, {"type": "null"}]} if original.get("nullable") else schema

    def _writable(self, fields: Node) -> JsonObject:
        return {name: self.convert(field) for name, field in _fields(fields).items() if not _is_read_only(field)}

    def _reference(self, node: Node) -> JsonObject:
        try:
            node.followed()
            target = node.target()
        except Unsupported as error:
            self.unread.append(str(error))
            return {}
        return self._defined(target, node.value["$ref"].partition("#")[2])

    def _recursion(self) -> JsonObject:
        """Return what a `$recursiveRef` stands for: the schema around it that has `$recursiveAnchor`.

        They are from JSON Schema 2019-09, and the dialect of OpenAPI 3.1 has neither.
        """
        if self._anchor is None:
            self.unread.append("a $recursiveRef has no $recursiveAnchor around it")
            return {}
        return self._defined(self._anchor, f"{id(self._anchor.value)}/recursive")

    def _defined(self, target: Node, pointer: str) -> JsonObject:
        """Return a reference to a schema, which is put under `$defs` if it is not there yet."""
        if (target.file, pointer) not in self._names:
            name = re.sub(r"\W", "_", pointer.rpartition("/")[2] or target.file.stem)
            while name in self._taken:
                name += f"_{len(self._names)}"
            self._names[target.file, pointer] = name
            self._taken.add(name)
            self._waiting.append((name, target))
        return {"$ref": f"#/$defs/{self._names[target.file, pointer]}"}


def _fields(node: Node) -> dict[str, Node]:
    if isinstance(node.value.get("$ref"), str):  # Otherwise it is a field of that name.
        node = node.followed()
    return {name: node.holding(schema) for name, schema in node.value.items()}


def _applying(node: Node) -> Iterator[Node]:
    """A schema, and those that it takes in through `$ref` and `allOf`."""
    waiting, seen = [node], set()
    while waiting:
        current = waiting.pop()
        if isinstance(current.value, dict) and id(current.value) not in seen:
            seen.add(id(current.value))
            yield current
            waiting += map(current.holding, current.value.get("allOf", []))
            with suppress(Unsupported):  # It is reported where it is converted.
                waiting += [current.target()] if "$ref" in current.value else []


def _may_overlap(choices: Node) -> bool:
    """Whether two choices of a `oneOf` describe the same type of value.

    Documents write `oneOf` for choices that the API tells apart in its own way. Taken at its word, it would refuse
    every value that fits two. Choices that only say which fields are `required` are meant strictly.
    """
    taken: list[str] = []
    for choice in choices.value:
        parts = [part.value for part in _applying(choices.holding(choice))]
        declared = next((part["type"] for part in parts if "type" in part), None)
        if declared is None and any(part.keys() & _DESCRIBING for part in parts):
            return True
        kinds = declared if isinstance(declared, list) else [declared] if declared else []
        taken += {"number" if kind == "integer" else str(kind) for kind in kinds}
    return len(set(taken)) < len(taken)


def _is_read_only(field: Node) -> bool:
    return next((schema.value["readOnly"] is True for schema in _applying(field) if "readOnly" in schema.value), False)


def _read_only_fields(node: Node) -> set[str]:
    """Return the names of a schema's `readOnly` fields.

    They are required only of a response. A model that had to give one would make it up.
    """
    listed = [
        _fields(schema.holding(schema.value["properties"]))
        for schema in _applying(node)
        if "properties" in schema.value
    ]
    return {name for fields in listed for name, field in fields.items() if _is_read_only(field)}
