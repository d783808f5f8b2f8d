"""Taking a step: one request to the model, stored with all that follows from its reply."""

import asyncio

from temporalio import activity

from stewardry import prompts
from stewardry.events import Called, Event, ModelFailed, Planned
from stewardry.items import Handover
from stewardry.steps import Allowance, Prompt, PromptHead, PromptMessage, Step
from stewardry.store import calls, steps
from stewardry.store.steps import LatestStep, NewStep
from stewardry.values import JsonObject, as_text, cut, digest
from stewardry_activities import offers, transcript
from stewardry_activities.intake import Intake, take_in
from stewardry_activities.models import prices
from stewardry_activities.models.errors import ModelError
from stewardry_activities.models.replies import Reply, Tokens
from stewardry_activities.retries import Stopwatch, handover, retry_unless_spent
from stewardry_activities.scope import Scope

MAX_REPLY_IN_STATUS = 8000


async def take_step(scope: Scope, latest: LatestStep, allowance: Allowance) -> LatestStep | Handover:
    """Ask the model and store its reply, and return where the task then stands."""
    runtime, model, number = scope.runtime, scope.version.model, latest.task.step + 1
    added = transcript.additions(latest)
    stopwatch = Stopwatch()
    try:
        parameters = runtime.endpoints.parameters(model) | {"tools": offers.definitions(scope.version)}
        origin = runtime.endpoints.origin(model)
        head = PromptHead(origin=origin, instructions=scope.version.instructions, parameters=parameters)
        request = prompts.request(head, [*latest.transcript, *added])
        reply = await runtime.endpoints.ask(model, request)
    except ModelError as error:
        return await _model_failed(scope, number, error, stopwatch.ms)
    planned = _planned(scope, number, request, reply, stopwatch.ms)
    streak = latest.step.ending.streak if latest.step and latest.step.ending else 0
    intake = take_in(reply, number, scope.version, scope.today, transcript.call_ids(latest), streak)
    prompt = Prompt(head=digest(head.model_dump_json()), ranges=[(1, len(latest.transcript) + len(added))])
    question = intake.ending.content if intake.ending and intake.ending.kind == "question" else None
    text = reply.text or question
    new = NewStep(
        step=Step(number=number, prompt=prompt, text=text, ending=intake.ending, allowance=allowance),
        head=None if prompt.head in runtime.stored_heads else head,
        messages=[*added, PromptMessage(body=intake.message, origin=origin)],
        calls=intake.calls,
        reply=text and cut(text, MAX_REPLY_IN_STATUS),
        events=[planned, *_call_events(intake, planned.attempt)],
    )
    # A reply that has been paid for is stored even if the task is cancelled at this moment.
    if await asyncio.shield(runtime.detach(scope.database.write(steps.save, latest, new))):
        runtime.stored_heads.add(prompt.head)
        return latest.followed_by(new)
    return await scope.database.read(steps.latest, scope.key)


async def _model_failed(scope: Scope, number: int, error: ModelError, latency_ms: int) -> Handover:
    name = scope.version.model.name
    event = ModelFailed(
        step=number, attempt=activity.info().attempt, latency_ms=latency_ms, model=name, error=str(error)
    )
    passing = error.cause == "passing"
    failures = await retry_unless_spent(scope.database, scope.key, event, retry=passing, after=error.retry_after)
    trouble = f"failed {failures} times" if passing else "cannot be used"
    return handover(scope.key, number - 1, f"The model {name} {trouble}: {error}")


def _planned(scope: Scope, number: int, request: JsonObject, reply: Reply, latency_ms: int) -> Planned:
    tokens = reply.tokens or Tokens(
        input=prices.estimate_tokens(as_text(request)),
        output=prices.estimate_tokens(as_text([reply.text, reply.reasoning, *(c.arguments for c in reply.calls)])),
    )
    return Planned(
        step=number,
        attempt=activity.info().attempt,
        latency_ms=latency_ms,
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cached_tokens=tokens.cached,
        estimated=reply.tokens is None,
        cost=prices.cost(scope.version.model, tokens),
        thought=reply.reasoning or (reply.text if reply.calls else None),
        model=scope.version.model.name,
        text=reply.text,
        tools=[cut(call.name, 200) for call in reply.calls],
    )


def _call_events(intake: Intake, attempt: int) -> list[Event]:
    events: list[Event] = []
    for call in intake.calls:
        events.append(
            Called(
                step=call.step,
                attempt=attempt,
                thought=call.reason,
                position=call.position,
                tool=call.tool,
                arguments=call.arguments,
                verdict=call.verdict,
            )
        )
        if call.result and call.result.status != "ok":
            events.append(calls.observed(call, call.result, attempt=attempt))
    return events
