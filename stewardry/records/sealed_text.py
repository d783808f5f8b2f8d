"""Text that a model is not to read, and the handles that it gets in its place."""

import html
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote
from uuid import UUID

from stewardry.records.values import Json, Record, as_text, digest, in_strings, leaves

HANDLE = re.compile(r"\[sealed_[0-9a-f]{10}\]|sealed_[0-9a-f]{10}(?![0-9a-f])")
"""It is known without its brackets too, since models drop them."""
MAX_HANDLES = 5000
"""Of one result or event. One that would need more is sealed whole."""
OPENING = 40
"""Letters and digits by which a text is known when something repeats it."""
_NO_LETTER = re.compile(r"\\[nrt]|[\s\x00-/:-@\[-`{-\x7f]+")


class SealedText(Record):
    handle: str
    value: Json
    source: str
    """The tool or the trigger that gave it, and its field, as in `list_mail.body`."""
    task: UUID
    """The task that was given it. Those above and below that one can use its handle too."""

    @property
    def opening(self) -> str:
        return letters(as_text(self.value))[:OPENING]


class Opening(NamedTuple):
    letters: str
    passed_on: bool = False
    """A tool has been given its text."""


def letters(text: str) -> str:
    """A text in one case, and without spaces, punctuation or escapes, since a tool may reformat what it repeats."""
    return _NO_LETTER.sub("", html.unescape(unquote(text))).casefold()


def handles_in(value: Json) -> list[str]:
    """Each handle in a value, with its brackets, as often as it is there."""
    return [_bracketed(found) for found in HANDLE.finditer(as_text(value))]


def _bracketed(found: re.Match[str]) -> str:
    return f"[{found[0].strip('[]')}]"


def filled_in(value: Json, texts: Mapping[str, SealedText]) -> Json:
    """A value with the text for each of its handles."""
    return in_strings(value, lambda text: HANDLE.sub(lambda found: as_text(texts[_bracketed(found)].value), text))


def as_it_was(data: Json, texts: Mapping[str, SealedText]) -> Json:
    """Data as it was before it was sealed."""
    if isinstance(data, dict):
        return {key: as_it_was(item, texts) for key, item in data.items()}
    if isinstance(data, list):
        return [as_it_was(item, texts) for item in data]
    return texts[data].value if isinstance(data, str) and data in texts else data


def moved(text: str, task: UUID, other: UUID) -> str:
    """A text with one task's handles changed into those that another gets for the same places."""
    shift = _number(task) ^ _number(other)
    return HANDLE.sub(lambda found: _handle(int(found[0].strip("[]")[-10:], 16) ^ shift), text)


def _number(*parts: Json) -> int:
    return int(digest(*parts, length=10), 16)


def _handle(number: int) -> str:
    return f"[sealed_{number:010x}]"


class Sealer:
    """Puts handles in place of the parts of one result or event, and collects what they stand for.

    A handle follows from the task and the place alone, so it says nothing of its text: not even that two are the same.
    """

    def __init__(self, task: UUID, source: str, *place: Json) -> None:
        self._task, self._source, self._place = task, source, place
        self.texts: list[SealedText] = []

    def whole(self, value: Json, path: Sequence[str] = (), why: str = "") -> str | None:
        """One handle for all of a value, since an object's keys and a list's length may be an outsider's too."""
        if value is None:
            return None
        handle = _handle(_number(self._task) ^ _number(*self._place, len(self.texts)))
        source = ".".join([self._source, *path]) + why
        self.texts.append(SealedText(handle=handle, value=value, source=source, task=self._task))
        return handle

    def fields(self, data: Json, sealed: bool | Sequence[str], also: str | None = None) -> Json:
        """Seal the fields at some paths, which are as for `pick`, and any field named `also`.

        A path that leads nowhere may be a mistake, which must not lay text open. If none leads anywhere the data is
        sealed whole, and if only some do, so is each other string that reads like a sentence.
        """
        if isinstance(sealed, bool):
            return self.whole(data) if sealed else data
        paths = [path.split(".") for path in sealed]
        reached = [_reached(data, path) for path in paths]
        missing = [name for name, count in zip(sealed, reached, strict=True) if not count]
        why = f" (which has no {', '.join(missing)})" if missing else ""
        if sum(reached) > MAX_HANDLES or (not any(reached) and any(isinstance(leaf, str) for leaf in leaves(data))):
            return self.whole(data, why=why)
        data = self._at(data, [*paths, [also]] if also else paths, ())
        return self.strings(data, _is_prose, why) if missing else data

    def strings(self, value: Json, wanted: Callable[[str], bool], why: str = "") -> Json:
        """Seal those of a value's strings that a test picks."""
        return in_strings(value, lambda text: (wanted(text) and self.whole(text, why=why)) or text)

    def _at(self, data: Json, paths: Sequence[Sequence[str]], above: tuple[str, ...]) -> Json:
        if not paths:
            return data
        if isinstance(data, list) and all(paths):
            return [self._at(item, paths, above) for item in data]
        if isinstance(data, dict) and all(paths):
            return {name: self._at(item, _below(paths, name), (*above, name)) for name, item in data.items()}
        return self.whole(data, above)  # Text where a path expects an object may hold anything.


def _below(paths: Sequence[Sequence[str]], name: str) -> list[Sequence[str]]:
    return [path[1:] for path in paths if path[0] == name]


def _reached(data: Json, path: Sequence[str]) -> int:
    """In how many places a path ends. An empty list on the way is one."""
    if path and isinstance(data, list) and data:
        return sum(_reached(item, path) for item in data)
    if path and isinstance(data, dict):
        return _reached(data[path[0]], path[1:]) if path[0] in data else 0
    return 1


def _is_prose(text: str) -> bool:
    return len(text.split(maxsplit=2)) > 2 or len(text.encode()) > 60
