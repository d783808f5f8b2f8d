"""What people are told of the operations that could not be read whole."""

from collections.abc import Iterator

from stewardry_policies.lint.summaries import by_reason, some_of

_OTHERS = "there are further faults; choose fewer operations to have them named"


def left_out(found: list[tuple[str, str]]) -> Iterator[str]:
    """Yield a sentence for each reason. `found` has each operation's name, and why it is left out."""
    for reason, names in by_reason(found, _OTHERS):
        yield f"{'each of ' * (len(names) > 1)}{some_of(names)} is left out, since {reason}."


def unread(found: list[tuple[str, str]]) -> Iterator[str]:
    """Yield a sentence for each reason. `found` has each tool's name, and why a part of its schema was not read."""
    for reason, names in by_reason(found, _OTHERS):
        yield f"part of the arguments of {some_of(names)} may be any value, since {reason}."
