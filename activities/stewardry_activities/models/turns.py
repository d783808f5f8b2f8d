"""Sending a model a request in its turn: within its cap, and only as its circuit breaker allows."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from stewardry.config.models import Model
from stewardry.records.credentials import Owner
from stewardry.store.circuits import Admission
from stewardry_activities.models.credentials import resolved
from stewardry_activities.models.errors import ModelError
from stewardry_activities.runtime.circuit_breakers import for_owner
from stewardry_activities.runtime.task_context import TaskContext


class CircuitOpen(Exception):
    """The request was not sent, since the model is failing for other tasks."""

    def __init__(self, refusal: Admission) -> None:
        self.refusal = refusal


@asynccontextmanager
async def in_turn(ctx: TaskContext, model: Model) -> AsyncIterator[None]:
    """Enter once a request may be sent, and tell other tasks how it went. Raises `CircuitOpen` or `ModelError`."""
    runtime, endpoints = ctx.runtime, ctx.runtime.transport.endpoints
    origin = endpoints.origin(model)
    holder = (await resolved(model, ctx.credentials())).holder
    holder = holder if holder.user else Owner(tenant=ctx.task.tenant)  # A shared key's errors may quote a prompt too.
    endpoint = for_owner(f"model {origin} {model.api_key_env}", holder)  # Providers throttle each key by itself.
    async with runtime.caps.turn(origin, model.max_concurrency, ctx.task.tenant):
        if ctx.attempt.retry != "resumed" and (refusal := await runtime.breakers.refusal(endpoint)):
            raise CircuitOpen(refusal)
        try:
            yield
        except ModelError as error:
            if error.cause == "passing":
                await runtime.breakers.failed(endpoint, ctx.key, str(error), error.retry_after)
            raise
    runtime.detach(runtime.breakers.answered(endpoint))  # Nothing may come between a reply and its being stored.
