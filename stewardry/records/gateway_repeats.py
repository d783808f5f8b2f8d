"""When a call to a gateway is an earlier one again.

MCP has no idempotency key, and a client that loses its connection sends its call anew. So a call is known by its tool
and its arguments. One that is like an earlier write, and is not taken for it here, still meets the gate's own check.
"""

import re
from contextlib import suppress
from datetime import timedelta

from stewardry.errors import InvalidInput
from stewardry.records import coercion
from stewardry.records.argument_defaults import with_defaults
from stewardry.records.gateway import StoredCall
from stewardry.records.values import Json, JsonObject, digest
from stewardry.records.versions import Tool

REASON = "reason_for_approver"
JOINS_FOR = timedelta(hours=24)
"""After a write's caller was first given its result."""
KEPT_FOR = timedelta(days=30)
"""After a call was made, if its caller has never come back for the result."""
_FRESH_FOR = timedelta(minutes=10)
_ABOUT_OTHER_ARGUMENTS = {"additionalProperties", "patternProperties", "unevaluatedProperties"}
_ABOUT_OTHER_ARGUMENTS |= {"allOf", "anyOf", "oneOf", "if", "dependentSchemas", "$ref"}


def reason_argument(tool: Tool) -> str:
    """The name of the argument in which a model says why it wants a call. It is none of the tool's own."""
    name = REASON
    while name in tool.parameters.get("properties", {}):
        name += "_"
    return name


def digests(name: str, arguments: JsonObject, tool: Tool | None, user: JsonObject) -> tuple[str, str]:
    """Digests of a call as it was written, and as its tool's schema reads it. Calls that share either are the same.

    Text is never read as a number unless the schema says so: version 1.10 is not version 1.1. Of the user, only the
    attributes that `bind` names count, since a new token must not make a retry another call.
    """
    ours = reason_argument(tool) if tool else REASON
    meant = written = {key: value for key, value in arguments.items() if key != ours}
    if tool:
        with suppress(InvalidInput):  # A null that is given may clear a field, so none is filled in.
            meant = coercion.coerce(_declared(tool, written), tool.parameters)
            meant = with_defaults(tool.model_copy(update={"null_defaults": False}), meant)
    binds = " ".join(tool.bind.values()) if tool else ""
    bound = {key: value for key, value in user.items() if re.search(rf"\b{re.escape(key)}\b|\buser\b(?![.\[])", binds)}
    return digest(name, _whole(written), bound, length=32), digest(name, _whole(meant), bound, length=32)


def _declared(tool: Tool, arguments: JsonObject) -> JsonObject:
    """Leave out what a schema neither names nor rules on. Servers ignore it, and a model adds it to a retry."""
    named = tool.parameters.get("properties")
    if not named or tool.parameters.keys() & _ABOUT_OTHER_ARGUMENTS:
        return arguments
    return {key: value for key, value in arguments.items() if key in named}


def _whole(value: Json) -> Json:
    """The value with 80 for 80.0."""
    if isinstance(value, dict):
        return {key: _whole(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_whole, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def joins(earlier: StoredCall, *, repeatable: bool) -> bool:
    """Whether the same call again gets this one's result, and is not a new call."""
    over, age = earlier.result is not None, earlier.now - earlier.created_at
    if over and earlier.step is None:
        return False
    if not earlier.writes:
        fresh = not earlier.written_since and (not over or age < _FRESH_FOR)
        owed = earlier.held and earlier.delivered_at is None and earlier.task is not None
        return owed and (fresh or (earlier.asked and (not over or age < KEPT_FOR)))
    if not over:
        return True
    may_have_landed = earlier.sent is not None or earlier.task is None
    if earlier.delivered_at is None:
        return age < KEPT_FOR and (earlier.held or may_have_landed or earlier.rejected_by_staff)
    stands = (may_have_landed and not repeatable) or earlier.rejected_by_staff
    # An error that proves nothing is not replayed for a day. The gate then asks whether to try again.
    return stands and earlier.now - earlier.delivered_at < (_FRESH_FOR if earlier.sent == "reported" else JOINS_FOR)
