"""A model's reply, whichever API it came through."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from stewardry.records.messages import CallPart, ReasoningPart, TextPart
from stewardry.records.values import JsonObject, as_text
from stewardry_activities.models import leaked_calls
from stewardry_activities.models.reasoning import without_reasoning

ReplyPart = TextPart | CallPart | ReasoningPart


@dataclass(frozen=True, kw_only=True)
class TokenUsage:
    input: int
    """With those that were read from the provider's cache, or written to it."""
    output: int
    """With reasoning."""
    cached: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """Those of `cache_write` that are kept for an hour, which costs more."""
    terms: Mapping[str, str] = field(default_factory=dict)
    """On which the request was served, such as its `service_tier`. They may not be those that it asked for."""


def price_terms(fields: JsonObject) -> dict[str, str]:
    """Return the fields of a request or a response that change its price."""
    return {name: as_text(fields[name]) for name in ("service_tier", "speed", "inference_geo") if fields.get(name)}


@dataclass(frozen=True, kw_only=True)
class ModelReply:
    parts: Sequence[ReplyPart]
    finish_reason: str | None
    """`length`, `content_filter`, `refusal` and `tool_calls` stand for each provider's own words for these."""
    tokens: TokenUsage | None
    reasoning: str | None = None
    """As far as it can be read."""
    offered: Sequence[str] = ()
    """The names of the tools in the request."""

    @cached_property
    def text(self) -> str | None:
        return "".join(part.text for part in self.parts if part.type == "text") or None

    @cached_property
    def calls(self) -> list[CallPart]:
        return [part for part in self.parts if part.type == "call"]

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
    """The names of the tools that a request to any API offers."""
    return [tool.get("function", tool)["name"] for tool in request.get("tools") or []]
