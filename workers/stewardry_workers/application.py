"""`Worker`: serving agents from inside an application's own process."""

import asyncio
from collections.abc import Collection, Iterable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

from stewardry.agent import Agent, AgentOrPath, load_agents
from stewardry.client.client import Client
from stewardry.errors import InvalidInput
from stewardry.settings import Addresses, Settings
from stewardry.vault import Vault
from stewardry_activities.credentials.reader import CredentialReader
from stewardry_activities.runtime.agents import ensure_credentials
from stewardry_workers.embedded.servers import EmbeddedServers
from stewardry_workers.worker import running_worker


class Worker:
    """Runs some agents' tasks for as long as it is entered with `async with`, on the running event loop.

    It installs no log handler and no signal handler, and leaves standard output alone.
    """

    client: Client
    """Connected while the worker is entered."""
    settings: Settings
    """With the addresses of the embedded servers, if it uses those."""

    def __init__(
        self,
        agents: AgentOrPath | Iterable[AgentOrPath],
        *,
        settings: Settings | None = None,
        migrate: bool = True,
        queues: Collection[str] = (),
        drain: float = 30.0,
        vault: Vault | None = None,
    ) -> None:
        """Raises `AgentFileError` if a file is not valid.

        Args:
            agents: Agents, agent files or folders of them. Their sub-agents are served too.
            settings: The default is those in the environment. If they name no servers, the embedded ones are used.
            migrate: Whether to bring the database up to date first.
            queues: Poll only these task queues.
            drain: Seconds that work under way gets to end, on leaving.
            vault: A store of credentials of one's own. It is asked before those that `credential set` has stored.
        """
        self._agents = load_agents([agents] if isinstance(agents, Agent | Path | str) else agents)
        if not self._agents:
            raise InvalidInput("A Worker needs at least one agent.")
        self._given, self._migrate, self._queues, self._drain = settings, migrate, queues, drain
        self._vault = vault

    async def __aenter__(self) -> Self:
        settings = self._given or Settings.load()
        if not self._queues or settings.task_queue in self._queues:
            for agent in self._agents:
                ensure_credentials(agent)
        async with AsyncExitStack() as stack:
            self.settings = settings.at(await _embedded(stack, settings)) if settings.wants_embedded() else settings
            options: dict[str, Any] = {"migrate": self._migrate, "queues": self._queues, "drain": self._drain}
            options["credentials"] = CredentialReader.of(settings, vault=self._vault)
            # The client closes last, since a tool may use it while the worker drains.
            clients = await stack.enter_async_context(AsyncExitStack())
            await stack.enter_async_context(running_worker(self._agents, self.settings, in_application=True, **options))
            self.client = await clients.enter_async_context(await Client.connect(self.settings))
            self._exit = stack.pop_all()
        return self

    async def __aexit__(self, *exception: Any) -> None:
        await self._exit.__aexit__(*exception)


async def _embedded(stack: AsyncExitStack, settings: Settings) -> Addresses:
    """Start the embedded servers off the event loop, and have the stack let go of them."""
    servers = await asyncio.to_thread(EmbeddedServers, settings)
    stack.push_async_callback(asyncio.to_thread, servers.__exit__)
    return await asyncio.to_thread(servers.start)
