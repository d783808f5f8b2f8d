"""An agent's `input` and `output`: JSON Schemas, and for an agent in Python perhaps Pydantic classes too."""

from collections.abc import Iterator
from typing import Literal

from pydantic import ValidationError
from pydantic_core import to_json

from stewardry.agent import Agent
from stewardry.config.agent import AgentSettings
from stewardry.config.validation import problems
from stewardry.errors import InvalidInput
from stewardry.records import schemas
from stewardry.records.values import Json
from stewardry.records.versions import AgentVersion


def mistakes(settings: AgentSettings) -> Iterator[str]:
    for key, schema in (("input", settings.input), ("output", settings.output)):
        if schema is not None and (fault := schemas.fault(schema)):
            yield f"{key} is not a JSON Schema: {fault}"
            return
    starters = [f"triggers.{name}" for name, trigger in settings.triggers.items() if trigger.goal]
    for starter in [*starters, *["requesters"] * settings.requesters]:
        try:
            schemas.validate(settings.input or {}, {})
        except InvalidInput as error:
            yield f"{starter} would start tasks with no input, and then {error}"


def validate(key: Literal["input", "output"], value: Json, version: AgentVersion, agent: Agent) -> None:
    """Raise `InvalidInput` unless a value fits the version's schema, and any class that still has that schema."""
    if (schema := getattr(version, key)) is None:
        return
    schemas.validate(schema, value)
    if key in agent.classes and getattr(agent.settings, key) == schema:
        try:
            agent.classes[key].model_validate_json(to_json(value))
        except ValidationError as error:
            raise InvalidInput("; ".join(problems(error))) from None
        except Exception as error:  # A validator is the application's own code.
            raise InvalidInput(f"its validation raised {type(error).__name__}: {error}") from error
