"""One line for an old message, made with no model call. It keeps what later calls are made of: ids and amounts."""

import re
from collections.abc import Collection, Iterator

from stewardry.records.values import Json, as_text

LENGTH = 400
"""Bytes."""
_ESSENTIAL, _LAST = 2, 6
"""Ranks."""
_OPENING = 100
_WHOLE = 40
"""A string up to this long is a value. A longer one is text, from which values are picked."""
_TOKEN = re.compile(r"\[[a-z_]{1,12}_[0-9a-f]{10}\]|[\w$€£¥#](?:[\w@+/.:,-]{0,100}[\w%])?", re.ASCII)
_CODE = re.compile(r"(?=.*[\d@])\S+|[A-Z]{5,8}")
_CUT_MARK = re.compile(r"… \[cut: [\d,]+ more characters\]$")
_AMOUNT = re.compile(r"[-$€£¥]?\d[\d,]{0,8}(\.\d+)?", re.ASCII)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?:\d\d.*")
_MONEY = re.compile("amount|balance|cost|due|fee|paid|price|total", re.IGNORECASE)


def of_data(data: Json) -> str:
    """Values under the names of their fields, as in `id: 7; price: 48.5, 31.5`."""
    opening = f"{_start(data)}… " if isinstance(data, str) else f"{len(data)} items. " if isinstance(data, list) else ""
    return (opening + _listed(data, LENGTH - len(opening.encode()), _LAST, _TOKEN.findall(opening))).strip()


def essentials(data: Json) -> str:
    """Return only the ids, amounts and dates in some data."""
    return _listed(data, LENGTH * 3 // 4, _ESSENTIAL, ())


def _listed(data: Json, room: int, worst: int, in_opening: Collection[str]) -> str:
    found: dict[tuple[str, str], int] = {}
    for field, value, rank in _values(data, "", 0):
        found.setdefault((field, value), rank)
    kept, named, ids = set(), {""}, set(in_opening if isinstance(data, str) else ())
    for (field, value), rank in sorted(found.items(), key=lambda entry: entry[1]):
        size = len((value if field in named else f"{field}: {value}").encode()) + 2
        if rank <= worst and value not in ids and size <= room:
            room -= size
            kept.add((field, value))
            named.add(field)
            ids |= {value} if rank == 0 else set()  # An id is the same thing under any name, and an amount is not.
    fields: dict[str, list[str]] = {}
    for field, value in (entry for entry in found if entry in kept):
        fields.setdefault(field, []).append(value)
    return "; ".join(f"{field}: {', '.join(values)}".removeprefix(": ") for field, values in fields.items())


def _start(text: str) -> str:
    words = " ".join(text[: _OPENING * 2].split())
    return re.sub(r"[!-~]+$", "", words[:_OPENING]).rstrip() or words[:_OPENING]  # Half an id is worse than none.


def _values(data: Json, field: str, depth: int) -> Iterator[tuple[str, str, int]]:
    """Yield each value with its field and a rank, the lowest being the last to go."""
    if isinstance(data, dict):
        for key, item in data.items():
            is_value = 5 < len(key) <= _WHOLE and _rank(key, "", depth) == 0
            yield from [(field, key, 0)] if is_value else ()
            yield from _values(item, field if is_value or _MONEY.search(field) else key[:_WHOLE], depth + 1)
    elif isinstance(data, list):
        for item in data:
            yield from _values(item, field, depth + 1)
    elif data not in (None, ""):
        text = _CUT_MARK.sub("", as_text(data))
        for value in [" ".join(text.split())] if len(text) <= _WHOLE else _codes(text):
            yield field, value, _rank(value, field, depth)


def _codes(text: str) -> Iterator[str]:
    """Yield the ids, amounts and other codes in a text.

    Plain words are most of a text, and are dropped first since that is much quicker than matching them.
    """
    unusual = " ".join([word for word in text.split() if not (word.islower() and word.isalpha())])
    return filter(_CODE.fullmatch, _TOKEN.findall(unusual))


def _rank(value: str, field: str, depth: int) -> int:
    if _AMOUNT.fullmatch(value):
        return 1 if depth <= 1 or _MONEY.search(field) or field.lower().endswith("id") else 4
    if _MOMENT.fullmatch(value):
        return _ESSENTIAL if len(value) == len("2030-01-31") else _LAST
    if _CODE.fullmatch(value):
        return 0
    if field.lower().endswith("currency") or (depth <= 1 and field.lower() in ("status", "state")):
        return _ESSENTIAL
    return 3 if depth <= 1 else 5
