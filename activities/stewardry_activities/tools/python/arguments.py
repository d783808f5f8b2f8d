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
from stewardry.records.values import Json, JsonObject, NoJsonForm, as_json, as_text, exact_decimal
from stewardry_activities.tools.coercion import Numeral

LEFT_OUT: Any = object()
"""In place of what was given, for a value that is a default."""

_MASK = str(SecretStr("any"))
_PAST_MICROSECONDS = re.compile(r":\d\d[.,]\d{6}0*[1-9]")
_Place = tuple[str | int, ...]


def written(value: object, given: Json, at: _Place) -> Json:
    """Raises `InvalidInput` if parsing lost some of what was `given`, and `NoJsonForm`.

    A value of a type with a parser of its own, such as `ZoneInfo`, is written as it was given.
    """
    try:
        return _by_type(value, given, at)
    except NoJsonForm:
        if given is None or given is LEFT_OUT:
            raise
        return given


def _by_type(value: object, given: Json, at: _Place) -> Json:
    match value:
        case RootModel():
            return written(value.root, given, at)
        case Secret() | SecretStr() | SecretBytes():
            return _secret(value.get_secret_value(), given, at)
        case Iterator() if isinstance(given, list):  # It is validated as the tool reads it.
            return given
        case BaseModel() | Mapping() | list() if isinstance(given, str):  # A `Json[…]`.
            return given
        case BaseModel():
            return _model(value, given, at)
        case Mapping():
            return _mapping(value, given, at)
        case Set():
            return _in_given_order([written(item, _part(given, None), at) for item in value], given)
        case list() | tuple() | deque():
            return [written(item, _part(given, index), (*at, index)) for index, item in enumerate(value)]
    return _dataclass(value, given, at) if dataclasses.is_dataclass(value) else _scalar(value, given, at)


def _part(given: Json, key: str | int | None) -> Json:
    """What was given for a part of a value. None where a validator has changed the shape, so that it is not known."""
    if isinstance(given, dict):
        return given.get(key, LEFT_OUT)
    if isinstance(given, list) and isinstance(key, int) and key < len(given):
        return given[key]
    return LEFT_OUT if given is LEFT_OUT else None


def _secret(value: object, given: Json, at: _Place) -> Json:
    if given is LEFT_OUT:
        raise NoJsonForm(SecretStr)  # It is the tool's own, and must stay out of the journal.
    if given == _MASK:
        raise InvalidInput(f"{key_path(at)} is the mask that is shown in place of a secret, and not the secret")
    return written(value, given, at)


def _model(model: BaseModel, given: Json, at: _Place) -> JsonObject:
    members = {}
    for name, field in type(model).model_fields.items():
        key, value = _key(name, field), getattr(model, name)
        if name in model.model_fields_set:
            part = _part(given, key)
            members[key] = written(value, None if part is LEFT_OUT and given is not LEFT_OUT else part, (*at, key))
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
        made, code = factory(), getattr(factory, "__code__", None)
        literal = code is not None and set(code.co_names + code.co_freevars) <= {"Decimal"}
        if (literal or not made or isinstance(made, list | tuple | Set | Mapping | BaseModel)) and made == factory():
            return made
    return PydanticUndefined


def _dataclass(value: Any, given: Json, at: _Place) -> JsonObject:
    members, stored = {}, {field.name for field in dataclasses.fields(value)}
    for name, field in value.__dataclass_fields__.items():
        key = _key(name, getattr(value, "__pydantic_fields__", {}).get(name))
        if field.init and name in stored:
            if _part(given, key) is LEFT_OUT and getattr(value, name) is field.default:
                continue
            with suppress(NoJsonForm):
                members[key] = written(getattr(value, name), _part(given, key), (*at, key))
        if field.init and key not in members and isinstance(given, dict) and key in given:
            members[key] = given[key]
    return members


def _mapping(value: Mapping[Any, object], given: Json, at: _Place) -> JsonObject:
    keys = [as_text(written(key, None, at)) for key in value]
    if isinstance(given, dict) and len(keys) < len(given) and not all(isinstance(key, str) for key in value):
        raise InvalidInput(f"{key_path(at)} has two keys that mean the same; give each once")
    return {key: written(item, _part(given, key), (*at, key)) for key, item in zip(keys, value.values(), strict=True)}


def _in_given_order(items: Sequence[Json], given: Json) -> list[Json]:
    """A set's own order differs from one worker to the next."""
    places = {as_text(item): place for place, item in enumerate(given if isinstance(given, list) else ())}
    return sorted(items, key=lambda item: (places.get(as_text(item), len(places)), as_text(item)))


def _scalar(value: object, given: Json, at: _Place) -> Json:
    match value:
        case Decimal() if given == str(value):
            return given if isinstance(number := exact_decimal(value), str) else number
        case Decimal() if isinstance(given, Numeral) and Decimal(given.text) == value:
            return exact_decimal(Decimal(given.text))
        case Decimal() if type(given) in (int, float) and Decimal(repr(given)) == value:
            return as_json(value)
        case Decimal():
            return exact_decimal(value)
        case float() if isinstance(given, int) and value != given and value == float(given):
            raise InvalidInput(f"{key_path(at)} has more digits than a float keeps: {given} would become {value:.0f}")
        case date() if isinstance(given, str) and re.fullmatch(r"[-+]?[\d.]+", given):  # It is read as Unix time.
            raise InvalidInput(f"{key_path(at)} should start with a date such as 2030-01-31, not {given}")
        case date() | time() if isinstance(given, str) and _PAST_MICROSECONDS.search(given):
            raise InvalidInput(f"{key_path(at)} keeps six digits after the seconds, and {given} has more")
        case timedelta() if isinstance(given, str) and re.match(r"[-+]?P[^T]*[YM]", given, re.IGNORECASE):
            raise InvalidInput(f"{key_path(at)} has months or years, which have no fixed length; give it in days")
        case str() | bytes() if isinstance(given, str) and given != value and given in _encodings(value):
            return given
        case bytes():
            return value.decode()
    return as_json(value)


def _encodings(value: str | bytes) -> list[str]:
    raw = value.encode() if isinstance(value, str) else value
    return [base64.b64encode(raw).decode(), base64.urlsafe_b64encode(raw).decode(), raw.hex()]
