"""CEL, in which rules are written. It has no side effects, and every expression ends."""

import re
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction

from cel_expr_python import cel

from stewardry.records import defaults
from stewardry.records.values import Json, JsonObject, as_text, clean, cut, exact_decimal
from stewardry.records.versions import Tool
from stewardry_policies.cel import evaluation, library, numbers, tree
from stewardry_policies.cel.errors import Unevaluable as Unevaluable

_NOT_CEL = {"and": "&&", "or": "||", "not": "!", "=": "==", "len": "size", "True": "true", "False": "false"}
_NOT_CEL |= {"None": "null", "startswith": "startsWith", "endswith": "endsWith", "lower": "lowerAscii"}
_STRING = re.compile(r"""(["'])(?:\\.|(?!\1).)*\1""")


def fault(source: str, variables: Collection[str], *, condition: bool = False) -> str | None:
    """What is wrong with an expression, as far as can be told without values."""
    try:
        tree.parse(source, frozenset(variables))
        kind = library.checked(source, frozenset(variables)).return_type()
    except Unevaluable as error:
        known = f"; the variables here are {', '.join(variables)}" if "undeclared" in str(error) else ""
        bare = _STRING.sub("''", source)
        remedies = [f"; write {ours} for {word}" for word, ours in _NOT_CEL.items() if re.search(_token(word), bare)]
        return f"is not valid CEL: {error}{''.join(remedies) or known}"
    if condition and kind not in (cel.Type.BOOL, cel.Type.DYN):
        return f"should be true or false, and is of the type {kind.name().lower()}"
    return None


def _token(word: str) -> str:
    return r"(?<![=!<>])=(?!=)" if word == "=" else rf"\b{word}\b"


def literals(source: str, name: str) -> list[str]:
    """The strings, numbers and switches, as they are written, that an expression compares a name with."""
    literal = r"""'[^']*'|"[^"]*"|-?\d+(?:\.\d+)?\b|true\b|false\b"""
    return re.findall(rf"(?<![\w.]){re.escape(name)}\s*[=!]=\s*({literal})(?!\s*[.+])", source)


def fields(source: str, variable: str) -> dict[str, bool]:
    """The fields of a variable that an expression names, and whether it tests for each with `has` or `in`."""
    named = re.findall(rf"(?<![\w.]){variable}\.([A-Za-z_]\w*)\b(?!\()", _STRING.sub("''", source))
    named += re.findall(rf"""["'](\w+)["']\s+in\s+{variable}\b(?![.\[])""", source)
    tested = rf"""has\(\s*{variable}\.NAME\s*\)|["']NAME["']\s+in\s+{variable}\b"""
    return {name: bool(re.search(tested.replace("NAME", name), source)) for name in named}


def arguments(tool: Tool, given: JsonObject) -> JsonObject:
    """A call's arguments as CEL sees them, as `args`.

    They have the defaults that will apply, and a `Decimal` for each number that is stored as a string, such as "80.10".
    """
    seen: JsonObject = _with_decimals(defaults.with_defaults(tool, given), [tool.parameters], tool.parameters)
    return seen


def _with_decimals(given: Json, described: Sequence[Json], root: JsonObject) -> Json:
    if not isinstance(given, dict | list):
        number = numbers.written(given)
        if number is None or given not in (f"{number:f}", str(number)):  # "007" stays text, or `string` would give "7".
            return given
        return number if _takes_number(described, root) else given
    schemas = defaults.applying(described, given, root)
    if isinstance(given, list):
        return [_with_decimals(item, defaults.member(schemas, index), root) for index, item in enumerate(given)]
    return {key: _with_decimals(item, defaults.member(schemas, key), root) for key, item in given.items()}


def _takes_number(described: Sequence[Json], root: JsonObject, seen: Sequence[int] = ()) -> bool:
    """In any choice of a union. `integer` does not count: beside `string` it is an id, in which "007" is not 7."""
    schemas = defaults.applying(described, None, root, seen)
    choices = [choice for schema in schemas for union in ("anyOf", "oneOf") for choice in schema.get(union) or ()]
    return any("number" in schema.get("type", "") for schema in schemas) or (
        bool(choices) and _takes_number(choices, root, [*seen, *map(id, schemas)])
    )


def _as_json(found: object) -> Json:
    match found:
        case dict():
            return {key: _as_json(item) for key, item in found.items()}
        case list():
            return [_as_json(item) for item in found]
        case Decimal():
            return exact_decimal(found)
        case Fraction():
            return exact_decimal(numbers.decimal(found))
        case cel.Type():
            raise Unevaluable("it gives a type, which JSON has no place for")
    return found


def value(source: str, variables: Mapping[str, object]) -> Json:
    """An expression's value, as JSON. Raises `Unevaluable`."""
    try:
        return clean(_as_json(evaluation.evaluate(tree.parse(source, frozenset(variables)), variables)))
    except (ArithmeticError, ValueError, RecursionError):
        raise Unevaluable("a value in it is too large, or nested too deeply") from None


def values(sources: Mapping[str, str], variables: Mapping[str, object]) -> JsonObject:
    return {name: value(source, variables) for name, source in sources.items()}


def holds(source: str, variables: Mapping[str, object]) -> bool:
    """Raises `Unevaluable`, also if the value is neither true nor false."""
    answer = value(source, variables)
    if not isinstance(answer, bool):
        raise Unevaluable(f"it gives {cut(as_text(answer), 60)}, which is neither true nor false")
    return answer
