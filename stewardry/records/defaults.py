"""The defaults that a tool's schema declares for what a call leaves out.

They are never sent, since a tool may take a value that is there for a wish to change it. Policy and approvers must
still know them.
"""

from collections.abc import Sequence
from urllib.parse import unquote

from stewardry.records.values import Json, JsonObject
from stewardry.records.versions import Tool


def with_defaults(tool: Tool, arguments: JsonObject) -> JsonObject:
    """The arguments with the defaults that will apply, at any depth. This is what policy reads as `args`."""
    filled: JsonObject = _merged(arguments, defaults_for(tool, arguments))
    return filled


def defaults_for(tool: Tool, arguments: JsonObject) -> JsonObject:
    """Only the defaults, nested as the arguments are. In a list, an item that has none is `{}`."""
    found = _left_out(arguments, [tool.parameters], tool.parameters) or {}
    found.pop(tool.key_argument, None)
    return {name: value for name, value in found.items() if value is not None or tool.null_defaults}


def _merged(value: Json, defaults: Json) -> Json:
    if isinstance(value, list) and defaults:
        return [_merged(item, own) for item, own in zip(value, defaults, strict=True)]
    if isinstance(value, dict) and defaults:
        return value | {name: _merged(value[name], own) if name in value else own for name, own in defaults.items()}
    return value


def _left_out(value: Json, described: Sequence[Json], root: JsonObject) -> Json:
    if not isinstance(value, dict | list) or not (schemas := applying(described, value, root)):
        return None
    if isinstance(value, list):
        items = [_left_out(item, member(schemas, index), root) or {} for index, item in enumerate(value)]
        return items if any(items) else None
    found = {name: own for name, item in value.items() if (own := _left_out(item, member(schemas, name), root))}
    for name in (name for schema in schemas for name in properties(schema) if name not in value):
        if declared := _declared(member(schemas, name), root):
            found[name] = declared[0]
    return found


def _declared(described: Sequence[Json], root: JsonObject) -> list[Json]:
    """A member's defaults. A nullable one may have its own inside the choice that is not null."""
    schemas = applying(described, None, root)
    unions = [_listed(schema, union) for schema in schemas for union in ("anyOf", "oneOf")]
    others = [[choice for choice in union if choice != {"type": "null"}] for union in unions]
    schemas += applying([choices[0] for choices in others if len(choices) == 1], None, root)
    return [schema["default"] for schema in schemas if "default" in schema]


def properties(schema: JsonObject) -> JsonObject:
    return found if isinstance(found := schema.get("properties"), dict) else {}


def member(schemas: Sequence[JsonObject], key: str | int) -> list[Json]:
    """What some schemas say of one key of an object, or one item of a list."""
    if isinstance(key, str):
        return [properties(schema).get(key, schema.get("additionalProperties")) for schema in schemas]
    leading = [(_listed(schema, "prefixItems") or _listed(schema, "items"), schema) for schema in schemas]
    return [first[key] if key < len(first) else schema.get("items") for first, schema in leading]


def applying(described: Sequence[Json], value: Json, root: JsonObject, seen: Sequence[int] = ()) -> list[JsonObject]:
    """The schemas that hold for a value: through `$ref` and `allOf`, and the choice of a union that fits it best."""
    found: dict[int, JsonObject] = {}
    for schema in (each for each in described if isinstance(each, dict) and id(each) not in seen):
        below = (*seen, id(schema))
        target = pointed_at(schema["$ref"], root) if isinstance(schema.get("$ref"), str) else None
        parts = [schema, *applying([target, *_listed(schema, "allOf")], value, root, below)]
        for union in ("anyOf", "oneOf") if value is not None else ():
            choices = [applying([choice], value, root, below) for choice in _listed(schema, union)]
            parts += max(choices, key=lambda choice: _fit(choice, value), default=[])
        found |= {id(part): part for part in parts}
    return list(found.values())


def _fit(choice: Sequence[JsonObject], value: Json) -> tuple[bool, bool, int]:
    """Whether it is of the right type, whether its tags and required keys match, and how many keys it names."""
    kind = "object" if isinstance(value, dict) else "array"
    typed = all(kind in schema.get("type", kind) for schema in choice)
    if not isinstance(value, dict):
        return typed, True, 0
    named = {name: each for schema in choice for name, each in properties(schema).items() if name in value}
    tags = {
        name: [each["const"]] if "const" in each else _listed(each, "enum")
        for name, each in named.items()
        if isinstance(each, dict)
    }
    complete = all(name in value for schema in choice for name in _listed(schema, "required"))
    return typed, complete and all(value[name] in allowed for name, allowed in tags.items() if allowed), len(named)


def _listed(schema: JsonObject, keyword: str) -> list[Json]:
    return found if isinstance(found := schema.get(keyword), list) else []


def pointed_at(reference: str, root: Json) -> Json:
    """What a `$ref` within the same document names, or None."""
    if not reference.startswith("#"):
        return None
    for token in unquote(reference).split("/")[1:]:
        key = token.replace("~1", "/").replace("~0", "~")
        listed = isinstance(root, list) and key.isdigit() and int(key) < len(root)
        root = root[int(key)] if listed else root.get(key) if isinstance(root, dict) else None
    return root
