"""Splitting text into the words that a search goes by."""

import re
import unicodedata

_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af"
_RUN = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")


def words(text: str) -> list[str]:
    """Split text into case-folded words.

    Chinese and Japanese have no spaces, so there each pair of neighbouring characters counts as a word.
    """
    found = []
    for unspaced, word in _RUN.findall(re.sub("(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", text))):
        found += [word.casefold()] if word else [unspaced[at : at + 2] for at in range(max(1, len(unspaced) - 1))]
    return found


def for_postgres(text: str) -> str:
    """Return a text's words for Postgres's full-text search.

    What Postgres takes for a letter depends on its locale, so any word that is not ASCII is written in hex.
    """
    return " ".join(word if word.isascii() else f"x{word.encode().hex()}" for word in words(text) if len(word) < 100)
