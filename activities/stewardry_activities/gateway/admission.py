"""Making a call from outside a step of its session: it is read, validated and gated as a model's is."""

from dataclasses import replace

from stewardry.errors import InvalidInput
from stewardry.records.calls import Call, Result
from stewardry.records.checkpoints import Checkpoint, Known
from stewardry.records.values import JsonObject
from stewardry.store import gateway_calls, knowledge, tasks
from stewardry.store.gateway_calls import Received
from stewardry.store.session import Session
from stewardry_activities.builtin_tools.catalogue import builtin_tools
from stewardry_activities.gate import inputs
from stewardry_activities.plan import proposed_calls
from stewardry_activities.plan.step import call_events
from stewardry_activities.prompt.offers import alias, offers
from stewardry_activities.prompt.redaction import Redactor
from stewardry_activities.retries import try_again
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_activities.tools.runner import invalid_arguments

_CRASHED = Result.unavailable("The tool is broken: workers have died or frozen while it checked these arguments.")


async def admit(ctx: TaskContext, received: Received, *, crashed: bool = False) -> Call | None:
    """Store a call with its verdict, and return it. None if it is no longer to be taken."""
    offer = offers(ctx.version).get(alias(received.tool))
    call, redactor = proposed_calls.blank(0, 0, received.id, received.tool, offer), Redactor(ctx)
    await redactor.look_up(written := received.arguments or "")
    try:
        call = proposed_calls.with_arguments(call, redactor, proposed_calls.parse(written, exact=True))
        if crashed:
            call = proposed_calls.denied(call, _CRASHED)
        elif offer:
            call = proposed_calls.accepted(ctx, redactor, call, offer)
        elif builtin := builtin_tools(ctx).get(received.tool):
            call = call.model_copy(update={"arguments": builtin.accept(call.arguments)})
        else:
            call = proposed_calls.unknown(ctx, call)
    except InvalidInput as error:
        call = proposed_calls.denied(call, invalid_arguments(error))
    journal, known = ctx.attempt.journal, ctx.attempt.journal.known
    call, checkpoint = await ctx.database.write(_store, ctx, call, known)
    journal.advance(known, checkpoint)
    return call if checkpoint else None


async def _store(sql: Session, ctx: TaskContext, call: Call, known: Known) -> tuple[Call, Checkpoint | None]:
    """Calls come side by side. Each is numbered and judged under the task's lock, so it sees all before it."""
    await tasks.lock(sql, ctx.key)
    task = await tasks.row(sql, ctx.key)
    if task.version != ctx.task.version:
        raise try_again("the session has moved to another version", 0.01)
    ctx, call = replace(ctx, task=task), call.model_copy(update={"step": task.step + 1})
    if call.result is None:
        call = call.model_copy(update={"phase": ctx.phase, "facts": await _latest_facts(sql, ctx, call)})
        call = call.model_copy(update={"verdict": await inputs.judge(sql, ctx, call)})
    screened = bool(ctx.masking.kinds or ctx.version.policy.filters.results)
    return call, await gateway_calls.admit(sql, ctx.key, call, call_events([call]), known, screened=screened)


async def _latest_facts(sql: Session, ctx: TaskContext, call: Call) -> JsonObject:
    """The facts that a call's policy reads, and that are only ever of the latest result."""
    if (tool := ctx.version.tools.get(call.tool)) is None:
        return {}
    reads = " ".join([*(applied.rule.when or "" for applied in tool.rules), str(tool.precheck or "")])
    lifts = (lift for other in ctx.version.tools.values() for lift in other.facts.items())
    names = {name for name, lift in lifts if lift.key is None and name in reads}
    facts = await knowledge.facts(ctx.key).run(sql) if names else {}
    return {name: facts[name] for name in names & facts.keys()}
