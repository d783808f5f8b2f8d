"""Filters on text. They use RE2, whose time is linear in the text, whatever an outsider writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import re2

from stewardry.config.policy import Filter
from stewardry.records.values import Json, in_strings

REDACTED = "[redacted]"


@dataclass(frozen=True)
class Hit:
    filter: Filter
    rule: str
    """The filter, in words that do not repeat what it matched."""


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern, options)


def fault(pattern: str) -> str | None:
    """What is wrong with a filter's pattern, or None."""
    if "\b" in pattern:
        return r"has a backspace, which is what YAML makes of \b in double quotes; use single quotes"
    try:
        return "matches empty text, so it would match everything" if _compiled(pattern).search("") else None
    except re2.error as error:
        return f"is not a regular expression in RE2's syntax: {error.args[0].decode(errors='replace')}"


def apply(filters: Sequence[Filter], where: str, value: Json) -> tuple[Json, list[Hit]]:
    """The value with its redactions made, and the filters that matched. Each is matched against the original value."""
    hits, redacted = [], value
    for number, text_filter in enumerate(filters):
        if _redacted(value, text_filter) != value:
            hits.append(
                Hit(
                    text_filter,
                    f"{(text_filter.because or 'a filter matched').rstrip('.')} (policy.filters.{where}[{number}])",
                )
            )
            redacted = _redacted(redacted, text_filter) if text_filter.then == "redact" else redacted
    return redacted, hits


def _redacted(value: Json, text_filter: Filter) -> Json:
    return in_strings(value, lambda text: _compiled(text_filter.match).sub(REDACTED, text))
