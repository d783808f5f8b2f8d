"""What a model's refusals of a step's request say about the next one to try."""

import re
from collections.abc import Iterator
from dataclasses import replace

from stewardry_activities.models.errors import ModelError
from stewardry_activities.prompt.builder import BuiltPrompt, Reader

_REASONING = re.compile(
    r"signature.* in .thinking. block|thinking. blocks .*cannot be modified|(invalid|corrupted) thought signature"
    r"|encrypted content .*could not be (verified|decrypted)",
    re.IGNORECASE,
)
"""Reasoning that its model will not take back, as after a change of account, or behind a proxy that edits requests."""
_NO_PICTURES = re.compile(
    r"unknown variant .image|image_url is only supported|support (for )?(image inputs?|images|vision)"
    r"|image inputs? (is|are) not supported|required for image input|not a multimodal|content.{0,10} must be a string",
    re.IGNORECASE,
)
_NO_PDFS = re.compile(
    r"(unknown variant|(unknown|unsupported|invalid) [\w\[\]. ]{0,24}type):? .?(input_)?(file|document)\b"
    r"|support (pdf|file|document)",
    re.IGNORECASE,
)


class Refusals:
    """One model's refusals of one step."""

    def __init__(self) -> None:
        self._search: Iterator[Reader] | None = None

    def is_searching(self) -> bool:
        """Whether files are being left out to find the one that is refused."""
        return self._search is not None

    def after(self, error: ModelError, prompt: BuiltPrompt, reader: Reader) -> Reader | None:
        """Return the terms on which to write a refused prompt again. None if there are none left to try."""
        if error.cause not in ("request", "overflow"):
            return None
        if self._search:
            if (following := next(self._search, None)) is None:
                self._search = None
            return following
        if error.quirk:
            return reader
        if _REASONING.search(str(error)):
            return _refusing(reader, reasoning_before=prompt.window.messages[-1].number)
        shown = {file.attachment.kind for file in prompt.files.shown}
        for kind, words in (("image", _NO_PICTURES), ("pdf", _NO_PDFS)):
            if kind in shown and words.search(str(error)):
                return _refusing(reader, file_kinds=(*reader.refused.file_kinds, kind))
        if shown and (error.cause == "request" or error.status == 413):
            self._search = _without_files(error, prompt, reader)
            return next(self._search)
        return _shorter(prompt, reader) if error.cause == "overflow" else None


def _without_files(error: ModelError, prompt: BuiltPrompt, reader: Reader) -> Iterator[Reader]:
    """Yield the terms to try when an error does not say whether a file is at fault, or which.

    They are the same again, since the refusal may have been chance; without each file, the largest first; and without
    all. A refusal costs nothing, and only the terms that get a reply are kept.
    """
    files = sorted((file.attachment for file in prompt.files.shown), key=lambda file: -(file.model_size or 0))
    ids = tuple(file.id for file in files)
    for without in dict.fromkeys([(), *((each,) for each in ids), ids]):
        yield _refusing(reader, files=(*reader.refused.files, *without))
    if error.cause == "overflow":
        yield _shorter(prompt, reader)


def _shorter(prompt: BuiltPrompt, reader: Reader) -> Reader:
    """Take a third off the files if they are most of the prompt, and otherwise off the whole."""
    if prompt.files.tokens * 2 > prompt.tokens:
        return _refusing(reader, file_tokens=prompt.files.tokens * 2 // 3)
    return replace(reader, ceiling=prompt.tokens * 2 // 3)


def _refusing(reader: Reader, **refused: object) -> Reader:
    return replace(reader, refused=reader.refused.model_copy(update=refused))
