"""Taking the files out of what a tool returns. A short placeholder stands for each in the result's data."""

import base64
from hashlib import sha256

from stewardry import media
from stewardry.records.attachments import MAX_AT_ONCE, MAX_BYTES, MAX_RESULT_BYTES, Attachment, id_from, plain_name
from stewardry.records.values import clean


class Files:
    """The files of one result. Each has its content until `act/attachments.py` stores it."""

    def __init__(self) -> None:
        self._found: dict[str, Attachment] = {}

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        return tuple(self._found.values())

    def add(self, content: bytes, name: str | None = None, declared: str | None = None) -> str:
        """Take a file, and return its placeholder. That has the `declared` type only if no other is found."""
        if len(content) > MAX_BYTES:
            return f"[a file that was not kept: it is over the limit of {MAX_BYTES:,} bytes]"
        file_id = id_from(sha256(content).digest())
        if file_id not in self._found:
            size = len(content) + sum(attachment.size for attachment in self._found.values())
            if len(self._found) == MAX_AT_ONCE or size > MAX_RESULT_BYTES:
                return f"[a file that was not kept: a result may have {MAX_AT_ONCE}, of {MAX_RESULT_BYTES:,} bytes]"
            self._found[file_id] = Attachment(
                id=file_id,
                media_type=media.media_type(content),
                name=plain_name(name),
                size=len(content),
                base64=base64.b64encode(content).decode(),
            )
        shown = self._found[file_id].model_copy(update={"name": plain_name(name)})
        if declared and shown.media_type == media.UNKNOWN:
            shown = shown.model_copy(update={"media_type": clean(declared[:100])})
        return shown.placeholder
