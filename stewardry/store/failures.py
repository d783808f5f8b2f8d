"""How often an activity's models and tools have failed, and how often a process has crashed under a call."""

from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from stewardry.records.calls import Attempt
from stewardry.records.events import ModelFailed, ToolFailed
from stewardry.store import events, tasks
from stewardry.store.session import Session

Place = tuple[UUID, int, int]
"""A call's task, step and position."""


@dataclass(frozen=True)
class Failure:
    error: str
    passing: bool


@dataclass(frozen=True)
class Crashes:
    ever: int = 0
    in_activity: int = 0
    """Since a person last resumed the task."""


async def count(
    sql: Session, task: UUID, activity: str, event: ModelFailed | ToolFailed, weight: int, *, passing: bool
) -> int:
    """Record a failed attempt, and return how many this activity has had."""
    await tasks.lock(sql, task)
    failures: int = await sql.value("failures.count", task, activity, weight, event.error, passing)
    await events.append(sql, task, [event])
    return failures


async def given_up(sql: Session, task: UUID, activity: str, times: int) -> Failure | None:
    """Return an activity's latest failure, if it has failed that many `times`."""
    row = await sql.row("failures.given_up", task, activity, times)
    return Failure(**row) if row else None


async def begin(sql: Session, place: Place, activity: str, attempt: int, *, timed_out: bool) -> Crashes:
    """Note that an attempt has begun, and return the crashes so far. `timed_out` is how the one before it ended."""
    if timed_out and attempt == 2:  # A first attempt leaves no note, since nearly all go well.
        await sql.run("failures.note_crash", *place, activity, "1")
    elif timed_out:
        await sql.run("failures.confirm_crash", *place, activity, str(attempt - 1))
    await sql.run("failures.note_attempt", *place, activity, str(attempt))
    return await _crashes(sql, place, activity)


async def survived(sql: Session, place: Place, activity: str, attempt: int) -> None:
    await sql.run("failures.forget_attempt", *place, activity, str(attempt))


async def crashed(sql: Session, place: Place, activity: str, attempt: str) -> Crashes:
    """Note a crash that this worker has seen, and return those so far. An attempt counts once, whoever tells of it."""
    await sql.run("failures.note_crash", *place, activity, attempt)
    return await _crashes(sql, place, activity)


async def _crashes(sql: Session, place: Place, activity: str) -> Crashes:
    (row,) = await sql.rows("failures.crashes", *place, activity)
    return Crashes(**row)


async def quarantine(sql: Session, agent: str, tool: str, lasts: timedelta) -> None:
    await sql.run("failures.quarantine", agent, tool, lasts)


async def quarantined(sql: Session) -> dict[tuple[str, str], float]:
    """By agent and tool, the seconds for which each is still in quarantine."""
    return {(row["agent"], row["tool"]): row["seconds"] for row in await sql.rows("failures.quarantined")}


async def sender_may_be_alive(sql: Session, task: UUID, attempt: Attempt) -> bool:
    """Whether the connection that claimed a write is still open. A dead worker's closes; a frozen one's does not."""
    return bool(await sql.value("failures.sender_may_be_alive", task, attempt.step, attempt.position, attempt.number))
