"""Taking a step: one request to the model, stored with all that follows from its reply."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from stewardry.items import Handover, item_id
from stewardry.records.calls import Call
from stewardry.records.checkpoints import Checkpoint, Known
from stewardry.records.events import Called, Compacted, Event, Planned, Recalled
from stewardry.records.steps import Allowance, Step
from stewardry.records.values import cut
from stewardry.store import attachments, calls, knowledge, steps, tasks
from stewardry.store.session import Session
from stewardry.store.steps import LatestStep, NewStep
from stewardry_activities.memory.recall import recall
from stewardry_activities.models import prices
from stewardry_activities.models.budget import BudgetGuard
from stewardry_activities.models.side_requests import SideRequests
from stewardry_activities.plan import deadlines, reply_stream, reviews
from stewardry_activities.plan.fallbacks import Exchange, ask
from stewardry_activities.plan.reply_parser import parse_reply
from stewardry_activities.prompt import large_results, transcript
from stewardry_activities.prompt.builder import PromptBuilder
from stewardry_activities.prompt.redaction import Redactor
from stewardry_activities.prompt.window import Window
from stewardry_activities.runtime.task_context import TaskContext

MAX_REPLY_IN_STATUS = 8000


async def take_step(ctx: TaskContext, latest: LatestStep, allowance: Allowance) -> LatestStep | Handover:
    """Ask the model and store its reply, and return where the task then stands."""
    step = _Step(ctx, latest, Redactor(ctx), BudgetGuard(ctx, allowance, latest.decisions))
    return await step.take()


@dataclass
class _Step:
    ctx: TaskContext
    latest: LatestStep
    redactor: Redactor
    budget: BudgetGuard

    async def take(self) -> LatestStep | Handover:
        ctx, latest = self.ctx, self.latest
        deadline_notes = deadlines.for_model(ctx, latest.step)
        large = await large_results.messages(ctx, latest, self.redactor)
        adding = partial(transcript.window, latest, self.redactor, deadline_notes.values(), large=large)
        # Looking for telephone numbers in a long result takes long enough to hold up other tasks.
        window = await asyncio.to_thread(adding) if ctx.masking.kinds else adding()
        recalled = await recall(ctx, self.redactor, latest, self.budget)
        for reason in self.redactor.handovers:
            if (handover_id := item_id(ctx.key, "filter", latest.task.step, reason)) not in latest.decisions:
                return Handover(id=handover_id, step=latest.task.step, cause="filter", reason=reason)
        side_requests = SideRequests(ctx, self.budget)
        if stalled := await reviews.on_progress(side_requests, latest, window):
            return stalled
        state = latest.state.after(recalled)
        builder = PromptBuilder(ctx, self.redactor, side_requests, window, latest.lead, state, bool(latest.waiting))
        builder.has_files = _has_files(latest, window)
        builder.with_share = partial(asyncio.to_thread, adding) if latest.unread or not latest.step else None
        models = ctx.version.chain(routine=_is_routine(latest))
        exchange = await ask(builder, self.budget, models, latest.step)
        if isinstance(exchange, Handover):
            return exchange
        # A reply that has been paid for is stored even if the task is cancelled at this moment.
        keeping = self._keep(exchange, builder.window, list(deadline_notes), recalled)
        return await asyncio.shield(ctx.runtime.detach(keeping))

    async def _keep(
        self, exchange: Exchange, window: Window, deadline_notes: list[str], recalled: list[Recalled]
    ) -> LatestStep:
        ctx, latest, before = self.ctx, self.latest, self.latest.step
        number, prompt, stored_prompt = latest.task.step + 1, exchange.prompt, exchange.prompt.stored
        if any(memory.untrusted for event in recalled for memory in event.memories):
            await ctx.database.write(knowledge.taint, ctx.key, "a memory", latest.task.step)
            ctx = replace(ctx, task=await ctx.database.read(tasks.row, ctx.key))
        parsed = await parse_reply(ctx, self.redactor, exchange.reply, latest)
        planned = _planned(ctx, exchange, parsed.reply)
        alerts = deadlines.alerts(ctx, before, planned)
        shrunk = [Compacted(step=number, archived=stored_prompt.archived, prompt_tokens=prompt.tokens)]
        origin, binding = prompt.head.origin, prompt.request.binding
        reply = transcript.reply_message(parsed.parts, origin, binding, window.messages[-1].number + 1)
        new = NewStep(
            step=Step(
                number=number,
                prompt=stored_prompt,
                text=parsed.text,
                ending=parsed.ending,
                allowance=self.budget.allowance,
                ceilings=exchange.ceilings,
                refused=exchange.refused,
                file_tokens=prompt.for_files if _has_files(latest, window) else None,
                noted=[*(before.noted if before else []), *deadline_notes, *alerts],
                parked=[(call.step, call.position) for call in latest.waiting],
            ),
            head=None if stored_prompt.head in ctx.runtime.stored_heads else prompt.head,
            messages=[*window.messages[len(latest.transcript) :], reply],
            texts=prompt.texts,
            reservation=self.budget.reservation,
            calls=parsed.calls,
            reply=parsed.text and cut(parsed.text, MAX_REPLY_IN_STATUS),
            events=[
                *recalled,
                *(shrunk if prompt.window != window else []),
                planned,
                *self.redactor.events,
                *alerts.values(),
                *call_events(parsed.calls, planned.attempt),
            ],
        )
        journal, known = ctx.attempt.journal, ctx.attempt.journal.known
        if checkpoint := await ctx.database.change(self._save, new, known):
            journal.advance(known, checkpoint)
            ctx.runtime.stored_heads.add(stored_prompt.head)
            return latest.followed_by(new)
        return await ctx.database.read(steps.latest, ctx.key, known)

    async def _save(self, sql: Session, new: NewStep, known: Known) -> Checkpoint | None:
        ctx = self.ctx
        shown = [file for _, file in new.step.prompt.files] if new.step.prompt else []
        if self.redactor.meanings or shown:
            await sql.begin()
        if checkpoint := await steps.save(sql, self.latest, new, known):
            await knowledge.save_placeholders(sql, ctx.key, self.redactor.meanings)
            await attachments.mark_shown(sql, ctx.key, shown)
        if reply_stream.wanted(ctx):
            await tasks.draft(sql, ctx.key, new.step.number, "")
        return checkpoint


def _has_files(latest: LatestStep, window: Window) -> bool:
    new = window.messages[len(latest.transcript) :]
    before = latest.step is not None and latest.step.file_tokens is not None
    return before or any(file.kind for message in new for file in message.files)


def _is_routine(latest: LatestStep) -> bool:
    """Whether the step only carries on. The first one does not, nor one after an error or a person's word."""
    went_well = all(call.result and call.result.status == "ok" for call in latest.calls)
    quiet = not latest.unread and latest.step is not None and latest.step.ending is None
    return bool(latest.calls) and went_well and quiet and not latest.state.replan


def _planned(ctx: TaskContext, exchange: Exchange, to_user: str | None) -> Planned:
    reply = exchange.reply
    tokens = prices.counted(reply, exchange.prompt.tokens)
    return Planned(
        step=ctx.task.step + 1,
        attempt=ctx.attempt.number,
        latency_ms=exchange.latency_ms,
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cached_tokens=tokens.cached,
        estimated=tokens != reply.tokens,
        cost=prices.cost(exchange.model, tokens, ctx.runtime.transport.endpoints),
        thought=reply.reasoning or (reply.text if reply.calls else None),
        model=exchange.model.name,
        text=reply.text,
        reply=to_user,
        tools=[cut(call.name, 200) for call in reply.calls],
    )


def call_events(step_calls: Sequence[Call], attempt: int = 1) -> list[Event]:
    events: list[Event] = []
    for call in step_calls:
        events.append(
            Called(
                step=call.step,
                attempt=attempt,
                thought=call.reason,
                position=call.position,
                tool=call.tool,
                arguments=call.arguments,
                with_handles=call.with_handles,
                verdict=call.verdict,
            )
        )
        if call.result and call.result.status != "ok":
            events.append(calls.observed(call, call.result, attempt=attempt))
    return events
