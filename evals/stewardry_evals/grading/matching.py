"""Whether a value or a call fits what a case says of it."""

from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import TypeVar

from stewardry.records.values import Json, JsonObject, as_text, cut, exact_decimal
from stewardry_evals.sets.schema import Pattern
from stewardry_policies.cel import expressions, numbers
from stewardry_policies.cel.expressions import Unevaluable

_Value = TypeVar("_Value")
WithDefaults = Callable[[str, JsonObject], JsonObject]
"""From a tool's name and a call's arguments, those arguments with the defaults that apply."""


def fits(wanted: Json, found: Json) -> bool:
    """Whether a value is what a case wants.

    A mapping may have more fields, and a number may be written in any way, even as a decimal's string.
    """
    if isinstance(wanted, dict):
        return isinstance(found, dict) and all(fits(part, found.get(key)) for key, part in wanted.items())
    if isinstance(wanted, list):
        return isinstance(found, list) and len(wanted) == len(found) and all(map(fits, wanted, found))
    if isinstance(wanted, bool) or isinstance(found, bool):
        return wanted is found
    if isinstance(wanted, int | float) and isinstance(found, int | float | str):
        try:
            return Decimal(str(wanted)) == Decimal(str(found))
        except InvalidOperation:
            return False
    return bool(wanted == found)


def matches(pattern: Pattern, tool: str, arguments: JsonObject, *, in_doubt: bool = False) -> bool:
    """Whether a call fits a pattern.

    `in_doubt` is returned if the pattern's `where` cannot be evaluated. Callers set it for what is forbidden, which is
    then taken to fit.
    """
    if pattern.tool != tool or not fits(pattern.arguments, arguments):
        return False
    try:
        return pattern.where is None or over_arguments(expressions.holds, pattern.where, arguments)
    except Unevaluable:
        return in_doubt


def over_arguments(evaluate: Callable[[str, JsonObject], _Value], source: str, arguments: JsonObject) -> _Value:
    """Evaluate CEL over `args` without their schema. "80.10" may be a stored `Decimal`, so it is first tried as one."""
    try:
        return evaluate(source, {"args": _with_decimals(arguments)})
    except Unevaluable:
        return evaluate(source, {"args": arguments})


def _with_decimals(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _with_decimals(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_decimals(item) for item in value]
    number = numbers.written(value)
    return number if number is not None and exact_decimal(number) == value else value


def spelt(tool: str, arguments: JsonObject, where: str | None = None) -> str:
    """A call or a pattern as text, for a report."""
    return tool + (f" {cut(as_text(arguments), 300)}" if arguments else "") + (f" where {where}" if where else "")
