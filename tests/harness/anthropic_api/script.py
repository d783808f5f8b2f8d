"""What a test's `play` may return.

Text, a call (`stewardry.testing.call`) or a list of those is a reply that begins with thinking whenever the model would
think. A `ClaudeReply` gives the blocks exactly. `stewardry.testing.HttpError(529, "Overloaded")` is an error.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from stewardry.testing import HttpError, ToolCall


@dataclass(frozen=True)
class Thinking:
    """Thinking. Its block has no text where `display` is `omitted`, as it is by default on the newer models."""

    text: str = "I should work out what comes next."


@dataclass(frozen=True)
class RedactedThinking(Thinking):
    pass


@dataclass(frozen=True)
class ClaudeReply:
    blocks: Sequence[str | ToolCall | Thinking] = ()
    """In order. Thinking is left out if the request has it off."""
    stop_reason: str | None = None
    """By default `tool_use` or `end_turn`."""
    usage: dict = field(default_factory=dict)
    """Fields to add to the usage, such as `service_tier`."""
    error: HttpError | None = None
    """Ends a stream after its blocks, with the status already sent as 200. A plain request gets only the error."""
