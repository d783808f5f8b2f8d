"""Keeping the worker's secrets out of what tools return."""

import base64
import html
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from stewardry.config.agent import AgentSettings
from stewardry.config.tool_sources import McpSettings
from stewardry.records.attachments import Attachment
from stewardry.records.calls import Result
from stewardry.records.continuations import ToolQuestion
from stewardry.records.values import CUT_MARK, JsonObject, in_strings
from stewardry_activities.runtime.secret_values import secret_values

_URL_SAFE = {"+": "-", "/": "_"}
_SHORTEST_START = 6


class Redaction:
    """Puts each of some secrets' names in place of its value, however that is spelt."""

    def __init__(self, names: Mapping[str, str]) -> None:
        """`names` are by value."""
        self._names = names
        # The longest goes first, or the rest of it would be left beside a shorter one that it holds.
        self._forms = [
            (length, pattern, f"${{{names[secret]}}}")
            for secret in sorted(names, key=len, reverse=True)
            for length, pattern in _patterns(secret)
        ]
        self._shortest = min((length for length, _, _ in self._forms), default=0)

    def __bool__(self) -> bool:
        return bool(self._forms)

    def out_of(self, text: str) -> str:
        """The text with each secret's name in place of its value."""
        for length, pattern, name in self._forms if len(text) >= self._shortest else ():
            if len(text) >= length and pattern.search(text):
                text = name.join(pattern.split(text))
        return self._out_of_cuts(text) if CUT_MARK in text else text

    def _out_of_cuts(self, text: str) -> str:
        """Replace the start of a secret that stands just before a cut.

        A long text may have been cut in the middle of a secret before it came here.
        """
        *pieces, last = text.split(CUT_MARK)
        for secret, name in self._names.items():
            for number, piece in enumerate(pieces):
                at = piece.find(secret[:_SHORTEST_START], max(0, len(piece) - len(secret)))
                if at >= 0 and secret.startswith(piece[at:]):
                    pieces[number] = f"{piece[:at]}${{{name}}}"
        return CUT_MARK.join([*pieces, last])

    def out_of_result(self, result: Result) -> Result:
        if not self._forms:
            return result
        parts = ("data", "code", "message", "suggestion")
        changes = {part: in_strings(getattr(result, part), self.out_of) for part in parts}
        changes["links"] = tuple(link for link in result.links if self.out_of(link) == link)
        if result.attachments:
            changes |= self._out_of_files(result.attachments, changes["message"])
        if continuation := result.continuation:
            asked = (ToolQuestion(**in_strings(each.model_dump(), self.out_of)) for each in continuation.questions)
            changes["continuation"] = continuation.model_copy(update={"questions": tuple(asked)})
        return result.model_copy(update=changes)

    def _out_of_files(self, attachments: Sequence[Attachment], message: str | None) -> JsonObject:
        """The changes to a result that leave out each file that holds a secret, since a file cannot be edited."""
        if lost := [file.id for file in attachments if self.out_of(file.base64) != file.base64]:
            message = f"{message or ''} Not kept, for holding one of the worker's secrets: {', '.join(lost)}.".strip()
        kept = (file.model_copy(update={"name": file.name and self.out_of(file.name)}) for file in attachments)
        return {"attachments": tuple(file for file in kept if file.id not in lost), "message": message}


class Secrets(Redaction):
    """The secrets that an agent, or one of its servers, is given; and any others that `environ` plainly holds."""

    def __init__(self, settings: AgentSettings | McpSettings, environ: Mapping[str, str]) -> None:
        super().__init__(secret_values(settings, environ))


def literal_forms(secret: str) -> list[str]:
    """A secret as it is and in base64. In any spelling of one of these, its letters and digits stay as they are."""
    return [secret, *_in_base64(secret)] if len(secret) >= _SHORTEST_START else [secret]


@lru_cache(maxsize=2048)
def _patterns(secret: str) -> list[tuple[int, re.Pattern[str]]]:
    """The least length and the pattern of each form. A very short secret counts only where it is a whole word."""
    frame = "{}" if len(secret) >= _SHORTEST_START else "(?<![A-Za-z0-9]){}(?![A-Za-z0-9])"
    return [(len(form), re.compile(frame.format("".join(map(_spellings, form))))) for form in literal_forms(secret)]


def _in_base64(secret: str) -> Iterator[str]:
    """Yield a secret's forms in base64, as in HTTP's basic authentication.

    There is one for each of the three places in a group of bytes at which the secret may begin, without the characters
    that also depend on its neighbours.
    """
    raw = secret.encode(errors="replace")
    for before, shared in enumerate((0, 2, 3)):
        yield base64.b64encode(bytes(before) + raw).decode()[shared : (before + len(raw)) * 8 // 6]


def _spellings(character: str) -> str:
    """Return a pattern for one character of a secret.

    Encoders differ in which characters they escape, so each may be itself, or as a URL, JSON or HTML writes it.
    """
    if character.isascii() and character.isalnum():
        return character
    percent, code = "".join(f"%{byte:02x}" for byte in character.encode(errors="replace")), ord(character)
    forms = [html.escape(character), f"&#{code};", f"&#x{code:x};", percent.replace("%", "%25"), percent]
    forms += [f"\\u{code:04x}", json.dumps(character)[1:-1], "\\" + character, character]
    forms += [_URL_SAFE.get(character, "+" if character == " " else character)]
    return f"(?i:{'|'.join(map(re.escape, sorted(set(forms), key=len, reverse=True)))})"
