"""Walking an expression's tree to its value."""

from collections.abc import Mapping
from functools import partial

from stewardry_policies.cel import library, operators
from stewardry_policies.cel.errors import Unevaluable
from stewardry_policies.cel.tree import Call, Constant, Loop, Name, Node

MAX_ITERATIONS = 10_000
"""How many items all of an expression's macros may go through together."""


def evaluate(node: Node, variables: Mapping[str, object]) -> object:
    """The value of a parsed expression. Raises `Unevaluable`."""
    return _Evaluation().value(node, variables)


class _Evaluation:
    def __init__(self) -> None:
        self._iterations = 0

    def value(self, node: Node, variables: Mapping[str, object]) -> object:
        match node:
            case Constant(value):
                return value
            case Name(name) if name not in variables:  # The checker has let it pass, so it names a type.
                return library.run(name, {})
            case Name(name):
                if isinstance(variable := variables[name], Unevaluable):
                    raise variable.with_traceback(None)
                return variable
            case Loop():
                return self._loop(node, variables)
        return self._call(node, variables)

    def _call(self, call: Call, variables: Mapping[str, object]) -> object:
        operands = [partial(self.value, operand, variables) for operand in call.operands]
        match call.function:
            case "_||_" | "_&&_":
                return operators.settle(call.function == "_||_", operands)
            case "_?_:_":
                return operands[1 if operators.truth(operands[0]()) else 2]()
            case "@not_strictly_false":
                return self._value_or_error(call.operands[0], variables) is not False
        values = [operand() for operand in operands]
        if function := operators.FUNCTIONS.get(call.function):
            return function(*values)
        return library.call(call.function, values, method=call.method)

    def _loop(self, loop: Loop, variables: Mapping[str, object]) -> object:
        items = self.value(loop.items, variables)
        if not isinstance(items, list | dict):
            raise Unevaluable(f"it goes through {operators.kind(items)} as if it were a list")
        inner = {**variables, loop.accumulator: self.value(loop.start, variables)}
        for item in items:
            if not self.value(loop.condition, inner):
                break
            self._iterations += 1
            if self._iterations > MAX_ITERATIONS:
                raise Unevaluable(f"it goes through more than {MAX_ITERATIONS:,} items")
            # An error is carried along, since a later item may yet settle `exists` or `all`.
            inner[loop.accumulator] = self._value_or_error(loop.step, inner | {loop.item: item})
        return self.value(loop.result, inner)

    def _value_or_error(self, node: Node, variables: Mapping[str, object]) -> object:
        try:
            return self.value(node, variables)
        except Unevaluable as error:
            return error
