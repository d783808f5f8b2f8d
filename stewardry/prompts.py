"""Turning stored references into a request.

The worker sends what `request` returns, and `show --prompt` calls it again on the same rows. So whatever it makes of
rows that are already stored must never change: give new behaviour a new field in `PromptHead`.
"""

from collections.abc import Iterable

from stewardry.steps import PromptHead, PromptMessage
from stewardry.values import JsonObject


def request(head: PromptHead, transcript: Iterable[PromptMessage]) -> JsonObject:
    messages = [message.body if message.origin in (None, head.origin) else _plain(message) for message in transcript]
    return {**head.parameters, "messages": [{"role": "system", "content": head.instructions}, *messages]}


def _plain(reply: PromptMessage) -> JsonObject:
    """A reply without the fields that only its own provider understands."""
    plain = {"role": "assistant", "content": reply.body["content"]}
    if calls := reply.body.get("tool_calls"):
        plain["tool_calls"] = [{key: call[key] for key in ("id", "type", "function")} for call in calls]
    return plain
