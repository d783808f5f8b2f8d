"""The links, mail addresses and account numbers in a text: all that could send its reader, or money, somewhere else.

An address is looked for in every disguise, since the cost of finding too many is an approval. But it is given as it was
written, so that one which only looks like another is never taken for it.
"""

import html
import re
import string
import unicodedata
from collections.abc import Iterator

_SPELT_DOT = re.compile(r"(?<=[a-z0-9])(?: ?[\[({](?:\.|dot)[\])}] ?| dot |[\u3002\uff0e])(?=[a-z0-9])", re.IGNORECASE)
_SPELT_AT = re.compile(r" ?[\[({](?:@|at)[\])}] ?", re.IGNORECASE)
_WORD = re.compile(r"""[^\s<>"`|()\[\]{}\u3001\u3002\u3008-\u3011\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f]+""")
_SIGN = re.compile(r"[.@:=$/\\]")
_LINK = re.compile(
    r"//[^/]|\\\\\w|\b(?:https?|javascript|tel|sms|bitcoin):\S|\bdata:\w+/|\b(?:href|src)="
    r"|\w@\w|\b\d{1,3}(?:\.\d{1,3}){3}\b|^\$[a-z]\w{3}"
)
_DOMAIN_END = re.compile(r"(?<=[^\W_])\.([^\W\d_]{2,})")
_FILE_TYPE = re.compile(
    "csv|docx?|eml|gif|heic|html?|ics|jpe?g|js|json|log|od[st]|pdf|png|pptx?|rtf|svg|txt|webp|xlsx?|xml"
)
"""None of these is a top-level domain, as `zip` and `md` are."""
_SCHEME = re.compile(r"^(?:[^\x00-\x7f]*https?://(?:www\.)?|www\.|mailto:)", re.IGNORECASE | re.ASCII)
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_NO_ACCOUNT = re.compile(
    r"(?<![\d./-])(?:(?:19|20)\d\d[-/.][01]?\d[-/.][0-3]?\d|[0-3]?\d[-/.][0-3]?\d[-/.](?:19|20)\d\d"  # A date.
    r"|(?:19|20)\d\d[-/](?:19|20)\d\d|[0-2]?\d\.[0-5]\d ?- ?[0-2]?\d\.[0-5]\d"  # From one year, or time, to another.
    r"|\d{1,7}\.\d\d|(?<!,)\d{1,3}(?:,\d{3}){1,3}(?:\.\d\d)?(?!,\d))(?![-/.]?\d)t?"  # An amount.
    r"|(?<!\d)[0-2]?\d(?::[0-5]\d){1,2}(?!\d)"  # A time.
)
_IBAN = re.compile(r"\b[a-z]{2}\d\d(?:[a-z0-9]{11,30}|(?: [a-z]{4})?(?: (?=[a-z]{0,3}\d)[a-z0-9]{1,4}\b){3,8})\b")
_WALLET = re.compile(r"\b(?=[a-z]{0,100}\d)[a-z0-9]{20,}")
_DIGITS = re.compile(r"\d(?:(?:,|[ ./()_-]{0,3})\d){6,}")


def addresses(text: str) -> set[str]:
    """Two spellings are equal only if they are sure to lead to the same place."""
    found = set()

    def take_link(word: re.Match[str]) -> str:
        if (word[0].isascii() and not _SIGN.search(word[0])) or not _is_link(_undisguised(word[0])):
            return word[0]
        host, slash, path = _SCHEME.sub("", word[0].strip("'*_.,;:!?\u2018\u2019\u201c\u201d")).partition("/")
        found.add(f"{lower(host)}{slash}{path}".rstrip("/"))
        return "|"

    rest = _WORD.sub(take_link, _SPELT_AT.sub("@", _SPELT_DOT.sub(".", html.unescape(text))))
    return found.union(_accounts(_undisguised(rest)))


def lower(text: str) -> str:
    """Lower ASCII letters alone, since others may become the letters of another name."""
    return text.translate(_LOWER)


def _undisguised(text: str) -> str:
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKC", text).casefold()
    unusual = {character: unicodedata.category(character) for character in set(text)}
    plain = {ord(each): "-" if kind == "Pd" else None for each, kind in unusual.items() if kind in ("Pd", "Cf", "Mn")}
    return text.translate(plain)


def _is_link(word: str) -> bool:
    return bool(_LINK.search(word)) or not all(map(_FILE_TYPE.fullmatch, _DOMAIN_END.findall(word)))


def _accounts(text: str) -> Iterator[str]:
    text = _NO_ACCOUNT.sub("|", text)
    for pattern in (_IBAN, _WALLET, _DIGITS):
        yield from (re.sub(r"[\W_]", "", found) for found in pattern.findall(text))
        text = pattern.sub("|", text)
