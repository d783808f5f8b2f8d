"""A prompt's request: its messages are arranged here, and written by the writer for its model's API."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from stewardry.config.models import Api
from stewardry.prompts import anthropic, openai_chat, openai_responses
from stewardry.prompts.conversation import Conversation, Written
from stewardry.records.attachments import Attachment
from stewardry.records.messages import Part, PromptMessage, TextPart
from stewardry.records.steps import Cuts, PromptHead

FORMAT = 2
_WRITERS: dict[Api, Callable[[Conversation], Written]] = {
    "chat": openai_chat.write,
    "responses": openai_responses.write,
    "anthropic": anthropic.write,
}


@dataclass(frozen=True, kw_only=True)
class PromptContent:
    """A `Prompt`, with what its references stand for."""

    head: PromptHead
    transcript: Sequence[PromptMessage]
    short_before: int = 0
    cuts: Cuts | None = None
    lead: str | None = None
    tail: str | None = None
    instructions: str | None = None
    files: Collection[tuple[int, str]] = ()
    unseen: Collection[str] = ()
    reasoning_from: int = 0


def write(prompt: PromptContent, contents: Mapping[str, bytes] | None = None) -> Written:
    """Return a prompt's request. `contents` are the bytes of the files that it shows, by id."""
    conversation = Conversation(
        head=prompt.head,
        own_instructions=prompt.instructions,
        messages=arranged(prompt),
        tail=prompt.tail,
        contents=contents or {},
    )
    return _WRITERS[prompt.head.api](conversation)


def keeps_tails(api: Api) -> bool:
    """Whether a tail stays in later requests, where otherwise the next one takes its place."""
    return api == "anthropic"


def arranged(prompt: PromptContent) -> list[PromptMessage]:
    """Return a prompt's messages as its model is to read them, but for the tail."""
    said = [_shown(message.shortened(prompt.short_before), prompt) for message in prompt.transcript]
    messages = [*said[:1], *([PromptMessage.from_user(prompt.lead)] if prompt.lead else []), *said[1:]]
    if not (cuts := prompt.cuts):
        return messages
    newest = max((index for index, message in enumerate(messages) if message.role == "assistant"), default=0)
    return [_cut(message, cuts.newest if index > newest else cuts.older) for index, message in enumerate(messages)]


def _shown(message: PromptMessage, prompt: PromptContent) -> PromptMessage:
    if message.role != "assistant":
        return message.with_parts(*_with_labels(message, prompt)) if len(message.parts) > 1 else message
    if message.origin == prompt.head.origin and message.number >= prompt.reasoning_from:
        return message
    plain = (part.model_copy(update={"opaque": {}}) for part in message.parts if part.type != "reasoning")
    return message.model_copy(update={"parts": tuple(plain), "binding": None})


def _with_labels(message: PromptMessage, prompt: PromptContent) -> Iterator[Part]:
    """Yield a message's parts with a label for each file, and without the files that are not shown."""
    for part in message.parts:
        if part.type != "file":
            yield part
        elif (message.number, (file := part.attachment).id) in prompt.files:
            yield from (TextPart(text=f"[{_label(file)}]"), part)
        elif file.kind in prompt.head.file_kinds and file.id not in prompt.unseen:
            yield TextPart(text=f"[{_label(file)}. It is not shown here; open_attachment shows it.]")
        else:
            yield TextPart(text=f"[{_label(file)}. You cannot see this file, so do not guess what is in it.]")


def _label(file: Attachment) -> str:
    name = file.name and json.dumps(file.name, ensure_ascii=False)
    pages = file.pages and f"{file.pages} page{'s' * (file.pages > 1)}"
    return ", ".join(filter(None, [f"Attachment {file.id}", name, file.media_type, pages or None]))


def _cut(message: PromptMessage, limit: int) -> PromptMessage:
    if (result := message.result) is None or len(result.text) <= limit:
        return message
    marker = f'… [cut to fit the context: read_result with call_id "{result.call_id}" has it all]'
    return message.with_parts(result.model_copy(update={"text": result.text[:limit] + marker}), *message.parts[1:])
