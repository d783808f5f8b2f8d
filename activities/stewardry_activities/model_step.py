"""Taking a step: one request to the model, stored with all that follows from its reply."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from temporalio import activity

from stewardry.calls import Call
from stewardry.events import Called, Event, Planned
from stewardry.items import Handover, item_id
from stewardry.steps import Allowance, Prompt, PromptMessage, Step
from stewardry.store import calls, knowledge, steps
from stewardry.store.database import Session
from stewardry.store.steps import LatestStep, NewStep
from stewardry.values import as_text, cut, digest
from stewardry_activities import notices, transcript
from stewardry_activities.asking import Exchange, ask
from stewardry_activities.intake import take_in
from stewardry_activities.meter import Meter
from stewardry_activities.models import prices
from stewardry_activities.models.replies import Tokens
from stewardry_activities.scope import Scope
from stewardry_activities.screen import Screen

MAX_REPLY_IN_STATUS = 8000


async def take_step(scope: Scope, latest: LatestStep, allowance: Allowance) -> LatestStep | Handover:
    """Ask the model and store its reply, and return where the task then stands."""
    step = _Step(scope, latest, Screen(scope), Meter(scope, allowance, latest.decisions))
    return await step.take()


@dataclass
class _Step:
    scope: Scope
    latest: LatestStep
    screen: Screen
    meter: Meter

    async def take(self) -> LatestStep | Handover:
        scope, latest = self.scope, self.latest
        told = notices.for_model(scope, latest.step)
        adding = partial(transcript.additions, latest, self.screen, told.values())
        # Looking for telephone numbers in a long result takes long enough to hold up other tasks.
        added = await asyncio.to_thread(adding) if scope.masking.kinds else adding()
        for reason in self.screen.handovers:
            if (name := item_id(scope.key, "filter", latest.task.step, reason)) not in latest.decisions:
                return Handover(id=name, step=latest.task.step, reason=reason)
        ceilings = latest.step.ceilings if latest.step else {}
        exchange = await ask(scope, self.meter, latest.task.step + 1, [*latest.transcript, *added], ceilings)
        if isinstance(exchange, Handover):
            return exchange
        # A reply that has been paid for is stored even if the task is cancelled at this moment.
        return await asyncio.shield(scope.runtime.detach(self._keep(exchange, added, list(told))))

    async def _keep(self, exchange: Exchange, added: list[PromptMessage], told: list[str]) -> LatestStep:
        scope, latest, before = self.scope, self.latest, self.latest.step
        number, head = latest.task.step + 1, exchange.prompt.head
        planned = _planned(number, exchange)
        streak = before.ending.streak if before and before.ending else 0
        intake = await take_in(scope, self.screen, exchange.reply, transcript.call_ids(latest), streak)
        ranges = [(1, len(latest.transcript) + len(added))]
        prompt = Prompt(head=digest(head.model_dump_json()), ranges=ranges, cuts=exchange.prompt.cuts)
        alerts = notices.alerts(scope, before, planned)
        new = NewStep(
            step=Step(
                number=number,
                prompt=prompt,
                text=intake.text,
                ending=intake.ending,
                allowance=self.meter.allowance,
                ceilings=exchange.ceilings,
                noted=[*(before.noted if before else []), *told, *alerts],
            ),
            head=None if prompt.head in scope.runtime.stored_heads else head,
            messages=[*added, PromptMessage(body=intake.message, origin=head.origin)],
            calls=intake.calls,
            reply=intake.text and cut(intake.text, MAX_REPLY_IN_STATUS),
            events=[planned, *self.screen.events, *alerts.values(), *call_events(intake.calls, planned.attempt)],
        )
        if await scope.database.write(self._save, new, planned.cost):
            scope.runtime.stored_heads.add(prompt.head)
            return latest.followed_by(new)
        return await scope.database.read(steps.latest, scope.key)

    async def _save(self, sql: Session, new: NewStep, cost: float | None) -> bool:
        if saved := await steps.save(sql, self.latest, new):
            await knowledge.save_placeholders(sql, self.scope.key, self.screen.meanings)
        await self.meter.settle(sql, cost)
        return saved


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


def call_events(made: Sequence[Call], attempt: int = 1) -> list[Event]:
    events: list[Event] = []
    for call in made:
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
