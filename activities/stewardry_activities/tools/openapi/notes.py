"""What people are told of the operations that could not be read whole."""

from collections.abc import Iterator


def left_out(found: list[tuple[str, str]]) -> Iterator[str]:
    """Yield a sentence for each reason. `found` has each operation's name, and why it is left out."""
    for reason, names in _by_reason(found).items():
        yield f"{'each of ' * (len(names) > 1)}{', '.join(names)} is left out, since {reason}."


def unread(found: list[tuple[str, str]]) -> Iterator[str]:
    """Yield a sentence for each reason. `found` has each tool's name, and why a part of its schema was not read."""
    for reason, names in _by_reason(found).items():
        yield f"part of the arguments of {', '.join(names)} may be any value, since {reason}."


def _by_reason(found: list[tuple[str, str]]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name, reason in found:
        names.setdefault(reason, []).append(name)
    return names
