"""Sealing and reading the audit log, and its checkpoints. Triggers add most of its entries."""

from collections.abc import Sequence
from typing import NamedTuple

import asyncpg
from pydantic import ValidationError

from stewardry.records.audit import Action, AuditCheckpoint, AuditEntry, AuditStatus, LastVerification
from stewardry.records.filters import AuditFilters
from stewardry.records.values import JsonObject
from stewardry.store.session import Session

PAGE = 2000
BEFORE_ALL = -(2**63)
"""Where a walk starts, so that a row cannot hide under a number below 1."""


class StoredEntry(NamedTuple):
    number: int
    entry: str
    who: str | None
    detail: str | None
    hash: bytes
    tenant_number: int | None
    tenant_hash: bytes | None
    at: str
    action: str
    tenant: str | None
    task: str | None
    """This and the three before it repeat the entry's fields, for indexes."""
    owner: str | None
    """The user whose erasure takes its detail, which repeats this."""


class Request(NamedTuple):
    task: str
    id: str
    """The `delivery` that a signal carries, the id of an undo's task, or `cancel`."""
    item: str | None = None


async def seal(sql: Session) -> bool:
    """Chain the oldest entries that wait for that. Returns whether more may be waiting."""
    return bool(await sql.value("audit.seal", PAGE) == PAGE)


async def seal_all(sql: Session) -> None:
    while await seal(sql):
        pass


async def unsealed(sql: Session, among: Sequence[int] | None = None) -> list[int]:
    """Return the ids of the first entries that wait to be sealed."""
    return [row["id"] for row in await sql.rows("audit.unsealed", among, PAGE)]


async def add(sql: Session, action: Action, about: JsonObject, by: str | None = None) -> None:
    """Add an entry for something that changes no row which a trigger follows. `about` must hold no user's data."""
    await sql.run("audit.add", action, by, about)


async def note_senders(sql: Session, signal: str, by: str | None, requests: Sequence[Request]) -> None:
    """Store who sends some requests through Temporal, so that their entries can name them and how they signed in."""
    if requests:
        await sql.run("audit.note_senders", *zip(*requests, strict=True), signal, by)


async def add_cancel(sql: Session, task_id: str, by: str | None) -> None:
    """Enter a request to cancel as it is made, in place of the entry that the task's event would get."""
    await note_senders(sql, "cancel", by, [Request(task_id, "cancel")])
    await sql.run("audit.add_cancel", task_id, by)


async def after(sql: Session, number: int) -> list[StoredEntry]:
    """Return the next entries of the whole log, or in a tenant's session of that tenant's."""
    return [StoredEntry(*row) for row in await sql.rows("audit.after", number, PAGE)]


async def links(sql: Session, number: int) -> list[tuple[int, str, bytes, int, bytes]]:
    """As `after`, with only each entry's number, text and hash, and its number and hash in its tenant's log."""
    return [tuple(row) for row in await sql.rows("audit.links", number, PAGE)]


async def head(sql: Session) -> tuple[int, bytes] | None:
    row = await sql.row("audit.head")
    return (row["number"], row["hash"]) if row else None


async def page(
    sql: Session, filters: AuditFilters, without: Sequence[str], before: int | None, limit: int
) -> list[AuditEntry]:
    """Return entries, the newest first. `without` are actions to leave out."""
    await sql.use_custom_plans()
    rows = await sql.rows_by_keywords("audit.list", **dict(filters), without=without, before=before, limit=limit)
    return [_entry(row) for row in rows]


def _entry(row: asyncpg.Record) -> AuditEntry:
    try:
        entry, detail = row["entry"], row["detail"] or {}
        erased = [part for part in ("who", "detail") if part in entry and row[part] is None]
        private = {key: detail.get(key) for key in ("task", "user")} | {"about": detail.get("about") or {}}
        own = {"number": row["number"], "task_key": entry.get("task"), "who": row["who"], "erased": erased}
        return AuditEntry.model_validate(entry | private | own)
    except (ValidationError, AttributeError, TypeError):
        return AuditEntry(number=row["number"], action="unreadable")


async def last_checkpoint(sql: Session, *, signed: bool = False) -> AuditCheckpoint | None:
    row = await sql.row("audit.last_checkpoint", signed)
    return _checkpoint(row) if row else None


async def last_checkpoint_by(sql: Session, key: str | None) -> AuditCheckpoint | None:
    """The whole log's latest that this key has signed, and that the log still has."""
    row = await sql.row("audit.last_checkpoint_by", key)
    return _checkpoint(row) if row else None


async def status(sql: Session) -> AuditStatus:
    checkpoint = await last_checkpoint(sql, signed=True) or await last_checkpoint(sql)
    uncovered = await sql.value("audit.first_after", checkpoint.number if checkpoint else 0)
    verified = await sql.row("audit.last_verification")
    return AuditStatus(
        entries=(await head(sql) or [0])[0],
        checkpoint=checkpoint,
        uncovered_since=uncovered,
        verified=LastVerification(**verified) if verified else None,
    )


async def note_verification(sql: Session, problems: int) -> None:
    await sql.run("audit.note_verification", problems)


async def erased_after(sql: Session, number: int) -> bool:
    """Whether an entry after this one accounts for an erasure."""
    return bool(await sql.value("audit.erased_after", number))


async def tenants_between(sql: Session, since: int, until: int) -> set[str]:
    """The tenants that have an entry after `since`, up to `until`."""
    await sql.use_custom_plans()
    return {row["tenant"] for row in await sql.rows("audit.tenants_between", since, until)}


async def tenant_heads(sql: Session, number: int) -> list[tuple[str, int, bytes]]:
    """Each tenant, with the last number and hash that its log had at this entry of the whole."""
    return [tuple(row) for row in await sql.rows("audit.tenant_heads", number)]


async def save_checkpoints(sql: Session, checkpoints: Sequence[AuditCheckpoint]) -> None:
    await sql.run("audit.save_checkpoints", checkpoints)


async def checkpoints(sql: Session, after_id: int) -> list[tuple[int, AuditCheckpoint, bool]]:
    """Return the next stored checkpoints, each with its id and whether the log has its hash in its place."""
    return [(row["id"], _checkpoint(row), row["fits"]) for row in await sql.rows("audit.checkpoints", after_id, PAGE)]


def _checkpoint(row: asyncpg.Record) -> AuditCheckpoint:
    return AuditCheckpoint.model_construct(**row)  # What someone has put there is for `verify` to judge.
