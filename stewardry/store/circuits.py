"""What all workers know of a model or a tool: whether it is failing, and how many requests it has under way."""

from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from stewardry.store.session import Session

_TASKS_TO_OPEN = 3
"""For how many tasks in a row an endpoint must fail, so that no one task's bad request holds up the others."""
_PROBE_GAP = 3.0
_LONGEST_GAP = 240.0
_LEAST_GAP = 0.04
_FORGET_AFTER = timedelta(minutes=10)


@dataclass(frozen=True)
class Admission:
    admitted: bool
    error: str
    """The latest that any task has had."""
    recovering: bool
    """It has begun to answer again."""
    wait: float
    """Seconds until the next request may go."""


async def admit(sql: Session, endpoint: str) -> Admission | None:
    """Take the endpoint's next turn, if that has come. None if nothing is known against the endpoint."""
    row = await sql.row("circuits.admit", endpoint, _FORGET_AFTER, _TASKS_TO_OPEN)
    return Admission(**row) if row else None


async def note_failure(
    sql: Session, endpoint: str, task: UUID, error: str, retry_after: float, *, costly: bool = False
) -> None:
    """Count a failure. Once enough tasks have had one, the circuit opens, and only a probe goes every few seconds.

    If a failure is `costly`, the next probe waits for as long again as the endpoint has been failing.
    """
    (row,) = await sql.rows("circuits.note_failure", endpoint, error, task, _FORGET_AFTER, _TASKS_TO_OPEN)
    if row["tasks"] >= _TASKS_TO_OPEN:
        gap = max(_PROBE_GAP, min(row["seconds"], _LONGEST_GAP) * costly)
        await sql.run("circuits.open", endpoint, gap, max(gap, retry_after))


async def note_success(sql: Session, endpoint: str) -> None:
    """Double the rate at which requests may go, until nothing is held back."""
    if (await sql.value("circuits.note_success", endpoint, _PROBE_GAP) or 0) < _LEAST_GAP:
        await sql.run("circuits.close", endpoint)


async def lease(sql: Session, lease_id: UUID, endpoint: str, most: int, lasts: timedelta) -> bool:
    """Take one of an endpoint's `most` leases, if one is free."""
    await sql.begin()
    await sql.run("circuits.lock_leases", endpoint)
    return bool(await sql.value("circuits.lease", lease_id, endpoint, most, lasts))


async def renew(sql: Session, lease_id: UUID, endpoint: str, lasts: timedelta) -> None:
    await sql.run("circuits.renew", lease_id, endpoint, lasts)


async def release(sql: Session, lease_id: UUID) -> None:
    await sql.run("circuits.release", lease_id)
