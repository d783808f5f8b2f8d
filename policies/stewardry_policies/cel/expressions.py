"""CEL, in which rules are written. It has no side effects, and every expression ends."""

import re
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction

from cel_expr_python import cel

from stewardry.records.argument_defaults import applying, member, with_defaults
from stewardry.records.values import Json, JsonObject, as_text, clean, cut, exact_decimal
from stewardry.records.versions import Tool
from stewardry_policies.cel import evaluation, library, numbers, tree
from stewardry_policies.cel.errors import Unevaluable as Unevaluable

_CEL_SPELLINGS = {"and": "&&", "or": "||", "not": "!", "=": "==", "len": "size", "True": "true", "False": "false"}
_CEL_SPELLINGS |= {"None": "null", "startswith": "startsWith", "endswith": "endsWith", "lower": "lowerAscii"}
_STRING = re.compile(r"""(["'])(?:\\.|(?!\1).)*\1""")


def fault(source: str, variables: Collection[str], *, condition: bool = False) -> str | None:
    """What is wrong with an expression, as far as can be told without values."""
    try:
        tree.parse(source, frozenset(variables))
        kind = library.checked(source, frozenset(variables)).return_type()
    except Unevaluable as error:
        variables_hint = f"; the variables here are {', '.join(variables)}" if "undeclared" in str(error) else ""
        without_strings = _STRING.sub("''", source)
        remedies = [
            f"; write {cel_word} for {word}"
            for word, cel_word in _CEL_SPELLINGS.items()
            if re.search(_word_pattern(word), without_strings)
        ]
        return f"is not valid CEL: {error}{''.join(remedies) or variables_hint}"
    if condition and kind not in (cel.Type.BOOL, cel.Type.DYN):
        return f"should be true or false, and is of the type {kind.name().lower()}"
    return None


def _word_pattern(word: str) -> str:
    return r"(?<![=!<>])=(?!=)" if word == "=" else rf"\b{word}\b"


def literals(source: str, name: str) -> list[str]:
    """The string, number and boolean literals that an expression compares `name` with, as they are written."""
    literal = r"""'[^']*'|"[^"]*"|-?\d+(?:\.\d+)?\b|true\b|false\b"""
    return re.findall(rf"(?<![\w.]){re.escape(name)}\s*[=!]=\s*({literal})(?!\s*[.+])", source)


def fields(source: str, variable: str) -> dict[str, bool]:
    """The fields of a variable that an expression names, and whether it tests for each with `has` or `in`."""
    named = re.findall(rf"(?<![\w.]){variable}\.([A-Za-z_]\w*)\b(?!\()", _STRING.sub("''", source))
    named += re.findall(rf"""["'](\w+)["']\s+in\s+{variable}\b(?![.\[])""", source)
    tested = rf"""has\(\s*{variable}\.NAME\s*\)|["']NAME["']\s+in\s+{variable}\b"""
    return {name: bool(re.search(tested.replace("NAME", name), source)) for name in named}


def arguments(tool: Tool, proposed: JsonObject) -> JsonObject:
    """A call's arguments as CEL sees them in `args`.

    They have the defaults that will apply, and a `Decimal` for each number that is stored as a string, such as "80.10".
    """
    converted: JsonObject = _with_decimals(with_defaults(tool, proposed), [tool.parameters], tool.parameters)
    return converted


def _with_decimals(value: Json, described: Sequence[Json], root: JsonObject) -> Json:
    """The value with a `Decimal` in place of each string that spells a number, where its schema takes a number."""
    if not isinstance(value, dict | list):
        number = numbers.written(value)
        if number is None or value not in (f"{number:f}", str(number)):  # "007" stays text, or `string` would give "7".
            return value
        return number if _takes_number(described, root) else value
    schemas = applying(described, value, root)
    if isinstance(value, list):
        return [_with_decimals(item, member(schemas, index), root) for index, item in enumerate(value)]
    return {key: _with_decimals(item, member(schemas, key), root) for key, item in value.items()}


def _takes_number(described: Sequence[Json], root: JsonObject, seen: Sequence[int] = ()) -> bool:
    """Whether the schemas allow a `number`, in any choice of a union.

    `integer` does not count: beside `string` it is an id, in which "007" is not 7.
    """
    schemas = applying(described, None, root, seen)
    choices = [choice for schema in schemas for union in ("anyOf", "oneOf") for choice in schema.get(union) or ()]
    return any("number" in schema.get("type", "") for schema in schemas) or (
        bool(choices) and _takes_number(choices, root, [*seen, *map(id, schemas)])
    )


def _as_json(value: object) -> Json:
    match value:
        case dict():
            return {key: _as_json(item) for key, item in value.items()}
        case list():
            return [_as_json(item) for item in value]
        case Decimal():
            return exact_decimal(value)
        case Fraction():
            return exact_decimal(numbers.decimal(value))
        case cel.Type():
            raise Unevaluable("it gives a type, which JSON has no place for")
    return value


def value(source: str, variables: Mapping[str, object]) -> Json:
    """An expression's value, as JSON. Raises `Unevaluable`."""
    try:
        return clean(_as_json(evaluation.evaluate(tree.parse(source, frozenset(variables)), variables)))
    except (ArithmeticError, ValueError, RecursionError):
        raise Unevaluable("a value in it is too large, or nested too deeply") from None


def values(sources: Mapping[str, str], variables: Mapping[str, object]) -> JsonObject:
    return {name: value(source, variables) for name, source in sources.items()}


def holds(source: str, variables: Mapping[str, object]) -> bool:
    """Whether a condition is true. Raises `Unevaluable`, also if its value is neither true nor false."""
    result = value(source, variables)
    if not isinstance(result, bool):
        raise Unevaluable(f"it gives {cut(as_text(result), 60)}, which is neither true nor false")
    return result
