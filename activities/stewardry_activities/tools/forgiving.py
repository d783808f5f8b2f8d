"""Reading what a model meant, where that is certain. Anything else is left as it is, for validation to refuse."""

import json
import re
from decimal import Decimal
from typing import NoReturn

from stewardry.errors import InvalidInput
from stewardry.values import Json, JsonObject, clean, cut
from stewardry_activities.tools.schemas import branches, inside, types_of

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,29})(\.[0-9]{1,30})?")


def _not_a_number(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def parse(text: str, limit: int) -> Json:
    """JSON, also in a code fence. JSON that is cut off is never repaired."""
    if len(text) > limit:
        raise InvalidInput(f"it is longer than the limit of {limit:,} characters")
    bare = text.strip()
    if bare.startswith("```") and bare.endswith("```"):
        bare = re.sub(r"^json", "", bare.strip("`"), flags=re.IGNORECASE)
    try:
        return clean(json.loads(bare, parse_constant=_not_a_number))
    except RecursionError:
        raise InvalidInput("it is nested too deeply") from None
    except ValueError as error:
        raise InvalidInput(f"it is not complete, valid JSON ({error}): {cut(text, 200)}") from None


def as_meant(value: Json, schema: JsonObject) -> Json:
    return _meant(value, branches(schema, schema), schema)


def _meant(value: Json, options: list[JsonObject], root: JsonObject) -> Json:
    if isinstance(value, str):
        meant = _text_as_meant(value, options)
        return _meant(meant, options, root) if isinstance(meant, dict | list) else meant
    if isinstance(value, list):
        return [_meant(item, inside(options, index, root), root) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    required = {name for option in options for name in option.get("required", [])}
    kept = {}
    for name, item in value.items():
        within = inside(options, name, root)
        # Models write null for an optional argument that they mean to leave out.
        if item is not None or name in required or not within or any("null" in types_of(each) for each in within):
            kept[name] = _meant(item, within, root)
    return kept


def _text_as_meant(text: str, options: list[JsonObject]) -> Json:
    if not options or any("string" in types_of(o) and "enum" not in o and "const" not in o for o in options):
        return text  # Free text is never altered.
    choices = [choice for o in options for choice in o.get("enum", [o.get("const")]) if isinstance(choice, str)]
    bare = text.strip()
    for near in (lambda c: c == text, lambda c: c == bare, lambda c: c.casefold() == bare.casefold()):
        if found := set(filter(near, choices)):
            return found.pop() if len(found) == 1 else text
    kinds = {kind for option in options for kind in types_of(option)}
    if kinds & {"integer", "number"} and _NUMBER.fullmatch(bare):
        number = int(bare) if "." not in bare else clean(Decimal(bare))
        return text if isinstance(number, str) else number
    if "boolean" in kinds and bare.lower() in ("true", "false"):
        return bare.lower() == "true"
    try:
        parsed = parse(text, len(text)) if kinds & {"object", "array"} else text
    except InvalidInput:
        return text
    fits = ("object" in kinds and isinstance(parsed, dict)) or ("array" in kinds and isinstance(parsed, list))
    return parsed if fits else text
