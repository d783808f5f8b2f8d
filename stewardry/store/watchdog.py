"""The tasks that the watchdog should look at, and the items by which it reports a stall."""

from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

from stewardry.store.session import Session

_AT_ONCE = 200


async def expect_movement(sql: Session, task_id: str) -> None:
    await sql.run("watchdog.nudge", task_id)


async def suspects(sql: Session, patience: timedelta, named: Sequence[str], everywhere: bool) -> dict[UUID, str]:
    """The id, by key, of each task that is quiet, overdue, `named` or reported; with `everywhere`, or open."""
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
    """False if none was reported."""
    return bool(await sql.value("watchdog.unstall", task))
