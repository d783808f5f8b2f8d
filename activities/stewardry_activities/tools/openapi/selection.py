"""Which of a document's operations the agent file chooses, with `operations`, `tags` and `exclude`."""

from collections.abc import Collection, Iterator, Mapping

from stewardry.config.tool_sources import OpenApiSettings
from stewardry.config.validation import suggest
from stewardry.errors import InvalidInput
from stewardry.records.values import cut
from stewardry_activities.tools.openapi.index import Entry, LeftOut
from stewardry_policies.tool_policy import matches


def chosen(found: list[Entry | LeftOut], settings: OpenApiSettings) -> list[Entry | LeftOut]:
    """Return the operations that are chosen, and the paths that cannot be read, since those may hold some.

    Raises `InvalidInput` for a name, a pattern or a tag that matches nothing, and if nothing is chosen.
    """
    if mistakes := list(_mistakes({entry.name: entry.tags for entry in found if isinstance(entry, Entry)}, settings)):
        sentences = [mistake if mistake.endswith("?") else f"{mistake}." for mistake in mistakes]
        raise InvalidInput(" It also ".join(sentences))
    if not (kept := [entry for entry in found if isinstance(entry, LeftOut) or _is_chosen(entry, settings)]):
        raise InvalidInput("has no tools, since exclude matches every operation that is chosen")
    return kept


def _is_chosen(entry: Entry, settings: OpenApiSettings) -> bool:
    takes_all = settings.operations is None and settings.tags is None
    named = matches(entry.name, settings.operations or ()) or any(tag in entry.tags for tag in settings.tags or ())
    return (takes_all or named) and not matches(entry.name, settings.exclude)


def _mistakes(tags_by_name: Mapping[str, Collection[str]], settings: OpenApiSettings) -> Iterator[str]:
    for key in ("operations", "exclude", "uploads"):
        for pattern in getattr(settings, key) or ():
            if not any(matches(name, [pattern]) for name in tags_by_name):
                yield f"has {pattern} under {key}, which matches no operation; {_remedy(pattern, tags_by_name)}"
    known = list(dict.fromkeys(tag for tags in tags_by_name.values() for tag in tags))
    for tag in settings.tags or ():
        if tag not in known:
            listed = f"the tags are {cut(', '.join(known), 500)}" if known else "the document has no tags"
            yield f"has {tag} under tags, which no operation has; {suggest(tag, known) or listed}"


def _remedy(pattern: str, names: Collection[str]) -> str:
    stem = pattern.removesuffix("*")
    near = names if stem == pattern else dict.fromkeys(f"{name[: len(stem)]}*" for name in names)
    return suggest(pattern, near) or f"the operations are {cut(', '.join(names), 300)}"
