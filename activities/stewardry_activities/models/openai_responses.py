"""OpenAI's Responses API: its parameters, and reading its replies."""

from collections.abc import Collection, Sequence

from stewardry.config.models import Model
from stewardry.prompts.openai_responses import part
from stewardry.records.steps import Quirk
from stewardry.records.values import Json, JsonObject, as_text
from stewardry_activities.models import openai_vendor
from stewardry_activities.models.errors import ModelError, raise_if_error
from stewardry_activities.models.replies import ModelReply, TokenUsage, price_terms

PATH = "/responses"
VENDOR = openai_vendor.OPENAI
connect = openai_vendor.connect


def parameters(model: Model, host: str, tools: Sequence[JsonObject], quirks: Collection[Quirk]) -> JsonObject:
    # Nothing is kept at OpenAI, so that any worker can go on. Reasoning is carried in the requests instead.
    return {
        "max_output_tokens": model.max_output_tokens,
        "store": False,
        "include": None if "no_encrypted_reasoning" in quirks else ["reasoning.encrypted_content"],
        "tools": [{"type": "function", **tool, "strict": False} for tool in tools] or None,
    }


def read(body: Json) -> ModelReply:
    raise_if_error(body)
    if (status := body.get("status")) in ("failed", "cancelled", "queued", "in_progress"):
        raise ModelError("passing", f"the provider broke the reply off: {status}")
    items = body["output"]

    def of(kind: str) -> list[JsonObject]:
        return [item for item in items if item.get("type") == kind]

    thoughts = [text["text"] for item in of("reasoning") for text in item.get("summary") or item.get("content") or []]
    cut_by = (body.get("incomplete_details") or {}).get("reason") or (status if status == "incomplete" else None)
    finish_reason, parts = _finish_reason(of("message"), cut_by), list(map(part, items))
    # Reasoning is accepted back only with the item that followed it, and an item's id only with its reasoning.
    if cut_by or finish_reason == "refusal" or not parts or parts[-1].type == "reasoning":
        parts = [each.model_copy(update={"opaque": {}}) for each in parts if each.type != "reasoning"]
    return ModelReply(
        parts=parts, finish_reason=finish_reason, tokens=_tokens(body), reasoning="\n\n".join(thoughts) or None
    )


def _tokens(body: JsonObject) -> TokenUsage | None:
    if not (usage := body.get("usage") or {}).get("input_tokens"):
        return None
    details = usage.get("input_tokens_details") or {}
    return TokenUsage(
        input=usage["input_tokens"],
        output=usage.get("output_tokens") or 0,
        cached=details.get("cached_tokens") or 0,
        cache_write=details.get("cache_write_tokens") or 0,
        terms=price_terms(body),
    )


def _finish_reason(messages: list[JsonObject], cut_by: str | None) -> str:
    if cut_by:
        return cut_by if cut_by == "content_filter" else "length"
    if any(piece.get("type") == "refusal" for message in messages for piece in message["content"]):
        return "refusal"
    # Commentary says what the model is about to do, and is no answer.
    return "tool_calls" if messages and messages[-1].get("phase") == "commentary" else "stop"


def join(events: Sequence[Json]) -> JsonObject:
    """Return the whole response, which the last event of a stream holds. Raises `ModelError` if none does."""
    for event in (event for event in events if event != openai_vendor.DONE):
        raise_if_error({"error": event} if event.get("type") == "error" and "error" not in event else event)
        if event.get("type") in ("response.completed", "response.incomplete", "response.failed"):
            return dict(event["response"])
    raise ModelError("passing", "the stream broke off before the reply was complete")


def text_in(event: JsonObject) -> str:
    return as_text(event.get("delta") or "") if event.get("type") == "response.output_text.delta" else ""
