"""Values that a JSON Schema describes. A `$ref` to another document is never fetched."""

import json
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from urllib.parse import unquote

import jsonschema_rs

from stewardry.errors import InvalidInput
from stewardry.validation import key_path
from stewardry.values import Json, JsonObject, as_text, cut

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_ANYTHING: JsonObject = {}
_ANY_TYPE = {*_TYPES.values(), "null"}


def _validator(schema: JsonObject) -> jsonschema_rs.Validator:
    return _compiled(json.dumps(schema))


@lru_cache(maxsize=1024)
def _compiled(text: str) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(json.loads(text), offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise InvalidInput(f"the schema cannot be used: {str(error).splitlines()[0]}") from None


def fault(schema: JsonObject) -> str | None:
    """What is wrong with a schema itself."""
    try:
        _validator(schema)
    except InvalidInput as error:
        return str(error)
    return None


def validate(schema: JsonObject, value: Json) -> None:
    """Raises `InvalidInput`, naming each field that is wrong and what it may be."""
    if errors := list(islice(_validator(schema).iter_errors(value), 5)):
        raise InvalidInput("; ".join(_explain(error, schema) for error in errors))


def _explain(error: jsonschema_rs.ValidationError, schema: JsonObject) -> str:
    options = branches(schema, schema)
    for key in error.instance_path:
        options = inside(options, key, schema)
    keyword = error.schema_path[-1] if error.schema_path else None
    said = cut(error.message, 300)
    if keyword in ("enum", "anyOf", "oneOf", "type") and options:
        said = f"should be {cut(' or '.join(map(_allowed, options)), 1000)}, not {cut(_shown(error.instance), 100)}"
    elif keyword == "additionalProperties":
        said += f"; the keys are {', '.join(name for o in options for name in o.get('properties', {})) or 'none'}"
    return f"{key_path(error.instance_path)}: {said}" if error.instance_path else said


def _shown(value: Json) -> str:
    return as_text([value])[1:-1]


def _allowed(option: JsonObject) -> str:
    if "enum" in option or "const" in option:
        return " or ".join(map(_shown, option.get("enum", [option.get("const")])))
    bounds = [f"{key} {_shown(option[key])}" for key in ("minimum", "maximum", "pattern", "required") if key in option]
    return " or ".join(sorted(types_of(option))) + (f" ({', '.join(bounds)})" if bounds else "")


def types_of(option: JsonObject) -> set[str]:
    if declared := option.get("type"):
        return {declared} if isinstance(declared, str) else set(declared)
    if "enum" in option or "const" in option:
        return {_TYPES.get(type(choice), "null") for choice in option.get("enum", [option.get("const")])}
    return {"object"} if "properties" in option else _ANY_TYPE


def pointed_at(reference: str, root: Json) -> Json:
    """What a `$ref` within the same document names, or None."""
    if not reference.startswith("#"):
        return None
    for token in unquote(reference).split("/")[1:]:
        key = token.replace("~1", "/").replace("~0", "~")
        listed = isinstance(root, list) and key.isdigit() and int(key) < len(root)
        root = root[int(key)] if listed else root.get(key) if isinstance(root, dict) else None
    return root


def branches(schema: Json, root: JsonObject, seen: Sequence[str] = ()) -> list[JsonObject]:
    """The plain schemas that one stands for, through `$ref`, `anyOf`, `oneOf` and `allOf`."""
    if not isinstance(schema, dict):
        return [_ANYTHING] if schema else []
    if isinstance(reference := schema.get("$ref"), str):
        return [] if reference in seen else branches(pointed_at(reference, root), root, (*seen, reference))
    parts = [part for key in ("anyOf", "oneOf", "allOf") for part in schema.get(key, [])]
    own = [schema] if not parts or "type" in schema or "properties" in schema else []
    return own + [branch for part in parts for branch in branches(part, root, seen)]


def inside(options: list[JsonObject], key: str | int, root: JsonObject) -> list[JsonObject]:
    """The schemas for one member or item of a value."""
    if isinstance(key, int):
        found = [o["prefixItems"][key] if key < len(o.get("prefixItems", [])) else o.get("items") for o in options]
    else:
        found = [o.get("properties", {}).get(key, o.get("additionalProperties")) for o in options]
    # Without taking out repeats, a recursive schema's options would multiply at each level.
    unique = {id(schema): schema for schema in found}.values()
    return list({id(branch): branch for schema in unique for branch in branches(schema, root)}.values())


def defaults(schema: JsonObject) -> JsonObject:
    described = schema.get("properties", {}).items()
    return {name: each["default"] for name, each in described if isinstance(each, dict) and "default" in each}


def final_arguments(schema: JsonObject, arguments: JsonObject) -> JsonObject:
    """The arguments with the schema's defaults filled in, so that an approver sees those too."""
    validate(schema, arguments)
    missing = {name: value for name, value in defaults(schema).items() if value is not None and name not in arguments}
    # Some servers declare a default that their own schema refuses.
    return arguments | missing if missing and _validator(schema).is_valid(arguments | missing) else arguments


def without(schema: JsonObject, names: Sequence[str]) -> JsonObject:
    """The schema with some top-level arguments taken out."""
    if not any(name in schema.get("properties", {}) for name in names):
        return schema
    return schema | {
        "properties": {key: described for key, described in schema["properties"].items() if key not in names},
        "required": [key for key in schema.get("required", []) if key not in names],
    }
