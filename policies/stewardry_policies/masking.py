"""Finding personal data in text, putting placeholders in its place, and taking them out again."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import phonenumbers
import re2
from stdnum import luhn
from stdnum.br import cpf
from stdnum.cn import ric
from stdnum.es import dni
from stdnum.in_ import aadhaar
from stdnum.us import ssn

from stewardry.config.policy import Masking, PersonalData
from stewardry.records.values import digest

PLACEHOLDER = re.compile(r"\[(?:email|phone|card|national_id)_[0-9a-f]{10}\]")
_LONGEST = 320
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x3000: 0x20, 0xA0: 0x20}
"""Maps full-width digits and signs, which Chinese keyboards give, to ASCII."""
_LETTER = r"\p{Latin}\p{Cyrillic}\p{Greek}0-9"
_DOMAIN = rf"(?:(?:[{_LETTER}-]+\.)+[a-zA-Z]{{2,}}|\p{{Han}}+\.(?:中国|公司|网络|cn|com))"
_EMAIL = re2.compile(rf"(?:[{_LETTER}_][{_LETTER}._%+'-]*|\p{{Han}}{{1,4}})(?:@|%40){_DOMAIN}")


def _number(pattern: str) -> re.Pattern[str]:
    """Compile a pattern that matches only between non-digits.

    A word boundary would miss a number that follows a Chinese character.
    """
    return re.compile(rf"(?<!\d)(?<!\d\.){pattern}(?!\d)", re.ASCII)


def _card(text: str) -> bool:
    return luhn.is_valid(re.sub(r"\D", "", text))


def _resident_id(text: str) -> bool:
    return (
        ric.calc_check_digit(text.replace(" ", "")) == text[-1].upper()
    )  # Its list of birthplaces lacks some that are still in use.


_NUMBERS: list[tuple[PersonalData, re.Pattern[str], Callable[[str], bool]]] = [
    ("national_id", _number(r"[1-9]\d{5} ?(?:19|20)\d\d[01]\d[0-3]\d ?\d{3}[\dXx]"), _resident_id),
    ("card", _number(r"[2-6]\d{12,18}"), _card),
    ("card", _number(r"[2-6]\d{3}(?:[ -]\d{4}){3}[ -]\d{3}"), _card),
    ("card", _number(r"[2-6]\d{3}(?:[ .-]{1,2}\d{4}){3}"), _card),
    ("card", _number(r"3\d{3}[ -]\d{6}[ -]\d{4,5}"), _card),
    ("national_id", _number(r"\d{3}-\d\d-\d{4}"), ssn.is_valid),
    ("national_id", _number(r"\d{3}\.\d{3}\.\d{3}-\d\d"), cpf.is_valid),
    ("national_id", _number(r"\d{4} \d{4} \d{4}"), aadhaar.is_valid),
    ("national_id", _number(r"\d{8}-?[A-Z]"), dni.is_valid),
]
_CHINESE_MOBILE = _number(r"1[3-9]\d{9}")


@dataclass(frozen=True, order=True)
class Span:
    start: int
    end: int
    kind: PersonalData


def known_region(region: str) -> bool:
    return region in phonenumbers.SUPPORTED_REGIONS


def spans(text: str, masking: Masking) -> list[Span]:
    """Where the text has personal data, in order and without overlaps."""
    # The text may be JSON, in which a line break ends in a letter. Every character keeps its place.
    scanned = re.sub(r"\\[nrt]", "  ", text.translate(_NARROW))
    taken, kept = bytearray(len(text)), []
    for span in _candidates(scanned, masking):
        if not any(taken[span.start : span.end]):
            taken[span.start : span.end] = b"\1" * (span.end - span.start)
            kept.append(span)
    return sorted(kept)


def _candidates(text: str, masking: Masking) -> Iterator[Span]:
    """The spans that may be personal data, the surest first. They may overlap."""
    if "email" in masking.kinds and ("@" in text or "%40" in text):
        yield from (Span(match.start(), match.end(), "email") for match in _EMAIL.finditer(text))
    if sum(map(text.count, "0123456789")) < 7:
        return
    for kind, pattern, valid in _NUMBERS:
        if kind in masking.kinds:
            yield from (Span(*match.span(), kind) for match in pattern.finditer(text) if valid(match[0]))
    for region in (masking.regions or ["ZZ"]) if "phone" in masking.kinds else ():
        # It would read a comma or a semicolon between two numbers as the start of an extension.
        for match in phonenumbers.PhoneNumberMatcher(re.sub("[,;]", "\n", text), region):
            yield Span(match.start, match.end, "phone")
        if region == "CN":  # It also passes over a number that follows a letter, as in wx13800138000.
            yield from (Span(*match.span(), "phone") for match in _CHINESE_MOBILE.finditer(text))


def mask(text: str, masking: Masking, salt: str) -> tuple[str, dict[str, str]]:
    """The masked text, and what each placeholder stands for. With one salt, a value always has the same placeholder."""
    parts, meanings, done = [], {}, 0
    for span in spans(text, masking):
        value = text[span.start : span.end]
        placeholder = f"[{span.kind}_{digest(salt, value, length=10)}]"
        meanings[placeholder] = value
        parts += [text[done : span.start], placeholder]
        done = span.end
    return "".join([*parts, text[done:]]), meanings


def restore(text: str, meanings: Mapping[str, str]) -> str:
    return PLACEHOLDER.sub(lambda match: meanings.get(match[0], match[0]), text)


def safe_cut(text: str, at: int, masking: Masking) -> int:
    """`at`, or the nearest place before it at which a cut splits nothing that would have been masked."""
    start = max(0, at - _LONGEST)
    near = spans(text[start : at + _LONGEST], masking) if masking.kinds else []
    return next((start + span.start for span in near if span.start < at - start < span.end), at)
