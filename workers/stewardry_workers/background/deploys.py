"""Publishing agents' budgets, triggers and channels, for as long as this worker's deploy is the current one.

A deploy is what a worker was started with. Of the deploys that run an agent and that Temporal gives tasks to, the one
that was first seen last is current. So an old worker that restarts changes nothing, and a rollback takes effect once
the newer workers have gone, or once Temporal's current build is set back.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from uuid import uuid4

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client

from stewardry.config.agent import AgentSettings
from stewardry.errors import Unavailable
from stewardry.records.values import digest
from stewardry.records.versions import AgentVersion
from stewardry.settings import Settings
from stewardry.store import agents, deploys
from stewardry.store.database import Database
from stewardry.store.deploys import Deploy
from stewardry.store.session import Session
from stewardry.temporal import commands
from stewardry.temporal.codec import key_ids
from stewardry_activities.runtime.agents import AgentLoader
from stewardry_workers.background import schedules

EVERY = 2.0
"""Seconds between two looks at which deploy is current."""
LEASE = timedelta(seconds=15)
"""A worker that has not been heard of for this long has gone."""
SETTLES_AFTER = 600.0
"""Seconds for which a deploy must have been current, to count as newer than any that it was rolled back from."""
_LEAVE_WITHIN = 2.0
_log = logging.getLogger("stewardry.worker")


@asynccontextmanager
async def deploying(
    loaders: Mapping[str, AgentLoader], database: Database, temporal: Client, settings: Settings
) -> "AsyncIterator[Publisher | None]":
    """Register a worker's agents, publish their settings if its deploy is current, and yield what keeps that up.

    `stewardry run` tries a file out, and must not change anything for other tasks by that. It only stores versions.
    """
    versions = {name: await _version(loader) for name, loader in loaders.items()}
    for name, version in versions.items():
        await database.write(agents.register, name, version)
    if settings.preferred_queue:
        yield None
        return
    publisher = Publisher(loaders, versions, temporal, settings)
    try:
        await publisher.renew(database)
        await publisher.follow(database, starting=True)
        yield publisher
    finally:
        with suppress(TimeoutError, Unavailable):  # Its lease then runs out.
            await asyncio.wait_for(database.change(deploys.leave, publisher.worker), _LEAVE_WITHIN)


class Publisher:
    def __init__(
        self,
        loaders: Mapping[str, AgentLoader],
        versions: Mapping[str, AgentVersion | None],
        temporal: Client,
        settings: Settings,
    ) -> None:
        self._loaders, self._versions, self._temporal = loaders, dict(versions), temporal
        self._keys = key_ids(settings.payload_keys)
        self._deploy = _deploy_of(loaders, settings)
        self.worker = uuid4()
        self._renewed = self._may_decide = self._current_since = time.monotonic()
        self._settled = False

    async def renew(self, database: Database) -> None:
        """Renew this worker's lease."""
        await database.change(deploys.renew, self.worker, self._deploy, LEASE)
        if self._lapsed:  # Postgres may have been down, and then the others have yet to renew theirs.
            self._may_decide = time.monotonic() + LEASE.total_seconds()
        self._renewed = time.monotonic()

    async def keep_up(self, database: Database) -> None:
        """Look again at which deploy is current. In an outage, what was published stands."""
        with suppress(Unavailable):
            await self.follow(database)

    @property
    def _lapsed(self) -> bool:
        return time.monotonic() - self._renewed > LEASE.total_seconds() / 2

    async def follow(self, database: Database, *, starting: bool = False) -> None:
        """Publish what this deploy decides, unless that stands, and delete the schedules of removed agents."""
        deploy = self._deploy
        await database.change(deploys.route, deploy, await self._current_build())
        decided = await database.read(deploys.decided_by, deploy)
        removed = await database.read(deploys.removed, self.worker)
        if not starting and (self._lapsed or time.monotonic() < self._may_decide):
            return
        due = {name: before for name, before in decided.items() if starting or before != deploy.id}
        for name in decided:  # A server's tools may have changed.
            if (listed := self._loaders[name].version) and listed.id != getattr(self._versions[name], "id", None):
                await self._publish(database, self._loaders[name].agent.settings, listed)
                self._versions[name] = listed
        for name, before in due.items():
            await self._publish(database, self._loaders[name].agent.settings, self._versions[name])
            await database.change(deploys.published, name, deploy.id, before)
        if due and not starting:
            _log.info("This worker's deploy is now the current one of %s.", ", ".join(due))
            await commands.wake_released(self._temporal, database)  # It may have a larger budget.
        if starting and (others := [name for name in deploy.agents if name not in decided]):
            _log.info("Another deploy is current, and decides the budget and triggers of %s.", ", ".join(others))
        for agent in removed:
            await self._remove(database, agent)
        if len(decided) < len(deploy.agents):
            self._current_since, self._settled = time.monotonic(), False
        elif not self._settled and time.monotonic() - self._current_since > SETTLES_AFTER:
            await database.change(deploys.settle, deploy)
            self._settled = True

    async def _current_build(self) -> str:
        request = DescribeTaskQueueRequest(
            namespace=self._temporal.namespace,
            task_queue=TaskQueue(name=self._deploy.queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        with commands.explained(self._deploy.queue):
            described = await self._temporal.workflow_service.describe_task_queue(request, retry=True)
        return described.versioning_info.current_deployment_version.build_id

    async def _publish(self, database: Database, settings: AgentSettings, version: AgentVersion | None) -> None:
        async def store(sql: Session) -> None:
            await agents.register(sql, settings.name, version, settings.limits.daily_cost)
            await agents.publish(sql, settings, self._keys)

        await database.write(store)
        await schedules.sync(self._temporal, database, self._deploy.queue, settings)

    async def _remove(self, database: Database, agent: deploys.Removed) -> None:
        if agent.replaced:
            await database.change(deploys.drop_triggers, agent.name)
        if await schedules.retire(self._temporal, database, agent.name):
            _log.warning("No current deploy has the agent %s, so its schedules are deleted.", agent.name)
        await database.change(deploys.published, agent.name, deploys.REMOVED, agent.deploy)


def _deploy_of(loaders: Mapping[str, AgentLoader], settings: Settings) -> Deploy:
    served, build = {name: loader.agent for name, loader in loaders.items()}, settings.build_id or ""
    called = {subagent.name for agent in served.values() for subagent in agent.subagents.values()}
    contents = {name: agent.settings.model_dump(mode="json", exclude_defaults=True) for name, agent in served.items()}
    return Deploy(
        id=digest(settings.task_queue, build, key_ids(settings.payload_keys), contents),
        agents=list(served),
        top_level=[name for name in served if name not in called],
        queue=settings.task_queue,
        build=build,
    )


async def _version(loader: AgentLoader) -> AgentVersion | None:
    """An agent's deployed version, or None while one of its tool servers has not answered."""
    try:
        deployed = await loader.deployed()
        version, down = None if deployed.version.partial else deployed.version, deployed.down
    except Unavailable as error:
        version, down = None, [str(error)]
    for reason in down:
        _log.warning("%s. It will be tried again.", reason)
    return version
