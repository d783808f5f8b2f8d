"""The tasks that the watchdog should look at, and the items by which it reports a stall."""

from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

from stewardry.store.session import Session

_AT_ONCE = 200


async def expect_movement(sql: Session, task_id: str) -> None:
    """Note that a task should move soon, so that the watchdog looks at it later."""
    await sql.run("watchdog.expect_movement", task_id)


async def expect_movement_by_key(sql: Session, task: UUID) -> None:
    await sql.run("watchdog.expect_movement_by_key", task)


async def suspects(sql: Session, patience: timedelta, named: Sequence[str], everywhere: bool) -> dict[UUID, str]:
    """Return the tasks to look at, as ids by key: those that are quiet, overdue, `named` or reported as stalled.

    With `everywhere`, every open task is included too.
    """
    rows = await sql.rows("watchdog.quiet", patience, patience / 4, _AT_ONCE)
    rows += await sql.rows("watchdog.overdue", patience, _AT_ONCE)
    rows += await sql.rows("watchdog.named", named) + await sql.rows("watchdog.reported", _AT_ONCE)
    return {row["key"]: row["id"] for row in rows + (await sql.rows("watchdog.open") if everywhere else [])}


async def name_agents(sql: Session) -> None:
    """Put the open items that lack an agent into their agent's inbox."""
    await sql.run("watchdog.name_agents")


async def is_stalled(sql: Session, task: UUID) -> bool:
    return bool(await sql.value("watchdog.stalled", task))


async def close_stall(sql: Session, task: UUID) -> bool:
    """Close the item that reports a task as stalled. Returns False if there was none."""
    return bool(await sql.value("watchdog.close_stall", task))
