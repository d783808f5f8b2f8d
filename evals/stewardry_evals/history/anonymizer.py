"""Replacing personal data with made-up values. A value always gets the same one, so that a case holds together."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from stewardry.config.policy import Masking
from stewardry.records.values import Json
from stewardry_policies import masking

_FIELDS = {
    "name": r"(\w+_)?(first|last|middle|full|given|family|sur|user|customer|contact|passenger|holder|recipient|billing"
    r"|shipping|payee|employee|owner)_?name",
    "address": r"(\w+_)?(address(_?line)?_?\d?|street|zip(_?code)?|post(al)?_?code)",
    "birth": r"dob|date_?of_?birth|birth_?(date|day)",
    "secret": r"(\w+_)?(iban|passport|ssn|account_?n\w+|password|(tele|cell)?phone|tel|mobile)(_?(number|no))?",
}
_IMPERSONAL = ("country", "state", "type", "kind", "title")
_PEOPLE = re.compile("user|customer|contact|passenger|recipient|employee|payee|buyer|person", re.IGNORECASE)
_FORMS = {
    "email": "person{n}@example.com",
    "phone": "+1202555{n:04}",
    "card": "0000000000{n:06}",
    "national_id": "000-00-{n:04}",
    "name": "Name{n}",
    "address": "Address{n}",
    "birth": "{n:04}-01-01",
    "secret": "Masked{n}",
}
_FIRST = {"phone": 100, "birth": 1970}


class Anonymizer:
    """Replaces the personal data in any JSON value that it is called with.

    It recognises such data in three ways: by its form, as `policy.mask` does; by the name of its field in `material`;
    and by its being listed in `also`.
    """

    def __init__(self, material: Json, regions: Sequence[str] = (), also: Sequence[str] = ()) -> None:
        self._masking = Masking(regions=list(dict.fromkeys([*Masking().regions, *regions])))
        self._replacements: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        personal = {**dict(_by_field(material, "")), **dict.fromkeys(also, "secret")}
        parts = {part: "name" for text, kind in personal.items() if kind == "name" for part in text.split()}
        lines = (line for text, kind in personal.items() if kind == "address" for line in re.split("[,\n]", text))
        parts |= {line.strip(): "address" for line in lines if len(line.strip()) > 3}
        self._kinds = {text.lower(): kind for text, kind in (parts | personal).items() if len(text.strip()) > 1}
        longest_first = "|".join(map(re.escape, sorted(self._kinds, key=len, reverse=True))) or "(?!)"
        self._known = re.compile(rf"(?<![a-z0-9])(?:{longest_first})(?![a-z0-9])", re.IGNORECASE)

    def __call__(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {self._text(key): self(part) for key, part in value.items()}
        if isinstance(value, list):
            return [self(item) for item in value]
        if isinstance(value, int) and (changed := self._text(str(value))) != str(value):
            return 9_000_000 + int(re.sub(r"\D", "", changed)[-6:])  # A tool's schema may demand a number.
        return self._text(value) if isinstance(value, str) else value

    def _text(self, text: str) -> str:
        parts, done = [], 0
        for span in masking.spans(text, self._masking):
            parts += [
                self._replace_known(text[done : span.start]),
                self._replacement(text[span.start : span.end], span.kind),
            ]
            done = span.end
        return "".join([*parts, self._replace_known(text[done:])])

    def _replace_known(self, text: str) -> str:
        return self._known.sub(
            lambda match: self._replacement(match[0], self._kinds.get(match[0].lower(), "secret")), text
        )

    def _replacement(self, value: str, kind: str) -> str:
        normalized = re.sub(r"\D", "", value)[-10:] if kind == "phone" else value.lower()
        if normalized not in self._replacements:
            self._counts[kind] += 1
            self._replacements[normalized] = _FORMS[kind].format(n=_FIRST.get(kind, 0) + self._counts[kind])
        return self._replacements[normalized]


def _by_field(value: Json, parent_key: str, kind: str | None = None) -> Iterator[tuple[str, str]]:
    """Each value that its field's name marks as personal data, with its kind.

    A bare `name` is a person's if the object that holds it is named for a person, or has an e-mail address.
    """
    if isinstance(value, list):
        for item in value:
            yield from _by_field(item, parent_key, kind)
    elif isinstance(value, dict):
        of_person = bool(_PEOPLE.search(parent_key)) or "email" in value
        for key, part in value.items():
            name = re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", key).lower()
            field_kind = next((kind for kind, names in _FIELDS.items() if re.fullmatch(names, name)), None)
            field_kind = "name" if name == "name" and (of_person or isinstance(part, dict)) else field_kind
            yield from _by_field(part, key, field_kind or (None if name in _IMPERSONAL else kind))
    elif kind and (isinstance(value, str) or (isinstance(value, int) and value > 999)):
        yield str(value), kind
