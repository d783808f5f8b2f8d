"""Asking a model something beside the steps: a summary, a judgement, a lesson.

Each is journalled and paid for like a step. Unlike a step it is never worth stopping a task for, so where no model
answers, or no budget is left, there is simply no reply.
"""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass

from stewardry.config.models import Model
from stewardry.errors import InvalidInput
from stewardry.records import coercion
from stewardry.records.events import Consulted, ModelFailed
from stewardry.records.messages import PromptMessage
from stewardry.records.values import JsonObject, cut
from stewardry.store import events, side_requests, tasks
from stewardry.store.session import Session
from stewardry.store.side_requests import SideRequest
from stewardry_activities.models import prices
from stewardry_activities.models.budget import BudgetGuard, OverBudget
from stewardry_activities.models.errors import ModelError, NoModelCredential
from stewardry_activities.models.requests import ModelRequest
from stewardry_activities.models.turns import CircuitOpen, in_turn
from stewardry_activities.prompt.transcript import as_dialogue
from stewardry_activities.retries import Stopwatch, backoff
from stewardry_activities.runtime.task_context import TaskContext

_LONGEST = 20_000
_TRIES = 2


@dataclass(frozen=True)
class SideRequests:
    ctx: TaskContext
    budget: BudgetGuard

    async def ask(
        self,
        purpose: str,
        number: int,
        instructions: str,
        messages: Sequence[PromptMessage],
        preface: str = "",
        *,
        strong: bool = False,
    ) -> SideRequest | None:
        """Return the stored side request for a purpose and a step, asking a model if there is none yet.

        None if no model answers or no budget is left. `messages` have been redacted already, and `preface` must have
        been.
        """
        ctx = self.ctx
        if known := await ctx.database.read(side_requests.find, ctx.key, purpose, number):
            return known
        for model in ctx.version.chain(routine=not strong):
            for failures in range(1, _TRIES + 1):
                try:
                    await self._ask(model, purpose, number, self._request(model, instructions, messages, preface))
                    return await ctx.database.read(side_requests.find, ctx.key, purpose, number)
                except (OverBudget, NoModelCredential):
                    return None
                except CircuitOpen:
                    break
                except ModelError as error:
                    failure = f"asked for the {purpose}: {error}"
                    failed = ModelFailed(step=ctx.task.step, model=model.name, error=failure, cause=error.cause)
                    await ctx.database.write(events.append, ctx.key, [failed])
                    if error.cause != "passing" and not error.quirk:
                        break
                    await asyncio.sleep(backoff(failures))
        return None

    def _request(
        self, model: Model, instructions: str, messages: Sequence[PromptMessage], preface: str
    ) -> ModelRequest:
        head, ceiling = self.ctx.runtime.transport.endpoints.head(model, instructions), self.ctx.version.context.tokens
        for size in (int(ceiling * 3 * share) for share in (0.7, 0.5, 0.3, 0.1)):
            start = preface.encode()[: size // 3].decode(errors="ignore")
            request = ModelRequest.single(head, f"{start}\n\n{as_dialogue(messages, size)}".strip())
            if request.tokens <= ceiling:
                return request
        raise ModelError("request", f"its instructions do not fit context.tokens, which is {ceiling:,}")

    async def _ask(self, model: Model, purpose: str, number: int, request: ModelRequest) -> None:
        ctx, stopwatch = self.ctx, Stopwatch()
        async with in_turn(ctx, model):
            reply = await self.budget.send(model, request, stopwatch, purpose)
        answer = cut(reply.answer.strip(), _LONGEST)
        tokens = prices.counted(reply, request.tokens)
        consulted = Consulted(
            step=ctx.task.step,
            attempt=ctx.attempt.number,
            latency_ms=stopwatch.ms,
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cost=prices.cost(model, tokens, ctx.runtime.transport.endpoints),
            id=f"{purpose}-{number}",
            model=model.name,
            text=answer,
        )

        async def keep(sql: Session) -> None:
            await tasks.lock(sql, ctx.key)
            if await side_requests.save(sql, ctx.key, purpose, number, request.body, answer):
                await events.append(sql, ctx.key, [consulted])
            await self.budget.settle(sql, consulted)

        await asyncio.shield(ctx.runtime.detach(ctx.database.write(keep)))


def json_in(side_request: SideRequest | None) -> JsonObject:
    """The object in a reply, or an empty one."""
    found = re.search(r"\{.*\}", side_request.reply, re.DOTALL) if side_request else None
    try:
        value = coercion.parse(found[0], _LONGEST) if found else {}
    except InvalidInput:
        return {}
    return value if isinstance(value, dict) else {}
