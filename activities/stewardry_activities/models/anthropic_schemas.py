"""A tool's definition as Anthropic takes it.

It refuses a whole request for one schema with `oneOf`, `anyOf` or `allOf` at its top, or with an argument whose name is
not plain, such as `filter[status]`. Those parts are given in the description instead. A call is still checked against
the tool's own schema.
"""

import re

from stewardry.records.values import JsonObject, as_text

_COMBINATORS = ("oneOf", "anyOf", "allOf")
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def tool(definition: JsonObject) -> JsonObject:
    schema = definition["parameters"]
    properties = schema.get("properties", {})
    moved = {key: schema[key] for key in _COMBINATORS if key in schema}
    if odd := {name: value for name, value in properties.items() if not _PLAIN_NAME.fullmatch(name)}:
        required = schema.get("required", [])
        moved |= {"properties": odd, "required": [name for name in required if name in odd]}
        plain = {name: value for name, value in properties.items() if name not in odd}
        schema = schema | {"properties": plain, "required": [name for name in required if name not in odd]}
    description = definition.get("description", "")
    if moved:
        schema = {key: value for key, value in schema.items() if key not in (*_COMBINATORS, "additionalProperties")}
        description += f"\nIts arguments must also fit this JSON Schema: {as_text(moved)}"
    return {"name": definition["name"], "description": description, "input_schema": schema | {"type": "object"}}
