"""Values that a JSON Schema describes. A `$ref` to another document is never fetched."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice

import jsonschema_rs

from stewardry.config.validation import key_path, suggest
from stewardry.errors import InvalidInput
from stewardry.records.argument_defaults import applying, member, properties
from stewardry.records.argument_defaults import pointed_at as pointed_at
from stewardry.records.values import Json, JsonObject, as_text, cut

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_ANYTHING: JsonObject = {}
_ANY_TYPE = {*_TYPES.values(), "null"}
_OTHER_KEYS = ("additionalProperties", "unevaluatedProperties", "patternProperties")
_Place = tuple[str | int, ...]


def _validator(schema: JsonObject, formats: bool | None = None) -> jsonschema_rs.Validator:
    return _compiled(json.dumps(schema), formats)


@lru_cache(maxsize=1024)
def _compiled(text: str, formats: bool | None) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(json.loads(text), offline=True, validate_formats=formats)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise InvalidInput(f"the schema cannot be used: {str(error).splitlines()[0]}") from None


def fault(schema: JsonObject) -> str | None:
    """Return what is wrong with a schema itself, or None if it can be used."""
    try:
        _validator(schema)
    except InvalidInput as error:
        return str(error)
    return None


def validate(schema: JsonObject, value: Json, *, formats: bool | None = None) -> None:
    """Check a value against a schema. Raises `InvalidInput`, naming each field that is wrong and what it may be."""
    if errors := list(islice(_validator(schema, formats).iter_errors(plain(value)), 5)):
        raise InvalidInput("; ".join(_explain(error, schema) for error in errors))


def plain(value: Json) -> Json:
    """The value with an ordinary float for each `coercion.Numeral`."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return float(value) if isinstance(value, float) else value


def _explain(error: jsonschema_rs.ValidationError, schema: JsonObject) -> str:
    if meant := _of_the_one_choice(error):
        return "; ".join(_explain(inner, schema) for inner in meant[:3])
    options = branches(schema, schema)
    for key in error.instance_path:
        options = inside(options, key, schema)
    keyword = error.schema_path[-1] if error.schema_path else None
    message = cut(error.message, 300)
    if keyword in ("enum", "anyOf", "oneOf", "type") and options:
        message = f"should be {cut(' or '.join(map(_allowed, options)), 1000)}, not {cut(_shown(error.instance), 100)}"
    elif keyword == "additionalProperties":
        message += f"; the keys are {', '.join(name for o in options for name in o.get('properties', {})) or 'none'}"
    elif keyword == "required" and error.instance_path:
        keys = dict.fromkeys(name for option in options for name in properties(option))
        message += f"; the keys are {cut(', '.join(keys), 500)}" if keys else ""
    return f"{key_path(error.instance_path)}: {message}" if error.instance_path else message


def _of_the_one_choice(error: jsonschema_rs.ValidationError) -> list[jsonschema_rs.ValidationError]:
    """For an object or a list that fits no choice of a union: its errors under the only choice that it can mean."""
    kinds = jsonschema_rs.ValidationErrorKind
    if not isinstance(error.kind, kinds.AnyOf | kinds.OneOfNotValid) or not isinstance(error.instance, dict | list):
        return []

    def rules_out_choice(inner: jsonschema_rs.ValidationError, depth: int) -> bool:
        other = kinds.Enum | kinds.Constant if depth else kinds.Type | kinds.Enum | kinds.Constant
        return len(inner.instance_path) == len(error.instance_path) + depth and isinstance(inner.kind, other)

    possible = list(error.kind.context)
    for depth in (0, 1):  # By the type of the value, and then by a field that tells the choices apart.
        possible = [errors for errors in possible if not any(rules_out_choice(inner, depth) for inner in errors)]
        if len(possible) == 1:
            return possible[0]
    return []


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


def branches(schema: Json, root: JsonObject) -> list[JsonObject]:
    """The plain schemas that one stands for, through `$ref`, `anyOf`, `oneOf` and `allOf`.

    Each `$ref` is followed once, since schemas that each name the next twice would otherwise double at every level.
    """
    found, waiting, seen = [], [schema], set()
    while waiting:
        schema = waiting.pop()
        if not isinstance(schema, dict):
            found += [_ANYTHING] if schema else []
        elif isinstance(reference := schema.get("$ref"), str):
            waiting += [] if reference in seen else [pointed_at(reference, root)]
            seen.add(reference)
        else:
            parts = [part for key in ("anyOf", "oneOf", "allOf") for part in schema.get(key, [])]
            found += [schema] if not parts or "type" in schema or "properties" in schema else []
            waiting += reversed(parts)
    return found


def inside(options: list[JsonObject], key: str | int, root: JsonObject) -> list[JsonObject]:
    """The schemas for one member or item of a value."""
    if isinstance(key, int):
        found = [o["prefixItems"][key] if key < len(o.get("prefixItems", [])) else o.get("items") for o in options]
    else:
        found = [o.get("properties", {}).get(key, o.get("additionalProperties")) for o in options]
    # Without taking out repeats, a recursive schema's options would multiply at each level.
    unique = {id(schema): schema for schema in found}.values()
    return list({id(branch): branch for schema in unique for branch in branches(schema, root)}.values())


def final_arguments(schema: JsonObject, arguments: JsonObject) -> JsonObject:
    """Validate the arguments, and return them as they are.

    No default is added, since the tool would take it for a value that was meant.
    """
    validate(schema, arguments)
    return arguments


def rules_out(schema: JsonObject, name: str) -> bool:
    """Whether a schema lists all the keys that its object may have, and this is none of them."""
    options = branches(schema, schema)
    if any(name in properties(option) or "patternProperties" in option for option in options):
        return False
    return any(part.get(keyword) is False for part in applying([schema], None, schema) for keyword in _OTHER_KEYS)


def refuse_unknown_keys(schema: JsonObject, value: JsonObject, *, unless_in: JsonObject) -> None:
    """Raise `InvalidInput` for a key, at any depth, that its schema neither lists nor expressly lets through.

    Most schemas say nothing of other keys, and most tools drop them. A key that `unless_in` has too is allowed.
    """
    allowed = {_without_indexes(at) for at, _ in _unknown_keys(unless_in, [schema], schema, ())}
    for at, known in _unknown_keys(value, [schema], schema, ()):
        if _without_indexes(at) not in allowed:
            remedy = suggest(str(at[-1]), known) or f"the keys are {cut(', '.join(known), 500)}"
            raise InvalidInput(f"{key_path(at)} is not {'a known key' if at[1:] else 'an argument'}; {remedy}")


def _unknown_keys(
    value: Json, described: Sequence[Json], root: JsonObject, at: _Place
) -> Iterator[tuple[_Place, list[str]]]:
    if not isinstance(value, dict | list) or not (schemas := applying(described, value, root)):
        return
    known = [name for schema in schemas for name in properties(schema)]
    is_open = any(schema.get(keyword, False) is not False for schema in schemas for keyword in _OTHER_KEYS)
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(key, str) and known and key not in known and not is_open:
            yield (*at, key), known
        yield from _unknown_keys(item, member(schemas, key), root, (*at, key))


def _without_indexes(at: _Place) -> _Place:
    return tuple(key for key in at if isinstance(key, str))


def without(schema: JsonObject, names: Sequence[str]) -> JsonObject:
    """The schema with some top-level arguments taken out."""
    if not any(name in schema.get("properties", {}) for name in names):
        return schema
    return schema | {
        "properties": {key: described for key, described in schema["properties"].items() if key not in names},
        "required": [key for key in schema.get("required", []) if key not in names],
    }
