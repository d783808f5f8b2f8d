"""Stewardry as it is deployed: `stewardry worker` processes, and a client in this one."""

import asyncio
import re
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import psutil

from rig.agents import write_agents
from rig.heat import Unfinished, own_environment
from rig.model import Model
from rig.servers import Servers
from stewardry.client.client import Client
from stewardry.settings import Settings
from stewardry_cli.runtime import apply_migrations
from stewardry_workers.embedded.throwaway import isolated


@dataclass(frozen=True)
class Deployment:
    client: Client
    settings: Settings
    folder: Path
    stack: AsyncExitStack

    async def add_worker(self, slots: int | None = None) -> psutil.Process:
        """Returns once it polls. It runs for as long as the deployment does."""
        process, _ = await self._run(["worker", self.folder], {"STEWARDRY_MAX_ACTIVITIES": str(slots or "")})
        return process

    async def add_cockpit(self) -> str:
        """Returns its address. It limits nobody's rate."""
        _, said = await self._run(["serve", "--port", "0"], {"STEWARDRY_RATE_LIMIT": "1000000/minute"})
        return re.findall(r"Serving the cockpit at (\S+)", said)[0]

    async def _run(self, arguments: list[str | Path], more: dict[str, str]) -> tuple[psutil.Process, str]:
        environment = own_environment() | {
            "TEMPORAL_ADDRESS": self.settings.temporal_address or "",
            "STEWARDRY_DATABASE_URL": self.settings.database_url or "",
            "STEWARDRY_TASK_QUEUE": self.settings.task_queue,
        }
        log = self.folder / f"{arguments[0]}-{uuid4().hex[:8]}.log"
        command = [Path(sys.executable).with_name("stewardry"), *arguments]
        with log.open("wb") as output:
            process = await asyncio.create_subprocess_exec(
                *command, env=environment | more, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        self.stack.push_async_callback(end, process)
        while "Serving" not in (said := log.read_text()):
            if process.returncode is not None:
                raise Unfinished(f"`stewardry {arguments[0]}` did not start:\n{said}")
            await asyncio.sleep(0.1)
        return psutil.Process(process.pid), said


@asynccontextmanager
async def deployed(servers: Servers, model: Model) -> AsyncIterator[Deployment]:
    async with bare_deployment(servers) as deployment:
        write_agents(deployment.folder, model.url)
        yield deployment


@asynccontextmanager
async def bare_deployment(servers: Servers) -> AsyncIterator[Deployment]:
    """One with no agents yet. Their files go in its `folder`."""
    settings = await isolated(servers.addresses)
    await apply_migrations(settings.database_url or "")
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="stewardry-agents-")))
        yield Deployment(await stack.enter_async_context(await Client.connect(settings)), settings, folder, stack)


async def until(condition: Callable[[], bool], what: str, seconds: float = 240) -> None:
    """Wait for a condition, and raise `Unfinished` if it does not come."""
    give_up = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > give_up:
            raise Unfinished(f"Waited {seconds:.0f} s in vain for {what}.")
        await asyncio.sleep(0.1)


async def end(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        process.kill()
    await process.wait()
