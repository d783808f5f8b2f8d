"""Arguments for a tool that is described by a JSON Schema."""

from itertools import islice

import jsonschema_rs

from stewardry.errors import InvalidInput
from stewardry.validation import key_path
from stewardry.values import JsonObject, cut


def final_arguments(schema: JsonObject, arguments: JsonObject) -> JsonObject:
    """The arguments with the schema's defaults filled in, so that an approver sees those too."""
    defaults = {
        name: described["default"]
        for name, described in schema.get("properties", {}).items()
        if isinstance(described, dict) and described.get("default") is not None and name not in arguments
    }
    try:
        validator = jsonschema_rs.validator_for(schema, offline=True)
    except (jsonschema_rs.ValidationError, jsonschema_rs.ReferencingError) as error:
        raise InvalidInput(f"the tool's own schema cannot be used: {str(error).splitlines()[0]}") from None
    if errors := list(islice(validator.iter_errors(arguments), 5)):
        found = (f"{key_path(error.instance_path) or 'arguments'}: {cut(error.message, 300)}" for error in errors)
        raise InvalidInput("; ".join(found))
    # Some servers declare a default that their own schema refuses.
    return filled if validator.is_valid(filled := arguments | defaults) else arguments


def without(schema: JsonObject, name: str | None) -> JsonObject:
    """The schema with one top-level argument taken out."""
    if name not in schema.get("properties", {}):
        return schema
    return schema | {
        "properties": {key: described for key, described in schema["properties"].items() if key != name},
        "required": [key for key in schema.get("required", []) if key != name],
    }
