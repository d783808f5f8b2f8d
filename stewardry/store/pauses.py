"""A person's pause of a task, as the sub-tasks below it meet it.

Nothing is stored for it but the task's own handover. A sub-task looks for that before each step and call, and then
waits on a hold like a halt's.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from uuid import UUID

from stewardry.store import holds
from stewardry.store.session import Session
from stewardry.temporal.protocol import ExpiryRequest

_LOOK_AGAIN = (timedelta(seconds=1), timedelta(hours=1))


async def above(sql: Session, ancestors: Sequence[UUID]) -> bool:
    """Whether one of a sub-task's ancestors is paused."""
    return bool(await sql.value("pauses.above", ancestors))


async def released_below(sql: Session, task: UUID) -> list[tuple[str, str]]:
    """Return the ids of each task below this one, and of its hold, that no pause holds any longer.

    A hold that is being stored at this moment is waited for, and a later one finds for itself that the pause has ended.
    """
    await holds.lock(sql)
    return [(row["task"], row["id"]) for row in await sql.rows("pauses.held_below", task)]


async def subtask_expiry(sql: Session, request: ExpiryRequest) -> datetime | None:
    """Return when a sub-task's time is up, not counting the time for which a task above it was paused.

    During a pause that is when to ask again, which is the later the longer it has lasted.
    """
    if (first := await sql.row("pauses.first_expiry", request.task, request.item)) is None:
        return None
    now: datetime = first["now"]
    periods, paused, counted_to = await sql.rows("pauses.periods", request.task), timedelta(), first["asked_at"]
    for began, ended in periods:
        paused += max((ended or now) - max(began, counted_to), timedelta())
        counted_to = max(counted_to, ended or now)
    expiry: datetime = first["expires_at"] + paused
    if ongoing := [now - began for began, ended in periods if ended is None]:
        return max(expiry, now + min(max(max(ongoing) / 10, _LOOK_AGAIN[0]), _LOOK_AGAIN[1]))
    return expiry
