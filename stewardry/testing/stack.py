"""The whole product in one process, on servers that are thrown away."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self
from urllib.parse import urlsplit
from uuid import uuid4

import asyncpg

from stewardry.client.client import Client
from stewardry.config.loader import AgentFile, load_agents
from stewardry.errors import Unavailable
from stewardry.settings import Addresses, Settings
from stewardry.store.database import Database
from stewardry.testing.model import ScriptedModel
from stewardry_workers.embedded.servers import EmbeddedServers
from stewardry_workers.worker import running_worker


@contextmanager
def throwaway_servers() -> Iterator[Addresses]:
    """Temporal and Postgres in a temporary folder. Give them to each `Stack`, to start them once for many tests."""
    with (
        TemporaryDirectory(prefix="stewardry-") as home,
        EmbeddedServers(Settings(home=Path(home)), throwaway=True) as addresses,
    ):
        yield addresses


class Stack:
    """A worker for some agents and a `client`, with a database and a task queue of their own.

    With a `model`, every agent talks to it, whatever its file says. `env` is added to what agent files can read.
    """

    client: Client
    settings: Settings

    def __init__(
        self,
        *agents: Path | str,
        model: ScriptedModel | None = None,
        servers: Addresses | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self._paths, self._model, self._servers = agents, model, servers
        self._environ = {**os.environ, **(env or {})}
        self._exit = AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            if self._model:
                await stack.enter_async_context(self._model)
                self._environ |= {"OPENAI_BASE_URL": self._model.url, "OPENAI_API_KEY": "scripted"}
            files = [played(file) if self._model else file for file in load_agents(self._paths, self._environ)]
            servers = self._servers or await asyncio.to_thread(_enter_throwaway, stack)
            self.settings = await isolated(servers)
            await stack.enter_async_context(running_worker(files, self.settings, environ=self._environ, drain=0.0))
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


async def isolated(servers: Addresses) -> Settings:
    """Settings for a new, empty database and task queue on some servers."""
    return await _apart(
        Settings(
            database_url=servers.database_url,
            temporal_address=servers.temporal_address,
            metrics_port=None,
            build_id=None,
        ),
        "test",
    )


@asynccontextmanager
async def scratch_database(servers: Settings) -> AsyncIterator[Settings]:
    """As `isolated`, and the database is dropped afterwards."""
    settings = await _apart(servers, "scratch")
    try:
        yield settings
    finally:
        await _administer(servers, f"drop database {settings.task_queue} with (force)")


async def _apart(servers: Settings, kind: str) -> Settings:
    name = f"{kind}_{uuid4().hex[:12]}"
    await _administer(servers, f"create database {name}")
    url = urlsplit(servers.database_url or "")._replace(path=f"/{name}").geturl()
    return servers.model_copy(update={"database_url": url, "task_queue": name})


async def _administer(servers: Settings, statement: str) -> None:
    database = await Database.connect(servers.database_url or "", size=1)
    try:
        await database.read(lambda sql: sql.script(statement))
    except asyncpg.InsufficientPrivilegeError:
        raise Unavailable(
            "This takes a database of its own, and STEWARDRY_DATABASE_URL's user may not create one."
        ) from None
    finally:
        await database.close()


def played(file: AgentFile) -> AgentFile:
    """The agent with all of its models at OPENAI_BASE_URL."""
    here = {"base_url": None, "api_key_env": None, "api": "chat"}
    routine = file.settings.model.routine
    model = file.settings.model.model_copy(
        update=here | {"fallback": [], "routine": routine and routine.model_copy(update=here)}
    )
    return replace(file, settings=file.settings.model_copy(update={"model": model}))
