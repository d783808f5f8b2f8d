"""Taking a step: one request to the model, stored with all that follows from its reply."""

import asyncio
from dataclasses import replace

from temporalio import activity

from stewardry.events import Called, Event, Planned
from stewardry.items import Handover
from stewardry.steps import Allowance, Prompt, PromptMessage, Step
from stewardry.store import calls, steps
from stewardry.store.steps import LatestStep, NewStep
from stewardry.values import as_text, cut, digest
from stewardry_activities import transcript
from stewardry_activities.asking import Exchange, ask
from stewardry_activities.intake import Intake, take_in
from stewardry_activities.models import prices
from stewardry_activities.models.replies import Tokens
from stewardry_activities.scope import Scope

MAX_REPLY_IN_STATUS = 8000


async def take_step(scope: Scope, latest: LatestStep, allowance: Allowance) -> LatestStep | Handover:
    """Ask the model and store its reply, and return where the task then stands."""
    runtime, number = scope.runtime, latest.task.step + 1
    added = transcript.additions(latest)
    exchange = await ask(scope, number, [*latest.transcript, *added], latest.step.ceilings if latest.step else {})
    if isinstance(exchange, Handover):
        return exchange
    reply, head, planned = exchange.reply, exchange.prompt.head, _planned(number, exchange)
    streak = latest.step.ending.streak if latest.step and latest.step.ending else 0
    intake = take_in(reply, number, scope.version, scope.today, transcript.call_ids(latest), streak)
    ranges = [(1, len(latest.transcript) + len(added))]
    prompt = Prompt(head=digest(head.model_dump_json()), ranges=ranges, cuts=exchange.prompt.cuts)
    question = intake.ending.content if intake.ending and intake.ending.kind == "question" else None
    text = reply.text or question
    new = NewStep(
        step=Step(
            number=number,
            prompt=prompt,
            text=text,
            ending=intake.ending,
            allowance=allowance,
            ceilings=exchange.ceilings,
        ),
        head=None if prompt.head in runtime.stored_heads else head,
        messages=[*added, PromptMessage(body=intake.message, origin=head.origin)],
        calls=intake.calls,
        reply=text and cut(text, MAX_REPLY_IN_STATUS),
        events=[planned, *_call_events(intake, planned.attempt)],
    )
    # A reply that has been paid for is stored even if the task is cancelled at this moment.
    if await asyncio.shield(runtime.detach(scope.database.write(steps.save, latest, new))):
        runtime.stored_heads.add(prompt.head)
        return latest.followed_by(new)
    return await scope.database.read(steps.latest, scope.key)


def _planned(number: int, exchange: Exchange) -> Planned:
    reply = exchange.reply
    counted = reply.tokens or Tokens(input=0, output=0)
    # Neither a prompt nor a reply is ever empty, so a count of none is no count.
    said = as_text([reply.text, reply.reasoning, *(call.arguments for call in reply.calls)])
    tokens = replace(
        counted, input=counted.input or exchange.prompt.tokens, output=counted.output or prices.estimate_tokens(said)
    )
    return Planned(
        step=number,
        attempt=activity.info().attempt,
        latency_ms=exchange.latency_ms,
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cached_tokens=tokens.cached,
        estimated=tokens != counted,
        cost=prices.cost(exchange.model, tokens),
        thought=reply.reasoning or (reply.text if reply.calls else None),
        model=exchange.model.name,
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
