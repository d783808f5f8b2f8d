"""A Python tool's signature: the schema that it gives, and the arguments that it takes."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import (
    ConfigDict,
    PydanticInvalidForJsonSchema,
    PydanticSchemaGenerationError,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
)
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, NoDefault
from pydantic_core import PydanticUndefined, core_schema, to_json

from stewardry.config.validation import problems
from stewardry.errors import InvalidInput
from stewardry.records.values import JsonObject
from stewardry_activities.tools.python.arguments import LEFT_OUT, constant_of, written

_CONFIG = ConfigDict(allow_inf_nan=False, validate_by_name=True)


class _Schema(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def tuple_schema(self, schema: core_schema.TupleSchema) -> JsonSchemaValue:
        """Give a tuple `items` too, since providers refuse an array without. `maxItems` still limits its length."""
        described = super().tuple_schema(schema)
        places = described.get("prefixItems", [])
        kinds = [kind for index, kind in enumerate(places) if kind not in places[:index]]
        return {"items": {"anyOf": kinds} if kinds[1:] else next(iter(kinds), {})} | described

    def get_default_value(self, schema: core_schema.WithDefaultSchema) -> Any:
        """Return a field's default, also from a factory that always makes the same value.

        Policy and approvers learn defaults from the schema.
        """
        constant = constant_of(schema["default_factory"]) if "default_factory" in schema else PydanticUndefined
        return schema.get("default", NoDefault) if constant is PydanticUndefined else constant


class Signature:
    def __init__(self, taken: Sequence[inspect.Parameter], descriptions: Mapping[str, str]) -> None:
        """`taken` are the model's parameters. Raises `TypeError` for one that JSON cannot fill."""

        def collect(**arguments: Any) -> dict[str, Any]:
            return {parameter.name: arguments[parameter.name] for parameter in taken}

        collect.__signature__ = inspect.Signature(taken)  # type: ignore[attr-defined]
        collect.__annotations__ = {parameter.name: parameter.annotation for parameter in taken}
        try:
            self._arguments: TypeAdapter[dict[str, Any]] = TypeAdapter(collect, config=_CONFIG)  # type: ignore[arg-type]
            self.schema = self._arguments.json_schema(schema_generator=_Schema)
        except PydanticUserError:
            _ensure_each_has_a_schema(taken)
            raise
        self._parameters = {_key(p): p.name for p in taken}
        """The parameters' Python names, by their names in the schema."""
        self._text_defaults = {p.name: p.default for p in taken if isinstance(p.default, str)}
        """The defaults that are strings. Each may be a sentinel, which the function tests for with `is`."""
        for key, name in self._parameters.items():
            if descriptions.get(name):
                self.schema["properties"][key].setdefault("description", descriptions[name])

    def parse(self, arguments: JsonObject) -> dict[str, Any]:
        """Parse a call's arguments into the function's keyword arguments. Raises `InvalidInput`."""
        try:
            parsed = self._arguments.validate_json(to_json(arguments))
        except ValidationError as error:
            raise InvalidInput("; ".join(problems(error))) from None
        return parsed | {name: text for name, text in self._text_defaults.items() if _same(parsed[name], text)}

    def final_arguments(self, arguments: JsonObject) -> JsonObject:
        """Validate the arguments, and add the function's own defaults, which it cannot tell from given values."""
        parsed = self.parse(arguments)
        final = self._written(parsed, arguments)
        # They are parsed again when the call runs. A validator that changed them again would run what nobody saw.
        if changed := self._changed_by_parsing(final):
            raise InvalidInput(f"the tool's validators change {changed} each time that they are applied")
        for key in (key for key in self._parameters if key not in arguments):
            # A default such as a sentinel, a secret, or None for an int, is left to the function.
            with suppress(Exception):
                default = parsed[name := self._parameters[key]]
                filled = final | {key: written(default, LEFT_OUT, (key,))}
                if _same(self.parse(filled)[name], default) and not self._changed_by_parsing(filled):
                    final = filled
        return {key: final[key] for key in self._parameters if key in final}

    def _written(self, parsed: dict[str, Any], arguments: JsonObject) -> JsonObject:
        present = ((key, name) for key, name in self._parameters.items() if key in arguments or name in arguments)
        return {key: written(parsed[name], arguments.get(key), (key,)) for key, name in present}

    def _changed_by_parsing(self, final: JsonObject) -> str:
        """Name the arguments that parsing them again would change. Empty if there are none."""
        try:
            again = self._written(self.parse(final), final)
        except InvalidInput as error:
            return f"these arguments ({error})"
        return " and ".join(key for key in final if again[key] != final[key])


def _same(value: object, default: object) -> bool:
    return type(value) is type(default) and value == default


def _ensure_each_has_a_schema(taken: Sequence[inspect.Parameter]) -> None:
    for parameter in taken:
        try:
            TypeAdapter(parameter.annotation).json_schema()
        except (PydanticSchemaGenerationError, PydanticInvalidForJsonSchema):
            raise TypeError(
                f"a model cannot give {parameter.name}, of the type {inspect.formatannotation(parameter.annotation)}. "
                "If the application does, mark it with Inject, or bind it with functools.partial"
            ) from None


def _key(parameter: inspect.Parameter) -> str:
    default = PydanticUndefined if parameter.default is parameter.empty else parameter.default
    alias = FieldInfo.from_annotated_attribute(parameter.annotation, default).validation_alias
    return alias if isinstance(alias, str) else parameter.name
