"""Planning an undo. It asks no model: each step is the compensation of one write, which `act` runs like any call."""

from stewardry.errors import InvalidInput, Refused
from stewardry.items import Handover, item_id
from stewardry.records.calls import Call, Result, Verdict
from stewardry.records.steps import Allowance, Step
from stewardry.records.undo import SentWrite
from stewardry.records.values import JsonObject, as_text, cut
from stewardry.store import approvers, attachments, knowledge, steps, tasks, undos
from stewardry.store.session import Session
from stewardry.store.steps import LatestStep, NewStep
from stewardry.store.undos import FamilyWrite
from stewardry.temporal.protocol import Complete, Fail, Wait
from stewardry_activities.gate import inputs
from stewardry_activities.plan import undo_subtasks
from stewardry_activities.plan.step import call_events
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_policies import compensations

_LISTED = 200
"""Writes in each list of the output, which passes through Temporal."""


async def take_step(ctx: TaskContext, latest: LatestStep) -> LatestStep | Handover | Wait | Complete | Fail:
    """Store the next compensation as a step or a sub-task, or else end the undo or hand it over."""
    return await ctx.database.write(_take_step, ctx, latest)


async def _take_step(
    sql: Session, ctx: TaskContext, latest: LatestStep
) -> LatestStep | Handover | Wait | Complete | Fail:
    await tasks.lock(sql, ctx.key)
    original_id = ctx.task.terms.undoes or ""
    original = await tasks.find(sql, original_id, before=ctx.task.created_at)
    if original is None or not original.closed:
        return Fail(reason=f"Only a task that has ended can be undone, and {original_id} is not one.")
    if (original.agent, original.user, original.tenant) != (ctx.task.agent, ctx.task.user, ctx.task.tenant):
        return Fail(reason=f"An undo must have the same agent and user as {original_id}, and its tenant.")
    try:
        writes = await undos.family_writes(sql, original.key, ctx.version.tools, but_for=ctx.key)
    except Refused as refusal:
        return Fail(reason=str(refusal))
    if (share := await undos.share_of(sql, ctx.key)) is not None:
        writes = [each for each in writes if each.write.idempotency_key in share]
    results, given = await undos.compensations(sql, ctx.key), await undos.shares(sql, ctx.key)
    tried = {*results, *(key for subtask in given for key in subtask.writes)}
    left = [each for each in writes if each.reversal.compensation and each.write.idempotency_key not in tried]
    if stop := _after_failure(ctx, latest, len(left)):
        return stop
    if given and (item := await undo_subtasks.unfinished(sql, ctx, given[-1])):
        return Wait(item=item)
    if not left:
        return Complete(output=_account(writes, results))
    if latest.step is None:
        await approvers.take_undo(sql, original.key, ctx.task.id, ctx.key)
        await attachments.pass_on_latest(sql, original.key, ctx.key)
        await knowledge.inherit(sql, ctx.key, original.key)
        await knowledge.set_phase(sql, ctx.key, original.phase)
    if left[0].branch:
        return Wait(item=await undo_subtasks.start(sql, ctx, original, left))
    call = await _compensation(sql, ctx, left[0].write)
    step = Step(number=call.step, prompt=None, text=None, ending=None, allowance=Allowance())
    new = NewStep(step=step, head=None, messages=[], calls=[call], reply=None, events=call_events([call]))
    return latest.followed_by(new) if await steps.save(sql, latest, new) else await steps.latest(sql, ctx.key)


def _after_failure(ctx: TaskContext, latest: LatestStep, left: int) -> Handover | None:
    """Return a handover if the latest compensation did not go through.

    An earlier write may be safe to undo only once the later one is, so a person says whether to go on.
    """
    handover_id = item_id(ctx.key, "undo", latest.task.step)
    for call in latest.calls:
        if (
            call.result
            and call.result.status != "ok"
            and call.result.code != "shadow"
            and handover_id not in latest.decisions
        ):
            then = f"Resume to undo the earlier writes ({left}) all the same, or cancel." if left else "Resume to end."
            if ctx.task.lineage:
                then = f"Resume to undo any earlier writes all the same, or cancel {ctx.task.lineage[0].id}."
            reason = (
                f"The compensation {call.tool} did not go through: {(call.result.message or '').rstrip('.')}. {then}"
            )
            return Handover(id=handover_id, step=latest.task.step, cause="tool", reason=reason)
    return None


async def _compensation(sql: Session, ctx: TaskContext, write: SentWrite) -> Call:
    declared = ctx.version.tools[write.tool].undo
    assert declared is not None
    call = Call(
        step=ctx.task.step + 1,
        position=0,
        id=write.idempotency_key,
        tool=declared.tool,
        arguments={},
        reason=cut(
            f"Undoes {write.tool} {as_text(write.arguments)}, step {write.step} of {ctx.task.terms.undoes}.", 2000
        ),
        writes=True,
        verdict=Verdict(action="deny", rule=""),
        undoes=write.idempotency_key,
    )
    try:
        if (runner := ctx.tool(declared.tool)) is None:
            raise InvalidInput(f"the agent no longer has the tool {declared.tool}")
        tools = {**ctx.version.tools, declared.tool: runner.tool}
        arguments = runner.accept(compensations.arguments_for(write, tools, ctx.rule_variables({})), shared=True)
    except InvalidInput as error:
        rule = f"its arguments cannot be made: {error}"
        result = Result(status="not_run", code="deny", message=f"Not run: {rule}.")
        return call.model_copy(
            update={"verdict": Verdict(action="deny", checks=("undo",), rule=rule), "result": result}
        )
    call = call.model_copy(update={"arguments": arguments})
    return call.model_copy(update={"verdict": await inputs.judge(sql, ctx, call)})


def _account(writes: list[FamilyWrite], results: dict[str, Result | None]) -> JsonObject:
    undone, not_undone = [], []
    for each in writes:
        planned, result = each.reversal, results.get(each.write.idempotency_key)
        short = len(as_text(planned.arguments)) <= 1000
        write = {"step": planned.step, "tool": planned.tool, "arguments": planned.arguments if short else "(too long)"}
        write |= {"task": planned.task} if planned.task else {}
        if result and result.status == "ok":
            undone.append(write | {"by": planned.compensation})
        else:
            obstacle = planned.obstacle or "the sub-task that was to undo it has ended first"
            not_undone.append(write | {"why": cut(result.message or "", 500) if result else obstacle})
    cut_short = {"cut": True} if max(len(undone), len(not_undone)) > _LISTED else {}
    return {"undone": undone[:_LISTED], "not_undone": not_undone[:_LISTED], **cut_short}
