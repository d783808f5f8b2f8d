"""What each API's writer is given, and what it gives back."""

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from stewardry.records.attachments import Attachment
from stewardry.records.messages import Binding, Part, PromptMessage
from stewardry.records.steps import PromptHead
from stewardry.records.values import JsonObject, digest


@dataclass(frozen=True, kw_only=True)
class Conversation:
    head: PromptHead
    own_instructions: str | None
    messages: Sequence[PromptMessage]
    """As they are to be sent: shortened, with only this model's reasoning, and only the files that are shown."""
    tail: str | None
    """The runtime's last message, which may change at every step."""
    contents: Mapping[str, bytes]
    """Of the files, by id. One that is missing is written as empty, which serves to measure a request."""

    @property
    def instructions(self) -> str:
        return "\n\n".join(filter(None, [self.head.instructions, self.own_instructions]))

    @property
    def with_tail(self) -> list[PromptMessage]:
        return [*self.messages, *([PromptMessage.from_user(self.tail)] if self.tail else [])]

    def base64(self, file: Attachment) -> str:
        return base64.b64encode(self.contents.get(file.id, b"")).decode()

    def data_url(self, file: Attachment) -> str:
        return f"data:{file.model_media_type};base64,{self.base64(file)}"


@dataclass(frozen=True)
class Written:
    body: JsonObject
    binding: Binding | None = None
    """To be stored with the reply."""


def with_call_ids(messages: Sequence[PromptMessage], pattern: str, origin: str) -> Sequence[PromptMessage]:
    """Return the messages with nine letters and digits in place of each other model's call id that does not match."""
    foreign = (call.id for message in messages if message.origin != origin for call in message.calls)
    renamed = {name: digest(name, length=9) for name in foreign if not re.fullmatch(pattern, name)}

    def with_id(part: Part) -> Part:
        if part.type == "call" and part.id in renamed:
            return part.model_copy(update={"id": renamed[part.id]})
        if part.type == "result" and part.call_id in renamed:
            return part.model_copy(update={"call_id": renamed[part.call_id]})
        return part

    return [message.with_parts(*map(with_id, message.parts)) for message in messages] if renamed else messages
