"""CEL's operators and conversions, with exact numbers, and with no answer for values of unlike types."""

import math
import operator
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any

from stewardry.records.values import JsonObject, as_text, cut
from stewardry_policies.cel import library, numbers
from stewardry_policies.cel.errors import Absent, Unevaluable

_UNREADABLE = "$unevaluable"
_KINDS = {
    type(None): "null",
    bool: "a boolean",
    numbers.Number: "a number",
    str: "a string",
    bytes: "bytes",
    list: "a list",
    dict: "an object",
    datetime: "a timestamp",
    timedelta: "a duration",
    object: "a type",
}


def kind(value: object) -> str:
    return next(name for classes, name in _KINDS.items() if isinstance(value, classes))  # type: ignore[arg-type]


def unreadable(why: str) -> JsonObject:
    """A stand-in for a value that could not be worked out. Reading it, or testing for it, raises `Unevaluable`."""
    return {_UNREADABLE: why}


def truth(value: object) -> bool:
    if not isinstance(value, bool):
        raise Unevaluable(f"it takes {kind(value)} for true or false")
    return value


def settle(decisive: bool, tests: Iterable[Callable[[], object]]) -> bool:
    """Combine tests with `||` if `decisive` is true, and else with `&&`.

    One test that gives `decisive` settles the result, even if another has no value.
    """
    errors = []
    for test in tests:
        try:
            if truth(test()) is decisive:
                return decisive
        except Unevaluable as error:
            errors.append(error)
    if errors:
        raise next((error for error in errors if not isinstance(error, Absent)), errors[0])
    return not decisive


def _comparable(left: Any, right: Any) -> tuple[Any, Any]:
    if (x := numbers.exact(left)) is not None and (y := numbers.exact(right)) is not None:
        return x, y
    if kind(left) != kind(right):
        raise Unevaluable(f"it compares {kind(left)} with {kind(right)}")
    return left, right


def _equal(left: Any, right: Any) -> bool:
    if left is None or right is None:
        return left is right
    left, right = _comparable(left, right)
    if isinstance(left, list):
        return len(left) == len(right) and settle(False, map(partial(partial, _equal), left, right))
    if isinstance(left, dict):
        return len(left) == len(right) and settle(False, (partial(_has_entry, right, *entry) for entry in left.items()))
    return bool(left == right)


def _has_entry(mapping: dict[Any, Any], key: object, value: object) -> bool:
    return _contains(key, mapping) and _equal(value, mapping[key])


def _ordered(compare: Callable[[Any, Any], bool], left: Any, right: Any) -> bool:
    left, right = _comparable(left, right)
    if not isinstance(left, int | Fraction | str | bytes | datetime | timedelta):
        raise Unevaluable(f"{kind(left)} is neither more nor less than another")
    x, y = numbers.written(left), numbers.written(right)
    if x is not None and y is not None and compare(x, y) != compare(left, right):
        raise Unevaluable("it compares two strings that are in another order as numbers; write double(…) around each")
    return compare(left, right)


def _contains(item: Any, container: object) -> bool:
    if isinstance(container, list):
        plain = type(item) is int or (type(item) is str and numbers.exact(item) is None)
        if plain and set(map(type, container)) == {type(item)}:  # A long list of ids, searched at Python's own speed.
            return item in container
        return settle(True, (partial(_equal, item, member) for member in container))
    if not isinstance(container, dict):
        raise Unevaluable(f"it looks for something in {kind(container)}")
    if not isinstance(item, str | bool | numbers.Number):
        raise Unevaluable(f"it takes {kind(item)} for a key")
    # To Python, though not to CEL, the key 1 is the key true.
    if item in container and (
        isinstance(item, str) or any(key == item and kind(key) == kind(item) for key in container)
    ):
        if isinstance(value := container[item], dict) and _UNREADABLE in value:
            raise Unevaluable(cut(as_text(value[_UNREADABLE]), 500))
        return True
    for key in container:
        if type(key) is not type(item) and kind(key) != kind(item):
            raise Unevaluable(f"it compares {kind(item)} with a key that is {kind(key)}")
    return False


def _item(container: object, key: Any) -> object:
    if isinstance(container, list) and numbers.is_number(key):
        if key != int(key):
            raise Unevaluable("it takes a number that is not whole for a place in a list; write int(…) around it")
        if not 0 <= key < len(container):
            raise Absent(f"there is no item {int(key)} in a list of {len(container)}")
        return container[int(key)]
    if not _has(container, key):
        raise Absent(f'there is no "{cut(str(key), 200)}"')
    return container[key]  # type: ignore[index]


def _has(container: object, key: object) -> bool:
    if not isinstance(container, dict):
        raise Absent("it takes a field of something that is not an object")
    return _contains(key, container)


def _calculate(symbol: str, function: Callable[[Any, Any], Any], left: Any, right: Any) -> object:
    if (x := numbers.exact(left)) is not None and (y := numbers.exact(right)) is not None:
        if symbol in "/%" and y == 0:
            raise Unevaluable("it divides by zero")
        return numbers.simplest(function(Fraction(x), y))
    if symbol == "+" and kind(left) == kind(right) and isinstance(left, str | bytes | list):
        return left + right
    if symbol in "+-" and isinstance(left, datetime | timedelta) and isinstance(right, datetime | timedelta):
        with suppress(TypeError):
            return function(left, right)
    raise Unevaluable(f"there is no {symbol} for {kind(left)} and {kind(right)}")


def _map(*parts: Any) -> dict[object, object]:
    keys = parts[::2]
    if not all(isinstance(key, str | int) for key in keys) or len(set(keys)) < len(keys):
        raise Unevaluable("the keys of an object should be strings, whole numbers or booleans, and all differ")
    return dict(zip(keys, parts[1::2], strict=True))


def _size(value: object) -> int:
    if not isinstance(value, str | bytes | list | dict):
        raise Unevaluable(f"{kind(value)} has no size")
    return len(value)


def _string(value: object) -> object:
    if isinstance(value, Decimal):  # As it was written: "1.10" may be a version, and then it is not "1.1".
        return f"{value:f}"
    return f"{numbers.decimal(value):f}" if numbers.is_number(value) else library.call("string", [value])


def _int(value: object) -> object:
    number = numbers.exact(value)
    return library.call("int", [value]) if number is None else math.trunc(number)


_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": lambda x, y: x - y * math.trunc(x / y),
}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

FUNCTIONS: dict[str, Callable[..., object]] = {
    **{f"_{symbol}_": partial(_calculate, symbol, function) for symbol, function in _ARITHMETIC.items()},
    **{f"_{symbol}_": partial(_ordered, compare) for symbol, compare in _ORDERS.items()},
    "_==_": _equal,
    "_!=_": lambda left, right: not _equal(left, right),
    "@in": _contains,
    "!_": lambda value: not truth(value),
    "-_": lambda value: _calculate("-", operator.sub, timedelta() if isinstance(value, timedelta) else 0, value),
    "_[_]": _item,
    "select": _item,
    "has": _has,
    "list": lambda *items: list(items),
    "map": _map,
    "size": _size,
    "dyn": lambda value: value,
    "string": _string,
    "int": _int,
    "double": numbers.converted,
    "cents": lambda amount: round(numbers.converted(amount) * 100),
}
"""The functions that are implemented here, by their names in the tree. The library runs all others."""
