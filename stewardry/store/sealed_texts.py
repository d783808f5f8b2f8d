"""What handles stand for. They are kept under the topmost task, so that each holds in all of its sub-tasks."""

from collections.abc import Collection, Sequence
from uuid import UUID

from pydantic_core import to_json

from stewardry.records.sealed_text import Opening, SealedText
from stewardry.store.session import Session

_WATCHED = 500
"""How many of the latest texts are looked for in later results."""


async def save(sql: Session, root: UUID, texts: Sequence[SealedText], *, of_error: bool = False) -> None:
    """Store the texts of one result or event."""
    if texts:
        rows = [(text.handle, text.source, to_json(text.value).decode(), text.opening) for text in texts]
        await sql.run("sealed_texts.save", root, texts[0].task, *map(list, zip(*rows, strict=True)), of_error)


async def some(sql: Session, root: UUID, handles: Collection[str] | None) -> dict[str, SealedText]:
    """The texts of those of some handles that there are, or of all."""
    rows = await sql.rows("sealed_texts.some", root, None if handles is None else list(handles))
    return {row["handle"]: SealedText(**row) for row in rows}


async def mark_passed_on(sql: Session, root: UUID, handles: Collection[str]) -> None:
    if handles:
        await sql.run("sealed_texts.mark_passed_on", root, list(handles))


async def openings(sql: Session, root: UUID) -> list[Opening]:
    return [Opening(*row) for row in await sql.rows("sealed_texts.openings", root, _WATCHED)]
