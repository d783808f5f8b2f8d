"""Getting one reply: a prompt that fits, sent to the agent's model or else to its fallbacks."""

import asyncio
import re
from dataclasses import dataclass

from temporalio import activity

from stewardry import prompts
from stewardry.agents import Model
from stewardry.events import ModelFailed
from stewardry.items import Handover
from stewardry.steps import Cuts, PromptHead, PromptMessage
from stewardry.store import events
from stewardry.values import as_text
from stewardry_activities import offers, retries, transcript
from stewardry_activities.meter import Meter, OverBudget
from stewardry_activities.models.errors import ModelError
from stewardry_activities.models.prices import estimate_tokens
from stewardry_activities.models.replies import Reply
from stewardry_activities.retries import Stopwatch
from stewardry_activities.scope import Scope

_ENCRYPTED = re.compile(r'"(encrypted_content|thought_signature|signature)": "[^"]*"')
"""Many times longer than the reasoning that it stands for."""
_SIZES = [10_000, 5000, 2500, 1000, 500, 200]
# Older results give way first.
_CUTS = [
    None,
    *(Cuts(older=size, newest=transcript.SHOWN_TO_MODEL * 2) for size in _SIZES),
    *(Cuts(older=_SIZES[-1], newest=size) for size in _SIZES),
]


@dataclass(frozen=True, kw_only=True)
class Fitted:
    head: PromptHead
    cuts: Cuts | None
    request: dict[str, object]
    tokens: int
    """Our estimate."""
    size: int
    """In bytes."""


@dataclass(frozen=True, kw_only=True)
class Exchange:
    model: Model
    prompt: Fitted
    reply: Reply
    latency_ms: int
    ceilings: dict[str, int]


async def ask(
    scope: Scope, meter: Meter, step: int, messages: list[PromptMessage], ceilings: dict[str, int]
) -> Exchange | Handover:
    """A passing fault ends the attempt, and the next one starts at the first model that is not spent."""
    troubles = []
    for index, model in enumerate(scope.version.model.chain()):
        subject = f"model {index}"
        if earlier := await retries.spent(scope.database, scope.key, subject):
            troubles.append(f"The model {model.name} failed: {earlier}")
            continue
        stopwatch = Stopwatch()
        try:
            return await _ask_one(scope, meter, model, step, messages, ceilings, stopwatch)
        except OverBudget as over:
            return over.handover
        except ModelError as error:
            passing, failed = error.cause == "passing", _failed(model, step, error, stopwatch)
            await retries.retry_unless_spent(
                scope.database, scope.key, failed, subject=subject, retry=passing, after=error.retry_after
            )
            how = f"failed {retries.MAX_FAILURES} times" if passing else "cannot be used"
            troubles.append(f"The model {model.name} {how}: {error}")
    return retries.handover(scope.key, step - 1, "\n".join(troubles))


async def _ask_one(
    scope: Scope,
    meter: Meter,
    model: Model,
    step: int,
    messages: list[PromptMessage],
    ceilings: dict[str, int],
    watch: Stopwatch,
) -> Exchange:
    # Today's counts too, so that raising it frees a task that has outgrown its own.
    allowed = max(scope.version.context.tokens, scope.today.version.context.tokens)
    origin = scope.runtime.endpoints.providers.origin(model)
    prompt = _fit(scope, model, messages, ceilings.get(origin, allowed))
    if prompt.tokens > allowed:
        raise ModelError(
            "request",
            f"even with its results cut, the prompt has about {prompt.tokens:,} tokens, "
            f"and context.tokens is {allowed:,}; raise it, deploy, and resume",
        )
    while True:
        await meter.reserve(model, prompt.tokens, prompt.size)
        watch.restart()
        try:
            reply = await scope.runtime.endpoints.ask(model, prompt.request)
            return Exchange(model=model, prompt=prompt, reply=reply, latency_ms=watch.ms, ceilings=ceilings)
        except asyncio.CancelledError:
            await meter.fail(billed=True)
            raise
        except ModelError as error:
            await meter.fail(billed=error.billed)
            if error.cause != "overflow":
                raise
            ceilings = ceilings | {origin: prompt.tokens * 2 // 3}
            shorter = _fit(scope, model, messages, ceilings[origin])
            if shorter.tokens >= prompt.tokens:
                raise
            prompt = shorter
            await scope.database.write(events.append, scope.key, [_failed(model, step, error, watch)])


def _fit(scope: Scope, model: Model, messages: list[PromptMessage], ceiling: int) -> Fitted:
    """The fullest prompt within the ceiling, or else the shortest. We count, since some servers truncate in silence."""
    providers, tried = scope.runtime.endpoints.providers, []
    for cuts in _CUTS:
        tools = offers.definitions(scope, paging=cuts is not None or transcript.has_cut_result(messages))
        head = PromptHead(
            origin=providers.origin(model),
            api=model.api,
            instructions=offers.instructions(scope),
            parameters=providers.parameters(model, tools),
        )
        request = prompts.request(head, messages, cuts)
        text = as_text(request)
        tokens = estimate_tokens(_ENCRYPTED.sub("", text))
        tried.append(Fitted(head=head, cuts=cuts, request=request, tokens=tokens, size=len(text.encode())))
        if tried[-1].tokens <= ceiling:
            break
    return min(tried, key=lambda fitted: fitted.tokens)


def _failed(model: Model, step: int, error: ModelError, stopwatch: Stopwatch) -> ModelFailed:
    attempt = activity.info().attempt
    return ModelFailed(
        step=step, attempt=attempt, latency_ms=stopwatch.ms, model=model.name, error=str(error), cause=error.cause
    )
