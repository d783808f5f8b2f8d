"""What the CEL library does: checking an expression, and the standard functions."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings
from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from stewardry.records.values import clean, cut
from stewardry_policies.cel.errors import Unevaluable

_OBJECT = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
_TYPES = {
    **dict.fromkeys(["args", "user", "input", "facts", "event"], _OBJECT),
    **dict.fromkeys(["phase", "tool", "tenant"], cel.Type.STRING),
    "now": cel.Type.TIMESTAMP,
}
_MIXED = [[cel.Type.INT, cel.Type.DOUBLE], [cel.Type.DOUBLE, cel.Type.INT]]
_ADDED = {
    **dict.fromkeys(["_+_", "_-_", "_*_", "_/_"], _MIXED),
    "_%_": [*_MIXED, [cel.Type.DOUBLE, cel.Type.DOUBLE]],
}
"""Operands that standard CEL refuses, though JSON has one kind of number. They are declared only to be checked."""


@cache
def _environment(variables: frozenset[str]) -> cel.Env:
    declared = [
        cel.FunctionDecl(name, [cel.Overload(f"{name}{i}", cel.Type.DYN, pair) for i, pair in enumerate(pairs)])
        for name, pairs in _ADDED.items()
    ]
    declared.append(cel.FunctionDecl("cents", [cel.Overload("cents", cel.Type.INT, [cel.Type.DYN])]))
    types = {name: _TYPES.get(name, cel.Type.DYN) for name in variables}
    return cel.NewEnv(variables=types, extensions=[cel.CelExtension("numbers", declared), ext_strings.ExtStrings()])


@lru_cache(maxsize=4096)
def checked(source: str, variables: frozenset[str]) -> cel.Expression:
    """Compile and type-check an expression. Raises `Unevaluable` for a mistake in syntax, names or types."""
    try:
        return _environment(variables).compile(source)
    except RuntimeError as error:
        raise Unevaluable(_readable_error(str(error))) from None


def call(function: str, operands: Sequence[object], *, method: bool = False) -> Any:
    """The value of a standard function. A method's first operand is what it is called on."""
    names = [f"x{i}" for i in range(len(operands))]
    source = f"x0.{function}({', '.join(names[1:])})" if method else f"{function}({', '.join(names)})"
    return run(source, dict(zip(names, operands, strict=True)))


def run(source: str, variables: dict[str, object]) -> Any:
    """The value of an expression in standard CEL. Raises `Unevaluable`."""
    try:
        result = checked(source, frozenset(variables)).eval(data=_to_library_value(variables))
        value = result.plain_value()
    except (RuntimeError, ValueError, OverflowError) as error:
        raise Unevaluable(_readable_error(str(error))) from None
    if result.type() == cel.Type.ERROR:
        raise Unevaluable(_readable_error(str(value)))
    return bytes(value) if isinstance(value, bytearray) else value


def _to_library_value(value: object) -> object:
    """Convert a value to the types that the library takes."""
    match value:
        case dict():
            return {key: _to_library_value(item) for key, item in value.items()}
        case list():
            return [_to_library_value(item) for item in value]
        case Decimal() | Fraction():
            return float(value)
        case int() if not -(2**63) <= value < 2**63:
            return float(value)
        case datetime():
            (timestamp := Timestamp()).FromDatetime(value)
            return timestamp
        case timedelta():
            (duration := Duration()).FromTimedelta(value)
            return duration
    return value


def _readable_error(error: str) -> str:
    message = re.sub(r"^[A-Z_]+: (ERROR: )?| \(in container ''\)| \[[A-Z_]+\]$", "", error.splitlines()[0])
    message = re.sub(r"<input>:\d+:(\d+): (.*)", r"\2, at column \1", message)
    return cut(clean(message.replace("No matching overloads found :", "there is no")), 300)
