"""Turning stored references into a request.

The worker sends what `request` returns, and `show --prompt` calls it again on the same rows. So whatever it makes of
rows that are already stored must never change: give new behaviour a new field in `PromptHead` or `Prompt`.
"""

from collections.abc import Iterator, Sequence

from stewardry.records.steps import Cuts, PromptHead, PromptMessage
from stewardry.records.values import JsonObject

RESPONSE_ITEMS = "response_items"
"""The key under which a reply from the Responses API keeps its output, reasoning included."""


def request(
    head: PromptHead, transcript: Sequence[PromptMessage], cuts: Cuts | None = None, own_instructions: str | None = None
) -> JsonObject:
    instructions = f"{head.instructions}\n\n{own_instructions}" if own_instructions else head.instructions
    messages = [message.body if message.origin in (None, head.origin) else _plain(message) for message in transcript]
    if cuts:
        newest = max((index for index, body in enumerate(messages) if body["role"] == "assistant"), default=0)
        messages = [_cut(body, cuts.newest if index > newest else cuts.older) for index, body in enumerate(messages)]
    if head.api == "responses":
        items = [item for body in messages for item in _items(body)]
        return {**head.parameters, "instructions": instructions, "input": items}
    return {**head.parameters, "messages": [{"role": "system", "content": instructions}, *messages]}


def arranged(
    transcript: Sequence[PromptMessage], short_before: int, lead: str | None, tail: str | None
) -> list[PromptMessage]:
    """The messages of a prompt, from its part of the transcript."""
    messages = [shortened(message) if message.number < short_before else message for message in transcript]
    before, after = ([PromptMessage(body={"role": "user", "content": text})] if text else [] for text in (lead, tail))
    return [*messages[:1], *before, *messages[1:], *after]


def shortened(message: PromptMessage) -> PromptMessage:
    if message.short is None:
        return message
    return PromptMessage(body=message.body | {"content": message.short}, origin=message.origin)


def _plain(reply: PromptMessage) -> JsonObject:
    """A reply without the fields that only its own provider understands."""
    plain = {"role": "assistant", "content": reply.body["content"]}
    if calls := reply.body.get("tool_calls"):
        plain["tool_calls"] = [{key: call[key] for key in ("id", "type", "function")} for call in calls]
    return plain


def _cut(body: JsonObject, limit: int) -> JsonObject:
    if body["role"] != "tool" or len(body["content"]) <= limit:
        return body
    marker = f'… [cut to fit the context: read_result with call_id "{body["tool_call_id"]}" has it all]'
    return body | {"content": body["content"][:limit] + marker}


def _items(body: JsonObject) -> Iterator[JsonObject]:
    """A message of the transcript as the Responses API takes it."""
    if body["role"] == "tool":
        yield {"type": "function_call_output", "call_id": body["tool_call_id"], "output": body["content"]}
        return
    calls = (
        {"type": "function_call", "call_id": call["id"], **call["function"]} for call in body.get("tool_calls", [])
    )
    if RESPONSE_ITEMS in body:
        # Each call goes back as it was taken in: with its unique id, and never with broken arguments.
        yield from (item | next(calls) if item["type"] == "function_call" else item for item in body[RESPONSE_ITEMS])
        return
    if body["content"]:
        yield {"role": body["role"], "content": body["content"]}
    yield from calls
