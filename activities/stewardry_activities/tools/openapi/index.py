"""Where a document's operations are, and their names and tags. No schema is read for this."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from stewardry.errors import InvalidInput
from stewardry_activities.tools.openapi.document import Node, Unsupported

METHODS = ("get", "put", "post", "delete", "patch", "head")
_OTHER_METHODS = ("options", "trace", "query")


@dataclass(frozen=True, kw_only=True)
class Entry:
    """An operation that has been found, and not yet read."""

    name: str
    has_id: bool
    tags: list[str]
    method: str
    path: str
    item: dict[str, Node]
    """The members of its path."""
    node: Node


@dataclass(frozen=True)
class LeftOut:
    """An operation that cannot be sent as its document says, or a path whose operations cannot be read."""

    name: str
    reason: str


def entries(document: Node) -> Iterator[Entry | LeftOut]:
    """Yield each operation, and a `LeftOut` for each path that cannot be read. Raises `InvalidInput`."""
    with reading("paths"):
        paths = document.holding(document.value.get("paths")).members()
    for path, item in paths.items():
        with reading(path):
            try:
                members = {} if path.startswith("x-") else item.members()
            except Unsupported as error:
                yield LeftOut(path, str(error))
                continue
            for method, node in _methods(members):
                with reading(f"{method.upper()} {path}"):
                    yield _entry(method, path, members, node)


@contextmanager
def reading(where: str) -> Iterator[None]:
    """Turn whatever a malformed part of a document raises into an `InvalidInput` that names the part."""
    try:
        yield
    except InvalidInput:
        raise
    except Unsupported as error:
        raise InvalidInput(f"has {where}, which cannot be followed: {error}") from None
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InvalidInput(f"has {where}, which is not valid OpenAPI ({error!r})") from None


def _methods(item: dict[str, Node]) -> Iterator[tuple[str, Node]]:
    yield from ((method, item[method]) for method in METHODS if method in item)
    yield from ((key, node) for key, node in item.items() if key not in METHODS and key.lower() in METHODS)
    yield from ((method, item[method]) for method in _OTHER_METHODS if method in item)
    yield from item["additionalOperations"].members().items() if "additionalOperations" in item else ()


def _entry(method: str, path: str, item: dict[str, Node], node: Node) -> Entry:
    members: dict[str, Node] = {}
    with suppress(Unsupported):  # It is reported if the operation is chosen.
        members = node.members()
    given, tags = prose(members.get("operationId")), members["tags"].value if "tags" in members else []
    return Entry(
        name=given or re.sub(r"\W+", "_", f"{method} {path}").strip("_"),
        has_id=bool(given),
        tags=list(map(str, tags)) if isinstance(tags, list) else [],
        method=method,
        path=path,
        item=item,
        node=node,
    )


def prose(node: Node | None) -> str:
    """Return a description's text, which some documents keep in another file.

    Text that cannot be read is returned as empty, since it changes no request.
    """
    with suppress(Unsupported):
        if node and isinstance(text := node.followed().value, str):
            return text
    return ""
