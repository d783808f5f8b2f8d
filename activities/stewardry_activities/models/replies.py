"""A model's reply, whichever API it came through."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from stewardry.records.values import JsonObject
from stewardry_activities.models import leaked_calls
from stewardry_activities.models.reasoning import without_reasoning


@dataclass(frozen=True, kw_only=True)
class ProposedCall:
    id: str
    name: str
    arguments: str
    """As the model wrote them."""
    carried: JsonObject = field(default_factory=dict)
    """What the provider wants back with the call."""


@dataclass(frozen=True, kw_only=True)
class TokenUsage:
    input: int
    """With those that were read from the provider's cache, or written to it."""
    output: int
    """With reasoning."""
    cached: int = 0
    cache_write: int = 0
    service_tier: str | None = None
    """The one that served the request, which may not be the one that it asked for."""


@dataclass(frozen=True, kw_only=True)
class ModelReply:
    text: str | None
    calls: list[ProposedCall]
    finish_reason: str | None
    """`length`, `content_filter`, `refusal` and `tool_calls` stand for each provider's own words for these."""
    tokens: TokenUsage | None
    reasoning: str | None = None
    carried: JsonObject = field(default_factory=dict)
    """What the provider wants back with the reply."""
    offered: Sequence[str] = ()
    """The names of the tools in the request."""

    @property
    def refused(self) -> bool:
        """Whether the model, or the provider's filter, refused the request."""
        return self.finish_reason in ("refusal", "content_filter")

    @cached_property
    def answer(self) -> str:
        """The text without reasoning, and without any call that has leaked into it beside the real ones."""
        text = "" if self.refused else without_reasoning(self.text or "")
        return text[: leaked_calls.find(text, self.offered)] if self.calls else text


def tools_in(request: JsonObject) -> list[str]:
    """The names of the tools that a request to either API offers."""
    return [tool.get("function", tool)["name"] for tool in request.get("tools") or []]
