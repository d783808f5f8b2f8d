"""Path parameters that may hold slashes, as `docs/README.md` does in `/contents/{path}`."""

import re
from collections.abc import Collection, Iterable, Mapping
from urllib.parse import unquote

from stewardry.config.tool_sources import Slashes
from stewardry.config.validation import suggest
from stewardry.errors import InvalidInput
from stewardry.records.values import JsonObject
from stewardry_activities.tools.openapi.index import Entry
from stewardry_policies.tool_policy import matches

TEMPLATE = re.compile(r"\{([^{}]+)\}")


def _is_named(key: str, operation: str, parameter: str) -> bool:
    """Whether a key under `slashes`, which is `PARAMETER` or `OPERATION.PARAMETER`, stands for a parameter."""
    operations = key.removesuffix(f".{parameter}")
    return key == parameter or (operations != key and matches(operation, [operations]))


def ensure_known(keys: Iterable[str], entries: list[Entry]) -> None:
    """Raise `InvalidInput` for a key under `slashes` that stands for no path parameter of these operations."""
    known = [(entry.name, parameter) for entry in entries for parameter in TEMPLATE.findall(entry.path)]
    for key in keys:
        if not any(_is_named(key, *place) for place in known):
            near = suggest(key, dict.fromkeys(".".join(place) if "." in key else place[1] for place in known))
            remedy = near or "write PARAMETER or OPERATION.PARAMETER"
            raise InvalidInput(f"has {key} under slashes, which is no path parameter of its operations; {remedy}")


def treatment(operation: str, parameter: str, documented: JsonObject, settings: Mapping[str, Slashes]) -> Slashes:
    """Return what becomes of a slash in a parameter. The agent file's longest key decides, or else the document."""
    if keys := [key for key in settings if _is_named(key, operation, parameter)]:
        return settings[max(keys, key=len)]
    return "keep" if documented.get("x-multi-segment") is True else "refuse"


def ensure_same_operation(filled: str, template: str, wide: Collection[str], templates: Iterable[str]) -> None:
    """Raise `InvalidInput` if slashes have turned a path into a more specific one of the document's `templates`.

    The branch `main/protection` would otherwise make a tool for branches act as the one for their protection, under
    the wrong policy. `wide` names the parameters of `template` that may hold slashes.
    """
    own, decoded = _segments(template), unquote(filled)
    if decoded.count("/") == template.count("/"):
        return
    places = [at for at, segment in enumerate(template.split("/")) if any(f"{{{name}}}" in segment for name in wide)]
    for other in templates:
        theirs = _segments(other)
        if _specificity(theirs) <= _specificity(own):
            continue
        # As far as the two paths are the same, their parameters take slashes where ours do.
        values = (".+" if at in places and own[: at + 1] == theirs[: at + 1] else "[^/]+" for at in range(len(theirs)))
        pattern = "/".join(
            value.join(map(re.escape, segment.split("{}"))) for segment, value in zip(theirs, values, strict=True)
        )
        if re.fullmatch(f"{pattern}([.;][^/]*)?", decoded, re.IGNORECASE):
            raise InvalidInput(f"with these slashes the path would be that of another operation, {other}")


def has_root(template: str, name: str, templates: Iterable[str]) -> bool:
    """Whether a parameter may be empty, to mean the top of its tree: it comes last, and no path ends before it."""
    above = _segments(template)[:-1]
    return template.endswith(f"/{{{name}}}") and all(_segments(other.rstrip("/")) != above for other in templates)


def _segments(template: str) -> list[str]:
    return TEMPLATE.sub("{}", re.split("[?#]", template)[0]).split("/")


def _specificity(segments: list[str]) -> tuple[int, int]:
    return len(segments) - segments.count("{}"), len(segments)
