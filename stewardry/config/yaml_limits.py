"""Measuring a YAML document before it is built. Aliases let a small file stand for an enormous or endless one."""

from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

MAX_VALUES = 100_000
MAX_CHARACTERS = 10_000_000


@dataclass
class Allowance:
    """What one or more files may hold together, once their aliases and merges are written out."""

    values: int = MAX_VALUES
    characters: int = MAX_CHARACTERS


def load(text: str, allowance: Allowance, constructor: type[SafeConstructor] = SafeConstructor) -> Any:
    """Parse a document, and take its size from `allowance`. Raises `ValueError` if that is not enough."""

    class Measuring(constructor):  # type: ignore[valid-type, misc]
        def construct_document(self, node: Node) -> Any:
            values, characters = _size(node, allowance, {})
            allowance.values -= values
            allowance.characters -= characters
            return super().construct_document(node)

    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = Measuring
    return yaml.load(text)


def _size(node: Node, allowance: Allowance, known: dict[int, tuple[int, int] | None]) -> tuple[int, int]:
    """Return the values and the characters that a node stands for. Each node is measured once."""
    if isinstance(node, ScalarNode):
        return 1, len(node.value)
    line = node.start_mark.line + 1
    if id(node) in known:
        if size := known[id(node)]:
            return size
        raise ValueError(f"the value at line {line} has an alias to itself")
    known[id(node)] = None
    is_mapping = isinstance(node, MappingNode)
    values, characters = 1 - len(node.value) * is_mapping, 0  # A plain key is not a value.
    for member in (part for pair in node.value for part in pair) if is_mapping else node.value:
        size = _size(member, allowance, known)
        values, characters = values + size[0], characters + size[1]
    for count, most, unit in ((values, allowance.values, "values"), (characters, allowance.characters, "characters")):
        if count > most:
            raise ValueError(f"it holds more than {most:,} {unit} at line {line}, counting each alias as a copy")
    known[id(node)] = values, characters
    return values, characters
