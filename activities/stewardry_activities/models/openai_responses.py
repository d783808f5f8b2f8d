"""Reading OpenAI's Responses API."""

from collections.abc import Iterable

from stewardry.records.prompts import RESPONSE_ITEMS
from stewardry.records.values import Json, JsonObject, as_text
from stewardry_activities.models.errors import ModelError, raise_if_error
from stewardry_activities.models.replies import ModelReply, ProposedCall, TokenUsage

PATH = "/responses"


def read(body: Json) -> ModelReply:
    raise_if_error(body)
    if (status := body.get("status")) in ("failed", "cancelled", "queued", "in_progress"):
        raise ModelError("passing", f"the provider broke the reply off: {status}")
    items = body["output"]

    def of(kind: str) -> list[JsonObject]:
        return [item for item in items if item.get("type") == kind]

    texts = [part.get("text") or part.get("refusal") or "" for item in of("message") for part in item["content"]]
    thoughts = [part["text"] for item in of("reasoning") for part in item.get("summary") or item.get("content") or []]
    cut_by = (body.get("incomplete_details") or {}).get("reason") or (status if status == "incomplete" else None)
    return ModelReply(
        text="".join(texts) or None,
        calls=[
            ProposedCall(
                id=call.get("call_id") or "", name=call["name"], arguments=as_text(call.get("arguments") or "")
            )
            for call in of("function_call")
        ],
        finish_reason=_finish_reason(of("message"), cut_by),
        tokens=_tokens(body.get("usage") or {}, body.get("service_tier")),
        reasoning="\n\n".join(thoughts) or None,
        # Reasoning is accepted back only with the item that followed it, which a reply that was cut off may lack.
        carried={} if cut_by or not (of("message") or of("function_call")) else {RESPONSE_ITEMS: items},
    )


def _tokens(usage: JsonObject, service_tier: Json) -> TokenUsage | None:
    if not usage.get("input_tokens"):
        return None
    details = usage.get("input_tokens_details") or {}
    return TokenUsage(
        input=usage["input_tokens"],
        output=usage.get("output_tokens") or 0,
        cached=details.get("cached_tokens") or 0,
        cache_write=details.get("cache_write_tokens") or 0,
        service_tier=as_text(service_tier) if service_tier else None,
    )


def _finish_reason(messages: list[JsonObject], cut_by: str | None) -> str:
    if cut_by:
        return cut_by if cut_by == "content_filter" else "length"
    if any(part.get("type") == "refusal" for message in messages for part in message["content"]):
        return "refusal"
    # Commentary says what the model is about to do, and is no answer.
    return "tool_calls" if messages and messages[-1].get("phase") == "commentary" else "stop"


def join(events: Iterable[JsonObject], *, ended: bool) -> JsonObject:
    """Return the whole response, which the last event of a stream holds. Raises `ModelError` if none does."""
    for event in events:
        raise_if_error({"error": event} if event.get("type") == "error" and "error" not in event else event)
        if event.get("type") in ("response.completed", "response.incomplete", "response.failed"):
            return dict(event["response"])
    raise ModelError("passing", "the stream broke off before the reply was complete")


def text_in(event: JsonObject) -> str:
    return as_text(event.get("delta") or "") if event.get("type") == "response.output_text.delta" else ""
