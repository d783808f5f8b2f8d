"""The small values that every record is made of: JSON, durations and digests."""

import base64
import hashlib
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, NoReturn, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, WithJsonSchema
from pydantic_core import PydanticSerializationError, to_jsonable_python

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]

MAX_DEPTH = 64
"""How deeply a JSON value may nest."""


class Record(BaseModel):
    """A value that crosses a boundary. It ignores fields it does not know, so two releases can run side by side."""

    model_config = ConfigDict(frozen=True)


_UNITS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_DURATION = r"^(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d)$"
_LONGEST = timedelta(days=3650)


def read_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    found = re.match(_DURATION, value.strip()) if isinstance(value, str) else None
    if not found:
        raise ValueError(f"should be a duration with a unit, such as 500ms, 10s, 30m, 12h or 3d, not {value!r}")
    milliseconds = round(float(found[1]) * _UNITS[found[2]])
    if not 0 < milliseconds <= _LONGEST.total_seconds() * 1000:
        raise ValueError(f"should be between 1ms and {_LONGEST.days}d, not {value}")
    return timedelta(milliseconds=milliseconds)


def format_duration(duration: timedelta) -> str:
    """A duration as an agent file writes it, in the largest unit that is exact."""
    milliseconds = round(duration.total_seconds() * 1000)
    return next(f"{milliseconds // size}{unit}" for unit, size in _UNITS.items() if milliseconds % size == 0)


Duration = Annotated[
    timedelta,
    BeforeValidator(read_duration),
    PlainSerializer(format_duration, when_used="json"),
    WithJsonSchema({"type": "string", "pattern": rf"{_DURATION}|\$\{{", "examples": ["10s", "30m", "3d"]}),
]


def is_none(value: object) -> bool:
    """For `exclude_if`, so that a new field changes neither a digest nor a history until it is used."""
    return value is None


def is_falsy(value: object) -> bool:
    """As `is_none`, for a field whose default is false or empty."""
    return not value


Traceback = Annotated[str | None, Field(exclude_if=is_none)]
"""That of a Python tool's exception."""


def digest(*parts: Json, length: int = 16) -> str:
    """A stable name for some JSON values. The order of an object's keys does not change it."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"), default=to_jsonable_python)
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def as_text(value: Json) -> str:
    """A string as it is; anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def read_json(text: str | bytes) -> Json:
    """As `json.loads`, but a number that a float would round comes as a string, with all its digits."""
    return json.loads(text, parse_float=lambda number: float(number) if fits_float(number) else number)


def fits_float(text: str) -> bool:
    """Whether a number is still the same number once it has been read as a float and written again."""
    try:
        return (again := repr(float(text))) == text or Decimal(again) == Decimal(text)
    except ArithmeticError:
        return False


def exact_decimal(value: Decimal) -> int | float | str:
    """A `Decimal` as an argument: a number if that keeps every digit, trailing zeros too, and otherwise a string."""
    number = _exact_number(value)
    if not isinstance(number, str) and Decimal(repr(number)).as_tuple() == value.as_tuple():
        return number
    exponent = value.as_tuple().exponent
    return f"{value:f}" if isinstance(exponent, int) and -100 < exponent <= 0 else str(value)


CUT_MARK = "… [cut: "


def cut(text: str, limit: int) -> str:
    """The text, or its first `limit` characters and a marker that says how much is missing."""
    return text if len(text) <= limit else f"{text[:limit]}{CUT_MARK}{len(text) - limit:,} more characters]"


_UNSEEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def visible(text: str) -> str:
    """The text, with an escape for each character that would move or reorder what is shown, or that XML cannot hold."""
    return _UNSEEN.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def leaves(value: Json) -> Iterator[Json]:
    """Each string, number, switch and null in a value. Keys are left out."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def picked(data: Json, paths: Sequence[Sequence[str]]) -> Json:
    """Keep only the fields at these paths. A path passes through a list to each of its items.

    Text or a number where a path expects an object becomes null, since it may hold anything.
    """
    if not all(paths):
        return data
    if isinstance(data, list):
        return [picked(item, paths) for item in data]
    if not isinstance(data, dict):
        return None
    below = {name: [path[1:] for path in paths if path[0] == name] for name in data}
    return {name: picked(data[name], rest) for name, rest in below.items() if rest}


def in_strings(value: Json, change: Callable[[str], str]) -> Json:
    """Apply `change` to each string of a clean value, keys too.

    A whole number of six digits or more becomes a string if its digits would change.
    """
    match value:
        case dict():
            return {change(key): in_strings(item, change) for key, item in value.items()}
        case list():
            return [in_strings(item, change) for item in value]
        case str():
            return change(value)
        case int() if value > 99_999 and (changed := change(str(value))) != str(value):
            return changed
    return value


class NoJsonForm(ValueError):
    def __init__(self, kind: type) -> None:
        super().__init__(f"holds a value of the type {kind.__qualname__}, which has no JSON form")


def as_json(value: object) -> Json:
    """As `clean`, but raises `NoJsonForm` where `clean` would keep only a description of a value."""

    def refuse(unknown: object) -> NoReturn:
        raise NoJsonForm(type(unknown))

    return clean(value, convert=refuse)


UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


Binary = Callable[[object], Json]


def clean(
    value: object, depth: int = 0, convert: Callable[[Any], object] | None = None, binary: Binary | None = None
) -> Json:
    """Any Python value as JSON that Postgres, Temporal and every provider accept.

    NUL and lone surrogates become U+FFFD, bytes become base64, and a number that JSON cannot hold exactly becomes a
    string. Key order is kept. Raises `ValueError` past `MAX_DEPTH`, which also stops a value that contains itself.
    An iterator, or a value of a type that Pydantic does not know, goes through `convert` if that is given.
    `binary` is offered bytes and dataclasses first, and returns their JSON or else None.
    """
    if depth > MAX_DEPTH:
        raise ValueError(f"is nested more than {MAX_DEPTH} levels deep")
    if binary and (isinstance(value, bytes | bytearray) or is_dataclass(value)) and (own := binary(value)) is not None:
        return own
    match value:
        case None | bool():
            return value
        case str():
            return UNSTORABLE.sub("\ufffd", str.__str__(value))
        case int():
            return int(value)
        case float():
            return float(value) if math.isfinite(value) else str(value)
        case Decimal():
            return _exact_number(value)
        case bytes() | bytearray():
            return base64.b64encode(value).decode()
        case Mapping():
            keys = [as_text(clean(key, depth + 1, convert)) for key in value]
            if convert and len(set(keys)) < len(keys):
                raise ValueError('has two keys that JSON would write alike, such as 1 and "1"')
            return {
                key: clean(item, depth + 1, convert, binary) for key, item in zip(keys, value.values(), strict=True)
            }
        case list() | tuple() | Set():
            return [clean(item, depth + 1, convert, binary) for item in value]
        case BaseModel():
            return _clean_model(value, depth + 1, convert, binary)
        case Iterator() if convert:
            return clean(convert(value), depth + 1, convert, binary)
    fallback = convert and (lambda unknown: clean(convert(unknown), depth + 1, convert, binary))
    known = to_jsonable_python(value, serialize_unknown=True, fallback=fallback, bytes_mode="base64")
    return clean(known, depth + 1)


def _clean_model(model: BaseModel, depth: int, convert: Callable[[Any], object] | None, binary: Binary | None) -> Json:
    """Clean a Pydantic model, from its Python dump where possible.

    Its JSON dump turns every `Decimal` into a string, so that dump supplies only the values that have no other JSON
    form.
    """

    def either(value: Any, dumped: Json) -> Json:
        if isinstance(value, dict) and isinstance(dumped, dict) and value.keys() == dumped.keys():
            return {key: either(item, dumped[key]) for key, item in value.items()}
        if isinstance(value, list) and isinstance(dumped, list) and len(value) == len(dumped):
            return list(map(either, value, dumped))
        with suppress(NoJsonForm):
            return clean(value, depth, convert, binary)
        return dumped

    fields = model.model_dump(by_alias=True)
    try:
        return clean(fields, depth, convert, binary)
    except NoJsonForm:
        with suppress(PydanticSerializationError):
            return clean(either(fields, model.model_dump(mode="json", by_alias=True)), depth)
        raise


def _exact_number(value: Decimal) -> int | float | str:
    if not value.is_finite() or Decimal(repr(float(value))) != value:
        return str(value)
    return int(value) if value == value.to_integral_value() else float(value)
