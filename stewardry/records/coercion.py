"""Reading what a model meant, where that is certain. Anything else is left as it is, for validation to refuse."""

import json
import math
import re
from decimal import Decimal
from typing import NoReturn, Self

from stewardry.config.validation import key_path
from stewardry.errors import InvalidInput
from stewardry.records.schemas import branches, inside, types_of
from stewardry.records.values import MAX_DEPTH, UNSTORABLE, Json, JsonObject, clean, cut, fits_float

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,29})(\.[0-9]{1,30})?")


class Numeral(float):
    """A number that a float would spell differently, such as 80.10, or would round. It keeps how it was written."""

    text: str

    @classmethod
    def of(cls, text: str) -> Self | float:
        if math.isinf(number := cls(text)):
            raise ValueError(f"{cut(text, 100)} is too large")
        if repr(number) == text:
            return float(text)
        number.text = text
        return number


def _not_a_number(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def _without_conflicts(members: list[tuple[str, Json]]) -> JsonObject:
    """Build a JSON object, and refuse a key that is given twice with different values."""
    found: JsonObject = {}
    for key, value in members:
        if found.setdefault(key, value) != value:
            raise InvalidInput(f"it gives the key {cut(clean(key), 100)} twice, with different values")
    return found


def _storable(value: Json, exact: bool, depth: int = 0) -> Json:
    if depth > MAX_DEPTH:
        raise InvalidInput(f"it is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, dict):
        return {_storable(key, exact): _storable(item, exact, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item, exact, depth + 1) for item in value]
    if exact and isinstance(value, str) and (found := UNSTORABLE.search(value)):
        raise InvalidInput(f"it has the character U+{ord(found[0]):04X}, which cannot be stored; leave that out")
    return clean(value) if isinstance(value, str) else value


def parse(text: str, limit: int, *, exact: bool = False) -> Json:
    """Parse JSON, which may be in a code fence. JSON that is cut off is never repaired.

    With `exact`, a character that cannot be stored is refused instead of being replaced.
    """
    if len(text) > limit:
        raise InvalidInput(f"it is longer than the limit of {limit:,} characters")
    bare = text.strip()
    if bare.startswith("```") and bare.endswith("```"):
        bare = re.sub(r"^json", "", bare.strip("`"), flags=re.IGNORECASE)
    try:
        value = json.loads(
            bare, parse_constant=_not_a_number, parse_float=Numeral.of, object_pairs_hook=_without_conflicts
        )
    except InvalidInput:
        raise
    except RecursionError:
        raise InvalidInput("it is nested too deeply") from None
    except ValueError as error:
        raise InvalidInput(f"it is not complete, valid JSON ({error}): {cut(text, 200)}") from None
    return _storable(value, exact)


def coerce(value: Json, schema: JsonObject, *, long_numbers: bool = False) -> Json:
    """Convert a value to the types that its schema asks for, wherever what the model meant is certain.

    Raises `InvalidInput` for a number that could only be passed on rounded. With `long_numbers`, such a number stays a
    `Numeral` wherever `is_long_number` would recognise it again.
    """
    return _coerce_value(value, branches(schema, schema), schema, (), long_numbers)


def is_long_number(text: str, options: list[JsonObject]) -> bool:
    """Whether text can only stand for a number, given its schemas, and has more digits than a float keeps."""
    kinds = {kind for option in options for kind in types_of(option)}
    numeric = "number" in kinds and "string" not in kinds
    return numeric and "." in text and _NUMBER.fullmatch(text) is not None and not fits_float(text)


def _coerce_value(
    value: Json, options: list[JsonObject], root: JsonObject, at: tuple[str | int, ...], keep_long: bool
) -> Json:
    if isinstance(value, Numeral) and not fits_float(value.text):
        return _long_number(value.text, options, at, keep_long)
    if isinstance(value, str):
        coerced = _coerce_text(value, options, at, keep_long)
        return _coerce_value(coerced, options, root, at, keep_long) if isinstance(coerced, dict | list) else coerced
    if isinstance(value, list):
        return [
            _coerce_value(item, inside(options, index, root), root, (*at, index), keep_long)
            for index, item in enumerate(value)
        ]
    if not isinstance(value, dict):
        return value
    required = {name for option in options for name in option.get("required", [])}
    kept = {}
    for name, item in value.items():
        item_options = inside(options, name, root)
        # Models write null for an optional argument that they mean to leave out.
        if (
            item is not None
            or name in required
            or not item_options
            or any("null" in types_of(schema) for schema in item_options)
        ):
            kept[name] = _coerce_value(item, item_options, root, (*at, name), keep_long)
    return kept


def _long_number(text: str, options: list[JsonObject], at: tuple[str | int, ...], keep_long: bool) -> int | float | str:
    """Convert a number that a float would round: to an integer if it is whole, or to a string if a schema names that.

    Failing both, it stays a `Numeral` if `keep_long` is set and it can be recognised again. Otherwise it is refused.
    """
    if (whole := re.fullmatch(r"(-?[0-9]{1,100})\.0+", text)) and any("integer" in types_of(o) for o in options):
        return int(whole[1])
    if any("type" in option and "string" in types_of(option) for option in options):
        return text
    if keep_long and is_long_number(text, options):
        return Numeral.of(text)
    raise InvalidInput(
        f"{key_path(at) or 'the value'}: should be number with no more digits than a float keeps; "
        f"{cut(text, 100)} would become {float(text)!r}"
    )


def _coerce_text(text: str, options: list[JsonObject], at: tuple[str | int, ...], keep_long: bool) -> Json:
    """Read a string as the enum choice, number, boolean, object or list that its schemas ask for."""
    if not options or any("string" in types_of(o) and "enum" not in o and "const" not in o for o in options):
        return text  # Free text is never altered.
    choices = [choice for o in options for choice in o.get("enum", [o.get("const")]) if isinstance(choice, str)]
    bare = text.strip()
    for matches in (lambda c: c == text, lambda c: c == bare, lambda c: c.casefold() == bare.casefold()):
        if found := set(filter(matches, choices)):
            return found.pop() if len(found) == 1 else text
    kinds = {kind for option in options for kind in types_of(option)}
    if kinds & {"integer", "number"} and _NUMBER.fullmatch(bare):
        number = int(bare) if "." not in bare else clean(Decimal(bare))
        return _long_number(bare, options, at, keep_long) if isinstance(number, str) else number
    if "boolean" in kinds and bare.lower() in ("true", "false"):
        return bare.lower() == "true"
    try:
        parsed = parse(text, len(text), exact=True) if kinds & {"object", "array"} else text
    except InvalidInput:
        return text
    fits = ("object" in kinds and isinstance(parsed, dict)) or ("array" in kinds and isinstance(parsed, list))
    return parsed if fits else text
