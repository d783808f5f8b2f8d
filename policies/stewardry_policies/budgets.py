"""Whether a model call may be made, by the worst that it can cost."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal

ALERT_AT = 1.5
"""A task gets an alert at this multiple of its `expected_tokens`."""
WARN_AT = 0.8
"""The share of an agent's daily budget at which a warning is given."""


@dataclass(frozen=True)
class Quote:
    """What a model call may cost. Both figures assume the longest reply that is allowed."""

    estimated: float
    """The cost with the prompt at its estimated number of tokens."""
    most: float
    """The cost with a token for each byte of the prompt, which no tokenizer exceeds."""


def admit(quote: Quote, budget: float, spent: float, reserved: float = 0.0) -> Literal["go", "wait", "stop"]:
    """Decide whether a model call fits in the budget.

    `wait` means that there may be room once the calls under way have settled, since most cost far less than they
    reserve.

    Calls run side by side only if all of them fit at their `most`. What is left after that is spent one call at a time,
    so that an estimate that is too low can be wrong only once, however many workers there are.
    """
    room = round(budget - spent, 10)
    if quote.estimated > max(room, 0):
        return "stop"
    return "go" if not reserved or reserved + quote.most <= room else "wait"


def end_of(day: date) -> datetime:
    return datetime.combine(day + timedelta(days=1), time(), UTC)
