"""Whether a value that the model uses came from a tool, or was made up or talked into it."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Decimal

from stewardry.calls import Evidence, Verdict
from stewardry.values import Json, as_text, cut, leaves
from stewardry.versions import AgentVersion
from stewardry_policies.proposal import Proposal, deny

_NUMBER = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?"
_ANY_NUMBER = re.compile(_NUMBER, re.ASCII)
_LONE_NUMBER = re.compile(rf"(?<![\w.])(?<!\w[-/:])(?<!\d,)(?>-?{_NUMBER})(?![\w@]|[-/:.]\w)", re.ASCII)
"""Not part of a date, a time or an id."""
_LIST_MARKER = re.compile(r"^\s*\d{1,2}[.)、](?!\d)", re.MULTILINE)
_UNITS = "%元块"


def sources(version: AgentVersion) -> list[str]:
    """The tools that count where none is named: those whose results neither an outsider nor the model writes."""
    return [name for name, tool in version.tools.items() if not tool.untrusted and not tool.model_written]


def check(proposal: Proposal) -> Iterator[Verdict]:
    for name, named in proposal.tool.grounded.items():
        if name in proposal.vouched or name in proposal.tool.bind:
            continue
        evidence = [each for each in proposal.evidence if each.tool in (named or proposal.sources)]
        for value in leaves(proposal.arguments.get(name)):
            if not isinstance(value, bool | None) and not any(_grounds(each, value) for each in evidence):
                where = f"a result of {' or '.join(named)}" if named else "any trusted tool's result"
                rule = f"{name} must be grounded, and {cut(as_text(value), 100)} is not in {where}"
                yield deny("grounded", rule, "Look the value up, and use it exactly. What people say is no source.")
                break


def _grounds(evidence: Evidence, value: str | float) -> bool:
    """A result that only repeats what the model put into the call grounds nothing, unless it is a record's own id."""
    if not isinstance(value, str) or re.fullmatch(r"-?\d+\.\d+", value, re.ASCII):
        number = Decimal(str(value))
        if number not in _numbers(evidence.arguments, _LONE_NUMBER):
            return number in _numbers(evidence.data, _LONE_NUMBER)
    if _is_id_in(evidence.data, value):
        return True
    if not isinstance(value, str) or any(value in as_text(leaf) for leaf in leaves(evidence.arguments)):
        return False
    word = re.compile(rf"(?<![\w@])(?<!\w[-./]){re.escape(value)}(?![\w@]|[-./]\w)", re.ASCII)
    return any(
        as_text(leaf) == value or (value.strip() and word.search(as_text(leaf))) for leaf in _with_keys(evidence.data)
    )


_ID = re.compile(r"(^|_)(id|number|no|code|sku|key|ref|reference)$|[a-z](Id|ID|Number|Code)$")


def _is_id_in(data: Json, value: str | float) -> bool:
    if isinstance(data, list):
        return any(_is_id_in(item, value) for item in data)
    return isinstance(data, dict) and any(
        (item == value and _ID.search(key)) or _is_id_in(item, value) for key, item in data.items()
    )


def _with_keys(data: Json) -> Iterator[Json]:
    if isinstance(data, dict):
        yield from data
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _with_keys(item)
    else:
        yield data


def _numbers(data: Json, pattern: re.Pattern[str]) -> set[Decimal]:
    found = set()
    for leaf in leaves(data):
        if isinstance(leaf, str):
            found |= {_decimal(text) for text in pattern.findall(unicodedata.normalize("NFKC", leaf))}
        elif not isinstance(leaf, bool | None):
            found.add(Decimal(str(leaf)))
    return found


def _decimal(text: str) -> Decimal:
    return Decimal(text.replace(",", ""))


def ungrounded_figures(answer: Json, evidence: Sequence[Evidence]) -> list[str]:
    known: Collection[Decimal] = {n.copy_abs() for each in evidence for n in _numbers(each.data, _ANY_NUMBER)}
    return list(dict.fromkeys(text for text in _figures(answer) if _decimal(text).copy_abs() not in known))


def _figures(answer: Json) -> Iterable[str]:
    """A single digit with no unit is more often a count or a list's number than a claim."""
    for leaf in leaves(answer):
        if isinstance(leaf, str):
            text = " " + _LIST_MARKER.sub("", unicodedata.normalize("NFKC", leaf)) + " "
            for found in _ANY_NUMBER.finditer(text):
                around = text[found.start() - 1] + text[found.end()]
                if len(found[0]) > 1 or any(c in _UNITS or unicodedata.category(c) == "Sc" for c in around):
                    yield found[0]
        elif not isinstance(leaf, bool | None):
            yield str(leaf)
