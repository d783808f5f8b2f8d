"""The check that makes a compensation take the approval that its write took, however the undo was started."""

from stewardry.records import undo
from stewardry.records.calls import Call, Verdict
from stewardry.store import approvers, signatures, tasks
from stewardry.store.session import Session
from stewardry_activities.runtime.task_context import TaskContext


async def findings(sql: Session, ctx: TaskContext, call: Call) -> list[Verdict]:
    """Return the verdicts that stand in a compensation's way. Empty if there are none, or the call is no undo."""
    if not call.undoes:
        return []
    original = await tasks.find(sql, ctx.task.terms.undoes or "", before=ctx.task.created_at)
    write = (await approvers.by_write(sql, original.key)).get(call.undoes) if original else None
    if original is None or write is None:
        return [Verdict(action="deny", checks=("undo",), rule="the write that it undoes is not in the journal")]
    signed = await signatures.demanded(sql, original.key)
    if not undo.takes_approval(write.took, signed):
        return []
    if undo.suffices(await approvers.undo_starter(sql, original.key, ctx.key), write.took, signed):
        return []
    rule = "undoing a write takes the approval that the write took"
    return [Verdict(action="ask", checks=("undo",), rule=rule, needs=write.took.needs, terms=write.terms)]
