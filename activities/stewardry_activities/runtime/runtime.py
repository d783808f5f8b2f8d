"""What the activities of one worker share."""

import asyncio
import logging
from collections.abc import Coroutine, Mapping, Sequence
from typing import Any, TypeVar

from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from stewardry.errors import InvalidInput, StewardryError, Unavailable
from stewardry.items import Cause
from stewardry.records.credentials import Owner
from stewardry.records.outages import PassingFault
from stewardry.records.tasks import user_id
from stewardry.records.versions import AgentVersion
from stewardry.store import agents
from stewardry.store.database import Database
from stewardry.store.tasks import TaskRow
from stewardry_activities.consent.service import Service
from stewardry_activities.consent.user_tokens import NeedsConsent, UserTokens
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.credentials.reader import CredentialReader
from stewardry_activities.models.concurrency import ConcurrencyCaps
from stewardry_activities.models.transport import Transport
from stewardry_activities.retries import try_again
from stewardry_activities.runtime.agents import AgentLoader, DeployedAgent
from stewardry_activities.runtime.circuit_breakers import CircuitBreakers
from stewardry_activities.runtime.halt_watch import HaltWatch
from stewardry_activities.tools.python.blocking import BlockingMonitor
from stewardry_activities.tools.python.process import ToolProcesses
from stewardry_activities.tools.python.quarantine import Quarantine
from stewardry_activities.tools.source import NoCredential, Unsent

Value = TypeVar("Value")
_log = logging.getLogger("stewardry.worker")


class ToolsUnlisted(ApplicationError):
    """An agent's tools are not known, since their server cannot be asked and no worker has ever listed them."""

    def __init__(self, loader: AgentLoader, error: str, *, passing: bool = True, why: Cause = "tool") -> None:
        super().__init__(error, type="TryAgain", category=ApplicationErrorCategory.BENIGN)
        settings = loader.agent.settings
        fault = PassingFault(subject=f"the tools of {settings.name}", error=error, patience=settings.limits.outage)
        self.fault, self.why = fault if passing else None, why

    @classmethod
    def of(cls, loader: AgentLoader, error: Unsent) -> "ToolsUnlisted":
        reason = f"The tools of {loader.agent.settings.name} cannot be listed: {error}"
        return cls(
            loader, reason, passing=error.passing, why="credential" if isinstance(error, NoCredential) else "tool"
        )


class Runtime:
    def __init__(
        self,
        database: Database,
        loaders: Mapping[str, AgentLoader],
        transport: Transport,
        credentials: CredentialReader | None = None,
        cockpit_url: str | None = None,
    ) -> None:
        """Without `cockpit_url`, no user is asked for consent."""
        self._credentials = credentials or CredentialReader()
        self.keyring, self.cockpit_url = self._credentials.keyring, cockpit_url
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

    async def deployed_for(
        self,
        task: TaskRow,
        name: str | None = None,
        *,
        to_pin: bool = False,
        afresh: bool = False,
        asks_but_for: Sequence[Service] | None = None,
    ) -> DeployedAgent:
        """As `deployed`, for a task's agent or one above it, with the tools that the task's credentials are shown.

        With `afresh` its servers are asked again, whatever they have announced. One that first needs the user's
        consent has no tools; or with `asks_but_for`, unless it is among those, raises `NeedsConsent`.
        """
        name = name or task.agent
        deployed = await (self.agents[name].relisted() if afresh else self.deployed(name, to_pin=to_pin))
        if not deployed.listed_per_task:
            return deployed
        loader = self.agents[name]
        try:
            return await loader.for_task(
                deployed, self.credentials(task), to_pin=to_pin or afresh, afresh=afresh, asks_but_for=asks_but_for
            )
        except NeedsConsent:
            raise
        except Unsent as error:
            raise ToolsUnlisted.of(loader, error) from None
        except InvalidInput as error:
            raise ToolsUnlisted(loader, str(error), passing=False) from None

    def credentials(
        self, task: TaskRow, named: Sequence[str] = (), tokens: UserTokens | None = None
    ) -> CallCredentials:
        """The credentials for one of a task's calls."""
        owner = Owner(tenant=task.tenant, user=user_id(task.user) or None)
        return CallCredentials(self._credentials, owner, named, tokens or self.user_tokens())

    def user_tokens(self) -> UserTokens:
        return UserTokens(self._credentials, self.detach)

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
