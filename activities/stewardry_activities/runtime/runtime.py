"""What the activities of one worker share."""

import asyncio
import logging
from collections.abc import Coroutine, Mapping
from typing import Any, TypeVar

from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from stewardry.errors import StewardryError, Unavailable
from stewardry.records.outages import PassingFault
from stewardry.records.versions import AgentVersion
from stewardry.store import agents
from stewardry.store.database import Database
from stewardry_activities.models.concurrency import ConcurrencyCaps
from stewardry_activities.models.transport import Transport
from stewardry_activities.retries import try_again
from stewardry_activities.runtime.agents import AgentLoader, DeployedAgent
from stewardry_activities.runtime.circuit_breakers import CircuitBreakers
from stewardry_activities.runtime.halt_watch import HaltWatch
from stewardry_activities.tools.python.blocking import BlockingMonitor
from stewardry_activities.tools.python.process import ToolProcesses
from stewardry_activities.tools.python.quarantine import Quarantine

Value = TypeVar("Value")
_log = logging.getLogger("stewardry.worker")


class ToolsUnlisted(ApplicationError):
    """An agent's tools are not known, since their server is down and no worker has ever listed them."""

    def __init__(self, loader: AgentLoader, error: str) -> None:
        super().__init__(error, type="TryAgain", category=ApplicationErrorCategory.BENIGN)
        settings = loader.agent.settings
        self.fault = PassingFault(subject=f"the tools of {settings.name}", error=error, patience=settings.limits.outage)


class Runtime:
    def __init__(self, database: Database, loaders: Mapping[str, AgentLoader], transport: Transport) -> None:
        self.database = database
        self.agents = loaders
        self.transport = transport
        self.stored_heads: set[str] = set()
        self.breakers = CircuitBreakers(database)
        self.caps = ConcurrencyCaps(database)
        self.halts = HaltWatch(database)
        self.blocking = BlockingMonitor()
        self.quarantine = Quarantine(database)
        self.tool_processes = ToolProcesses()
        self._versions: dict[str, AgentVersion] = {}
        self._detached: set[asyncio.Task[Any]] = set()
        self._lasting: set[asyncio.Task[Any]] = set()

    async def deployed(self, name: str, *, to_pin: bool = False) -> DeployedAgent:
        """Return an agent as this worker has it deployed.

        If it cannot, the attempt ends so that another worker may try.
        """
        if name not in self.agents:
            _log.info("A task is for the agent %s, which this worker does not serve. It is left to another.", name)
            raise try_again(f"no running worker serves the agent {name}")
        try:
            return await self.agents[name].deployed(to_pin=to_pin)
        except Unavailable as error:
            raise ToolsUnlisted(self.agents[name], str(error)) from None
        except StewardryError as error:
            raise try_again(str(error)) from None

    def dispatches_locally(self, name: str) -> bool:
        """Whether an agent has `dispatch: local`. That goes by this worker's file, and is part of no version."""
        return name in self.agents and self.agents[name].agent.settings.dispatch == "local"

    async def pinned(self, version_id: str) -> AgentVersion:
        if version_id not in self._versions:
            self._versions[version_id] = await self.database.read(agents.version, version_id)
        return self._versions[version_id]

    def detach(self, work: Coroutine[Any, Any, Value], *, brief: bool = True) -> asyncio.Task[Value]:
        """Run something that must go on even if the activity that began it is cancelled.

        A worker that stops waits a moment for it only if it is `brief`.
        """
        task = asyncio.create_task(work)
        running = self._detached if brief else self._lasting
        running.add(task)
        task.add_done_callback(running.discard)
        return task

    async def close(self) -> None:
        """Give detached work a moment to end. A write that is cut off here is in the ledger as in doubt."""
        if self._detached:
            await asyncio.wait(self._detached, timeout=2)
        for task in self._detached | self._lasting:
            task.cancel()
        self.halts.close()
        await self.tool_processes.close()
