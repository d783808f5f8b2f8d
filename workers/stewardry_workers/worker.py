"""A worker: it holds no task's state, so any number may run and any may die."""

import logging
import os
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from functools import partial

from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from stewardry import delivery
from stewardry.agent_file import AgentFile
from stewardry.errors import InvalidInput, Unavailable
from stewardry.settings import Settings
from stewardry.store import agents, memories, migrations
from stewardry.store.database import Database, Session
from stewardry_activities.agents import Agent
from stewardry_activities.definitions import activities
from stewardry_activities.models.endpoints import Endpoints
from stewardry_activities.retries import HEARTBEAT
from stewardry_activities.runtime import Runtime
from stewardry_activities.tools.sources import Sources
from stewardry_workers import schedules
from stewardry_workers.couriers import couriers
from stewardry_workers.logs import redacted_logs
from stewardry_workflows.agent_task import AgentTask

_log = logging.getLogger("stewardry.worker")


@asynccontextmanager
async def running_worker(
    files: Sequence[AgentFile],
    settings: Settings,
    *,
    environ: Mapping[str, str] = os.environ,
    migrate: bool = True,
    queues: Collection[str] = (),
    drain: float = 30.0,
    cached_workflows: int = 1000,
    outside: tuple[Sources, Endpoints] | None = None,
) -> AsyncIterator[None]:
    """Serve some agents. On leaving, polling stops and activities under way get `drain` seconds to end.

    It polls the tasks' queue and every tool's own, or else only `queues`. `outside` is how an evaluation
    stands between the worker and its tools and models.
    """
    polled = queues_to_poll(files, settings, queues)
    async with AsyncExitStack() as stack:
        sources, endpoints = outside or (Sources(environ), Endpoints(environ))
        stack.push_async_callback(sources.close)
        stack.push_async_callback(endpoints.close)
        served = {file.settings.name: Agent(file, sources) for file in files}
        stack.enter_context(redacted_logs(list(served.values())))
        database = await Database.connect(settings.database_url or "")
        stack.push_async_callback(database.close)
        await _prepare(database, migrate=migrate)
        if any(file.settings.memory and file.settings.memory.embeddings for file in files):
            await database.write(memories.prepare_for_embeddings)
        temporal = await settings.connect_temporal()
        sources.database = database
        await sources.start()
        trial = settings.preferred_queue is not None
        for agent in served.values():
            await _register(database, agent, trial=trial)
            if not trial:
                await schedules.keep_in_step(temporal, database, settings.task_queue, agent.file)
        await delivery.wake_released(temporal, database)  # This worker may have brought a larger budget.
        database.patient = True
        runtime = Runtime(database, served, endpoints)
        stack.push_async_callback(runtime.close)
        polling = partial(
            Worker,
            temporal,
            activities=activities(runtime),
            graceful_shutdown_timeout=timedelta(seconds=drain),
            max_heartbeat_throttle_interval=HEARTBEAT,
        )
        tasks_worker = partial(
            polling,
            task_queue=settings.task_queue,
            workflows=[AgentTask],
            # No user code runs in the workflow, and tests replay it in the sandbox, so each task is spared its cost.
            workflow_runner=UnsandboxedWorkflowRunner(),
            max_cached_workflows=cached_workflows,
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            no_remote_activities=trial,
        )
        for queue in polled:
            await stack.enter_async_context(
                tasks_worker() if queue == settings.task_queue else polling(task_queue=queue)
            )
        carried = [] if trial else [file.settings for file in files]
        await stack.enter_async_context(couriers(carried, database, temporal, settings, environ))
        yield


def queues_to_poll(files: Sequence[AgentFile], settings: Settings, only: Collection[str]) -> list[str]:
    if settings.preferred_queue:
        return [settings.task_queue, settings.preferred_queue]
    of_tools = (terms.task_queue for file in files for terms in file.settings.policy.tools.values())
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


async def _register(database: Database, agent: Agent, *, trial: bool) -> None:
    """`stewardry run` tries a file out, and must not change every other task's budget, triggers or channels by that."""
    try:
        served = await agent.served()
        version, down = None if served.version.partial else served.version, served.down
    except Unavailable as error:
        version, down = None, [str(error)]
    for reason in down:
        _log.warning("%s. It will be tried again.", reason)
    settings = agent.file.settings

    async def register(sql: Session) -> None:
        await agents.register(sql, settings.name, version, None if trial else settings.limits.daily_cost)
        if not trial:
            await agents.publish(sql, settings)

    await database.write(register)
