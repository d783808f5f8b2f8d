"""Which task takes a caller's calls to a gateway."""

from collections.abc import Sequence
from uuid import UUID

from stewardry.records.calls import EarlierWrite
from stewardry.records.gateway_repeats import JOINS_FOR
from stewardry.records.values import Record
from stewardry.store import knowledge, tasks
from stewardry.store.earlier_writes import earlier_write
from stewardry.store.session import Lookup, Session


class SessionStanding(Record):
    """An agent as the current deploy has it, and one caller's session with it."""

    gateway: bool
    requesters: bool
    listed_per_task: bool
    published: str | None
    """The id of its version. None while one of its tool servers has never answered."""
    number: int
    """How many tasks the session has had."""
    links: bool
    task: UUID | None
    """This and the rest are None, or empty, unless the latest of those is open."""
    task_id: str | None
    pinned: str | None
    phase: str | None
    granted: list[str]

    @property
    def version(self) -> str | None:
        """The id of the version that the next call is likely to meet."""
        return (self.pinned if self.listed_per_task else None) or self.published


async def standing(sql: Session, agent: str, session: str) -> SessionStanding | None:
    """None if there is no such agent, or it is closed to the tenant."""
    row = await sql.row("gateway_sessions.standing", agent, session)
    return SessionStanding(**row) if row else None


async def lock(sql: Session, name: str) -> None:
    """Make those who act on one session, or under one idempotency key, take turns."""
    await sql.run("gateway_sessions.lock", name)


async def open(sql: Session, session: str, conversation: str, number: int, task: UUID, *, remembers: bool) -> None:
    """Make a task the session's, unless it has one as late. If it `remembers`, what ended ones have read counts."""
    await lock(sql, conversation)
    if row := await sql.row("gateway_sessions.open", session, conversation, number, task, remembers):
        await _note(sql, task, 0, row["taint"], row["private"])


async def note_read(
    sql: Session, agent: str, session: str, conversation: str, taint: str | None, private: str | None
) -> None:
    """Have a session count as having read what its caller is given from another task."""
    await lock(sql, conversation)
    if (found := await standing(sql, agent, session)) and found.task:
        await tasks.lock(sql, found.task)
        await _note(sql, found.task, (await tasks.row(sql, found.task)).step, taint, private)
    else:
        await sql.run("gateway_sessions.carry", session, conversation, taint, private)


async def _note(sql: Session, task: UUID, step: int, taint: str | None, private: str | None) -> None:
    if taint:
        await knowledge.taint(sql, task, taint, step)
    if private:
        await knowledge.note_private(sql, task, task, private, step)


def same_write(task: UUID, call_id: str, outcomes: Sequence[str]) -> Lookup[EarlierWrite | None]:
    """As `earlier_writes.same_write`, in the session's other tasks."""
    wanted = (task, call_id, outcomes, JOINS_FOR)
    return Lookup("gateway_sessions.same_write", *wanted, read=lambda rows: earlier_write(rows[0]) if rows else None)


def superseded(task: UUID, call_id: str) -> Lookup[bool]:
    """Whether a call's session has gone on to a later task. Only a reset in Temporal revives the earlier one."""
    return Lookup("gateway_sessions.superseded", task, call_id, read=bool)
