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
"""The longest value of a fact, in characters of JSON."""
MAX_KEY = 500
FOR_VALUE = ("result", "user")
"""The variables that a fact's value may read. `args` is not one, since the model chooses the arguments."""
FOR_KEY = ("result", "args", "user")


def lift(lifts: Mapping[str, Lift], call: Call, result: Json, user: JsonObject) -> Iterator[Lifted]:
    place = Lifted(step=call.step, position=call.position, tool=call.tool, name="")
    return lift_from(lifts, place, {"result": result, "user": user}, {"args": call.arguments})


def lift_from(lifts: Mapping[str, Lift], place: Lifted, variables: JsonObject, for_key: JsonObject) -> Iterator[Lifted]:
    """Evaluate each fact's key and value. A fact that cannot be evaluated is yielded with its error.

    `place` says where the facts come from. `for_key` has the extra variables that only a key may read.
    """
    for name, definition in lifts.items():
        fact = place.model_copy(update={"name": name})
        try:
            if definition.key:
                key = as_text(expressions.value(definition.key, variables | for_key))
                fact = fact.model_copy(update={"key": _limited(key, MAX_KEY)})
            yield fact.model_copy(update={"value": _limited(expressions.value(definition.value, variables), MAX_FACT)})
        except Unevaluable as error:
            # A rule that tests for the fact with `has` would pass if it were only forgotten.
            forgotten = isinstance(error, Absent) or (definition.key and fact.key is None)
            stand_in = None if forgotten else unreadable(f"the fact {name} could not be worked out: {error}")
            yield fact.model_copy(update={"error": str(error), "value": stand_in})


def _limited(value: Json, limit: int) -> Json:
    if len(as_text(value)) > limit:
        raise Unevaluable(f"it has more than {limit:,} characters")
    return value
