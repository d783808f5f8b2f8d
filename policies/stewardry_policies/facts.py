"""Lifting facts out of a result or an event."""

from collections.abc import Iterator, Mapping

from stewardry.config.policy import Lift
from stewardry.records.calls import Call
from stewardry.records.events import Lifted
from stewardry.records.values import Json, JsonObject, as_text
from stewardry_policies.cel import expressions
from stewardry_policies.cel.errors import Absent, Unevaluable
from stewardry_policies.cel.operators import unreadable

MAX_FACT = 100_000
"""Characters of JSON."""
MAX_KEY = 500
FOR_VALUE = ("result", "user")
"""Not the arguments, which are the model's word."""
FOR_KEY = ("result", "args", "user")


def lift(lifts: Mapping[str, Lift], call: Call, result: Json, user: JsonObject) -> Iterator[Lifted]:
    place = Lifted(step=call.step, position=call.position, tool=call.tool, name="")
    return lift_from(lifts, place, {"result": result, "user": user}, {"args": call.arguments})


def lift_from(lifts: Mapping[str, Lift], place: Lifted, variables: JsonObject, for_key: JsonObject) -> Iterator[Lifted]:
    for name, how in lifts.items():
        fact = place.model_copy(update={"name": name})
        try:
            if how.key:
                key = as_text(expressions.value(how.key, variables | for_key))
                fact = fact.model_copy(update={"key": _within(key, MAX_KEY)})
            yield fact.model_copy(update={"value": _within(expressions.value(how.value, variables), MAX_FACT)})
        except Unevaluable as error:
            # A rule that tests for the fact with `has` would pass if it were only forgotten.
            forgotten = isinstance(error, Absent) or (how.key and fact.key is None)
            stand_in = None if forgotten else unreadable(f"the fact {name} could not be worked out: {error}")
            yield fact.model_copy(update={"error": str(error), "value": stand_in})


def _within(value: Json, limit: int) -> Json:
    if len(as_text(value)) > limit:
        raise Unevaluable(f"it has more than {limit:,} characters")
    return value
