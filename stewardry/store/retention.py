"""Deleting tasks, while keeping what stops their writes from being repeated.

A `user` here is one of the session's tenant, or of none. None is all of that tenant.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from stewardry.store import audit, audit_rows, earlier_writes, uploads
from stewardry.store.session import Session


@dataclass(frozen=True)
class UsersTask:
    key: UUID
    id: str
    settled: bool
    """It has ended, and none of its items is open."""
    ran: bool
    """It had a workflow, which a fork or an import has not."""


async def prunable(sql: Session, age: timedelta, agent: str | None, ledger: bool) -> list[UUID]:
    """Return the keys of top-level tasks that ended `age` ago, sub-tasks included, and that have no open item."""
    await sql.take_long()
    return [row["key"] for row in await sql.rows("retention.prunable", age, agent, ledger)]


async def prune(sql: Session, roots: Sequence[UUID], keep_writes: bool) -> int:
    """Delete some tasks and their sub-tasks.

    Returns how many of `roots` keep their row because their writes are kept.
    """
    await sql.take_long()
    await audit_rows.lock(sql)
    family = await sql.rows("retention.families", roots)
    kept = [row for row in family if keep_writes and row["wrote"]]
    dropped = [row["key"] for row in family if not (keep_writes and row["wrote"])]
    await audit.add(sql, "pruned", {"deleted": len(dropped), "kept_with_writes": len(kept)})
    await audit_rows.before_deleting(sql, "pruned", dropped, [row["key"] for row in kept])
    await _drop(sql, dropped)
    if keys := [row["key"] for row in kept]:
        await sql.run("retention.keep_event_digests", keys)
        await sql.run("consent_requests.drop", keys)
        await sql.run("retention.prune_trajectory", keys)
    return sum(row["is_root"] for row in kept)


async def drop_stale(sql: Session, age: timedelta, agent: str | None) -> None:
    """Delete expired memories and uploads, and old trigger events that reached no task."""
    await sql.take_long()
    await sql.run("retention.drop_stale", age, agent)
    if sql.tenant is None:
        await sql.run("retention.drop_stale_digests")
        await sql.run("chat_messages.drop_stale")
        await uploads.drop_expired(sql)


async def tasks_of(sql: Session, user: str | None) -> list[UsersTask]:
    return [UsersTask(**row) for row in await sql.rows("retention.of_user", user)]


async def namesakes(sql: Session, user: str) -> list[str]:
    """The tenants that have a user with this id."""
    return [row["tenant"] for row in await sql.rows("retention.namesakes", user)]


async def queues(sql: Session) -> list[str]:
    """The task queues of this database's workers."""
    return [row["name"] for row in await sql.rows("erasure.queues")]


async def suspects(sql: Session, task_ids: Sequence[str], user: str | None) -> dict[str, bool]:
    """Return those of some ids that a deleted task of a user may have had, each with whether no other user's had it."""
    return {row["id"]: row["certain"] for row in await sql.rows("erasure.suspects", task_ids, user)}


async def count_memories(sql: Session, user: str | None) -> int:
    return int(await sql.value("retention.memories_of", user))


async def count_access(sql: Session, user: str | None) -> tuple[int, int, int]:
    """How many tokens, credentials and consents an erasure takes."""
    (row,) = await sql.rows("retention.access_of", user)
    return row["tokens"], row["credentials"], row["consents"]


async def erase(sql: Session, user: str | None, tasks: Sequence[UUID]) -> int:
    """Delete a user's tasks, tokens, credentials, uploads and memories. Returns how many memories there were.

    Their messages in chat apps are marked, for a cockpit to delete.
    """
    await sql.take_long()
    await audit_rows.lock(sql)
    await audit.add(sql, "erased", {"tasks": len(tasks), "whole_tenant": user is None})
    await audit_rows.before_deleting(sql, "erased", tasks)
    if tasks:
        await sql.run("attachments.drop_uploads_of", tasks)
    await _drop(sql, tasks)
    await (sql.run("retention.erase_tenant") if user is None else sql.run("erasure.forget_user", user))
    await sql.run("chat_messages.erase", user)
    memories = int(await sql.value("retention.erase", user))
    await audit_rows.erase_user(sql, user)
    return memories


async def _drop(sql: Session, tasks: Sequence[UUID]) -> None:
    """Delete tasks, and keep digests of what stops a repeat: their ids, their events' ids, business keys and totals."""
    if not tasks:
        return
    await earlier_writes.keep_digests(sql, tasks)
    await sql.run("retention.keep_event_digests", tasks)
    await sql.run("erasure.note_users", tasks)
    await sql.run("retention.drop_tasks", tasks)
