"""Getting one reply: a prompt that fits, sent to the agent's model or else to its fallbacks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from stewardry.config.models import Model
from stewardry.items import Handover
from stewardry.records.events import ModelFailed
from stewardry.records.outages import PassingFault
from stewardry.records.steps import Refused, Step
from stewardry.store import events
from stewardry_activities.attempt import Postponed
from stewardry_activities.models.budget import BudgetGuard, OverBudget
from stewardry_activities.models.errors import ModelError, NoModelCredential
from stewardry_activities.models.replies import ModelReply, tools_in
from stewardry_activities.models.turns import CircuitOpen, in_turn
from stewardry_activities.plan.refusals import Refusals
from stewardry_activities.plan.reply_stream import drafting
from stewardry_activities.prompt.builder import BuiltPrompt, PromptBuilder, Reader
from stewardry_activities.retries import Stopwatch
from stewardry_activities.runtime.task_context import TaskContext


@dataclass(frozen=True, kw_only=True)
class Exchange:
    model: Model
    prompt: BuiltPrompt
    reply: ModelReply
    latency_ms: int
    ceilings: dict[str, int]
    refused: dict[str, Refused]
    """Both as `Step` has them."""


class _TooLong(Exception):
    """The shortest prompt is over `context.tokens`. No model is to blame, so no other is tried."""


async def ask(
    builder: PromptBuilder, budget: BudgetGuard, models: Sequence[Model], before: Step | None
) -> Exchange | Handover:
    """Ask each model in turn, and return the first reply, or a handover if there is none.

    A passing fault ends the attempt, and the next one starts at the first model that is not spent. Once all are, this
    raises `Postponed` if any of them may yet answer.
    """
    ctx, troubles, faults = builder.ctx, [], []
    for index, model in enumerate(models):
        # Models are counted from the end, which is the same whichever comes first.
        attempt = ctx.attempt.part(f"model {len(models) - index}")
        stopwatch, fault = Stopwatch(), partial(ctx.passing_fault, f"the model {model.name}")
        if earlier := await attempt.given_up(ctx.database, ctx.key):
            troubles.append(f"The model {model.name} failed: {earlier.error}")
            faults += [fault(earlier.error)] * earlier.passing
            continue
        try:
            return await _ask_one(builder, budget, model, before, stopwatch)
        except _TooLong as error:
            return ctx.handover("limit", str(error))
        except OverBudget as over:
            return over.handover
        except NoModelCredential as error:
            return ctx.handover("credential", f"The model {model.name} was not asked. {error}")
        except CircuitOpen as held:
            troubles.append(f"The model {model.name} is failing: {held.refusal.error}")
            faults.append(fault(held.refusal.error, held.refusal.wait, recovering=held.refusal.recovering))
        except ModelError as error:
            passing, failed = error.cause == "passing", _failed(ctx, model, error, stopwatch)
            await attempt.fail(ctx.database, ctx.key, failed, passing=passing, again=passing, after=error.retry_after)
            troubles.append(f"The model {model.name} {'is failing' if passing else 'cannot be used'}: {error}")
            faults += [fault(str(error), error.retry_after, billed=error.billed)] * passing
    handover = ctx.handover("model", "\n".join(troubles))
    if faults:
        raise Postponed(_soonest(faults), handover)
    return handover


def _soonest(faults: Sequence[PassingFault]) -> PassingFault:
    """The first model's fault, to be tried again as soon as any of the models may answer."""
    of_any = {
        "retry_after": min(fault.retry_after for fault in faults),
        "recovering": any(fault.recovering for fault in faults),
        "billed": any(fault.billed for fault in faults),
    }
    return faults[0].model_copy(update=of_any)


async def _ask_one(
    builder: PromptBuilder, budget: BudgetGuard, model: Model, before: Step | None, watch: Stopwatch
) -> Exchange:
    """Ask one model, and again with another prompt for as long as its refusals tell of a better one."""
    ctx, (ceilings, refused) = builder.ctx, (before.ceilings, before.refused) if before else ({}, {})
    origin, allowed = ctx.runtime.transport.endpoints.origin(model), ctx.version.context.tokens
    reader = Reader(model, ceilings.get(origin, allowed), refused.get(origin, Refused()))
    prompt = await builder.fit(reader)
    if prompt.tokens > allowed < ctx.deployed.version.context.tokens:  # Raising it frees a task that is stuck.
        allowed = ctx.deployed.version.context.tokens
        prompt = await builder.fit(reader := replace(reader, ceiling=allowed))
    if prompt.tokens > allowed:
        raise _TooLong(
            f"The instructions, the tools, the goal and the latest step take about {prompt.tokens:,} tokens even when "
            f"cut, and context.tokens is {allowed:,}. Raise it, deploy, and resume."
        )
    refusals, first_ceiling = Refusals(), reader.ceiling
    while True:
        try:
            async with in_turn(ctx, model), drafting(ctx, builder.redactor, tools_in(prompt.request.body)) as on_text:
                reply = await budget.send(model, prompt.request, watch, on_text=on_text)
            break
        except ModelError as error:
            if (changed := refusals.after(error, prompt, reader)) is None:
                raise
            other, reader = await builder.fit(changed), changed
            better = other.tokens < prompt.tokens if error.cause == "overflow" else other.request != prompt.request
            if not better and not refusals.is_searching():
                raise
            prompt = other
            await ctx.database.write(events.append, ctx.key, [_failed(ctx, model, error, watch)])
    ceilings = ceilings | ({origin: reader.ceiling} if reader.ceiling < first_ceiling else {})
    refused = refused | ({origin: reader.refused} if reader.refused != Refused() else {})
    return Exchange(model=model, prompt=prompt, reply=reply, latency_ms=watch.ms, ceilings=ceilings, refused=refused)


def _failed(ctx: TaskContext, model: Model, error: ModelError, stopwatch: Stopwatch) -> ModelFailed:
    step, attempt = ctx.task.step + 1, ctx.attempt.number
    return ModelFailed(
        step=step, attempt=attempt, latency_ms=stopwatch.ms, model=model.name, error=str(error), cause=error.cause
    )
