"""A worker: it holds no task's state, so any number may run and any may die."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from datetime import timedelta

from temporalio.client import Client as TemporalClient
from temporalio.common import VersioningBehavior, WorkerDeploymentVersion
from temporalio.worker import Interceptor, UnsandboxedWorkflowRunner, Worker, WorkerDeploymentConfig

from stewardry.agent import Agent
from stewardry.errors import InvalidInput, Unavailable
from stewardry.settings import Settings
from stewardry.store import memories, migrations
from stewardry.store.database import Database
from stewardry.temporal import commands
from stewardry_activities.credentials.reader import CredentialReader
from stewardry_activities.models.transport import Transport
from stewardry_activities.registry import activities
from stewardry_activities.retries import HEARTBEAT
from stewardry_activities.runtime.agents import AgentLoader
from stewardry_activities.runtime.runtime import Runtime
from stewardry_activities.slots import Slots
from stewardry_activities.tools.source_pool import Sources
from stewardry_workers.background.delivery import delivering
from stewardry_workers.background.deploys import deploying
from stewardry_workers.debugging import debugging
from stewardry_workers.statement_timeouts import StatementTimeouts
from stewardry_workers.telemetry.health import Health, serving_health
from stewardry_workers.telemetry.logs import log_events
from stewardry_workers.telemetry.metrics import Metrics
from stewardry_workers.telemetry.redaction import redacted_output, redacted_own_logs
from stewardry_workers.telemetry.traces import trace_task
from stewardry_workflows.agent_task import AgentTask

_log = logging.getLogger("stewardry.worker")


@asynccontextmanager
async def running_worker(
    agents: Sequence[Agent],
    settings: Settings,
    *,
    environ: Mapping[str, str] = os.environ,
    migrate: bool = True,
    queues: Collection[str] = (),
    drain: float = 30.0,
    cached_workflows: int | None = None,
    outside: tuple[Sources, Transport] | None = None,
    in_application: bool = False,
    credentials: CredentialReader | None = None,
) -> AsyncIterator[None]:
    """Serve some agents. On leaving, polling stops and activities under way get `drain` seconds to end.

    It polls the tasks' queue and every tool's own, or else only `queues`. `outside` is how an evaluation
    stands between the worker and its tools and models. `in_application`: the process is not Stewardry's, so its logging
    and output are left alone, and its tools may need more than importing, so none is moved to another process.
    `credentials` replaces the reader that the settings give. If it has no database, it gets the worker's.
    """
    polled, credentials = queues_to_poll(agents, settings, queues), credentials or CredentialReader.of(settings)
    async with AsyncExitStack() as stack:
        sources, transport = outside or (
            Sources(environ, isolating=not in_application),
            Transport(environ, [agent.settings for agent in agents]),
        )
        stack.push_async_callback(sources.close)
        stack.push_async_callback(transport.close)
        loaders = {agent.name: AgentLoader(agent, sources) for agent in agents}
        stack.enter_context((redacted_own_logs if in_application else redacted_output)(list(loaders.values())))
        health = Health(Metrics(loaders))
        if settings.metrics_port:
            await stack.enter_async_context(serving_health(health, settings.metrics_port))
        database = await Database.connect(settings.database_url or "", size=settings.pool_size)
        database.listeners += [log_events, trace_task, *[health.metrics.count] * bool(settings.metrics_port)]
        stack.push_async_callback(database.close)
        await _prepare(database, migrate=migrate)
        if any(agent.settings.memory and agent.settings.memory.embeddings for agent in agents):
            await database.write(memories.prepare_for_embeddings)
        temporal = await settings.connect_temporal()
        await commands.namespace(temporal)
        sources.database = database
        await sources.start()
        trial = settings.preferred_queue is not None
        publisher = await stack.enter_async_context(deploying(loaders, database, temporal, settings))
        await commands.wake_released(temporal, database)  # This worker may have brought a larger budget.
        database.retry_on_outage = True
        cockpit_url = (
            None if credentials.database else settings.cockpit_url
        )  # A fork reads consents, and asks for none.
        runtime = Runtime(
            database, loaders, transport, replace(credentials, database=credentials.database or database), cockpit_url
        )
        stack.push_async_callback(runtime.close)
        await runtime.quarantine.refresh()
        interceptors: list[Interceptor] = [StatementTimeouts(database), *[health.metrics] * bool(settings.metrics_port)]
        cached = settings.cached_workflows if cached_workflows is None else cached_workflows
        if trial and any(source.python for agent in agents for source in agent.settings.tools):
            interceptors.append(await stack.enter_async_context(debugging(settings)))
        pollers = [_poller(temporal, runtime, settings, queue, drain, cached, interceptors) for queue in polled]
        await stack.enter_async_context(_polling(pollers, temporal))
        carried = [] if trial else [agent.settings for agent in agents]
        await stack.enter_async_context(delivering(carried, database, temporal, settings, environ, publisher))
        health.database, health.temporal, health.unready = database, temporal, None
        try:
            yield
        finally:
            health.unready = "draining"


def _poller(
    temporal: TemporalClient,
    runtime: Runtime,
    settings: Settings,
    queue: str,
    drain: float,
    cached: int,
    interceptors: Sequence[Interceptor],
) -> Worker:
    own, deployment, slots = queue == settings.task_queue, None, Slots(settings.max_activities, runtime.agents)
    if settings.build_id and not settings.preferred_queue:
        # A task may wait for weeks, so it moves to each new build and keeps no old one alive.
        deployment = WorkerDeploymentConfig(
            version=WorkerDeploymentVersion(settings.task_queue, settings.build_id),
            use_worker_versioning=True,
            default_versioning_behavior=VersioningBehavior.AUTO_UPGRADE,
        )
    return Worker(
        temporal,
        task_queue=queue,
        activities=activities(runtime, slots),
        workflows=[AgentTask] if own else [],
        # No user code runs in the workflow, and tests replay it in the sandbox, so each task is spared its cost.
        workflow_runner=UnsandboxedWorkflowRunner(),
        interceptors=interceptors,
        deployment_config=deployment,
        no_remote_activities=own and settings.preferred_queue is not None,
        max_cached_workflows=cached,
        max_concurrent_activities=slots.activities,
        max_concurrent_local_activities=settings.max_activities,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        graceful_shutdown_timeout=timedelta(seconds=drain),
        max_heartbeat_throttle_interval=HEARTBEAT,
    )


@asynccontextmanager
async def _polling(pollers: Sequence[Worker], temporal: TemporalClient) -> AsyncIterator[None]:
    """Poll for as long as the context lasts. Raises `Unavailable` if polling cannot begin.

    All queues stop at once, so that a drain takes `drain` seconds however many they are.
    """
    polling = False
    try:
        async with AsyncExitStack() as stack:
            for poller in pollers:
                await stack.enter_async_context(poller)
            try:
                # The SDK asks the same in the background, and tells only of a failure, some seconds later.
                await commands.namespace(temporal)
                polling = True
                yield
            finally:
                await asyncio.gather(*(poller.shutdown() for poller in pollers))
    except (RuntimeError, Unavailable) as error:
        if polling:
            raise
        raise Unavailable(f"The worker could not begin to poll Temporal. {error}") from None


def queues_to_poll(agents: Sequence[Agent], settings: Settings, only: Collection[str]) -> list[str]:
    if settings.preferred_queue:
        return [settings.task_queue, settings.preferred_queue]
    of_tools = (terms.task_queue for agent in agents for terms in agent.settings.policy.tools.values())
    every = list(dict.fromkeys([settings.task_queue, *filter(None, of_tools)]))
    if unknown := [queue for queue in only if queue not in every]:
        raise InvalidInput(f"Nothing of these agents uses the queue {unknown[0]}. Theirs are {', '.join(every)}.")
    return [queue for queue in every if queue in only or not only]


async def _prepare(database: Database, *, migrate: bool) -> None:
    if not await database.read(migrations.pending):
        return
    if not migrate:
        raise Unavailable("The database is not set up for this release. Run `stewardry migrate`.")
    for name in await database.write(migrations.migrate):
        _log.info("Applied the migration %s", name)
