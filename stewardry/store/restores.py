"""Whether the journal still has what Temporal knows of, and the writes that it has lost."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from stewardry.items import UnknownOutcome, item_id
from stewardry.records.calls import EarlierWrite, Result
from stewardry.records.checkpoints import Checkpoint, Sent
from stewardry.records.gateway_repeats import JOINS_FOR, KEPT_FOR
from stewardry.store import calls, earlier_writes, items
from stewardry.store.session import Lookup, Session


@dataclass(frozen=True)
class Standing:
    step: int
    updated_at: datetime
    checkpoint: Checkpoint | None
    """The latest, unless the task has been pruned."""
    missing: list[Checkpoint]
    unclaimed: list[Sent]


async def standing(
    sql: Session, task: UUID, checkpoints: Sequence[Checkpoint] = (), sent: Sequence[Sent] = ()
) -> Standing | None:
    """Where a task's journal stands, and which of some checkpoints and attempts it lacks. None if it has no task."""
    wanted = ([each.seq for each in checkpoints], [each.at for each in checkpoints], [each.claim for each in sent])
    if (row := await sql.row("restores.standing", task, *wanted)) is None:
        return None
    return Standing(
        step=row["step"],
        updated_at=row["updated_at"],
        checkpoint=Checkpoint(seq=row["seq"], at=row["at"]) if row["seq"] else None,
        missing=[checkpoints[number - 1] for number in row["missing"]],
        unclaimed=[each for each in sent if each.claim in row["unclaimed"]],
    )


async def accounted_for(sql: Session, task: UUID, write: Sent) -> bool:
    return bool(await sql.value("restores.accounted_for", task, write.step, write.position))


async def keep_lost(sql: Session, task: UUID, write: Sent, below: Sequence[str]) -> None:
    """Have a write that the ledger has lost count again, and put it in the inbox, unless that has been done.

    If it is that of a sub-task of which nothing is left, `below` are the agents down to that one.
    """
    if not await sql.value("restores.keep_lost", write.claim, task, write):
        return
    if write.tool and write.counts:
        earlier = EarlierWrite(idempotency_key=write.idempotency_key, at=write.at)
        await earlier_writes.keep_digest(sql, task, write.tool, earlier, write.counts, below)
    loaded = None if below else await calls.load(sql, task, write.step, write.position)
    call = loaded and loaded.call
    if call:  # Its approval may have survived, and would send it again.
        await calls.finish(sql, task, call, _result(write), attempt=1)
    item = UnknownOutcome(
        id=item_id(task, "lost", write.idempotency_key),
        step=write.step,
        tool=write.tool or (call.tool if call else "a write"),
        arguments={},
        idempotency_key=write.idempotency_key,
        reason=f"Postgres has lost the record of {write}. It was sent at {write.at:%Y-%m-%d %H:%M:%S} UTC. Look it up "
        "in the tool's own system: the ledger and undo do not know of it.",
        discrepancy=True,
    )
    await items.open_for_staff(sql, task, item)


def lost(root: UUID) -> Lookup[list[Sent]]:
    """The lost writes of a task and of those below it, the oldest first."""
    return Lookup("restores.lost", root, read=_as_sent)


def lost_by_caller(session: UUID, digest: str) -> Lookup[list[Sent]]:
    """The lost writes in the other tasks of a gateway's caller that may be this one.

    A repeat would have joined such a write, had its record been there.
    """
    return Lookup("restores.lost_by_caller", session, digest, KEPT_FOR, JOINS_FOR, read=_as_sent)


def _as_sent(rows: list[dict[str, Any]]) -> list[Sent]:
    return [Sent(**row["body"]) for row in rows]


def _result(write: Sent) -> Result:
    lost = "What it returned, and any edit by its approver, was lost when the database was restored."
    if write.outcome == "landed":
        return Result(status="ok", message=f"This call landed. {lost}")
    message = f"This call was sent, and may have landed. {lost}"
    return Result.unavailable(message, suggestion="Find out, or escalate.")
