"""Checking what people write, and saying in plain words what is wrong with it."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from stewardry.errors import InvalidInput
from stewardry.records.values import Record, as_json, cut, read_duration

Model = TypeVar("Model", bound=BaseModel)

BY_HAND = object()
"""The validation context for what a person has written."""


class ConfigModel(Record):
    """A record that a person writes. An unknown key is a mistake `BY_HAND`, and in storage a newer release's field."""

    model_config = ConfigDict(json_schema_extra={"additionalProperties": False}, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any, info: ValidationInfo) -> Any:
        for key in data if isinstance(data, dict) and info.context is BY_HAND else ():
            if key not in cls.model_fields:
                remedy = suggest(str(key), cls.model_fields) or f"the keys here are {', '.join(cls.model_fields)}"
                context = {"key": cut(str(key), 80), "remedy": remedy}
                raise PydanticCustomError("unknown_key", "is not a known key; {remedy}", context)
        return data


def suggest(name: str, known: Iterable[str], *, most: int = 1) -> str | None:
    """`did you mean …?`, if any known name is near."""
    names = list(known)
    related = [other for other in names if len(name) > 3 and (other.startswith(name) or name.endswith(f".{other}"))]
    near = get_close_matches(name[:200], names, n=most) or related[:most]
    return f"did you mean {' or '.join(near)}?" if near else None


def key_path(location: Sequence[str | int]) -> str:
    """A place in a document, such as `tools[0].mcp.url`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).removeprefix(".")


def problems(error: ValidationError) -> list[str]:
    """One sentence per problem, each starting with its key."""
    return list(dict.fromkeys(" ".join(_complaint(detail)).strip() for detail in error.errors(include_url=False)))


def _complaint(detail: ErrorDetails) -> tuple[str, str]:
    """A key, and what is wrong with it."""
    location = list(detail["loc"])
    value = cut(repr(detail["input"]), 60)
    match detail["type"]:
        case "unknown_key":
            location.append(detail["ctx"]["key"])
            complaint = detail["msg"]
        case "missing" | "missing_keyword_only_argument":
            complaint = "is required"
        case "extra_forbidden" | "unexpected_keyword_argument":
            complaint = "is not a known key"
        case "value_error" | "assertion_error":
            complaint = str(detail["ctx"]["error"])
        case "model_type" | "dict_type":
            complaint = f"should be a mapping of keys to values, not {value}"
        case _:
            complaint = f"{detail['msg'].removeprefix('Input ').removeprefix('String ')}, not {value}"
    return key_path(location), complaint


def read(model: type[Model], data: object, what: str) -> Model:
    """Validate `data` as a `model`. Raises `InvalidInput`, whose message calls the data `what`."""
    try:
        return model.model_validate(as_json(data), context=BY_HAND)
    except ValidationError as error:
        complaint, fields = "; ".join(problems(error)), dict(map(_complaint, error.errors(include_url=False)))
    except ValueError as error:
        complaint, fields = f"it {error}", {"": f"it {error}"}
    shape = ", ".join(name if field.is_required() else f"{name}?" for name, field in model.model_fields.items())
    raise InvalidInput(f"{what} is not valid: {complaint}. Expected an object with {shape}.", fields=fields)


def read_period(since: str | timedelta, what: str = "since") -> timedelta:
    try:
        return read_duration(since)
    except ValueError as error:
        raise InvalidInput(f"{what} {error}") from None
