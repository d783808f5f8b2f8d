"""Agents' memories. Each query that recalls one filters by an agent, a user and the session's tenant.

A session with no tenant has the platform's memories, and not everyone's.
"""

from collections.abc import Sequence

import asyncpg

from stewardry.errors import Unavailable
from stewardry.records.memory import Kind, Recollection
from stewardry.records.words import for_postgres
from stewardry.store.session import Session

_QUERY = 2000
"""Characters of a query that are searched for."""


async def prepare_for_embeddings(sql: Session) -> None:
    await sql.run("migrations.lock")
    try:
        await sql.run("memories.prepare")
    except (asyncpg.FeatureNotSupportedError, asyncpg.UndefinedFileError, asyncpg.InsufficientPrivilegeError) as error:
        raise Unavailable(f"memory.embeddings needs pgvector; have `create extension vector` run. {error}") from None


async def save(sql: Session, agent: str, memories: Sequence[Recollection]) -> list[Recollection]:
    """Store memories, and return those that were stored.

    One whose id exists replaces the old one only if it is newer.
    """
    rows = {memory.id: dict(memory) | {"words": for_postgres(memory.text)} for memory in memories}
    saved = {row["id"] for row in await sql.rows("memories.save", agent, list(rows.values()))}
    return [memory for memory in memories if memory.id in saved]


async def name_for_file(sql: Session, agent: str, user: str | None, file: str, names: Sequence[str]) -> str:
    """Return the name of the document that was read from a file, or else the first of `names` that no other file has.

    That holds until the transaction ends.
    """
    await sql.run("memories.lock_documents", agent)
    files = {row["source"]: row["file"] for row in await sql.rows("memories.documents", agent, user, file, names)}
    own = [name for name, other in files.items() if other == file]
    return next(iter(own + [name for name in names if files.get(name) is None]), file)


async def names_of_file(sql: Session, agent: str, file: str) -> list[str]:
    """Return the names of the documents that were read from a file."""
    return [row["source"] for row in await sql.rows("memories.names_of_file", agent, file)]


async def replace_document(sql: Session, agent: str, passages: Sequence[Recollection], file: str | None) -> None:
    document = (agent, passages[0].user, passages[0].source)
    await sql.run("memories.drop_document", *document)
    await save(sql, agent, passages)
    if file:
        await sql.run("memories.set_file", *document, file)


async def newest(sql: Session, agent: str, user: str | None, kind: Kind | None, limit: int) -> list[Recollection]:
    query = "memories.list" if user is None or kind is None else "memories.newest_of_kind"
    return _memories(await sql.rows(query, agent, user, kind, limit))


async def forget(sql: Session, agent: str, id: str | None, user: str | None, source: str | None) -> int:
    return int(await sql.value("memories.forget", agent, id, user, source))


async def by_words(sql: Session, agent: str, user: str, query: str, limit: int) -> list[Recollection]:
    return _memories(await sql.rows("memories.by_words", agent, user, for_postgres(query[:_QUERY]), limit))


async def by_meaning(
    sql: Session, agent: str, user: str, embedder: str, vector: Sequence[float], similarity: float, limit: int
) -> list[Recollection]:
    return _memories(await sql.rows("memories.by_meaning", agent, user, embedder, vector, similarity, limit))


async def unembedded(sql: Session, agent: str, user: str | None, embedder: str, limit: int) -> dict[str, str]:
    """Return the text, by id, of memories that have no vector from this embedder."""
    return {row["id"]: row["text"] for row in await sql.rows("memories.unembedded", agent, user, embedder, limit)}


async def embed(sql: Session, texts: dict[str, str], embedder: str, vectors: Sequence[Sequence[float]]) -> None:
    for (memory_id, text), vector in sorted(zip(texts.items(), vectors, strict=True)):
        await sql.run("memories.embed", memory_id, text, embedder, vector)


def _memories(rows: Sequence[asyncpg.Record]) -> list[Recollection]:
    return [Recollection(**row) for row in rows]
