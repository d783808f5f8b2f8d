"""Writing a request to OpenAI's Responses API, whose input is made of the items of its earlier output."""

from collections.abc import Iterator, Sequence

from stewardry.prompts.conversation import Conversation, Written, with_call_ids
from stewardry.records.messages import CallPart, Part, PromptMessage, ReasoningPart, TextPart
from stewardry.records.values import Json, JsonObject, as_text


def part(item: JsonObject) -> TextPart | CallPart | ReasoningPart:
    """Return an item of a response's output as the part from which `write` makes it again."""
    rest = {name: value for name, value in item.items() if name not in ("content", "call_id", "name", "arguments")}
    if item.get("type") == "message":
        texts = (piece.get("text") or piece.get("refusal") or "" for piece in item["content"])
        return TextPart(text="".join(texts), opaque=rest)
    if item.get("type") == "function_call":
        arguments = as_text(item.get("arguments") or "")
        return CallPart(id=item.get("call_id") or "", name=item["name"], arguments=arguments, opaque=rest)
    return ReasoningPart(opaque=item)


def write(conversation: Conversation) -> Written:
    head = conversation.head
    messages = with_call_ids(conversation.with_tail, ".{1,64}", head.origin)
    items = [item for message in messages for item in _items(message, conversation)]
    return Written({**head.parameters, "instructions": conversation.instructions, "input": items})


def _items(message: PromptMessage, conversation: Conversation) -> Iterator[JsonObject]:
    if message.role == "assistant":
        yield from filter(None, map(_output_item, message.parts))
    elif result := message.result:
        output = result.text if len(message.parts) == 1 else _content(message.parts, conversation)
        yield {"type": "function_call_output", "call_id": result.call_id, "output": output}
    else:
        content = message.text if len(message.parts) == 1 else _content(message.parts, conversation)
        yield {"role": "user", "content": content}


def _output_item(part: Part) -> JsonObject | None:
    match part:
        case ReasoningPart():
            return part.opaque
        case CallPart():
            call = {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": part.arguments}
            return part.opaque | call
        case TextPart() if part.opaque:
            return part.opaque | {"content": [{"type": "output_text", "text": part.text, "annotations": []}]}
        case TextPart() if part.text:
            return {"role": "assistant", "content": part.text}
    return None


def _content(parts: Sequence[Part], conversation: Conversation) -> Json:
    content: list[JsonObject] = []
    for part in parts:
        if part.type == "text" or part.type == "result":
            content.append({"type": "input_text", "text": part.text})
        elif part.type == "file" and part.attachment.kind == "image":
            url = conversation.data_url(part.attachment)
            content.append({"type": "input_image", "image_url": url, "detail": "auto"})
        elif part.type == "file":
            file = {"filename": f"{part.attachment.id}.pdf", "file_data": conversation.data_url(part.attachment)}
            content.append({"type": "input_file", **file})
    return content
