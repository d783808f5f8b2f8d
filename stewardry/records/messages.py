"""The messages of a task's transcript, in no provider's format."""

from typing import Annotated, Literal, Self

from pydantic import Field

from stewardry.records.attachments import Attachment
from stewardry.records.values import JsonObject, Record, is_falsy

Opaque = Annotated[JsonObject, Field(exclude_if=is_falsy)]
"""Fields that only the model which gave a part understands. It alone is sent them again."""


class TextPart(Record):
    type: Literal["text"] = "text"
    text: str
    opaque: Opaque = Field(default_factory=dict)


class CallPart(Record):
    type: Literal["call"] = "call"
    id: str
    name: str
    arguments: str
    """JSON text. In a reply that has just come it is as the model wrote it, and may be broken."""
    opaque: Opaque = Field(default_factory=dict)


class ResultPart(Record):
    type: Literal["result"] = "result"
    call_id: str
    text: str


class FilePart(Record):
    type: Literal["file"] = "file"
    attachment: Attachment


class ReasoningPart(Record):
    type: Literal["reasoning"] = "reasoning"
    opaque: JsonObject


Part = Annotated[TextPart | CallPart | ResultPart | FilePart | ReasoningPart, Field(discriminator="type")]


class Binding(Record):
    """What a reply followed, for a provider that takes its reasoning back only after the very same words."""

    prefix: str
    """A digest of the instructions, the tools and the messages, up to `tail`."""
    tail: str | None = None
    """The runtime's last message in that request, which is not in the transcript."""


class PromptMessage(Record):
    """One message of a task's transcript. One with the role `tool` has one result, and then that result's files."""

    role: Literal["user", "assistant", "tool"]
    parts: tuple[Part, ...]
    origin: str | None = None
    """For a reply, the endpoint and model that gave it."""
    binding: Binding | None = None
    short: str | None = None
    """Its text once it is old."""
    passing: bool = False
    """It has the user's role but is the runtime's, and leaves the prompt with its step."""
    number: int = 0

    @classmethod
    def from_user(cls, text: str, *, passing: bool = False) -> Self:
        return cls(role="user", parts=(TextPart(text=text),), passing=passing)

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts if part.type == "text" or part.type == "result"])

    @property
    def calls(self) -> list[CallPart]:
        return [part for part in self.parts if part.type == "call"]

    @property
    def files(self) -> list[Attachment]:
        return [part.attachment for part in self.parts if part.type == "file"]

    @property
    def result(self) -> ResultPart | None:
        return next((part for part in self.parts if part.type == "result"), None)

    def with_parts(self, *parts: Part) -> Self:
        return self.model_copy(update={"parts": parts})

    def with_text(self, text: str) -> Self:
        """Return the message with another text, and with its files. It must have no call or reasoning."""
        first = self.parts[0].model_copy(update={"text": text})
        return self.with_parts(first, *(part for part in self.parts if part.type == "file"))

    def shortened(self, before: int) -> Self:
        """Return the message in its short form, if it has one and its number is below `before`."""
        return self.with_text(self.short) if self.short is not None and self.number < before else self
