"""Comparing the audit log with the rows that it covers, and accounting for those that are deleted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from stewardry.store import audit
from stewardry.store.session import Session

_MOST = 1000
_ROWS = {"write": "ledger's row", "outcome": "outcome in the ledger's row", "decision": "decision on the item"}
Reason = Literal["pruned", "erased"]


@dataclass(frozen=True)
class Difference:
    task: UUID
    task_id: str | None
    place: str
    """The kind of row, and which one: `write 2.0.1`, `outcome 2.0.1`, `decision ID`, `grant ID` or `event 12`."""
    how: Literal["changed", "removed", "inserted"]
    number: int | None
    action: str | None
    found: str | None
    """The digest of the row as it is."""
    count: int
    """How many differences there are in all, of which only the first are returned."""
    checksum: object
    """Of them all."""

    def describe(self, *, personal: bool = True) -> str:
        """Without `personal`, it has nothing that comes from a user: no task's id, and no digest of arguments."""
        kind, _, name = self.place.partition(" ")
        row = f"{_ROWS.get(kind, kind)} {name}" if personal or kind not in ("decision", "grant") else kind
        task = f"task {self.task_id}" if personal and self.task_id else f"the task with the key {self.task}"
        if self.how == "inserted":
            return f"The {row} of {task} is in no entry: it was inserted, or its entry was removed."
        entry = f"entry {self.number}" if self.number and personal else "its entry"
        return f"The {row} of {task} was {self.how} after {entry} ({self.action}) recorded it."


async def differences(sql: Session, tasks: Sequence[UUID] | None = None) -> list[Difference]:
    """Return where the ledger, decisions, grants and their events are not as the log says, as of one moment."""
    await sql.take_long()
    await sql.use_custom_plans()
    return [Difference(**row) for row in await sql.rows("audit_rows.differences", tasks, _MOST)]


async def lock(sql: Session) -> None:
    """Wait for any other erasure or prune to end. A transaction that deletes tasks does this before all else."""
    await sql.run("audit_rows.lock")


async def before_deleting(sql: Session, reason: Reason, deleted: Sequence[UUID], pruned: Sequence[UUID] = ()) -> None:
    """Account for tasks that are about to be `deleted` whole, or `pruned` down to their writes.

    Whatever differs from the log is entered first, since the deletion takes the evidence away.
    """
    if not deleted and not pruned:
        return
    await audit.seal_all(sql)
    deleted = [row["key"] for row in await sql.rows("audit_rows.not_yet_deleted", deleted)]
    found = [(each.task, each.describe(personal=False)) for each in await differences(sql, [*deleted, *pruned])]
    await _note_tampering(sql, found)
    await sql.run("audit_rows.note_pruned", pruned)
    await _erase(sql, reason, [row["number"] for row in await sql.rows("audit_rows.of_tasks", deleted)], deleted)


async def erase_user(sql: Session, user: str | None) -> None:
    """Erase what the log still has of a user, or with None of the session's whole tenant and its staff.

    It comes last in an erasure, since deleting tokens and credentials adds entries.
    """
    await audit.seal_all(sql)
    rows = await sql.rows("audit_rows.of_user", user)
    await before_deleting(sql, "erased", list({row["unaccounted"] for row in rows} - {None}))
    await _erase(sql, "erased", [row["number"] for row in rows], [], with_staff=user is None)


async def _erase(
    sql: Session, reason: Reason, numbers: Sequence[int], tasks: Sequence[UUID], *, with_staff: bool = False
) -> None:
    damaged = await sql.rows("audit_rows.damaged_parts", numbers, tasks)
    await _note_tampering(sql, [(row["task"], "A part of an entry had been changed or removed.") for row in damaged])
    await sql.run("audit_rows.erase", numbers, reason, tasks, with_staff)
    await audit.seal_all(sql)  # No reader may see a part gone without the entry that says so.


async def _note_tampering(sql: Session, found: Sequence[tuple[UUID | None, str]]) -> None:
    if found:
        await sql.run("audit_rows.note_tampering", [task for task, _ in found], [problem for _, problem in found])
