"""A write's precheck: a fresh read, just before it is sent, of whether the world is as the write needs it."""

from dataclasses import replace

from stewardry.config.policy import Precheck
from stewardry.records.calls import Call, Result
from stewardry.records.events import Prechecked
from stewardry.store import events, knowledge
from stewardry_activities.gate import inputs
from stewardry_activities.retries import Stopwatch
from stewardry_activities.runtime.task_context import Guard, TaskContext
from stewardry_activities.tools.source import Unsent
from stewardry_policies.cel import expressions
from stewardry_policies.cel.expressions import Unevaluable


def applies(ctx: TaskContext, call: Call) -> bool:
    return any(version.tools[call.tool].precheck for _, version in inputs.policies(ctx, call.tool))


async def refusal(ctx: TaskContext, call: Call, guard: Guard) -> Result | None:
    """Run every policy's precheck, and return the call's result if one fails. Raises `Unsent` if one cannot be read."""
    passed: list[Precheck] = []
    for _, version in inputs.policies(ctx, call.tool):
        if (precheck := version.tools[call.tool].precheck) and precheck not in passed:
            if result := await _run(ctx, call, precheck, guard):
                return result
            passed.append(precheck)
    return None


async def _run(ctx: TaskContext, call: Call, precheck: Precheck, guard: Guard) -> Result | None:
    stopwatch = Stopwatch()
    held: bool | None
    try:
        held = await _holds(ctx, call, precheck, guard)
        detail = f"{precheck.holds} is {str(held).lower()}"
    except Unevaluable as error:
        held, detail = None, f"{precheck.holds} cannot be evaluated, since {error}"
    place = {"step": call.step, "position": call.position, "tool": call.tool}
    event = Prechecked(**place, latency_ms=stopwatch.ms, check=precheck.tool, held=bool(held), detail=detail)
    await ctx.database.change(events.append, ctx.key, [event])
    if held:
        return None
    # An error's words may be an outsider's, so only the record has them.
    why = "it gave no usable result" if held is None else precheck.because or precheck.holds
    message = f"Not run: a fresh {precheck.tool} did not pass the precheck: {why}"
    return Result(status="not_run", code="precheck", message=message, suggestion="Look again.")


async def _holds(ctx: TaskContext, call: Call, precheck: Precheck, guard: Guard) -> bool:
    reads_facts = "facts" in precheck.model_dump_json(include={"holds", "arguments"})
    facts = await ctx.database.read(knowledge.facts(ctx.key).run) if reads_facts else {}
    args = expressions.arguments(ctx.version.tools[call.tool], call.arguments)
    variables = ctx.rule_variables(facts | call.facts).for_cel | {"args": args}
    shared = precheck.arguments is None
    arguments = call.arguments if shared else expressions.values(precheck.arguments or {}, variables)
    context = ctx.context(call)
    context = replace(context, idempotency_key=f"{context.idempotency_key}-precheck")
    read = await ctx.side_read(precheck.tool, arguments, context, guard, shared=shared)
    if read.outcome in ("unsent", "unknown"):
        why = "" if ctx.untrusted(precheck.tool) or ctx.sealed(precheck.tool) else f": {read.result.message}"
        raise Unsent(f"its precheck {precheck.tool} failed{why}", read.retry_after, passing=read.passing)
    if read.result.status != "ok":
        raise Unevaluable(f"{precheck.tool} gave no result: {read.result.message}")
    return expressions.holds(precheck.holds, variables | {"result": read.result.data})
