"""A file that came with a goal, a message or a tool's result, as a reference. Its bytes are stored once, apart."""

import re
from base64 import b32encode
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from stewardry.records.values import Record, clean, is_falsy, is_none, visible

MAX_BYTES = 16_000_000
"""Of one file."""
MAX_AT_ONCE = 20
"""Files with one goal, message or result."""
MAX_RESULT_BYTES = 48_000_000
"""Of the files of one result together."""
MAX_PER_TASK, MAX_BYTES_PER_TASK = 1000, 500_000_000
"""Of the files that people give a task; and again, of those that its tools return."""
MAX_NAME = 200
ID = re.compile(r"file_[a-z2-7]{20}")

_UNLESS_NONE = Field(exclude_if=is_none)


class Attachment(Record):
    id: str
    media_type: str
    """Found from the content. A name or a header is never believed."""
    name: str | None = None
    """As its sender gave it, so it is no more trusted than the text that it came with."""
    size: int
    width: int | None = None
    height: int | None = None
    """Of the model's copy of a picture, which is upright and scaled down."""
    pages: int | None = None
    model_media_type: Annotated[str | None, _UNLESS_NONE] = None
    model_size: Annotated[int | None, _UNLESS_NONE] = None
    """The type and the bytes of the model's copy. None unless it has a `kind`."""
    problem: Annotated[str | None, _UNLESS_NONE] = None
    """Why no model can be given it, as words that follow its name: `is encrypted`."""
    unseen: bool = Field(default=False, exclude_if=is_falsy)
    """On a card: no prompt of its task has shown it, so the model asks without having looked."""
    base64: str = Field(default="", exclude_if=is_falsy, repr=False)
    """Empty, except on the way from a tool to the journal, from `Client.call_result`, and in a result of format 1."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, data: Any) -> Any:
        """An attachment of format 1 has its content, and no size."""
        if isinstance(data, dict) and "size" not in data and isinstance(content := data.get("base64"), str):
            return data | {"size": len(content.rstrip("=")) * 3 // 4}
        return data

    @property
    def kind(self) -> Literal["image", "pdf"] | None:
        """What a model can be given it as. None unless it is readable, and within every provider's limits."""
        return "image" if self.width else "pdf" if self.pages else None

    @property
    def reference(self) -> "Attachment":
        """The same, without any content."""
        return self.model_copy(update={"base64": ""}) if self.base64 else self

    @property
    def placeholder(self) -> str:
        """What stands for it in text."""
        about = [self.name, self.media_type, f"{self.size:,} bytes", f"stored as attachment {self.id}"]
        return f"[{', '.join(filter(None, about))}]"


Attachments = Annotated[tuple[Attachment, ...], Field(exclude_if=is_falsy)]


def id_from(digest: bytes) -> str:
    """An attachment's id. It is mostly letters, so that no mask or filter takes it for a card's number."""
    return "file_" + b32encode(digest).decode().lower()[:20]


def plain_name(name: str | None) -> str | None:
    """A file's name without its folders, on one line, and with nothing that would reorder what is shown."""
    last = re.split(r"[/\\]", clean(name or ""))[-1]
    shown = "".join(character if visible(character) == character else " " for character in last[-MAX_NAME:])
    return " ".join(shown.split()) or None


def named_in(text: str, attachments: Iterable[Attachment]) -> tuple[Attachment, ...]:
    """Those of some attachments whose ids a text has."""
    return tuple(attachment for attachment in attachments if attachment.id in text)


def _is_id(text: str) -> str:
    if not ID.fullmatch(text):
        raise ValueError(f"should be an id that POST /attachments gave, not {text!r:.60}")
    return text


def _few(ids: list[str]) -> list[str] | None:
    if len(distinct := list(dict.fromkeys(ids))) > MAX_AT_ONCE:
        raise ValueError(f"has {len(distinct):,} files, and the limit is {MAX_AT_ONCE}")
    return distinct or None


UploadIds = Annotated[
    Annotated[list[Annotated[str, AfterValidator(_is_id)]], AfterValidator(_few)] | None, _UNLESS_NONE
]
