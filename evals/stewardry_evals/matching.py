"""Whether a value or a call fits what a case says of it."""

from decimal import Decimal, InvalidOperation

from stewardry.values import Json, JsonObject, as_text, cut
from stewardry_evals.sets import Pattern
from stewardry_policies import expressions
from stewardry_policies.expressions import Unevaluable


def fits(wanted: Json, found: Json) -> bool:
    """A mapping may have more fields, and a number may be written in any way, even as a decimal's string."""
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
    """`in_doubt` is the answer where `where` cannot be evaluated. What is forbidden is then taken to fit."""
    if pattern.tool != tool or not fits(pattern.arguments, arguments):
        return False
    try:
        return pattern.where is None or expressions.holds(pattern.where, {"args": arguments})
    except Unevaluable:
        return in_doubt


def spelt(tool: str, arguments: JsonObject, where: str | None = None) -> str:
    return tool + (f" {cut(as_text(arguments), 300)}" if arguments else "") + (f" where {where}" if where else "")
