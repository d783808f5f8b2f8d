"""Deleting tasks, while keeping what stops their writes from being repeated."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from stewardry.store import earlier_writes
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
    family = await sql.rows("retention.families", roots)
    kept = [row for row in family if keep_writes and row["wrote"]]
    await _drop(sql, [row["key"] for row in family if not (keep_writes and row["wrote"])])
    await sql.run("retention.keep_event_digests", [row["key"] for row in kept])
    await sql.run("retention.prune_trajectory", [row["key"] for row in kept])
    return sum(row["is_root"] for row in kept)


async def drop_stale(sql: Session, age: timedelta, agent: str | None) -> None:
    """Delete expired memories, and old trigger events that reached no task."""
    await sql.take_long()
    await sql.run("retention.drop_stale", age, agent)


async def tasks_of(sql: Session, user: str) -> list[UsersTask]:
    return [UsersTask(**row) for row in await sql.rows("retention.of_user", user)]


async def queues(sql: Session) -> list[str]:
    """The task queues of this database's workers."""
    return [row["name"] for row in await sql.rows("erasure.queues")]


async def suspects(sql: Session, task_ids: Sequence[str], user: str) -> dict[str, bool]:
    """Return those of some ids that a deleted task of a user may have had, each with whether no other user's had it."""
    return {row["id"]: row["certain"] for row in await sql.rows("erasure.suspects", task_ids, user)}


async def count_memories(sql: Session, user: str) -> int:
    return int(await sql.value("retention.memories_of", user))


async def erase(sql: Session, user: str, tasks: Sequence[UUID]) -> int:
    """Delete a user's tasks, tokens and memories. Returns how many memories there were."""
    await sql.take_long()
    await _drop(sql, tasks)
    await sql.run("erasure.forget_user", user)
    return int(await sql.value("retention.erase", user))


async def _drop(sql: Session, tasks: Sequence[UUID]) -> None:
    """Delete tasks, and keep digests of what stops a repeat: their ids, their events' ids, business keys and totals."""
    await earlier_writes.keep_digests(sql, tasks)
    await sql.run("retention.keep_event_digests", tasks)
    await sql.run("erasure.note_users", tasks)
    await sql.run("retention.drop_tasks", tasks)
