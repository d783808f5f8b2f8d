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
    filled: JsonObject = merged(arguments, defaults_for(tool, arguments))
    return filled


def defaults_for(tool: Tool, arguments: JsonObject) -> JsonObject:
    """Return only the defaults, nested as the arguments are. In a list, an item that has none is `{}`."""
    found = _missing_defaults(arguments, [tool.parameters], tool.parameters) or {}
    found.pop(tool.key_argument, None)
    return {name: value for name, value in found.items() if value is not None or tool.null_defaults}


def merged(value: Json, defaults: Json) -> Json:
    """A value with some defaults, as `defaults_for` gives them, filled in."""
    if isinstance(value, list) and defaults:
        return [merged(item, default) for item, default in zip(value, defaults, strict=True)]
    if isinstance(value, dict) and defaults:
        return value | {
            name: merged(value[name], default) if name in value else default for name, default in defaults.items()
        }
    return value


def _missing_defaults(value: Json, described: Sequence[Json], root: JsonObject) -> Json:
    """Return the defaults for what a value leaves out, at any depth. `described` holds the value's schemas."""
    if not isinstance(value, dict | list) or not (schemas := applying(described, value, root)):
        return None
    if isinstance(value, list):
        items = [_missing_defaults(item, member(schemas, index), root) or {} for index, item in enumerate(value)]
        return items if any(items) else None
    defaults = {
        name: nested for name, item in value.items() if (nested := _missing_defaults(item, member(schemas, name), root))
    }
    for name in (name for schema in schemas for name in properties(schema) if name not in value):
        if declared := _declared_defaults(member(schemas, name), root):
            defaults[name] = declared[0]
    return defaults


def _declared_defaults(described: Sequence[Json], root: JsonObject) -> list[Json]:
    """Return the defaults that a member's schemas declare.

    A nullable member may declare its default inside the choice that is not null.
    """
    schemas = applying(described, None, root)
    unions = [_list_under(schema, union) for schema in schemas for union in ("anyOf", "oneOf")]
    others = [[choice for choice in union if choice != {"type": "null"}] for union in unions]
    schemas += applying([choices[0] for choices in others if len(choices) == 1], None, root)
    return [schema["default"] for schema in schemas if "default" in schema]


def properties(schema: JsonObject) -> JsonObject:
    return found if isinstance(found := schema.get("properties"), dict) else {}


def member(schemas: Sequence[JsonObject], key: str | int) -> list[Json]:
    """Return the schemas for one key of an object, or for one item of a list."""
    if isinstance(key, str):
        return [properties(schema).get(key, schema.get("additionalProperties")) for schema in schemas]
    leading = [(_list_under(schema, "prefixItems") or _list_under(schema, "items"), schema) for schema in schemas]
    return [first[key] if key < len(first) else schema.get("items") for first, schema in leading]


def applying(described: Sequence[Json], value: Json, root: JsonObject, seen: Sequence[int] = ()) -> list[JsonObject]:
    """Return the schemas that hold for a value, following `$ref`, `allOf` and each union's best-fitting choice."""
    found: dict[int, JsonObject] = {}
    for schema in (candidate for candidate in described if isinstance(candidate, dict) and id(candidate) not in seen):
        visited = (*seen, id(schema))
        target = pointed_at(schema["$ref"], root) if isinstance(schema.get("$ref"), str) else None
        parts = [schema, *applying([target, *_list_under(schema, "allOf")], value, root, visited)]
        for union in ("anyOf", "oneOf") if value is not None else ():
            choices = [applying([choice], value, root, visited) for choice in _list_under(schema, union)]
            parts += max(choices, key=lambda choice: _fit(choice, value), default=[])
        found |= {id(part): part for part in parts}
    return list(found.values())


def _fit(choice: Sequence[JsonObject], value: Json) -> tuple[bool, bool, int]:
    """Score how well a union's choice fits a value.

    The score is whether the type is right, whether the tags and required keys match, and how many of the value's keys
    the choice names.
    """
    kind = "object" if isinstance(value, dict) else "array"
    typed = all(kind in schema.get("type", kind) for schema in choice)
    if not isinstance(value, dict):
        return typed, True, 0
    named = {
        name: member_schema for schema in choice for name, member_schema in properties(schema).items() if name in value
    }
    tags = {
        name: [member_schema["const"]] if "const" in member_schema else _list_under(member_schema, "enum")
        for name, member_schema in named.items()
        if isinstance(member_schema, dict)
    }
    complete = all(name in value for schema in choice for name in _list_under(schema, "required"))
    return typed, complete and all(value[name] in allowed for name, allowed in tags.items() if allowed), len(named)


def _list_under(schema: JsonObject, keyword: str) -> list[Json]:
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
