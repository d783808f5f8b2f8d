"""Costs of which a part may be unknown, since a model has no price.

A sum is that of the priced requests, beside a count of the others. Where that would make an unknown cost 0, it is None.
"""

from collections.abc import Sequence
from decimal import Decimal


def known_cost(priced: float, unpriced: int) -> float | None:
    """Return a sum as it is shown. `unpriced` counts what it leaves out."""
    return priced if priced or not unpriced else None


def with_known_cost(fields: object) -> object:
    """Apply `known_cost` to the fields of a record that has a `cost` and `unpriced_requests`."""
    if not isinstance(fields, dict):
        return fields
    return fields | {"cost": known_cost(fields.get("cost") or 0.0, fields.get("unpriced_requests", 0))}


def format_cost(cost: float | None, unpriced: int = 0) -> str:
    """Such as `0.1200`, `at least 0.1200` or `unknown`. A small amount gets the digits that tell it from 0."""
    if cost is None:
        return "unknown"
    amount = f"{Decimal(f'{cost:.2g}'):f}" if 0 < cost < 0.0001 else f"{cost:.4f}"
    return f"at least {amount}" if unpriced else amount


def format_amount(amount: float, digits: int = 12) -> str:
    """A limit or a use, such as `1,500` or `0.00001`: with no exponent, and rounded only after the point."""
    digits = max(digits, len(f"{amount:.0f}"))
    return f"{Decimal(f'{amount:.{digits}g}'):,f}"


def format_total(costs: Sequence[float | None]) -> str:
    """Format the sum of some requests' costs."""
    unpriced = costs.count(None)
    return format_cost(known_cost(sum(filter(None, costs)), unpriced), unpriced)
