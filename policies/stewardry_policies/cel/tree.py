"""A checked expression as a tree, in which macros such as `exists` have become loops.

The library gives it as a serialized `cel.expr.CheckedExpr`, and no Python classes for that. The numbers of the fields
are those of checked.proto and syntax.proto in CEL's specification.
"""

import re
import struct
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any, TypeAlias

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from stewardry_policies.cel import library
from stewardry_policies.cel.errors import Unevaluable


@dataclass(frozen=True)
class Constant:
    value: object


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Call:
    """A function or an operator, by CEL's name for it; or `select` (`a.b`), `has`, `list` (`[…]`) or `map` (`{…}`)."""

    function: str
    operands: list["Node"]
    method: bool = False


@dataclass(frozen=True)
class Loop:
    item: str
    accumulator: str
    items: "Node"
    start: "Node"
    condition: "Node"
    step: "Node"
    result: "Node"


Node: TypeAlias = Constant | Name | Call | Loop
_DIGITS = re.compile(r"[-\s]*(\d*\.?\d+(?:[eE][-+]?\d{1,3}(?!\d))?)")


@lru_cache(maxsize=4096)
def parse(source: str, variables: frozenset[str]) -> Node:
    """Check an expression and build its tree. Raises `Unevaluable` for a mistake in syntax, names or types."""
    [packed] = _fields(library.checked(source, variables).serialize())[2]
    checked = _fields(packed)
    offsets = (_fields(entry) for entry in _fields(checked[5][0])[4])
    return _Reader(source, {entry[1][0]: sum(entry[2]) for entry in offsets}).node(checked[4][0])


def _fields(message: bytes) -> dict[int, list[Any]]:
    """The values of each field of a message, by its number."""
    values = defaultdict(list)
    for field in UnknownFieldSet(Empty.FromString(message)):  # type: ignore[attr-defined]
        values[field.field_number].append(field.data)
    return values


@dataclass
class _Reader:
    """Builds nodes from the library's protobuf messages."""

    source: str
    offsets: dict[int, int]
    """Where each node starts in the source, by its id."""

    def node(self, message: bytes) -> Node:
        fields = _fields(message)
        [node_id] = fields.pop(2)
        [(kind, [body])] = fields.items()
        parts = _fields(body)
        match kind:
            case 3:
                return Constant(self._constant(parts, self.offsets.get(node_id, 0)))
            case 4:
                return Name(parts[1][0].decode().removeprefix("."))
            case 5:
                return Call("has" if parts[3] else "select", [self.node(parts[1][0]), Constant(parts[2][0].decode())])
            case 6:
                return Call(parts[2][0].decode(), [*map(self.node, parts[1] + parts[3])], method=bool(parts[1]))
            case 7:
                return Call("list", [*map(self.node, parts[1])])
            case 8 if not parts[1]:
                return Call("map", [self.node(entry[n][0]) for entry in map(_fields, parts[2]) for n in (3, 4)])
            case 9:
                nodes = (self.node(parts[n][0]) for n in (2, 4, 5, 6, 7))
                return Loop(parts[1][0].decode(), parts[3][0].decode(), *nodes)
        raise Unevaluable("it builds a protobuf message, which JSON has no place for")

    def _constant(self, parts: dict[int, list[Any]], offset: int) -> object:
        [(kind, [data])] = parts.items()
        match kind:
            case 1:
                return None
            case 2:
                return bool(data)
            case 3:
                return struct.unpack("q", struct.pack("Q", data))[0]
            case 5:  # The parser has rounded it to a float, so its digits are read from the source.
                [rounded], written = struct.unpack("d", struct.pack("Q", data)), _DIGITS.match(self.source, offset)
                exact = Decimal(written[1] if written and float(written[1]) == abs(rounded) else repr(rounded))
                return rounded if Decimal(repr(abs(rounded))) == exact else exact.copy_sign(Decimal(rounded))
            case 6:
                return data.decode()
        return data
