"""Reading a chat completion, as loosely as providers write one."""

from dataclasses import dataclass, field

from stewardry.values import Json, JsonObject, as_text
from stewardry_activities.models.errors import ModelError, from_status

_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")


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


def read_completion(body: Json) -> Reply:
    try:
        if error := body.get("error"):
            code = error.get("code") if isinstance(error, dict) else None
            raise from_status(code if isinstance(code, int) and 400 <= code < 600 else 500, error)
        choice = body["choices"][0]
        message = choice["message"]
        reasoning = message.get("reasoning_content") or message.get("reasoning")
        return Reply(
            text=_text(message.get("content") or message.get("refusal")),
            calls=[_call(call) for call in message.get("tool_calls") or []],
            finish_reason=choice.get("finish_reason"),
            tokens=_tokens(body.get("usage") or {}),
            reasoning=reasoning if isinstance(reasoning, str) else None,
            carried={key: message[key] for key in _REASONING if message.get(key) is not None},
        )
    except (AttributeError, LookupError, TypeError, ValueError):
        raise ModelError("passing", f"the reply is not a chat completion: {as_text(body)}") from None


def _text(content: Json) -> str | None:
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    return as_text(content) if content else None


def _call(call: JsonObject) -> ProposedCall:
    function = call["function"]
    return ProposedCall(
        id=as_text(call.get("id") or ""),
        name=as_text(function.get("name") or ""),
        arguments=as_text(function.get("arguments") or ""),
        carried={key: call[key] for key in _REASONING if call.get(key) is not None},
    )


def _tokens(usage: JsonObject) -> Tokens | None:
    if not usage.get("prompt_tokens"):
        return None
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    return Tokens(
        input=int(usage["prompt_tokens"]), output=int(usage.get("completion_tokens") or 0), cached=int(cached or 0)
    )
