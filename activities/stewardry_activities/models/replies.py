"""A model's reply, whichever API it came through."""

import re
from dataclasses import dataclass, field

from stewardry.values import JsonObject


@dataclass(frozen=True, kw_only=True)
class ProposedCall:
    id: str
    name: str
    arguments: str
    """As the model wrote them."""
    carried: JsonObject = field(default_factory=dict)
    """What the provider wants back with the call."""


@dataclass(frozen=True, kw_only=True)
class Tokens:
    input: int
    output: int
    cached: int = 0


@dataclass(frozen=True, kw_only=True)
class Reply:
    text: str | None
    calls: list[ProposedCall]
    finish_reason: str | None
    tokens: Tokens | None
    reasoning: str | None = None
    carried: JsonObject = field(default_factory=dict)
    """What the provider wants back with the reply."""

    @property
    def answer(self) -> str:
        return without_reasoning(self.text or "")


def without_reasoning(text: str) -> str:
    """Some models begin their text with their reasoning. Until its tag is closed, all the text is reasoning."""
    return re.sub(r"^\s*<think>.*?(</think>\s*|\Z)", "", text, flags=re.DOTALL)
