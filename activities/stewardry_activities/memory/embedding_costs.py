"""Sending requests for embeddings, and paying for them: in a task, or from the command line."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from stewardry.config.models import Model
from stewardry.errors import Unavailable
from stewardry.records.events import Embedded
from stewardry.store import events, tasks
from stewardry.store.session import Session
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.models import prices
from stewardry_activities.models.budget import BudgetGuard, OverBudget
from stewardry_activities.models.replies import TokenUsage
from stewardry_activities.models.tokens import estimate_tokens
from stewardry_activities.models.transport import Transport
from stewardry_activities.retries import Stopwatch
from stewardry_activities.runtime.task_context import TaskContext

_FRAME = 2
"""Tokens that a model may put around each text."""


async def send_for_task(ctx: TaskContext, budget: BudgetGuard, model: Model, texts: Sequence[str]) -> list[list[float]]:
    """Embed texts within a task's limits and daily budgets, and add that to its usage.

    Raises `ModelError`, or `Unavailable` if no budget is left.
    """
    size = sum(len(text.encode()) + _FRAME for text in texts)
    try:
        async with budget.reserved(model, sum(map(estimate_tokens, texts)), size, holds_task=False):
            vectors, event = await _send(ctx.runtime.transport, model, texts, ctx.credentials())
    except OverBudget as over:
        raise Unavailable(f"No budget is left for the embedding model {model.name} ({over.handover.cause}).") from None
    event = event.model_copy(update={"step": ctx.task.step + 1, "attempt": ctx.attempt.number})

    async def keep(sql: Session) -> None:
        await tasks.lock(sql, ctx.key)
        await events.append(sql, ctx.key, [event])
        await budget.settle(sql, event)

    await asyncio.shield(ctx.runtime.detach(ctx.database.write(keep)))
    return vectors


@dataclass
class EmbeddingBill:
    """Sends the requests that belong to no task, and keeps what each has used."""

    transport: Transport
    credentials: CallCredentials | None = None
    requests: list[Embedded] = field(default_factory=list)

    async def send(self, model: Model, texts: Sequence[str]) -> list[list[float]]:
        vectors, event = await _send(self.transport, model, texts, self.credentials)
        self.requests.append(event)
        return vectors


async def _send(
    transport: Transport, model: Model, texts: Sequence[str], credentials: CallCredentials | None
) -> tuple[list[list[float]], Embedded]:
    stopwatch = Stopwatch()
    reply = await transport.embed(model, texts, credentials)
    tokens = reply.tokens or sum(map(estimate_tokens, texts))
    return reply.vectors, Embedded(
        model=model.name,
        texts=len(texts),
        input_tokens=tokens,
        estimated=reply.tokens is None,
        cost=prices.cost(model, TokenUsage(input=tokens, output=0), transport.endpoints),
        latency_ms=stopwatch.ms,
    )
