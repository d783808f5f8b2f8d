"""Keeping the worker's secrets out of what tools return."""

import base64
import html
import json
import re
from collections.abc import Iterator, Mapping

from stewardry.config.agent import AgentSettings
from stewardry.config.tool_sources import McpSettings
from stewardry.records.calls import Result
from stewardry.records.continuations import ToolQuestion
from stewardry.records.values import CUT_MARK, in_strings
from stewardry_activities.runtime.secret_values import secret_values

_URL_SAFE = {"+": "-", "/": "_"}
_SHORTEST_START = 6


class Secrets:
    """The secrets that an agent, or one of its servers, is given; and any others that `environ` plainly holds."""

    def __init__(self, settings: AgentSettings | McpSettings, environ: Mapping[str, str]) -> None:
        self._names = names = secret_values(settings, environ)
        # The longest goes first, or the rest of it would be left beside a shorter one that it holds.
        self._forms = [
            (len(form), re.compile("".join(map(_spellings, form))), f"${{{names[secret]}}}")
            for secret in sorted(names, key=len, reverse=True)
            for form in (secret, *_in_base64(secret))
        ]
        self._shortest = min((length for length, _, _ in self._forms), default=0)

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
        if continuation := result.continuation:
            asked = (ToolQuestion(**in_strings(each.model_dump(), self.out_of)) for each in continuation.questions)
            changes["continuation"] = continuation.model_copy(update={"questions": tuple(asked)})
        return result.model_copy(update=changes)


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
