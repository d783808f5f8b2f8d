"""The writes of a task and of all below it, as the ledger and people's decisions have them now."""

from collections.abc import Sequence
from uuid import UUID

from stewardry.config.roles import EVERYTHING, Scope
from stewardry.errors import Refused
from stewardry.items import Approval
from stewardry.records.task_writes import CallOutcome, TaskWrite, finish_refusal
from stewardry.store import agents, earlier_writes, ledger, tasks, undos
from stewardry.store.session import Session


async def of_family(sql: Session, task: UUID, scope: Scope = EVERYTHING) -> list[TaskWrite]:
    """Return those that were sent, by task and step, and then those that are only approved."""
    writers = [row for row in await sql.rows("undos.writers", task) if await tasks.in_scope(sql, row["key"], scope)]
    sent = [(row["id"], write) for row in writers for write in reversed(await ledger.sent(sql, row["key"]))]
    keys = [write.idempotency_key for _, write in sent]
    compensated = await earlier_writes.undone(keys, None).run(sql)
    undone = {row["undoes"]: row["id"] for row in await sql.rows("task_writes.undone", keys)}
    undoable = await _undoable(sql, task) if sent else set()
    return [
        TaskWrite(
            **write.model_dump(include={"step", "position", "tool"}),
            task=writer,
            arguments=write.arguments,
            status="undone" if write.idempotency_key in undone else "landed" if write.landed else "unknown",
            undo=undone.get(write.idempotency_key) or compensated.get(write.idempotency_key),
            undoable=write.idempotency_key in undoable,
        )
        for writer, write in sent
        if not write.reported
    ] + await approved(sql, task, scope)


async def _undoable(sql: Session, task: UUID) -> set[str]:
    """The idempotency keys of the writes that an undo would compensate now."""
    found = await tasks.by_key(sql, task)
    version = await agents.current(sql, found.agent) if found and found.closed else None
    try:
        writes = await undos.family_writes(sql, task, version.tools) if version else []
    except Refused:  # A sub-task has yet to end.
        return set()
    return {each.write.idempotency_key for each in writes if each.reversal.compensation}


async def approved(sql: Session, task: UUID, scope: Scope = EVERYTHING) -> list[TaskWrite]:
    """Return those that are approved, and have not been sent."""
    rows = await sql.rows("task_writes.approved", task, scope.agents, scope.versions)
    return [TaskWrite(**row, status="approved") for row in rows]


async def approved_by_id(sql: Session, task_ids: Sequence[str], scope: Scope) -> dict[str, list[TaskWrite]]:
    """Return the same for several tasks, in one statement."""
    found: dict[str, list[TaskWrite]] = {task_id: [] for task_id in task_ids}
    for row in await sql.rows("task_writes.approved_by_id", task_ids, scope.agents, scope.versions):
        found[row["root"]].append(TaskWrite(**row, status="approved"))
    return found


async def outcome(sql: Session, task: UUID, approval: Approval, *, ended: bool) -> CallOutcome | None:
    """Return what has become of a call that was approved. `ended` is whether its task has."""
    if (call := await sql.row("task_writes.of_approval", task, approval.id)) is None:
        return None
    if call["asked_again"]:
        return "asked_again"
    for write in await ledger.sent(sql, task):
        if (write.step, write.position) == (approval.step, approval.position):
            return "done" if write.landed else "error" if write.reported else "unknown"
    if call["status"] == "ok":
        return "done"
    if call["lost"]:
        return "unknown"
    if call["status"] is None and not ended:
        return "waiting"
    if call["writes"]:
        return "failed" if call["tried"] else "not_sent"
    return "not_sent" if call["status"] == "not_run" else "error" if call["status"] == "error" else "unknown"


async def why_not_finish(sql: Session, task: UUID) -> str:
    """Return the refusal of a `finish` that would drop an approved write. Otherwise empty."""
    return finish_refusal(await approved(sql, task))
