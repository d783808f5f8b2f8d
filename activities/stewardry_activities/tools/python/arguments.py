"""Writing an argument that Pydantic has parsed as the JSON that parses to it again.

That JSON is what policy and approvers see, and what is parsed for the run. `model_dump` cannot give it: it masks
secrets, adds fields that were left out, and applies serializers and aliases that are meant for output.
"""

import base64
import dataclasses
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from pydantic import AliasChoices, BaseModel, RootModel, Secret, SecretBytes, SecretStr
from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined

from stewardry.config.validation import key_path
from stewardry.errors import InvalidInput
from stewardry.records.coercion import Numeral
from stewardry.records.values import Json, JsonObject, NoJsonForm, as_json, as_text, exact_decimal

LEFT_OUT: Any = object()
"""Stands for the raw JSON of a value that the call left out, and that is therefore a default."""

_MASK = str(SecretStr("any"))
_PAST_MICROSECONDS = re.compile(r":\d\d[.,]\d{6}0*[1-9]")
_Place = tuple[str | int, ...]


def written(value: object, raw: Json, at: _Place) -> Json:
    """Return the JSON that parses to `value`. `raw` is the JSON that it was parsed from, and `at` is its path.

    A value of a type with a parser of its own, such as `ZoneInfo`, is written as `raw`. Raises `InvalidInput` if
    parsing lost some of `raw`, and `NoJsonForm` if the value cannot be written.
    """
    try:
        return _by_type(value, raw, at)
    except NoJsonForm:
        if raw is None or raw is LEFT_OUT:
            raise
        return raw


def _by_type(value: object, raw: Json, at: _Place) -> Json:
    match value:
        case RootModel():
            return written(value.root, raw, at)
        case Secret() | SecretStr() | SecretBytes():
            return _secret(value.get_secret_value(), raw, at)
        case Iterator() if isinstance(raw, list):  # It is validated as the tool reads it.
            return raw
        case BaseModel() | Mapping() | list() if isinstance(raw, str):  # A `Json[…]`.
            return raw
        case BaseModel():
            return _model(value, raw, at)
        case Mapping():
            return _mapping(value, raw, at)
        case Set():
            return _in_given_order([written(item, _raw_part(raw, None), at) for item in value], raw)
        case list() | tuple() | deque():
            return [written(item, _raw_part(raw, index), (*at, index)) for index, item in enumerate(value)]
    return _dataclass(value, raw, at) if dataclasses.is_dataclass(value) else _scalar(value, raw, at)


def _raw_part(raw: Json, key: str | int | None) -> Json:
    """Return the raw JSON for one part of a value. None if a validator has changed the shape, so it is not known."""
    if isinstance(raw, dict):
        return raw.get(key, LEFT_OUT)
    if isinstance(raw, list) and isinstance(key, int) and key < len(raw):
        return raw[key]
    return LEFT_OUT if raw is LEFT_OUT else None


def _secret(value: object, raw: Json, at: _Place) -> Json:
    if raw is LEFT_OUT:
        raise NoJsonForm(SecretStr)  # It is the tool's own, and must stay out of the journal.
    if raw == _MASK:
        raise InvalidInput(f"{key_path(at)} is the mask that is shown in place of a secret, and not the secret")
    return written(value, raw, at)


def _model(model: BaseModel, raw: Json, at: _Place) -> JsonObject:
    members = {}
    for name, field in type(model).model_fields.items():
        key, value = _key(name, field), getattr(model, name)
        if name in model.model_fields_set:
            part = _raw_part(raw, key)
            members[key] = written(value, None if part is LEFT_OUT and raw is not LEFT_OUT else part, (*at, key))
        elif not field.exclude and not _is_declared_default(value, field):
            with suppress(NoJsonForm):  # Made once, so that the run has the id or the time that the approver saw.
                members[key] = written(value, LEFT_OUT, (*at, key))
    if model.model_config.get("extra") in (None, "ignore"):  # Rules may read these, and parsing ignores them.
        for name, computed in type(model).model_computed_fields.items():
            with suppress(NoJsonForm):
                members[computed.alias or name] = written(getattr(model, name), None, at)
    return members | _mapping(model.model_extra or {}, None, at)


def _key(name: str, field: FieldInfo | None) -> str:
    """The name that the schema gives a field."""
    alias = field and field.validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return next((choice for choice in choices if isinstance(choice, str)), name)


def _is_declared_default(value: object, field: FieldInfo) -> bool:
    declared = constant_of(field.default_factory) if field.default_factory else field.default
    with suppress(NoJsonForm):
        return value is declared or (declared is not PydanticUndefined and as_json(value) == as_json(declared))
    return True


@lru_cache(maxsize=4096)
def constant_of(factory: Callable[..., object]) -> object:
    """What a factory such as `list` makes every time, or `PydanticUndefined` for one such as `uuid4` or `today`."""
    with suppress(Exception):  # It is the tool's own code, and may need the other fields.
        value, code = factory(), getattr(factory, "__code__", None)
        literal = code is not None and set(code.co_names + code.co_freevars) <= {"Decimal"}
        if (literal or not value or isinstance(value, list | tuple | Set | Mapping | BaseModel)) and value == factory():
            return value
    return PydanticUndefined


def _dataclass(value: Any, raw: Json, at: _Place) -> JsonObject:
    members, stored = {}, {field.name for field in dataclasses.fields(value)}
    for name, field in value.__dataclass_fields__.items():
        key = _key(name, getattr(value, "__pydantic_fields__", {}).get(name))
        if field.init and name in stored:
            if _raw_part(raw, key) is LEFT_OUT and getattr(value, name) is field.default:
                continue
            with suppress(NoJsonForm):
                members[key] = written(getattr(value, name), _raw_part(raw, key), (*at, key))
        if field.init and key not in members and isinstance(raw, dict) and key in raw:
            members[key] = raw[key]
    return members


def _mapping(value: Mapping[Any, object], raw: Json, at: _Place) -> JsonObject:
    keys = [as_text(written(key, None, at)) for key in value]
    if isinstance(raw, dict) and len(keys) < len(raw) and not all(isinstance(key, str) for key in value):
        raise InvalidInput(f"{key_path(at)} has two keys that mean the same; give each once")
    return {key: written(item, _raw_part(raw, key), (*at, key)) for key, item in zip(keys, value.values(), strict=True)}


def _in_given_order(items: Sequence[Json], raw: Json) -> list[Json]:
    """Sort a set's items as the call listed them. A set's own order differs from one worker to the next."""
    positions = {as_text(item): position for position, item in enumerate(raw if isinstance(raw, list) else ())}
    return sorted(items, key=lambda item: (positions.get(as_text(item), len(positions)), as_text(item)))


def _scalar(value: object, raw: Json, at: _Place) -> Json:
    match value:
        case Decimal() if raw == str(value):
            return raw if isinstance(number := exact_decimal(value), str) else number
        case Decimal() if isinstance(raw, Numeral) and Decimal(raw.text) == value:
            return exact_decimal(Decimal(raw.text))
        case Decimal() if type(raw) in (int, float) and Decimal(repr(raw)) == value:
            return as_json(value)
        case Decimal():
            return exact_decimal(value)
        case float() if isinstance(raw, int) and value != raw and value == float(raw):
            raise InvalidInput(f"{key_path(at)} has more digits than a float keeps: {raw} would become {value:.0f}")
        case date() if isinstance(raw, str) and re.fullmatch(r"[-+]?[\d.]+", raw):  # It is read as Unix time.
            raise InvalidInput(f"{key_path(at)} should start with a date such as 2030-01-31, not {raw}")
        case date() | time() if isinstance(raw, str) and _PAST_MICROSECONDS.search(raw):
            raise InvalidInput(f"{key_path(at)} keeps six digits after the seconds, and {raw} has more")
        case timedelta() if isinstance(raw, str) and re.match(r"[-+]?P[^T]*[YM]", raw, re.IGNORECASE):
            raise InvalidInput(f"{key_path(at)} has months or years, which have no fixed length; give it in days")
        case str() | bytes() if isinstance(raw, str) and raw != value and raw in _encodings(value):
            return raw
        case bytes():
            return value.decode()
    return as_json(value)


def _encodings(value: str | bytes) -> list[str]:
    raw = value.encode() if isinstance(value, str) else value
    return [base64.b64encode(raw).decode(), base64.urlsafe_b64encode(raw).decode(), raw.hex()]
