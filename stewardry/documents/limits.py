"""How large a document may be."""

from stewardry.errors import InvalidInput

MAX_CHARACTERS = 2_000_000
MAX_PASSAGES = 50_000
MAX_PAGES = 1000
MAX_BYTES = 50_000_000
"""Of a PDF or a docx, which is mostly pictures and fonts."""
MAX_TEXT_BYTES = 10_000_000
"""Of any other file."""
MAX_UNPACKED_BYTES = 100_000_000
MAX_XML_BYTES = 20_000_000
"""Of the part of an unpacked docx that is parsed."""


def check_length(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise InvalidInput(f"has more text than the limit of {MAX_CHARACTERS:,} characters; split it")
