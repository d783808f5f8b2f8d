"""Estimating tokens, for fitting a prompt and for providers that report no usage."""

import math
import re

from stewardry.records.attachments import Attachment
from stewardry.records.messages import PromptMessage
from stewardry.records.values import Json, as_text

PAGE_TOKENS = 3000
"""For a page of a PDF, which a model is given both as text and as a picture."""
_ENCRYPTED = re.compile(r'(?<!"thinking": "", )"(encrypted_content|thought_signature|signature)": "[^"]*"')
"""Many times longer than the reasoning that it stands for. It counts only where it is all that Claude shows of that."""
_PATCH = 28
"""Pixels along one token of a picture."""
_FRAMES = {"text": 10, "result": 16, "call": 34, "reasoning": 0, "file": 45}
"""The tokens that a part takes beside its own words."""


def estimate_tokens(text: str) -> int:
    """Counting bytes is fair to Chinese text too."""
    return len(text.encode()) // 3 + 1


def tokens_in(value: Json) -> int:
    return estimate_tokens(_ENCRYPTED.sub("", as_text(value)))


def message_tokens(message: PromptMessage) -> int:
    """The tokens of a message in any API's format. Of a file only its label counts, since it is seldom shown."""
    words: list[Json] = [message.binding.tail] if message.binding else []
    for part in message.parts:
        words += (value for name, value in part if value and name not in ("type", "attachment"))
    return tokens_in(words) + sum(_FRAMES[part.type] for part in message.parts)


def file_tokens(file: Attachment) -> int:
    if file.pages:
        return file.pages * PAGE_TOKENS
    return max(math.ceil((file.width or 0) / _PATCH) * math.ceil((file.height or 0) / _PATCH), 85)
