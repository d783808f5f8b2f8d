"""Whether a value that the model uses came from a tool, or was made up or talked into it."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal

from stewardry.records.calls import Evidence, Verdict
from stewardry.records.values import Json, as_text, cut, leaves, picked
from stewardry.records.versions import AgentVersion
from stewardry_policies.gate.inputs import GateInputs, deny

_NUMBER = r"(?:\d{1,3}(?:,\d{2,3})*,\d{3}(?!\d)|\d+)(?:\.\d+)?"
_ANY_NUMBER = re.compile(_NUMBER, re.ASCII)
_LONE_NUMBER = re.compile(
    rf"(?<![\w.#])(?<!\w[-/:])(?<!\d[, ])(?>-?{_NUMBER})(?![\w@年月日号]|[-/:.,]\w| \d)", re.ASCII
)
"""Not part of an id, a time, a telephone number or a date in figures."""
_CURRENCY = re.compile("USD|EUR|GBP|CNY|RMB|JPY|CHF|CAD|AUD|HKD|INR")
_LIST_MARKER = re.compile(r"^\s*\d{1,2}[.)、](?!\d)", re.MULTILINE)
_ID = re.compile(r"(^|_)(id|number|no|code|sku|key|ref|reference)s?$|[a-z](Id|ID|Number|Code)s?$")


def sources(version: AgentVersion) -> list[str]:
    """The tools that count where none is named: those whose results neither an outsider nor the model writes."""
    return [name for name, tool in version.tools.items() if not tool.untrusted and not tool.model_written]


def tools_of(named: Sequence[str], known: Collection[str]) -> list[str]:
    """A source is a tool, or a field of its results such as `get_order.total`. A tool's own name may have dots."""
    return [max((tool for tool in known if f"{name}.".startswith(f"{tool}.")), key=len, default=name) for name in named]


def narrowed(evidence: Sequence[Evidence], named: Collection[str]) -> list[Evidence]:
    kept = []
    for each in evidence:
        fields = [name.removeprefix(f"{each.tool}.").split(".") for name in named if name.startswith(f"{each.tool}.")]
        if each.tool in named:
            kept.append(each)
        elif fields and isinstance(each.data, dict | list):
            # Whoever names a field says that it is the tool's own word, so it is no echo.
            kept.append(Evidence(tool=each.tool, arguments={}, data=list(leaves(picked(each.data, fields)))))
    return kept


def check(proposal: GateInputs) -> Iterator[Verdict]:
    for name, named in proposal.tool.grounded.items():
        if name in proposal.vouched or name in proposal.tool.bind:
            continue
        evidence = narrowed(proposal.evidence, named or proposal.sources)
        for value in leaves(proposal.arguments.get(name)):
            if not isinstance(value, bool | None) and not any(_grounds(each, name, value) for each in evidence):
                where = f"a result of {' or '.join(named)}" if named else "any trusted tool's result"
                rule = f"{name} must be grounded, and {cut(as_text(value), 100)} is not in {where}"
                yield deny("grounded", rule, "Look the value up, and use it exactly. What people say is no source.")
                break


def _grounds(evidence: Evidence, name: str, value: str | float) -> bool:
    """A result that only repeats what the model put into the call grounds nothing, unless it is a record's own id."""
    is_number = not isinstance(value, str) or re.fullmatch(r"-?\d+\.\d+", value, re.ASCII)
    found = list(_fields(evidence.data))
    if (_ID.search(name) or not is_number) and any(is_id and as_text(leaf) == as_text(value) for is_id, leaf in found):
        return True
    if is_number:
        number = Decimal(str(value))
        return number in _amounts(found) and number not in _amounts([(False, v) for v in leaves(evidence.arguments)])
    text = as_text(value)
    if any(_folded(text) in _folded(as_text(leaf)) for leaf in leaves(evidence.arguments)):
        return False
    word = re.compile(rf"(?<![\w@])(?<!\w[-./]){re.escape(text)}(?![\w@]|[-./]\w)", re.ASCII)
    return any(as_text(leaf) == text or (text.strip() and word.search(as_text(leaf))) for _, leaf in found)


def appears(value: Json, data: Json) -> bool:
    """More loosely than for an argument: for a fact that the model notes, which no rule relies on."""
    if isinstance(value, str | bool):
        word = re.compile(rf"(?<!\w){re.escape(as_text(value))}(?!\w)", re.ASCII | re.IGNORECASE)
        is_word = as_text(value).isascii()
        return any(
            word.search(text) if is_word else as_text(value) in text for text in map(as_text, [*leaves(data), data])
        )
    return any(
        Decimal(str(value)) in (number, -number) for _, leaf in _fields(data) for number in _numbers(leaf, _ANY_NUMBER)
    )


def _folded(text: str) -> str:
    """A tool may tidy what it repeats."""
    return "".join(filter(str.isalnum, text.casefold()))


def _fields(data: Json, is_id: bool = False) -> Iterator[tuple[bool, Json]]:
    """Each key and value, and whether the value's field is named like an id."""
    if isinstance(data, dict):
        for key, item in data.items():
            yield key.isdecimal(), key
            yield from _fields(item, bool(_ID.search(key)))
    elif isinstance(data, list):
        for item in data:
            yield from _fields(item, is_id)
    elif not isinstance(data, bool | None):
        yield is_id, data


def _amounts(fields: Sequence[tuple[bool, Json]]) -> set[Decimal]:
    return {number for is_id, leaf in fields if not is_id for number in _numbers(leaf, _LONE_NUMBER)}


def _numbers(leaf: Json, pattern: re.Pattern[str]) -> list[Decimal]:
    if isinstance(leaf, str):
        return [_decimal(text) for text in pattern.findall(_CURRENCY.sub("$", unicodedata.normalize("NFKC", leaf)))]
    return [] if isinstance(leaf, bool | None) else [Decimal(str(leaf))]


def _decimal(text: str) -> Decimal:
    return Decimal(text.replace(",", ""))


def ungrounded_figures(answer: Json, evidence: Sequence[Evidence]) -> list[str]:
    """A sum of money must be an amount in a result. Another figure may also be part of an id or a date."""
    fields = [field for each in evidence for field in _fields(each.data)]
    amounts = {number.copy_abs() for number in _amounts(fields)}
    known = {
        "money": amounts,
        "percent": amounts | {number * 100 for number in amounts},
        "other": {number.copy_abs() for _, leaf in fields for number in _numbers(leaf, _ANY_NUMBER)},
    }
    return list(dict.fromkeys(text for text, kind in _figures(answer) if _decimal(text).copy_abs() not in known[kind]))


def _figures(answer: Json) -> Iterator[tuple[str, str]]:
    """A single digit with no unit is more often a count or a list's number than a claim."""
    for leaf in leaves(answer):
        if isinstance(leaf, str):
            text = _LIST_MARKER.sub("", unicodedata.normalize("NFKC", leaf))
            text = re.sub(rf" ?(?:{_CURRENCY.pattern}|元|块) ?", "$", f"( {text} )")
            for found in _ANY_NUMBER.finditer(text):
                if any(unicodedata.category(text[at]) == "Sc" for at in (found.start() - 1, found.end())):
                    yield found[0], "money"
                elif text[found.end()] == "%" or len(found[0]) > 1:
                    yield found[0], "percent" if text[found.end()] == "%" else "other"
        elif not isinstance(leaf, bool | None):
            yield str(leaf), "other"
