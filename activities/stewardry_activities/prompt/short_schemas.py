"""A schema in fewer tokens, for the model to read. Calls are validated against the whole one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from stewardry.records import schemas
from stewardry.records.argument_defaults import properties
from stewardry.records.values import MAX_DEPTH, Json, JsonObject, as_text
from stewardry_activities.models.tokens import tokens_in

_BOUNDS = ("format", "pattern", "minimum", "maximum", "minItems", "maxItems", "const", "default")
_LONGEST_BOUND = 100
_REQUIRED_TEXT = 240
"""Characters of a required argument's description that outlast all others. They may say that an amount is in cents."""
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")


@dataclass(frozen=True)
class _Detail:
    depth: int
    """How many levels of fields are shown. An object or a list on the last level only names its keys."""
    text: int
    """Characters of the description of a field on the first level."""
    nested_text: int
    names: int
    """How many keys of an object that is not shown, or values of an `enum`, are named."""


_DETAILS = (
    _Detail(MAX_DEPTH, 400, 160, 60),
    _Detail(MAX_DEPTH, 200, 60, 30),
    _Detail(3, 200, 60, 20),
    _Detail(2, 200, 60, 20),
    _Detail(2, 120, 0, 12),
    _Detail(1, 200, 0, 20),
    _Detail(1, 80, 0, 12),
    _Detail(1, 40, 0, 6),
    _Detail(1, 0, 0, 6),
    _Detail(1, 0, 0, 0),
)
"""From the fullest to the barest."""


def shortened(schema: JsonObject, root: JsonObject, tokens: int) -> JsonObject:
    """Return the fullest form of a schema that fits. `root` is what its `$ref`s point into.

    It accepts every value that the whole schema does. Descriptions give way first, then the deepest fields, and last
    the optional fields of the first level.
    """
    for detail in (_Detail(MAX_DEPTH, tokens, tokens, tokens), *_DETAILS):
        if tokens_in(short := _Writer(root, detail).whole(schema)) <= tokens:
            return short
    return _some_fields(schema, root, tokens)


def clipped(text: str, length: int) -> str:
    """Return the start of a text on one line, up to the end of a sentence if one is near."""
    if len(text := " ".join(text.split())) <= length:
        return text
    start = text[:length]
    return start[: end + 1] if (end := start.rfind(". ")) > length // 3 else f"{start.rstrip()}…"


def fields_of(schema: Json, root: JsonObject) -> dict[str, list[Json]]:
    """Return the schemas of each field of an object, or of the objects in a list, through all its choices."""
    options = schemas.branches(schema, root)
    found: dict[str, list[Json]] = {}
    for option in [*options, *schemas.inside(options, 0, root)]:
        for name, field in properties(option).items():
            if field not in found.setdefault(name, []):
                found[name].append(field)
    return found


def _some_fields(schema: JsonObject, root: JsonObject, tokens: int) -> JsonObject:
    writer, fields, required = _Writer(root, _DETAILS[-1]), fields_of(schema, root), schema.get("required", [])
    outline, kept, room = writer.outline(schema), {}, tokens - 60
    for name in sorted(fields, key=lambda name: name not in required) if outline == {"type": "object"} else ():
        field = writer.outline({"anyOf": fields[name]})
        if (room := room - tokens_in({name: field}) - (name in required) * tokens_in([name])) >= 0:
            kept[name] = field
    if not kept:
        return outline
    shown = {"properties": kept, "required": [name for name in required if name in kept]}
    return outline | shown | {"description": f"{len(fields) - len(kept):,} more keys are not shown."}


class _Writer:
    """Writes one schema in one degree of detail."""

    def __init__(self, root: JsonObject, detail: _Detail) -> None:
        self._root, self._detail = root, detail
        self._names: dict[str, str] = {}
        self._waiting: dict[str, int] = {}
        """For each `$ref` whose target is still to be written, the nearest level at which it was met."""

    def whole(self, schema: JsonObject) -> JsonObject:
        written, definitions = self._schema(schema, 0), {}
        while self._waiting:
            reference = min(self._waiting, key=self._waiting.__getitem__)
            target = schemas.pointed_at(reference, self._root)
            definitions[self._names[reference]] = self._schema(target, self._waiting.pop(reference))
        return written | ({"$defs": definitions} if definitions else {})

    def outline(self, schema: Json) -> JsonObject:
        """Return only the types of value that a schema takes."""
        taken = {kind for option in schemas.branches(schema, self._root) for kind in schemas.types_of(option)}
        # Some providers refuse a list that says nothing of its items.
        options = [{"type": kind, **({"items": {}} if kind == "array" else {})} for kind in _TYPES if kind in taken]
        return {} if len(options) in (0, len(_TYPES)) else options[0] if len(options) == 1 else {"anyOf": options}

    def _schema(self, schema: Json, level: int, *, required: bool = False) -> JsonObject:
        if not isinstance(schema, dict):
            return {}
        length = self._detail.text if level <= 1 else self._detail.nested_text
        if required and level == 1 and self._detail.names:
            length = max(length, _REQUIRED_TEXT)
        notes = [clipped(str(schema.get("description", "")), length)] if length else []
        if level >= self._detail.depth and (keys := list(fields_of(schema, self._root))):
            written = self.outline(schema)
            notes += [f"Keys: {self._some(keys)}."] if self._detail.names else []
        else:
            written = dict(self._parts(schema, level))
            if len(choices := schema.get("enum", [])) > self._detail.names:
                written |= self.outline({"enum": choices})
                notes += [f"One of {self._some(choices)}."] if self._detail.names else []
            elif choices:
                written["enum"] = choices
        return written | ({"description": text} if (text := " ".join(filter(None, notes))) else {})

    def _parts(self, schema: JsonObject, level: int) -> Iterator[tuple[str, Json]]:
        for key, value in schema.items():
            if key in ("type", "required") or (key in _BOUNDS and len(as_text(value)) <= _LONGEST_BOUND):
                yield key, value
            elif key == "$ref":
                yield key, self._reference(value, level)
            elif key == "properties":
                required = schema.get("required", [])
                yield key, {name: self._schema(value[name], level + 1, required=name in required) for name in value}
            elif key == "items":
                yield key, {} if "prefixItems" in schema else self._schema(value, level)
            elif key == "additionalProperties" and value and "patternProperties" not in schema:
                yield key, self._schema(value, level + 1) or True
            elif key in ("anyOf", "oneOf", "allOf"):
                # Choices that have lost what told them apart would no longer be exactly one.
                yield key.replace("one", "any"), [self._schema(choice, level) for choice in value]

    def _reference(self, reference: str, level: int) -> str:
        if reference not in self._names:
            name = re.sub(r"\W", "_", reference.rpartition("/")[2])
            self._names[reference] = f"{name}_{len(self._names)}" if name in self._names.values() else name
            self._waiting[reference] = level
        elif reference in self._waiting:
            self._waiting[reference] = min(level, self._waiting[reference])
        return f"#/$defs/{self._names[reference]}"

    def _some(self, names: list[Json]) -> str:
        more = len(names) - self._detail.names
        return ", ".join(map(as_text, names[: self._detail.names])) + (f" and {more:,} more" if more > 0 else "")
