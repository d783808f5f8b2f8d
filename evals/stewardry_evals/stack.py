"""The whole product in one process, on servers that are thrown away."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Self

from stewardry.agent import Agent, AgentOrPath, load_agents
from stewardry.client.client import Client
from stewardry.settings import Addresses, Settings
from stewardry.testing.model import ScriptedModel
from stewardry_workers.embedded.throwaway import isolated, throwaway_servers
from stewardry_workers.worker import running_worker


class Stack:
    """A worker for some agents and a `client`, with a database and a task queue of their own.

    With a `model`, every agent talks to it, whatever its definition says. `env` is added to what agent files can read.
    """

    client: Client
    settings: Settings

    def __init__(
        self,
        *agents: AgentOrPath,
        model: ScriptedModel | None = None,
        servers: Addresses | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self._agents, self._model, self._servers = agents, model, servers
        self._environ = {**os.environ, **(env or {})}
        self._exit = AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            if self._model:
                await stack.enter_async_context(self._model)
                self._environ |= {"OPENAI_BASE_URL": self._model.url, "OPENAI_API_KEY": "scripted"}
            agents = [played(agent) if self._model else agent for agent in load_agents(self._agents, self._environ)]
            servers = self._servers or await asyncio.to_thread(_enter_throwaway, stack)
            self.settings = await isolated(servers)
            await stack.enter_async_context(running_worker(agents, self.settings, environ=self._environ, drain=0.0))
            self.client = await stack.enter_async_context(await Client.connect(self.settings))
            self._exit = stack.pop_all()
        return self

    async def cockpit(self) -> str:
        """Start the cockpit on a free port, and return its address. `client.tokens.create` makes its tokens."""
        from stewardry_cockpit.server import address_of, listen, running_cockpit
        from stewardry_cockpit.settings import Options

        listener = listen("127.0.0.1", 0)
        await self._exit.enter_async_context(running_cockpit(listener, self.settings, Options.load(), self._environ))
        return address_of(listener)

    async def __aexit__(self, *exception: object) -> None:
        await self._exit.aclose()


def _enter_throwaway(stack: AsyncExitStack) -> Addresses:
    return stack.enter_context(throwaway_servers())


def played(agent: Agent) -> Agent:
    """The agent with all of its models at OPENAI_BASE_URL."""
    here = {"base_url": None, "api_key_env": None, "api": "chat"}
    routine = agent.settings.model.routine
    model = agent.settings.model.model_copy(
        update=here | {"fallback": [], "routine": routine and routine.model_copy(update=here)}
    )
    return agent.changed(model=model)
