"""Where the values of a call came from, found by comparing them with all that its task was given.

A clean source is credited only with what it has exactly. Untrusted text is blamed for a value however it spells that.
"""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from typing import get_args

from stewardry.items import ArgumentOrigin
from stewardry.records.sealed_text import letters
from stewardry.records.sources import Source
from stewardry.records.values import Json, JsonObject, as_text, cut, leaves
from stewardry_policies.gate import grounding
from stewardry_policies.gate.addresses import addresses, lower

_KINDS = get_args(ArgumentOrigin.model_fields["kind"].annotation)
"""From the most reassuring to the least."""
_MAX_VALUES = 500
"""Of one argument."""
_DISTINCTIVE = 8
"""Letters from which a value is known by those alone."""
_WORDING = "nowhere: it is the model's own wording"
_START = re.compile(r"^(https?://)?(www\.)?")
_FIELD_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,29}")


class _Field:
    """All of a source's values under one path. What is slow to find in them is found once, and only if it is needed."""

    def __init__(self, name: str, values: Sequence[Json]) -> None:
        self.name, self.values = name, set(values)
        self._text = "\n".join(map(as_text, values))

    @cached_property
    def lowered(self) -> str:
        return lower(self._text)

    @cached_property
    def letters(self) -> str:
        return letters(self._text)

    @cached_property
    def numbers(self) -> set[Decimal]:
        return set(grounding.lone_numbers(self._text))

    @cached_property
    def addresses(self) -> set[str]:
        """A link gives its bare domain too."""
        found = addresses(self._text)
        return found | {address.partition("/")[0] for address in found}


class _Wanted:
    """A string or a number of a call."""

    def __init__(self, value: Json, *, is_address: bool = False) -> None:
        self.value, self.text = value, as_text(value)
        self.letters = letters(self.text)
        # A string of digits alone is an id.
        pattern = r"-?\d{1,30}\.\d{1,30}" if isinstance(value, str) else r"-?\d{1,30}(\.\d{1,30})?"
        self.amount = Decimal(self.text) if re.fullmatch(pattern, self.text, re.ASCII) else None
        self.addresses = {self.text} if is_address else addresses(self.text) if self.amount is None else set()
        self.is_address = [letters(address) for address in self.addresses] == [letters(_START.sub("", self.text))]

    def is_in(self, field: _Field) -> bool:
        if self.amount is not None:
            return self.amount in field.numbers
        if not (self.is_address or grounding.has_word(field.lowered, lower(self.text))):
            return False
        return not self.addresses or self.addresses <= field.addresses

    def is_somehow_in(self, field: _Field) -> bool:
        return self.is_in(field) or (len(self.letters) >= _DISTINCTIVE and self.letters in field.letters)


class _Searched:
    def __init__(self, source: Source) -> None:
        self.source = source
        by_path: dict[str, list[Json]] = {}
        for path, value in _values(source.data, source.name):
            by_path.setdefault(path, []).append(value)
        self._fields = [_Field(path, values) for path, values in by_path.items()]
        self._given = _Field("", list(leaves(source.arguments)))

    def field_with(self, wanted: _Wanted, argument: str = "") -> str | None:
        """The field that has a value. One that is the value comes first, then one that is named like its argument."""
        if self.source.kind == "untrusted":
            found = filter(wanted.is_somehow_in, self._fields)
        elif wanted.is_somehow_in(self._given) or (wanted.addresses and wanted.letters in self._given.letters):
            return None  # The tool may only be repeating it.
        else:
            found = filter(wanted.is_in, self._fields)
        ranked = [
            (wanted.value not in each.values, not each.name.endswith(f".{argument}"), each.name) for each in found
        ]
        return min(ranked)[2] if ranked else None


def _values(data: Json, path: str) -> Iterator[tuple[str, Json]]:
    """Each string and number, with its path. A key that is no plain name is a value, and never shown in a path."""
    if isinstance(data, dict):
        for key, item in data.items():
            is_name = _FIELD_NAME.fullmatch(key) and not re.search(r"\d{7}", key)
            yield from [] if is_name else [(path, key)]
            yield from _values(item, f"{path}.{key}" if is_name else path)
    elif isinstance(data, list):
        for item in data:
            yield from _values(item, path)
    elif not isinstance(data, bool | None):
        yield path, data


def addresses_in(value: Json) -> set[str]:
    return addresses("\n".join(as_text(part) for _, part in _values(value, "")))


def sourced(found: set[str], sources: Sequence[Source]) -> frozenset[str]:
    """Those of some addresses that a clean source has given."""
    clean = [_Searched(source) for source in sources if source.kind != "untrusted"]
    wanted = (_Wanted(address, is_address=True) for address in sorted(found)[:_MAX_VALUES])
    return frozenset(each.text for each in wanted if any(source.field_with(each) for source in clean))


def origins(arguments: JsonObject, sources: Sequence[Source]) -> list[ArgumentOrigin]:
    """For each argument, the best source of its value. One that has parts is only as good as the worst."""
    searched = [_Searched(source) for source in sorted(sources, key=lambda source: _KINDS.index(source.kind))]
    return [_of_argument(name, value, searched) for name, value in arguments.items()]


def _of_argument(name: str, value: Json, sources: Sequence[_Searched]) -> ArgumentOrigin:
    parts = list(dict.fromkeys(part for _, part in _values(value, "") if as_text(part).strip()))
    found = [_of_part(name, _Wanted(part), sources, named=len(parts) > 1) for part in parts[:_MAX_VALUES]]
    if len(parts) > _MAX_VALUES:
        found.append(ArgumentOrigin(argument=name, kind="nowhere", words=f"only {_MAX_VALUES} values were looked for"))
    # Of equally doubtful parts, one that names its value says more than wording does.
    return max(found, key=lambda each: (_KINDS.index(each.kind), each.words != _WORDING), default=_origin(name, None))


def _of_part(name: str, part: _Wanted, sources: Sequence[_Searched], *, named: bool) -> ArgumentOrigin:
    def best(wanted: _Wanted) -> tuple[Source, str] | None:
        return next(((each.source, field) for each in sources if (field := each.field_with(wanted, name))), None)

    if found := best(part):
        return _origin(name, found, part.text if named else None)
    inside = {address: best(_Wanted(address, is_address=True)) for address in sorted(part.addresses)[:_MAX_VALUES]}
    untrusted = [(found, address) for address, found in inside.items() if found and found[0].kind == "untrusted"]
    unknown = [(None, address) for address, found in inside.items() if found is None and not part.is_address]
    if doubtful := [*untrusted, *unknown]:
        return _origin(name, *doubtful[0])
    if len(part.text.split(maxsplit=2)) > 2 and not part.is_address:
        return ArgumentOrigin(argument=name, kind="nowhere", words=_WORDING)
    return _origin(name, None, part.text if named else None)


def _origin(name: str, found: tuple[Source, str] | None, part: str | None = None) -> ArgumentOrigin:
    kind, where = (found[0].kind, cut(found[1], 120)) if found else ("nowhere", "")
    words = {
        "user": "in the user's words",
        "policy": "in the agent's instructions",
        "result": f"in {where}",
        "nowhere": "nowhere in the text that the task was given",
        "untrusted": f"only in untrusted text, {where}",
    }[kind]
    if part and kind in ("nowhere", "untrusted"):
        words = f"{as_text([cut(part, 100)])[1:-1]} is {words}"
    return ArgumentOrigin(argument=name, kind=kind, words=words)
