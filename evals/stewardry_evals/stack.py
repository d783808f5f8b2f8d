"""The whole product in one process, on servers that are thrown away."""

import asyncio
import base64
import os
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Self

from stewardry.agent import Agent, AgentOrPath, load_agents
from stewardry.client.client import Client
from stewardry.config.models import Model
from stewardry.config.variables import credentials_in
from stewardry.settings import Addresses, Settings
from stewardry.testing.model import ScriptedModel
from stewardry.vault import Vault
from stewardry_activities.credentials.reader import CredentialReader
from stewardry_activities.models import prices
from stewardry_activities.models.endpoints import Endpoints
from stewardry_workers.embedded.throwaway import isolated, throwaway_servers
from stewardry_workers.worker import running_worker


class Stack:
    """A worker for some agents and a `client`, with a database and a task queue of their own.

    With a `model`, every agent talks to it, whatever its definition says. `env` is added to what agent files can read.
    `credentials` are, by name, those of any task that has none from `vault` or from `client.credentials.set`.
    """

    client: Client
    settings: Settings

    def __init__(
        self,
        *agents: AgentOrPath,
        model: ScriptedModel | None = None,
        servers: Addresses | None = None,
        env: Mapping[str, str] | None = None,
        credentials: Mapping[str, str] | None = None,
        vault: Vault | None = None,
    ) -> None:
        self._agents, self._model, self._servers = agents, model, servers
        self._environ = {**os.environ, **(env or {})}
        self._credentials, self._vault = credentials or {}, vault
        self._exit = AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            own = dict(self._environ)
            if self._model:
                await stack.enter_async_context(self._model)
                self._environ |= {"OPENAI_BASE_URL": self._model.url, "OPENAI_API_KEY": "scripted"}
            agents = [
                played(agent, own) if self._model else agent for agent in load_agents(self._agents, self._environ)
            ]
            servers = self._servers or await asyncio.to_thread(_enter_throwaway, stack)
            keys = self._environ.get("STEWARDRY_CREDENTIAL_KEYS") or base64.b64encode(os.urandom(32)).decode()
            self.settings = (await isolated(servers)).model_copy(update={"credential_keys": keys, "vault": None})
            reader = replace(CredentialReader.of(self.settings, vault=self._vault), given=self._credentials)
            await stack.enter_async_context(
                running_worker(agents, self.settings, environ=self._environ, drain=0.0, credentials=reader)
            )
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


def played(agent: Agent, environ: Mapping[str, str]) -> Agent:
    """The agent with all of its models at OPENAI_BASE_URL, at the prices that they have in `environ`."""
    if agent.settings.gateway:
        return agent
    routine, model = agent.model.routine, _moved(agent.model, environ)
    return agent.changed(
        model=model.model_copy(update={"fallback": [], "routine": routine and _moved(routine, environ)})
    )


def _moved(model: Model, environ: Mapping[str, str]) -> Model:
    here = {"base_url": None, "api_key_env": None, "api": "chat", "platform": None, "region": None, "project": None}
    headers = {name: value for name, value in model.headers.items() if not credentials_in(value)}
    moved, price = (
        model.model_copy(update=here | {"api_key": None, "headers": headers}),
        prices.flat_price(model, Endpoints(environ)),
    )
    same = price == prices.flat_price(moved, Endpoints({"OPENAI_BASE_URL": "http://127.0.0.1"}))
    return moved if same else moved.model_copy(update={"price": price})
