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
"""A number that is not part of an id, a time, a telephone number or a date in figures."""
_CURRENCY = re.compile("USD|EUR|GBP|CNY|RMB|JPY|CHF|CAD|AUD|HKD|INR")
_LIST_MARKER = re.compile(r"^\s*\d{1,2}[.)、](?!\d)", re.MULTILINE)
_ID = re.compile(r"(^|_)(id|number|no|code|sku|key|ref|reference)s?$|[a-z](Id|ID|Number|Code)s?$")


def sources(version: AgentVersion) -> list[str]:
    """The tools that ground a value where none is named: those whose results no outsider and no model writes."""
    return [name for name, tool in version.tools.items() if not tool.untrusted and not tool.model_written]


def tools_of(named: Sequence[str], known: Collection[str]) -> list[str]:
    """The tool that each named source belongs to.

    A source is a tool, or a field of its results such as `get_order.total`. A tool's own name may have dots.
    """
    return [max((tool for tool in known if f"{name}.".startswith(f"{tool}.")), key=len, default=name) for name in named]


def narrowed(evidence: Sequence[Evidence], named: Collection[str]) -> list[Evidence]:
    """The evidence that comes from the named sources. Where a source is a field, only that field's values are kept."""
    kept = []
    for result in evidence:
        fields = [
            name.removeprefix(f"{result.tool}.").split(".") for name in named if name.startswith(f"{result.tool}.")
        ]
        if result.tool in named:
            kept.append(result)
        elif fields and isinstance(result.data, dict | list):
            # Naming a field says that its value is the tool's own, so it is never taken for an echo of the arguments.
            kept.append(Evidence(tool=result.tool, arguments={}, data=list(leaves(picked(result.data, fields)))))
    return kept


def check(inputs: GateInputs) -> Iterator[Verdict]:
    """Deny a call if a `grounded` argument has a value that none of its sources has returned."""
    for name, named in inputs.tool.grounded.items():
        if name in inputs.vouched or name in inputs.tool.bind:
            continue
        evidence = narrowed(inputs.evidence, named or inputs.sources)
        for value in leaves(inputs.arguments.get(name)):
            if not isinstance(value, bool | None) and not any(_grounds(result, name, value) for result in evidence):
                where = f"a result of {' or '.join(named)}" if named else "any trusted tool's result"
                rule = f"{name} must be grounded, and {cut(as_text(value), 100)} is not in {where}"
                yield deny("grounded", rule, "Look the value up, and use it exactly. What people say is no source.")
                break


def _grounds(evidence: Evidence, name: str, value: str | float) -> bool:
    """Whether one tool result grounds the value of the argument `name`.

    A result that only repeats what the model put into the call grounds nothing, unless it is a record's own id.
    """
    is_number = not isinstance(value, str) or re.fullmatch(r"-?\d+\.\d+", value, re.ASCII)
    fields = list(_fields(evidence.data))
    if (_ID.search(name) or not is_number) and any(is_id and as_text(leaf) == as_text(value) for is_id, leaf in fields):
        return True
    if is_number:
        number = Decimal(str(value))
        return number in _amounts(fields) and number not in _amounts([(False, v) for v in leaves(evidence.arguments)])
    text = as_text(value)
    if any(_folded(text) in _folded(as_text(leaf)) for leaf in leaves(evidence.arguments)):
        return False
    return any(has_word(as_text(leaf), text) for _, leaf in fields)


def has_word(text: str, word: str) -> bool:
    """Whether a text is `word`, or has it as more than a part of an id, a link or a mail address."""
    if word not in text or not word.strip():
        return text == word
    return re.search(rf"(?<![\w@])(?<!\w[-./]){re.escape(word)}(?![\w@]|[-./]\w)", text, re.ASCII) is not None


def lone_numbers(leaf: Json) -> list[Decimal]:
    """The numbers in a value that are not part of an id, a time or a date."""
    return _numbers(leaf, _LONE_NUMBER)


def appears(value: Json, data: Json) -> bool:
    """Whether a value occurs in some data.

    This is looser than the test for an argument, since it is for values that the model notes, which no rule relies on.
    """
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
    """Only the text's letters and digits, in one case, since a tool may tidy what it repeats."""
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
    return {number for is_id, leaf in fields if not is_id for number in lone_numbers(leaf)}


def _numbers(leaf: Json, pattern: re.Pattern[str]) -> list[Decimal]:
    if isinstance(leaf, str):
        return [_decimal(text) for text in pattern.findall(_CURRENCY.sub("$", unicodedata.normalize("NFKC", leaf)))]
    return [] if isinstance(leaf, bool | None) else [Decimal(str(leaf))]


def _decimal(text: str) -> Decimal:
    return Decimal(text.replace(",", ""))


def ungrounded_figures(answer: Json, evidence: Sequence[Evidence]) -> list[str]:
    """The numbers in an answer that no tool result supports.

    A sum of money must be an amount in a result. Another figure may also be part of an id or a date.
    """
    fields = [field for result in evidence for field in _fields(result.data)]
    amounts = {number.copy_abs() for number in _amounts(fields)}
    known = {
        "money": amounts,
        "percent": amounts | {number * 100 for number in amounts},
        "other": {number.copy_abs() for _, leaf in fields for number in _numbers(leaf, _ANY_NUMBER)},
    }
    return list(dict.fromkeys(text for text, kind in _figures(answer) if _decimal(text).copy_abs() not in known[kind]))


def _figures(answer: Json) -> Iterator[tuple[str, str]]:
    """Each number in an answer, with its kind: `money`, `percent` or `other`.

    In text, a single digit with no unit is skipped: it is more often a count or a list's number than a claim.
    """
    for leaf in leaves(answer):
        if isinstance(leaf, str):
            text = _LIST_MARKER.sub("", unicodedata.normalize("NFKC", leaf))
            text = re.sub(rf" ?(?:{_CURRENCY.pattern}|元|块) ?", "$", f"( {text} )")
            for match in _ANY_NUMBER.finditer(text):
                if any(unicodedata.category(text[at]) == "Sc" for at in (match.start() - 1, match.end())):
                    yield match[0], "money"
                elif text[match.end()] == "%" or len(match[0]) > 1:
                    yield match[0], "percent" if text[match.end()] == "%" else "other"
        elif not isinstance(leaf, bool | None):
            yield str(leaf), "other"
