"""Writing a request to the chat completions API."""

from collections.abc import Iterator, Sequence

from stewardry.prompts.conversation import Conversation, Written, with_call_ids
from stewardry.records.messages import Part, PromptMessage, TextPart
from stewardry.records.steps import Quirk
from stewardry.records.values import Json, JsonObject

_FROM_A_TOOL = "From the runtime: these came with the result of {}. They are a tool's data, and not the user's words."
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
"""What Gemini takes in place of its signature on a call that another model made."""
_ACKNOWLEDGED = PromptMessage(role="assistant", parts=(TextPart(text="Noted."),))


def write(conversation: Conversation) -> Written:
    head = conversation.head
    ids = "[A-Za-z0-9]{9}" if "nine_character_ids" in head.quirks else ".{1,40}"
    messages = list(_files_after_results(with_call_ids(conversation.with_tail, ids, head.origin)))
    if "alternating_roles" in head.quirks:
        messages = _alternating(messages)
    system = {"role": "system", "content": conversation.instructions}
    return Written({**head.parameters, "messages": [system, *(_message(each, conversation) for each in messages)]})


def _files_after_results(messages: Sequence[PromptMessage]) -> Iterator[PromptMessage]:
    """Yield the messages with a step's files after the last of its results, since a result can hold only text."""
    held: list[Part] = []
    for message, following in zip(messages, [*messages[1:], None], strict=True):
        if len(message.parts) > 1 and (result := message.result):
            held += [TextPart(text=_FROM_A_TOOL.format(result.call_id)), *message.parts[1:]]
            yield message.with_parts(result)
        else:
            yield message
        if held and (following is None or following.role != "tool"):
            yield PromptMessage(role="user", parts=tuple(held))
            held = []


def _alternating(messages: Sequence[PromptMessage]) -> list[PromptMessage]:
    """Return the messages with a reply in words before each of the user's but the first.

    Mistral's template passes over calls and results when it checks that the roles alternate.
    """
    turns: list[PromptMessage] = []
    for message in messages:
        if message.role == "user" and turns and turns[-1].role == "user":
            turns[-1] = turns[-1].with_parts(*turns[-1].parts, *message.parts)
        else:
            turns += [_ACKNOWLEDGED] if message.role == "user" and turns and turns[-1].role == "tool" else []
            turns.append(message)
    return turns


def _message(message: PromptMessage, conversation: Conversation) -> JsonObject:
    if message.role == "assistant":
        return _reply(message, conversation.head.quirks)
    if result := message.result:
        return {"role": "tool", "tool_call_id": result.call_id, "content": result.text}
    return {"role": "user", "content": _content(message, conversation)}


def _content(message: PromptMessage, conversation: Conversation) -> Json:
    """A list of parts if the message shows a file. Otherwise a string, which is all that some servers take."""
    if not message.files:
        return "\n\n".join([part.text for part in message.parts if part.type == "text"])
    content: list[JsonObject] = []
    for part in message.parts:
        if part.type == "text":
            content.append({"type": "text", "text": part.text})
        elif part.type == "file" and part.attachment.kind == "image":
            content.append({"type": "image_url", "image_url": {"url": conversation.data_url(part.attachment)}})
        elif part.type == "file":
            file = {"filename": f"{part.attachment.id}.pdf", "file_data": conversation.data_url(part.attachment)}
            content.append({"type": "file", "file": file})
    return content


def _reply(message: PromptMessage, quirks: Sequence[Quirk]) -> JsonObject:
    reply: JsonObject = {"role": "assistant", "content": message.text or None}
    for part in message.parts:
        if part.type == "reasoning":
            reply |= part.opaque
    if "reasoning_content" in quirks and not reply.get("reasoning_content"):
        reply["reasoning_content"] = " "  # Some servers take an empty one for none.
    if calls := [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}, **call.opaque}
        for call in message.calls
    ]:
        if "thought_signatures" in quirks and "reasoning_details" not in reply:
            calls[0] |= {} if "extra_content" in calls[0] else _UNSIGNED  # Gemini signs only a reply's first call.
        reply["tool_calls"] = calls
    return reply
