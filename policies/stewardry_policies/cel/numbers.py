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
        found = written(value) if "." in value else None
        return None if found is None or Decimal(repr(float(found))) == found else Fraction(found)
    if isinstance(value, float):
        return Fraction(repr(value)) if math.isfinite(value) else None
    if not is_number(value):
        return None
    return value if isinstance(value, int) else Fraction(value)


def converted(value: object) -> int | Fraction:
    """A number, or the one that a string spells. Raises `Unevaluable`, also for NaN, which is over no limit."""
    found = exact(written(value) if isinstance(value, str) else value)
    if found is None:
        raise Unevaluable("it takes for a number something that is neither one nor one written as a string")
    return simplest(found)


def simplest(number: int | Fraction) -> int | Fraction:
    return int(number) if number.denominator == 1 else number


def decimal(number: Number) -> Decimal:
    """All of a number's digits, with no zeros at the end. If they never end, those of the nearest float."""
    ratio, context = Fraction(str(number)), Context(prec=2000, traps=[Inexact])
    try:
        return context.divide(ratio.numerator, ratio.denominator)
    except Inexact:
        return Decimal(repr(float(ratio)))
