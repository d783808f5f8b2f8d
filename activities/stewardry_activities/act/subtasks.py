"""A call to a sub-agent. `act` stores the sub-task and reads its result; the workflow runs it in between."""

from stewardry.items import Handover, Item, Subtask, item_id
from stewardry.records.calls import Call, Result, idempotency_key
from stewardry.records.steps import Allowance
from stewardry.records.tasks import Ancestor, Task, fitted_id, task_key
from stewardry.records.values import as_text, cut, format_duration
from stewardry.records.versions import SubAgent
from stewardry.records.working_state import brief
from stewardry.store import attachments, calls, knowledge, ledger, steps, tasks
from stewardry.store.session import Session
from stewardry.temporal.protocol import Opening
from stewardry_activities.act.execution import Execution
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools.runner import ToolRunner, success


def _name(ctx: TaskContext, call: Call) -> str:
    return fitted_id(ctx.task.id[:800], f"-sub-{idempotency_key(ctx.key, call.step, call.position)[:8]}")


async def started(ctx: TaskContext, call: Call) -> Task | None:
    return await ctx.database.read(tasks.by_key, task_key(_name(ctx, call), str(ctx.key)))


async def run(execution: Execution) -> Result | Item:
    """The sub-task to wait on, or its result once it has ended.

    Its rows are keyed by the call, so one that is started again after a reset repeats nothing.
    """
    ctx, call, decisions = execution.ctx, execution.call, execution.loaded.decisions
    subagent = ctx.version.tools[call.tool].subagent
    assert subagent is not None
    name = _name(ctx, call)
    if (child := await started(ctx, call)) is None:
        if any(below >= level.version.limits.depth for below, level in enumerate(reversed(ctx.levels))):
            message = "Not run: sub-agents may go no deeper (limits.depth)."
            return Result(status="not_run", code="deny", message=message, suggestion="Do it yourself.")
        if not isinstance(authorized := await execution.authorize(), ToolRunner):
            return authorized
        child = await ctx.database.write(_create, ctx, call, subagent, name)
    item = item_id(ctx.key, "subtask", call.step, call.position)
    if child.closed or item in decisions:
        unsure = item_id(ctx.key, "subtask in doubt", call.step, call.position)
        if unsure not in decisions and await ctx.database.read(ledger.in_doubt_below, child.key):
            reason = (
                f"The sub-task {name} has ended with a write whose outcome is unknown, and this task might repeat it. "
                "Resolve that, and resume with a note that says whether it landed."
            )
            return Handover(id=unsure, step=call.step, cause="unknown_outcome", reason=reason)
        timed_out = item in decisions and decisions[item].outcome == "expired"
        result = await _result(ctx, child, f"ran out of its {format_duration(subagent.timeout)}" if timed_out else None)
        return result.model_copy(update={"untrusted": child.taint is not None})
    about = {"task": name, "agent": child.agent, "goal": child.goal, "user": child.user}
    return Subtask(id=item, step=call.step, expires_at=child.created_at + subagent.timeout, **about)


def lineage_below(ctx: TaskContext, allowance: Allowance, *, delegate: bool) -> list[Ancestor]:
    """The lineage of a sub-task of this task. No policy above a delegate binds it."""
    parent = ctx.task
    caller = Ancestor(
        key=parent.key,
        id=parent.id,
        agent=parent.agent,
        version=parent.version or "",
        phase=ctx.phase,
        allowance=allowance,
        binds=True,
    )
    return [each.model_copy(update={"binds": each.binds and not delegate}) for each in (*parent.lineage, caller)]


async def _create(sql: Session, ctx: TaskContext, call: Call, subagent: SubAgent, name: str) -> Task:
    parent, key = ctx.task, task_key(name, str(ctx.key))
    await tasks.lock(sql, parent.key)
    if await tasks.by_key(sql, key) is None:
        lineage = lineage_below(ctx, await steps.allowance(sql, parent.key, call.step), delegate=subagent.delegate)
        goal, terms = call.arguments["goal"], parent.terms.inherited
        await tasks.create(sql, key, Opening(id=name, agent=subagent.agent, goal=goal, user=parent.user, terms=terms))
        await tasks.adopt(sql, key, lineage, parent.taint and f"{parent.taint} of {parent.id}")
        await knowledge.inherit(sql, key, parent.key)
        await attachments.set_goal(sql, key, await attachments.pass_on(sql, parent.key, key, goal))
    child = await tasks.by_key(sql, key)
    assert child is not None
    return child


async def _result(ctx: TaskContext, child: Task, trouble: str | None) -> Result:
    if child.state == "completed":
        short = "A review found that it has not met its goal." if child.goal_met is False else None
        files = await ctx.database.change(attachments.pass_on, child.key, ctx.key, as_text(child.output))
        return success(child.output).model_copy(update={"message": short, "attachments": tuple(files)})
    ended = trouble or (
        f"is {child.state}: {child.reason or 'no reason is known'}" if child.closed else "was terminated"
    )
    # The model must not take a failure to mean that nothing has happened.
    hidden = {name for tool in ctx.version.tools.values() for name in tool.bind}
    writes = []
    for key in await ctx.database.read(tasks.family, child.key):
        for write in await ctx.database.read(ledger.sent, key):
            loaded = await ctx.database.read(calls.load, key, write.step, write.position)
            arguments = (loaded and loaded.call.with_handles) or write.arguments
            shown = brief({name: value for name, value in arguments.items() if name not in hidden})
            writes.append({"tool": write.tool, "arguments": shown, "landed": write.landed or "unknown"})
    return Result(
        status="error",
        code="timeout" if trouble else "subtask_failed",
        fault="tool",
        message=f"The sub-agent {cut(ended, 1000).rstrip('.')}. The data lists the writes that it had made.",
        data=writes[:50],
    )
