"""A Python tool's signature: the schema that it gives, and the arguments that it takes."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, NoDefault
from pydantic_core import PydanticUndefined, core_schema, to_json

from stewardry.config.validation import problems
from stewardry.errors import InvalidInput
from stewardry.records.values import JsonObject
from stewardry.tools import ToolContext
from stewardry_activities.tools.python.arguments import LEFT_OUT, constant_of, written


class _Schema(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def get_default_value(self, schema: core_schema.WithDefaultSchema) -> Any:
        """Return a field's default, also from a factory that always makes the same value.

        Policy and approvers learn defaults from the schema.
        """
        constant = constant_of(schema["default_factory"]) if "default_factory" in schema else PydanticUndefined
        return schema.get("default", NoDefault) if constant is PydanticUndefined else constant


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        hints = get_type_hints(function, include_extras=True)
        parameters = inspect.signature(function).parameters
        if odd := [p for p in parameters.values() if p.kind not in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]:
            raise TypeError(f"every parameter must be one that can be named, and {odd[0]} is not")
        self.context = [name for name in parameters if _is_context(name, hints.get(name))]
        """The parameters that get the `ToolContext`."""
        taken = [p.replace(kind=p.KEYWORD_ONLY) for name, p in parameters.items() if name not in self.context]

        def collect(**arguments: Any) -> dict[str, Any]:
            return {parameter.name: arguments[parameter.name] for parameter in taken}

        collect.__signature__ = inspect.Signature(taken)  # type: ignore[attr-defined]
        collect.__annotations__ = {parameter.name: hints.get(parameter.name, Any) for parameter in taken}
        self._arguments: TypeAdapter[dict[str, Any]] = TypeAdapter(
            collect,  # type: ignore[arg-type]
            config=ConfigDict(allow_inf_nan=False, validate_by_name=True),
        )
        self._parameters = {_key(p, hints.get(p.name, Any)): p.name for p in taken}
        """The parameters' Python names, by their names in the schema."""
        self._text_defaults = {p.name: p.default for p in taken if isinstance(p.default, str)}
        """The defaults that are strings. Each may be a sentinel, which the function tests for with `is`."""
        self.schema = self._arguments.json_schema(schema_generator=_Schema)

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


def _is_context(name: str, hint: object) -> bool:
    return (get_origin(hint) or hint) is ToolContext or (name == "ctx" and hint is None)


def _key(parameter: inspect.Parameter, hint: Any) -> str:
    default = PydanticUndefined if parameter.default is parameter.empty else parameter.default
    alias = FieldInfo.from_annotated_attribute(hint, default).validation_alias
    return alias if isinstance(alias, str) else parameter.name
