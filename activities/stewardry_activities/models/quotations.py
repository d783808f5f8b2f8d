"""Telling what a reply says from what it only quotes."""

import re
from collections.abc import Iterator

_QUOTED = "|".join(
    [
        r"^[ \t]*```[^`\n]*\n(?s:.*?)^[ \t]*```",
        r"``[^\n]{1,2000}?``|`[^`\n]+`",
        r'(?<![\w\\])"(?:[^"\\\n]|\\.)*"',
        r"(?<!\w)'[^'\n]{1,40}'|“[^”\n]{1,2000}”|「[^」\n]{1,2000}」",
        r"^>[^\n]*",
    ]
)


def unquoted(pattern: str, text: str) -> Iterator[re.Match[str]]:
    """The matches that start outside Markdown's code and block quotes, and outside quotation marks."""
    found = re.finditer(f"(?P<said>{pattern})|{_QUOTED}", text, re.MULTILINE)
    return (match for match in found if match["said"] is not None)
