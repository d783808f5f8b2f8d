"""Exact numbers. A float stands for the decimal that it prints as, which is how its JSON was written."""

import math
import re
from decimal import Context, Decimal, Inexact
from fractions import Fraction
from typing import TypeAlias, TypeGuard

from stewardry_policies.cel.errors import Unevaluable

Number: TypeAlias = int | float | Decimal | Fraction

_WRITTEN = re.compile(r"[-+]?(\d{1,200}(\.\d{0,200})?|\.\d{1,200})([eE][-+]?\d{1,3})?", re.ASCII)
"""Bounded, so that no text can ask for a number with a billion digits."""


def is_number(value: object) -> TypeGuard[Number]:
    return isinstance(value, Number) and not isinstance(value, bool)


def written(value: object) -> Decimal | None:
    """The number that a string spells, if it does."""
    return Decimal(value) if isinstance(value, str) and _WRITTEN.fullmatch(value.strip()) else None


def exact(value: object) -> int | Fraction | None:
    """The value of a number, or None for anything else.

    A decimal with more digits than a float holds is stored as a string, so such a string is a number too.
    """
    if isinstance(value, str):
        number = written(value) if "." in value else None
        return None if number is None or Decimal(repr(float(number))) == number else Fraction(number)
    if isinstance(value, float):
        return Fraction(repr(value)) if math.isfinite(value) else None
    if not is_number(value):
        return None
    return value if isinstance(value, int) else Fraction(value)


def converted(value: object) -> int | Fraction:
    """Convert a number, or a string that spells one, to an exact number.

    Raises `Unevaluable` for anything else. That includes NaN, which would be over no limit.
    """
    number = exact(written(value) if isinstance(value, str) else value)
    if number is None:
        raise Unevaluable("it takes for a number something that is neither one nor one written as a string")
    return simplest(number)


def simplest(number: int | Fraction) -> int | Fraction:
    return int(number) if number.denominator == 1 else number


def decimal(number: Number) -> Decimal:
    """A number as a `Decimal`, with all its digits and no trailing zeros; the nearest float's if they never end."""
    ratio, context = Fraction(str(number)), Context(prec=2000, traps=[Inexact])
    try:
        return context.divide(ratio.numerator, ratio.denominator)
    except Inexact:
        return Decimal(repr(float(ratio)))
