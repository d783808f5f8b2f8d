"""The kinds of field that the parts of an agent file have in common."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from stewardry.config.validation import ConfigModel

Name = Annotated[str, StringConstraints(min_length=1, max_length=200)]


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


Count = Annotated[int, Field(gt=0, le=1_000_000_000), BeforeValidator(_not_a_switch)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_not_a_switch)]


def _field_path(path: str) -> str:
    if not re.fullmatch(r"[^.\[\]*]+(\.[^.\[\]*]+)*", path) or path.startswith("$."):
        raise ValueError(f"should be field names joined by dots, such as items.price, not {path!r}")
    return path


FieldPath = Annotated[Name, AfterValidator(_field_path)]


def _variable_name(name: str) -> str:
    if name.startswith("${credential:"):
        raise ValueError("names an environment variable; for a model, write the credential as api_key")
    if not name.isidentifier():
        raise ValueError("should be the bare name of an environment variable, such as GROQ_API_KEY")
    return name


VariableName = Annotated[str, AfterValidator(_variable_name)]


def short_for(key: str, long: type[ConfigModel], short: Any) -> BeforeValidator:
    """Lets a string stand for a mapping that has only `key`."""
    return BeforeValidator(lambda data: {key: data} if isinstance(data, str) else data, short | long)


def one_or_many(item: Any) -> BeforeValidator:
    """Lets one item stand for a list of it."""
    return BeforeValidator(lambda data: data if isinstance(data, list | tuple) else [data], list[item] | item)


Names = Annotated[list[Name], one_or_many(Name)]


def _sealed(data: object) -> bool | list[str]:
    if isinstance(data, bool):
        return data
    paths = [data] if isinstance(data, str) else data
    if not (isinstance(paths, list | tuple) and paths and all(isinstance(path, str) for path in paths)):
        raise ValueError(f"should be true, or a list of fields such as [subject, mails.body], not {data!r:.100}")
    if joined := [path for path in paths if "," in path]:
        raise ValueError(f"has {joined[0]!r} as one field; write a list, as in [{joined[0]}]")
    return list(map(_field_path, paths))


SealedPaths = Annotated[bool | list[str], BeforeValidator(_sealed, bool | str | list[str])]

Expression = Annotated[
    str,
    StringConstraints(min_length=1, max_length=5000),
    # YAML reads `when: true` as a switch, and `amount: 0` as a number. Both are also CEL.
    BeforeValidator(lambda data: str(data).lower() if isinstance(data, int | float) else data, str | bool | float),
]
"""In CEL."""
