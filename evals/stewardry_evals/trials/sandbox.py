"""A sandbox: a production worker on a database and a task queue of its own, which runs one task at a time.

Its database is emptied between tasks, so no total, memory or budget reaches from one to the next, or to production.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import activity
from temporalio.service import RPCError

from stewardry.agent import Agent
from stewardry.client.client import Client
from stewardry.config.models import Model
from stewardry.errors import TaskNotFound
from stewardry.records.values import JsonObject
from stewardry.settings import Settings
from stewardry.store import archive, migrations
from stewardry.store.database import Database
from stewardry.testing.model import ScriptedModel
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.models.replies import ModelReply
from stewardry_activities.models.transport import OnText, Transport
from stewardry_evals.stack import played
from stewardry_evals.trials.agent_under_test import AgentUnderTest
from stewardry_evals.trials.stand_ins import RealSources, StandInSources
from stewardry_workers.embedded.throwaway import scratch_database, throwaway_servers
from stewardry_workers.worker import running_worker

Opened = TypeVar("Opened", RealSources, Transport)
Value = TypeVar("Value")
StepHook = Callable[[str, int], Awaitable[ModelReply | None]]
"""Called with a task's id before each of its steps. A reply that it returns is taken for the model's."""
_LONGEST_OUTAGE = timedelta(seconds=10)
"""Someone is waiting for an evaluation, and should hear soon that its model is down."""


class _HookedTransport(Transport):
    step_hook: StepHook | None = None

    async def ask(
        self,
        model: Model,
        request: JsonObject,
        labels: Mapping[str, str] | None = None,
        on_text: OnText = None,
        credentials: CallCredentials | None = None,
    ) -> ModelReply:
        reply = None
        if self.step_hook and labels and labels["Stewardry-Purpose"] == "step":
            reply = await self.step_hook(activity.info().workflow_id or "", int(labels["Stewardry-Step"]))
        return reply or await super().ask(model, request, labels, on_text, credentials)


@dataclass(frozen=True)
class Sandbox:
    under_test: AgentUnderTest
    client: Client
    database: Database
    sources: StandInSources
    transport: _HookedTransport
    scripted: ScriptedModel | None

    async def stop(self) -> None:
        self.sources.stand_ins = self.transport.step_hook = None
        temporal = await self.client.temporal()
        for task in await self.client.list(limit=10_000):
            with suppress(RPCError):
                if not task.closed:
                    await temporal.get_workflow_handle(task.id).terminate(reason="Its trial is over.")

    async def clear(self) -> None:
        await self.stop()
        await self.database.write(archive.wipe)


@asynccontextmanager
async def host(servers: Settings | None) -> AsyncIterator[Settings]:
    """Yield the settings of the servers that are given, or else of a throwaway Temporal and Postgres."""
    async with AsyncExitStack() as stack:
        yield servers or Settings().at(stack.enter_context(throwaway_servers()))


@asynccontextmanager
async def scratch(servers: Settings) -> AsyncIterator[tuple[Settings, Database]]:
    async with scratch_database(servers) as settings:
        database = await Database.connect(settings.database_url or "", size=2)
        try:
            await database.write(migrations.migrate)
            yield settings, database
        finally:
            await database.close()


@asynccontextmanager
async def _open_sandbox(
    servers: Settings, under_test: AgentUnderTest, sources: StandInSources, *, scripted: bool
) -> AsyncIterator[Sandbox]:
    async with AsyncExitStack() as stack:
        settings, database = await stack.enter_async_context(scratch(servers))
        agents, environ = [_confined(agent) for agent in under_test.agents], sources.environ
        if model := await stack.enter_async_context(ScriptedModel([])) if scripted else None:
            agents, environ = (
                [played(agent, environ) for agent in agents],
                {**environ, "OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "none"},
            )
        transport = _HookedTransport(environ)
        own = settings.model_copy(update={"metrics_port": None, "build_id": None})
        worker = running_worker(
            agents, own, environ=environ, drain=0.0, outside=(sources, transport), credentials=sources.real.credentials
        )
        await stack.enter_async_context(worker)
        client = Client(settings, database)
        client.signs, client.patience = True, 120.0
        sandbox = Sandbox(under_test, client, database, sources, transport, model)
        stack.push_async_callback(sandbox.clear)
        yield sandbox


class Sandboxes:
    def __init__(self, sandboxes: Collection[Sandbox]) -> None:
        self._free: asyncio.Queue[Sandbox] = asyncio.Queue()
        for sandbox in sandboxes:
            self._free.put_nowait(sandbox)

    @asynccontextmanager
    async def one(self) -> AsyncIterator[Sandbox]:
        sandbox = await self._free.get()
        yield sandbox
        await sandbox.clear()
        self._free.put_nowait(sandbox)


@asynccontextmanager
async def open_sandboxes(
    count: int,
    servers: Settings,
    under_test: AgentUnderTest,
    real: RealSources,
    *,
    acting: Collection[str] = (),
    scripted: bool = False,
) -> AsyncIterator[Sandboxes]:
    """Open `count` sandboxes for one agent.

    `acting` names more tools that must not run for real, though this version may call them reads.
    """
    async with AsyncExitStack() as stack:
        for logger in map(logging.getLogger, ("temporalio.activity", "asyncio")):
            logger.addFilter(_is_worth_logging)
            stack.callback(logger.removeFilter, _is_worth_logging)
        all_sources = (StandInSources(real, {*acting, *under_test.acting}) for _ in range(count))
        yield Sandboxes(
            [
                await stack.enter_async_context(_open_sandbox(servers, under_test, sources, scripted=scripted))
                for sources in all_sources
            ]
        )


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """A log filter that drops `TaskNotFound`. A step that outlasts its trial finds its task gone, which is no fault."""
    return not (record.exc_info and isinstance(record.exc_info[1], TaskNotFound))


def _confined(agent: Agent) -> Agent:
    """The agent without what would reach outside the sandbox.

    That is triggers, channels, and the queues that tools share with production.
    """
    policy = agent.settings.policy
    tools = {name: terms.model_copy(update={"task_queue": None}) for name, terms in policy.tools.items()}
    # A webhook's facts are kept, since rules may name them. No cockpit runs here, so none can arrive.
    triggers = {name: trigger for name, trigger in agent.settings.triggers.items() if trigger.webhook}
    confined = {"triggers": triggers, "notify": [], "policy": policy.model_copy(update={"tools": tools})}
    limits = agent.settings.limits.model_copy(update={"outage": min(agent.settings.limits.outage, _LONGEST_OUTAGE)})
    return agent.changed(**confined, limits=limits)


@asynccontextmanager
async def closing(opened: Opened) -> AsyncIterator[Opened]:
    try:
        yield opened
    finally:
        await opened.close()


async def together(work: Iterable[Coroutine[Any, Any, Value]]) -> list[Value]:
    """Run coroutines side by side, and return their results. The first error ends the rest, and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            running = [group.create_task(coroutine) for coroutine in work]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in running]
