"""The task queues whose workflows are checked against the journal, and until when each is known to agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from stewardry.store.session import Session


@dataclass(frozen=True)
class Sweep:
    name: str
    """The task queue's name."""
    until: datetime
    server: str


async def vouch(sql: Session, queue: str, last: datetime | None) -> datetime | None:
    """Watch a queue, and record that the journal is complete up to now.

    `last` is what this returned the time before.
    """
    await sql.run("sweeps.watch", queue)
    until: datetime | None = await sql.value("sweeps.vouch", last)
    return until


async def claim(sql: Session, every: bool) -> list[Sweep]:
    """Lease the queues that are in doubt, or `every` one."""
    return [Sweep(**row) for row in await sql.rows("sweeps.claim", every)]


async def renew(sql: Session, claimed: Sequence[Sweep]) -> None:
    await sql.run("sweeps.renew", [sweep.name for sweep in claimed])


async def finish(sql: Session, sweep: Sweep) -> None:
    await sql.run("sweeps.finish", sweep.name, sweep.server)


async def pending(sql: Session) -> bool:
    """Whether Postgres may have lost writes that nobody has looked for yet."""
    return bool(await sql.value("sweeps.pending"))


async def known_to_have_ended(sql: Session, started: Mapping[str, datetime]) -> set[str]:
    """Return the ids of the closed workflows whose end the journal has. `started` has each one's start, by id."""
    return {row["id"] for row in await sql.rows("sweeps.ended", list(started), list(started.values()))}
