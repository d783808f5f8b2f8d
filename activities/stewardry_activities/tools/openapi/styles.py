"""One value as text, in each of OpenAPI's styles. A value that its style cannot express raises `InvalidInput`."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from urllib.parse import quote, unquote

from stewardry.config.tool_sources import Slashes
from stewardry.errors import InvalidInput
from stewardry.records.values import Json
from stewardry_activities.tools.openapi.numbers import digits

STYLES = {
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "path": ("simple", "label", "matrix"),
    "header": ("simple",),
}
"""The styles that each place allows, with its default first. A form's fields take those of a query."""
_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}


@dataclass(frozen=True, kw_only=True)
class Encoding:
    """How a parameter, or a field of a form, is written."""

    style: str | None = None
    """None if a media type decides instead."""
    explode: bool = False
    allow_reserved: bool = False
    media_type: str | None = None
    """None, with no style, is a form's default: text for a plain value, JSON for an object, a field for each item."""
    slashes: Slashes = "refuse"
    """What becomes of a slash, in a path."""

    @property
    def delimiter(self) -> str:
        """What separates the items of a list that is not exploded, in a query or a form."""
        return _DELIMITERS.get(self.style or "", ",")

    def spreads(self, value: Json) -> bool:
        """Whether the value's keys become names in their own right, as in `?user=u7` for `{"user": "u7"}`."""
        return isinstance(value, dict) and self.explode and self.style not in (None, "deepObject")


def is_json(media_type: str) -> bool:
    """Whether a media type holds one JSON value. `application/x-ndjson`, for one, does not."""
    return re.match(r"\s*[\w.*-]+/([\w.*+-]+\+|x-)?json\s*(;|$)", media_type, re.IGNORECASE) is not None


def as_json(value: Json, *, only_ascii: bool = False) -> str:
    """Write JSON as `json.dumps` does, but with all the digits of a long number."""
    write = partial(as_json, only_ascii=only_ascii)
    if isinstance(value, dict):
        return "{" + ",".join(f"{write(key)}:{write(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(write, value)) + "]"
    return digits(value) or json.dumps(value, ensure_ascii=only_ascii)


def pairs(name: str, value: Json, encoding: Encoding) -> list[tuple[str, str]]:
    """Encode a value as the pairs of a query or a form. Names are left as they are, and values percent-encoded."""

    def escaped(text: str) -> str:
        if not encoding.allow_reserved:
            return quote(text, safe="")
        # Those that would end the value, or that a query may not hold, are encoded all the same.
        return quote(re.sub("%(?![0-9A-Fa-f]{2})", "%25", text), safe=":/?@!$'()*,%")

    if encoding.media_type:
        return [(name, escaped(_content(value, encoding.media_type)))]
    if encoding.style == "deepObject":
        return [(key, escaped(text)) for key, text in _bracketed(name, value)]
    if encoding.style is None:
        items = _not_empty(value) if isinstance(value, list) else [value]
        return [(name, escaped(as_json(item) if isinstance(item, dict | list) else _text(item))) for item in items]
    if not isinstance(value, dict | list):
        return [(name, escaped(_text(value)))]
    if encoding.spreads(value):
        return [(key, escaped(_text(item))) for key, item in _not_empty(value).items()]
    if encoding.explode:
        return [(name, escaped(_text(item))) for item in _not_empty(value)]
    delimiter = encoding.delimiter
    texts = _flat(value, delimiter)
    if encoding.allow_reserved:
        _flat([unquote(text) for text in texts], delimiter)
    return [(name, quote(delimiter, safe=",").join(map(escaped, texts)))]


def header(value: Json, encoding: Encoding) -> str:
    if encoding.media_type:
        text = as_json(value, only_ascii=True) if is_json(encoding.media_type) else _content(value, "text")
    elif isinstance(value, dict) and encoding.explode:
        text = ",".join(f"{key}={item}" for key, item in _members(value, ","))
    else:
        text = ",".join(_flat(value, ","))
    if not re.fullmatch(r"[ -~]*", text) or text != text.strip():
        raise InvalidInput("a header may hold only printable ASCII, on one line and with no space at either end")
    return text


def segment(name: str, value: Json, encoding: Encoding) -> str:
    """What takes the place of `{name}` in a path, percent-encoded."""
    lead = {"label": ".", "matrix": ";"}.get(encoding.style or "", "")
    delimiter = lead if lead and encoding.explode else ","
    named = f"{quote(name, safe='')}=" if encoding.style == "matrix" else ""
    if encoding.slashes != "refuse" and isinstance(value, str) and "/" in value:
        return lead + named + ("/" if encoding.slashes == "keep" else "%2F").join(map(_in_path, _segments(value)))
    if encoding.media_type:
        return _in_path(_content(value, encoding.media_type))
    if isinstance(value, dict) and encoding.explode:
        members = _members(_not_empty(value), delimiter)
        return lead + delimiter.join(f"{_in_path(key)}={_in_path(item)}" for key, item in members)
    texts = [_in_path(text) for text in _flat(_not_empty(value), delimiter)]
    return lead + named + (delimiter + named if encoding.explode else delimiter).join(texts)


def _segments(text: str) -> list[str]:
    segments = text.split("/")
    if any(re.fullmatch(r"\.{0,2}", segment.partition(";")[0].strip()) for segment in segments):
        raise InvalidInput("a path may not start or end with a slash, or hold an empty part, . or ..")
    return segments


def _in_path(text: str) -> str:
    # Many servers decode %2F before they route, so encoding a slash is not enough.
    if not text or re.search(r"[/\\]|%(25)*(2f|5c|2e)", text, re.IGNORECASE):
        raise InvalidInput("a part of a path may not be empty, or hold a slash or an encoded slash or dot")
    return quote(text, safe="")


def _text(value: Json) -> str:
    if value is None:
        raise InvalidInput("null cannot be sent here, since only JSON has a way to write it; give a value, or omit it")
    if isinstance(value, dict | list):
        raise InvalidInput("the API's document gives no way to send a list or an object inside this one")
    if isinstance(value, float):
        return digits(value) or format(Decimal(repr(value)), "f")  # Few servers read 1e-07.
    return value if isinstance(value, str) else as_json(value)


def _content(value: Json, media_type: str) -> str:
    if is_json(media_type):
        return as_json(value)
    if isinstance(value, dict | list):
        raise InvalidInput(f"a list or an object cannot be sent as {media_type}")
    return _text(value)


def _not_empty(value: Json) -> Json:
    if value in ([], {}):
        raise InvalidInput(
            f"{as_json(value)} cannot be sent here, since the API would get nothing at all; give a value, or omit it"
        )
    return value


def _flat(value: Json, delimiter: str) -> list[str]:
    """The texts to join: a plain value's one, a list's items, or an object's keys and values in turn."""
    if not isinstance(value, dict | list):
        return [_text(value)]
    items = value if isinstance(value, list) else [part for member in value.items() for part in member]
    texts = [_text(item) for item in items]
    # Most servers decode before they split, so encoding the delimiter is not enough.
    if any(not text or delimiter in text for text in texts):
        raise InvalidInput(f"an item may not be empty or hold {delimiter!r}, which is what separates the items")
    return texts


def _members(value: dict[str, Json], delimiter: str) -> Iterator[tuple[str, str]]:
    _flat(list(value), "=")
    texts = _flat(value, delimiter)
    return zip(texts[::2], texts[1::2], strict=True)


def _bracketed(name: str, value: Json) -> Iterator[tuple[str, str]]:
    """Yield the pairs of the style `deepObject`.

    OpenAPI defines it only for a flat object. The rest follows Stripe: `a[0][b]=1` for nesting, and `a=` for an empty
    list.
    """
    if isinstance(value, dict):
        # An empty object is not sent as `a=`, which would erase all the keys of Stripe's `metadata`.
        for key, item in _not_empty(value).items():
            if not key or "[" in key or "]" in key:
                raise InvalidInput("a key may not be empty or hold a square bracket")
            yield from _bracketed(f"{name}[{key}]", item)
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from _bracketed(f"{name}[{index}]", item)
    else:
        yield name, "" if value == [] else _text(value)
