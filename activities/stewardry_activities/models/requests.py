"""A request that is ready to be sent."""

from collections.abc import Sequence
from dataclasses import dataclass

from stewardry.prompts.request import PromptContent, arranged, write
from stewardry.records.messages import Binding, PromptMessage
from stewardry.records.steps import PromptHead
from stewardry.records.values import JsonObject, as_text
from stewardry_activities.models.tokens import tokens_in


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    content: PromptContent
    body: JsonObject
    binding: Binding | None
    tokens: int
    """Our estimate."""
    most_tokens: int
    """What money is reserved for: a token for each byte."""

    @classmethod
    def of(cls, content: PromptContent, file_tokens: int = 0) -> "ModelRequest":
        """Return a prompt's request, without the bytes of its files as yet."""
        written = write(content)
        text = as_text(written.body)
        sizes = {"tokens": tokens_in(text) + file_tokens, "most_tokens": len(text.encode()) + 3 * file_tokens}
        return cls(content=content, body=written.body, binding=written.binding, **sizes)

    @classmethod
    def single(cls, head: PromptHead, text: str) -> "ModelRequest":
        """Return a request that has one message."""
        return cls.of(PromptContent(head=head, transcript=[PromptMessage.from_user(text)]))

    @property
    def messages(self) -> Sequence[PromptMessage]:
        return [*arranged(self.content), *map(PromptMessage.from_user, filter(None, [self.content.tail]))]
