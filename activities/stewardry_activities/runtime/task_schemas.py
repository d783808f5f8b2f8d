"""An agent's `input` and `output`: JSON Schemas, and for an agent in Python perhaps Pydantic classes too."""

import re
from collections.abc import Iterator

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from stewardry.config.agent import AgentSettings
from stewardry.config.validation import problems, suggest
from stewardry.errors import InvalidInput
from stewardry.records import schemas
from stewardry.records.values import Json, JsonObject

_INPUT_FIELD = re.compile(r""" "[^"]*" | '[^']*' | (?<![\w.]) input \. (\w+) \b (?!\() """, re.VERBOSE)
"""It passes over text in quotes, and calls of methods."""


def mistakes(settings: AgentSettings) -> Iterator[str]:
    for key, schema in (("input", settings.input), ("output", settings.output)):
        if schema is not None and (fault := schemas.fault(schema)):
            yield f"{key} is not a JSON Schema: {fault}"
            return
    yield from _unknown_fields(settings)
    starters = [f"triggers.{name}" for name, trigger in settings.triggers.items() if trigger.goal]
    for starter in [*starters, *["requesters"] * settings.requesters]:
        try:
            schemas.validate(settings.input or {}, {})
        except InvalidInput as error:
            yield f"{starter} would start tasks with no input, and then {error}"


def _unknown_fields(settings: AgentSettings) -> Iterator[str]:
    """Name each field of `input` that the policy reads and the schema does not have."""
    policy, schema = settings.policy, settings.input or {}
    if "properties" not in schema or schema.get("additionalProperties", False) is not False:
        return
    expressions = [rule.when for rule in policy.rules] + [phase.when for phase in policy.phases.values()]
    for terms in policy.tools.values():
        expressions += (terms.bind or {}).values()
        expressions += [terms.precheck.holds, *(terms.precheck.arguments or {}).values()] if terms.precheck else []
    for name in dict.fromkeys(_INPUT_FIELD.findall(" ".join(filter(None, expressions)))):
        if name and name not in schema["properties"]:
            remedy = suggest(name, schema["properties"]) or "add it there"
            yield f"policy reads input.{name}, which input does not have; {remedy}"


def validate(schema: JsonObject, value: Json, model: type[BaseModel] | None) -> None:
    """Raise `InvalidInput` unless a value fits a schema, and the class that gave that schema, if one did."""
    schemas.validate(schema, value)
    try:
        if model:
            model.model_validate_json(to_json(value))
    except ValidationError as error:
        raise InvalidInput("; ".join(problems(error))) from None
    except Exception as error:  # A validator is the application's own code.
        raise InvalidInput(f"its validation raised {type(error).__name__}: {error}") from error
