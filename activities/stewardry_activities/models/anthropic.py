"""Anthropic's Messages API: its parameters, and reading its replies."""

import asyncio
import json
import re
from collections.abc import Collection, Sequence
from importlib import import_module

from stewardry.config.models import Model
from stewardry.records.messages import CallPart, ReasoningPart, TextPart
from stewardry.records.steps import Quirk
from stewardry.records.values import Json, JsonObject, as_text
from stewardry_activities.models import anthropic_schemas
from stewardry_activities.models.errors import ModelError, raise_if_error
from stewardry_activities.models.provider import Connection, Endpoint, Vendor
from stewardry_activities.models.replies import ModelReply, ReplyPart, TokenUsage, price_terms

PATH = "/v1/messages"
VENDOR = Vendor(
    url="https://api.anthropic.com",
    own_urls=r"https://api\.anthropic\.com",
    url_variable="ANTHROPIC_BASE_URL",
    key_variable="ANTHROPIC_API_KEY",
    url_hint="is written without /v1",
)
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "pause_turn": "tool_calls",
    "max_tokens": "length",
}
_BEFORE_4_7 = re.compile(r"claude-(3|[a-z]+-4-([0-6](?!\d)|20))")
"""The models for which Bedrock knows only the first version of the API."""
_DELTAS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


async def connect(endpoint: Endpoint) -> Connection:
    # The SDK takes a second to import, which an agent without Claude is spared.
    module = await asyncio.to_thread(import_module, "stewardry_activities.models.anthropic_client")
    connection: Connection = module.AnthropicConnection(endpoint)
    return connection


def parameters(model: Model, host: str, tools: Sequence[JsonObject], quirks: Collection[Quirk]) -> JsonObject:
    older = model.platform == "bedrock" and _BEFORE_4_7.search(model.name)
    return {
        "max_tokens": model.max_output_tokens,
        "anthropic_version": "bedrock-2023-05-31" if older else None,
        # A side request has no tools and no sequel, so it would pay for a write that nothing reads.
        "cache_control": {"type": "ephemeral"} if tools else None,
        "tools": list(map(anthropic_schemas.tool, tools)) or None,
    }


def read(body: Json) -> ModelReply:
    raise_if_error(body)
    stop = body.get("stop_reason")
    if stop == "schema_enforcement_failed":
        raise ModelError("passing", f"the provider broke the reply off: {stop}", billed=True)
    if stop == "model_context_window_exceeded":
        raise ModelError("overflow", "the reply did not fit the model's context window", billed=True)
    parts = list(map(_part, body["content"]))
    if stop == "refusal" and (why := (body.get("stop_details") or {}).get("explanation")):
        parts = [TextPart(text=why)]
    thoughts = [block["thinking"] for block in body["content"] if block.get("thinking")]
    finish_reason = _FINISH_REASONS.get(stop, stop)
    # Thinking that was cut off has no signature, and is not accepted back.
    kept = [p for p in parts if p.type != "reasoning" or p.opaque["type"] != "thinking" or p.opaque["signature"]]
    return ModelReply(
        parts=kept,
        finish_reason=finish_reason,
        tokens=_tokens(body.get("usage") or {}),
        reasoning="\n\n".join(thoughts) or None,
    )


def _part(block: JsonObject) -> ReplyPart:
    def rest(*known: str) -> JsonObject:
        return {name: value for name, value in block.items() if name not in ("type", *known) and value}

    match block["type"]:
        case "text":
            return TextPart(text=block["text"], opaque=rest("text"))
        case "tool_use":
            arguments = as_text(block.get("input") or {})
            return CallPart(id=block["id"], name=block["name"], arguments=arguments, opaque=rest("id", "name", "input"))
        case "thinking":
            signed = {"thinking": block.get("thinking") or "", "signature": block.get("signature")}
            return ReasoningPart(opaque={"type": "thinking", **signed} | rest(*signed))
    return ReasoningPart(opaque=block)


def _tokens(usage: JsonObject) -> TokenUsage | None:
    if not usage:
        return None
    read, written = (usage.get(f"cache_{kind}_input_tokens") or 0 for kind in ("read", "creation"))
    return TokenUsage(
        input=(usage.get("input_tokens") or 0) + read + written,
        output=usage.get("output_tokens") or 0,
        cached=read,
        cache_write=written,
        cache_write_1h=(usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0,
        terms=price_terms(usage),
    )


def join(events: Sequence[Json]) -> JsonObject:
    message: JsonObject = {"usage": {}}
    blocks: dict[int, JsonObject] = {}
    for event in events:
        match event.get("type"):
            case "message_start":
                message = event["message"] | {"usage": event["message"].get("usage") or {}}
                blocks = dict(enumerate(message.get("content") or []))
            case "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta":
                _add(blocks[event["index"]], event["delta"])
            case "message_delta":  # Its counts are running totals.
                counted = {name: value for name, value in (event.get("usage") or {}).items() if value}
                message |= event["delta"] | {"usage": message["usage"] | counted}
    if not message.get("stop_reason"):
        raise ModelError("passing", "the stream broke off before the reply was complete")
    for block in blocks.values():
        if written := block.pop("partial_json", ""):
            block["input"] = written
    # A character may be split across two events, as the two halves of a UTF-16 pair. Parsing JSON joins those.
    return message | {"content": json.loads(json.dumps(list(blocks.values())))}


def _add(block: JsonObject, delta: JsonObject) -> None:
    if delta["type"] == "citations_delta":
        block["citations"] = [*(block.get("citations") or []), delta["citation"]]
    elif field := "partial_json" if delta["type"] == "input_json_delta" else _DELTAS.get(delta["type"]):
        block[field] = (block.get(field) or "") + delta[field]


def text_in(event: JsonObject) -> str:
    return as_text((event.get("delta") or {}).get("text") or "")
