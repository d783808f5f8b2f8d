"""Saying the same of many tools in a few lines."""

from collections.abc import Iterable, Sequence

_NAMES = 12
_REASONS = 12


def some_of(names: Sequence[str]) -> str:
    """Return the names, or the first of them and how many more there are."""
    more = len(names) - _NAMES
    return ", ".join(names[:_NAMES]) + (f" and {more:,} more" if more > 0 else "")


def by_reason(found: Iterable[tuple[str, str]], others: str) -> list[tuple[str, list[str]]]:
    """Group names by their reasons, the commonest first. Of too many reasons, the rarest become the one `others`."""
    names: dict[str, list[str]] = {}
    for name, reason in found:
        names.setdefault(reason, []).append(name)
    groups = sorted(names.items(), key=lambda group: -len(group[1]))
    rest = list(dict.fromkeys(name for _, group in groups[_REASONS:] for name in group))
    return [*groups[:_REASONS], (others, rest)] if rest else groups
