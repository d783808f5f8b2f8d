"""The chat completions API: its parameters, and reading its replies as loosely as providers write them."""

import json
import re
from collections.abc import Collection, Sequence

from stewardry.config.models import Model
from stewardry.records.messages import CallPart, ReasoningPart, TextPart
from stewardry.records.steps import Quirk
from stewardry.records.values import Json, JsonObject, as_text
from stewardry_activities.models import openai_vendor
from stewardry_activities.models.errors import ModelError, raise_if_error
from stewardry_activities.models.replies import ModelReply, ReplyPart, TokenUsage, price_terms

PATH = "/chat/completions"
VENDOR = openai_vendor.OPENAI
connect = openai_vendor.connect
_CARRIED = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_FINISH_REASONS = {
    "content_filter": "content_filter|safety|sensitive|recitation|prohibited|blocklist|spii|guardrail",
    "refusal": "refusal",
    "length": "length|max_tokens|context_window",
    "tool_calls": "tool_call|tool_use|function_call",
}
"""OpenAI's word, and a pattern for those of other providers."""


def parameters(model: Model, host: str, tools: Sequence[JsonObject], quirks: Collection[Quirk]) -> JsonObject:
    newer = host.endswith((".openai.com", ".azure.com")) or re.match(r"gpt-[5-9]|o\d", model.name)
    return {
        model.max_tokens_parameter or ("max_completion_tokens" if newer else "max_tokens"): model.max_output_tokens,
        "stream_options": {"include_usage": True} if model.stream else None,
        "reasoning_effort": "none" if tools and "no_reasoning_with_tools" in quirks else None,
        "tools": [{"type": "function", "function": tool} for tool in tools] or None,
    }


def read(body: Json) -> ModelReply:
    raise_if_error(body)
    choice = body["choices"][0]
    message, finish_reason = choice["message"], _finish_reason(choice)
    if finish_reason in ("error", "insufficient_system_resource", "network_error", "abort"):
        raise ModelError("passing", f"the provider broke the reply off: {finish_reason}")
    content = message.get("content")
    reasoning = message.get("reasoning_content") or message.get("reasoning") or _parts(content, "thinking")
    if refusal := as_text(message.get("refusal") or _parts(content, "refusal")):
        finish_reason = "refusal"
    elif finish_reason == "stop" and any((message.get("function_call") or {}).values()):
        finish_reason = "tool_calls"  # The older form of a call, which is not asked for. Snowflake sends an empty one.
    parts: list[ReplyPart] = [ReasoningPart(opaque=carried)] if (carried := _carried(message)) else []
    parts += [TextPart(text=text)] if (text := _text(content) or refusal) else []
    return ModelReply(
        parts=[*parts, *map(_call, message.get("tool_calls") or [])],
        finish_reason=finish_reason,
        tokens=_tokens(body),
        reasoning=reasoning if reasoning and isinstance(reasoning, str) else None,
    )


def _finish_reason(choice: JsonObject) -> str | None:
    """Return why a reply ended, in OpenAI's word if there is one.

    OpenRouter may say `stop`, and give the real reason as `native_finish_reason`.
    """
    stated: str | None = choice.get("finish_reason")
    reasons = f"{stated} {choice.get('native_finish_reason') if stated == 'stop' else ''}".lower()
    return next((reason for reason, words in _FINISH_REASONS.items() if re.search(words, reasons)), stated)


def _parts(content: Json, kind: str) -> str:
    """The text in the parts of one kind. A thinking part holds parts of its own."""
    found = [part[kind] for part in content if part.get("type") == kind] if isinstance(content, list) else []
    return "".join(text if isinstance(text, str) else _parts(text, "text") for text in found)


def _carried(part: JsonObject) -> JsonObject:
    return {key: part[key] for key in _CARRIED if part.get(key) is not None}


def _call(call: JsonObject) -> CallPart:
    function = call.get("function") or {}
    return CallPart(
        id=as_text(call.get("id") or ""),
        name=as_text(function.get("name") or ""),
        arguments=as_text(function.get("arguments") or ""),
        opaque=_carried(call),
    )


def _tokens(body: JsonObject) -> TokenUsage | None:
    if not (usage := body.get("usage")):
        return None
    details = usage.get("prompt_tokens_details") or {}
    cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
    prompt, completion = int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)
    # Gemini bills its reasoning as output, and counts it only in the total.
    beyond_prompt = int(usage.get("total_tokens") or 0) - prompt if prompt else 0
    return TokenUsage(
        input=prompt,
        output=max(completion, beyond_prompt),
        cached=int(cached or 0),
        cache_write=int(details.get("cache_write_tokens") or 0),
        terms=price_terms(body),
    )


def join(events: Sequence[Json]) -> JsonObject:
    message: JsonObject = {"content": "", "thinking": "", "tool_calls": []}
    finish_reason = usage = service_tier = None
    for chunk in (event for event in events if event != openai_vendor.DONE):
        raise_if_error(chunk)
        usage = chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage") or usage
        service_tier = chunk.get("service_tier") or service_tier
        for choice in chunk.get("choices") or []:
            if not choice.get("index"):
                _add(message, choice.get("delta") or {})
                # A filter that runs behind the stream gives its verdict after the model's own `stop`.
                if (reason := _finish_reason(choice)) == "content_filter" or (reason is not None and not finish_reason):
                    finish_reason = reason
    if not finish_reason and openai_vendor.DONE not in events:
        raise ModelError("passing", "the stream broke off before the reply was complete")
    for call in message["tool_calls"]:
        call["function"]["arguments"] = _arguments(call.pop("pieces"))
    # A character may be split across two chunks, as the two halves of a UTF-16 pair. Parsing JSON joins those.
    message = json.loads(json.dumps(message))
    message["content"] = [
        {"type": kind, kind: message[key]} for kind, key in (("thinking", "thinking"), ("text", "content"))
    ]
    choices = [{"message": message, "finish_reason": finish_reason}]
    return {"choices": choices, "usage": usage, "service_tier": service_tier}


def text_in(chunk: JsonObject) -> str:
    deltas = (choice.get("delta") or {} for choice in chunk.get("choices") or [] if not choice.get("index"))
    return "".join(_text(delta.get("content")) for delta in deltas)


def _text(content: Json) -> str:
    return _parts(content, "text") if isinstance(content, list) else as_text(content or "")


def _add(message: JsonObject, delta: JsonObject) -> None:
    content = delta.get("content") or ""
    message["content"] += _text(content)
    message["thinking"] += _parts(content, "thinking")
    for key in ("refusal", "reasoning_content", "reasoning"):
        if isinstance(delta.get(key), str):
            message[key] = message.get(key, "") + delta[key]
    message |= {key: delta[key] for key in ("extra_content", "function_call") if delta.get(key)}
    for detail in delta.get("reasoning_details") or []:
        _add_detail(message.setdefault("reasoning_details", []), detail)
    for piece in delta.get("tool_calls") or []:
        _add_call(message["tool_calls"], piece)


def _add_detail(details: list[JsonObject], piece: JsonObject) -> None:
    """Join a streamed piece to its block of reasoning, or start a new block.

    A block of reasoning comes in pieces, with its signature last, and is accepted back only whole.
    """
    last = details[-1] if details else {}
    if "data" in piece or any(last.get(key) != piece.get(key) for key in ("type", "index")) or not details:
        details.append(dict(piece))
        return
    for key, value in piece.items():
        last[key] = (
            (last.get(key) or "") + (value or "") if key in ("text", "summary") else value or last.get(key, value)
        )


def _add_call(calls: list[JsonObject], piece: JsonObject) -> None:
    """Join a streamed piece to its tool call, or start a new call.

    Some providers give every call the index 0, or none. So a name after whole arguments starts a new call too.
    """
    function = piece.get("function") or {}
    call = next((call for call in reversed(calls) if call["index"] == piece.get("index")), None)
    if call is None or (function.get("name") and _is_another(call, piece)):
        calls.append(call := {"index": piece.get("index"), "id": "", "function": {"name": ""}, "pieces": []})
    call["id"] = call["id"] or piece.get("id")
    call["function"]["name"] = call["function"]["name"] or function.get("name")
    call["pieces"] += filter(None, [as_text(function.get("arguments") or "")])
    call |= _carried(piece)


def _is_another(call: JsonObject, piece: JsonObject) -> bool:
    if piece.get("id") and call["id"]:
        return bool(piece["id"] != call["id"])
    if _object("".join(call["pieces"])) is None:
        return call["function"]["name"] not in (None, "", piece["function"]["name"])
    return bool(piece["function"].get("arguments") or piece["function"]["name"] != call["function"]["name"])


def _arguments(pieces: list[str]) -> str:
    """Join a call's streamed arguments.

    Some servers send them all again at the end, and some send all so far in each chunk. A last piece that says anything
    else than those before it is no repeat, and leaves the arguments unreadable.
    """
    joined = "".join(pieces)
    if len(pieces) < 2 or _object(joined) is not None or (again := _object(pieces[-1])) is None:
        return joined
    *earlier, last = pieces
    return last if _object("".join(earlier)) == again or all(map(last.startswith, earlier)) else joined


def _object(text: str) -> JsonObject | None:
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
