"""Undoing what sub-tasks wrote. Each unbroken run of one sub-task's writes goes to a sub-task of the undo.

That belongs to the sub-agent, and stands below the undo as the writer stood below its parent. So its compensations meet
the tools, policies, approvers, halts and totals that the writes met.
"""

from collections.abc import Sequence
from datetime import timedelta
from itertools import takewhile

from stewardry.items import Handover, Subtask, item_id
from stewardry.records.steps import Allowance
from stewardry.records.tasks import CLOSED, Starter, Task, fitted_id, task_key
from stewardry.store import approvers, items, tasks, undos
from stewardry.store.session import Session
from stewardry.store.undos import FamilyWrite, Share
from stewardry.temporal.protocol import Opening
from stewardry_activities.act.subtasks import lineage_below
from stewardry_activities.runtime.task_context import TaskContext

_TIMEOUT = timedelta(days=365)
"""It only ever waits for people, whose approvals have their own expiry."""


async def start(sql: Session, ctx: TaskContext, original: Task, left: Sequence[FamilyWrite]) -> Subtask:
    """Store the sub-task that compensates the first of the writes that are `left`, and those next to it."""
    branch = left[0].branch
    assert branch is not None
    keys = [each.write.idempotency_key for each in takewhile(lambda each: each.branch == branch, left)]
    name = fitted_id(ctx.task.id[:800], f"-sub-{item_id(ctx.key, 'undo', keys[0])[:8]}")
    key, goal = task_key(name, str(ctx.key)), f"Undo {branch.id}, as part of {ctx.task.id}."
    terms = ctx.task.terms.inherited.model_copy(update={"undoes": branch.id})
    opening = Opening(id=name, agent=branch.agent, goal=goal, user=ctx.task.user, terms=terms)
    await tasks.create(sql, key, opening)
    await tasks.adopt(sql, key, lineage_below(ctx, Allowance(), delegate=not branch.lineage[-1].binds), None)
    await undos.give_share(sql, key, keys)
    if starter := await approvers.undo_starter(sql, original.key, ctx.key):
        await approvers.propose_undo(sql, branch.key, name, starter)
        await tasks.started_by(sql, key, Starter(name=starter.by, attends=False))
    return _item(ctx, (await undos.shares(sql, ctx.key))[-1])


async def unfinished(sql: Session, ctx: TaskContext, share: Share) -> Subtask | Handover | None:
    """Return the sub-task to wait for, or a handover if it has ended without completing."""
    item, handover_id = _item(ctx, share), item_id(ctx.key, "undo failed", share.id)
    decided = await items.decisions(sql, ctx.key, [item.id, handover_id])
    if share.state == "completed" or handover_id in decided:
        return None
    if share.state not in CLOSED and item.id not in decided:
        return item
    ended = f"is {share.state}" if share.state in CLOSED else "was terminated"
    why = f": {share.reason.rstrip('.')}" if share.reason and share.state in CLOSED else ""
    reason = f"The sub-task {share.id} {ended}{why}. Resume to undo any earlier writes all the same, or cancel."
    return Handover(id=handover_id, step=ctx.task.step, cause="tool", reason=reason)


def _item(ctx: TaskContext, share: Share) -> Subtask:
    about = {"task": share.id, "agent": share.agent, "goal": share.goal, "user": ctx.task.user}
    item = item_id(ctx.key, "subtask", share.id)
    return Subtask(id=item, step=ctx.task.step, expires_at=share.created_at + _TIMEOUT, **about)
