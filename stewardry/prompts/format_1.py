"""Messages and prompts as format 1 stored them: in the shape of OpenAI's chat completions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stewardry.prompts import openai_responses
from stewardry.records.messages import CallPart, Part, ReasoningPart, ResultPart, TextPart
from stewardry.records.steps import Prompt, PromptHead
from stewardry.records.values import JsonObject

RESPONSE_ITEMS = "response_items"
"""The key under which a reply from the Responses API keeps its output, reasoning included."""


@dataclass(frozen=True)
class Row:
    number: int
    body: JsonObject
    origin: str | None
    short: str | None


def parts(body: JsonObject) -> list[Part]:
    """Return the parts of a stored message, so that its task can go on."""
    if body["role"] == "tool":
        return [ResultPart(call_id=body["tool_call_id"], text=body["content"])]
    calls = [
        CallPart(id=call["id"], **call["function"], opaque=_without(call, "id", "type", "function"))
        for call in body.get("tool_calls", [])
    ]
    text = [] if body["content"] is None else [TextPart(text=body["content"])]
    if RESPONSE_ITEMS in body:
        taken_in, given = iter(calls), list(map(openai_responses.part, body[RESPONSE_ITEMS]))
        return [next(taken_in).model_copy(update={"opaque": p.opaque}) if p.type == "call" else p for p in given]
    carried = _without(body, "role", "content", "tool_calls")
    return [*([ReasoningPart(opaque=carried)] if carried else []), *text, *calls]


def _without(fields: JsonObject, *names: str) -> JsonObject:
    return {name: value for name, value in fields.items() if name not in names}


def request(
    head: PromptHead, prompt: Prompt, rows: Sequence[Row], lead: str | None, tail: str | None, own: str | None
) -> JsonObject:
    """Return the request that was sent for a stored prompt. `own` are the task's own instructions."""
    instructions = f"{head.instructions}\n\n{own}" if own else head.instructions
    said = [_shown(row, head, prompt) for row in rows]
    before, after = ([{"role": "user", "content": text}] if text else [] for text in (lead, tail))
    messages = [*said[:1], *before, *said[1:], *after]
    if cuts := prompt.cuts:
        newest = max((index for index, body in enumerate(messages) if body["role"] == "assistant"), default=0)
        messages = [_cut(body, cuts.newest if index > newest else cuts.older) for index, body in enumerate(messages)]
    if head.api == "responses":
        items = [item for body in messages for item in _items(body)]
        return {**head.parameters, "instructions": instructions, "input": items}
    return {**head.parameters, "messages": [{"role": "system", "content": instructions}, *messages]}


def _shown(row: Row, head: PromptHead, prompt: Prompt) -> JsonObject:
    body = row.body | {"content": row.short} if row.short is not None and row.number < prompt.short_before else row.body
    return body if row.origin in (None, head.origin) else _plain(body)


def _plain(reply: JsonObject) -> JsonObject:
    """A reply without the fields that only its own provider understands."""
    plain = {"role": "assistant", "content": reply["content"]}
    if calls := reply.get("tool_calls"):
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
