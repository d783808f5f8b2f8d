"""The files of an OpenAPI document, and the `$ref`s that join them. Nothing is ever fetched over the network."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from stewardry.config import yaml_limits
from stewardry.errors import InvalidInput
from stewardry.records.argument_defaults import pointed_at
from stewardry.records.values import Json, clean

MAX_BYTES = 20_000_000
"""The limit on the size of all of a document's files together."""
_MAX_HOPS = 20


class Unsupported(Exception):
    """An operation cannot be sent as its document says. The message completes "it is left out, since"."""


class _JsonTypes(SafeConstructor):
    """Reads YAML with only JSON's types, as OpenAPI requires.

    A date in an `enum`, or a bare `=`, stays text as it is written.
    """


for _tag in ("timestamp", "value"):
    _JsonTypes.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_yaml_str)


class Files:
    """Reads each file of one document once, when it is first needed."""

    def __init__(self, spec: Path, folder: Path) -> None:
        self._folders = (spec.parent, spec.resolve().parent, folder.resolve())
        self._read: dict[Path, Json] = {}
        self._bytes = 0
        self._allowance = yaml_limits.Allowance()

    def read(self, path: Path) -> Json:
        """Return a file's parsed content. Raises `InvalidInput`."""
        if path not in self._read:
            try:
                self._read[path] = self._parse(path)
            except (OSError, ValueError, YAMLError, RecursionError) as error:
                reason = error.strerror if isinstance(error, OSError) else " ".join(str(error).split())
                self._read[path] = InvalidInput(f"{path} cannot be read: {reason}")
        if isinstance(content := self._read[path], InvalidInput):
            raise content
        return content

    def _parse(self, path: Path) -> Json:
        # What a document refers to is shown to the model, so someone else's must not reach the machine's other files.
        if not any(path.resolve().is_relative_to(folder) for folder in self._folders):
            raise ValueError("it is outside the document's folder and the agent file's")
        if self._bytes + (size := path.stat().st_size) > MAX_BYTES:
            raise ValueError(f"it makes the document larger than the limit of {MAX_BYTES:,} bytes")
        self._bytes += size
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix.lower() == ".json":
            return clean(json.loads(text))
        self._allowance.values += size // 2  # No file without aliases has more.
        self._allowance.characters += size
        return clean(yaml_limits.load(text, self._allowance, _JsonTypes))


@dataclass(frozen=True)
class Node:
    """A value in a document, with the file that its references are relative to."""

    value: Json
    file: Path
    files: Files

    def holding(self, value: Json) -> "Node":
        """Return a node for another value in the same file."""
        return Node(value, self.file, self.files)

    def target(self) -> "Node":
        """What this node's `$ref` names. Raises `Unsupported`."""
        reference = self.value["$ref"]
        address, _, pointer = reference.partition("#")
        if address.startswith("//") or urlsplit(address.partition("//")[0]).scheme:
            raise Unsupported(f"{reference} is a URL, which is never fetched; download it, and refer to the file")
        file = Path(os.path.normpath(self.file.parent / unquote(address))) if address else self.file
        try:
            content = self.files.read(file)
        except InvalidInput as error:
            raise Unsupported(str(error)) from None
        if pointer[:1] not in ("", "/") or (value := pointed_at(f"#{pointer}", content)) is None:
            raise Unsupported(f"{reference} in {self.file.name} points at nothing")
        return Node(value, file, self.files)

    def chain(self) -> Iterator["Node"]:
        """Yield this node, then each node that its `$ref` leads through. Raises `Unsupported`."""
        node = self
        for _ in range(_MAX_HOPS):
            yield node
            if not isinstance(node.value, dict) or "$ref" not in node.value:
                return
            node = node.target()
        raise Unsupported(f"{self.value['$ref']} in {self.file.name} leads round in a circle")

    def followed(self) -> "Node":
        """Return the last node of the chain.

        As OpenAPI says of a Reference Object, keys beside a `$ref` are ignored.
        """
        *_, last = self.chain()
        return last

    def members(self) -> dict[str, "Node"]:
        """An object's members, both those beside its `$ref` and those behind it. Raises `Unsupported`."""
        members: dict[str, Node] = {}
        for node in self.chain():
            for key, value in ({} if node.value is None else node.value).items():
                first = members.setdefault(key, node.holding(value))
                if first.value != value and key not in ("$ref", "summary", "description") and key[:2] != "x-":
                    raise Unsupported(f"it has {key} both beside a $ref and behind it; keep one")
        members.pop("$ref", None)
        return members

    def items(self) -> list["Node"]:
        """A list's items, each followed. Raises `Unsupported`."""
        node = self.followed()
        return [node.holding(item).followed() for item in node.value or []]


def load(spec: Path, folder: Path) -> Node:
    """Read a document, and return its root. `folder` is the agent file's. Raises `InvalidInput`."""
    spec = spec.parent.resolve() / spec.name
    files = Files(spec, folder)
    root = files.read(spec)
    if not isinstance(root, dict) or not str(root.get("openapi")).startswith("3."):
        raise InvalidInput(f"{spec} is not an OpenAPI 3.0 or 3.1 document; convert a Swagger 2 one first")
    return Node(root, spec, files)
