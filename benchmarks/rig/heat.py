"""One contender in a new process, with a database and a task queue of its own, and the measuring of its runs."""

import asyncio
import json
import os
import subprocess
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from uuid import uuid4

from temporalio.client import Client

from rig.contender import Outcome, Venue
from rig.footprint import History, Stored, history_of, stored_in
from rig.model import Model
from rig.servers import Servers, cpu_seconds, wait_for_disk
from rig.work import Workload
from stewardry.settings import Settings
from stewardry_workers.embedded.throwaway import scratch_database

BENCHMARKS = Path(__file__).parents[1]
_PATIENCE = 600


class Unfinished(Exception):
    """A contender did not do the work that it was given, so no figure of its counts."""


@dataclass(frozen=True, kw_only=True)
class Contender:
    title: str
    module: str
    arguments: Sequence[str] = ()
    on_temporal: bool
    packages: Sequence[str] = ()
    """Those of the peers' environment that it is made of. With none, it runs in the project's own."""


@dataclass(frozen=True, kw_only=True)
class Sample:
    steps: int
    seconds: float
    worker_cpu: float
    temporal_cpu: float
    postgres_cpu: float
    request_bytes: int
    history: History | None
    stored: Stored


def own_environment() -> dict[str, str]:
    """For a process under test: no key, proxy or telemetry setting of the user's reaches it."""
    kept = {name: value for name, value in os.environ.items() if name in ("PATH", "HOME", "TMPDIR", "LANG")}
    tuning = {name: value for name, value in os.environ.items() if name.startswith("STEWARDRY_MAX_")}
    return kept | tuning | {"OPENAI_API_KEY": "unused", "PYTHONPATH": str(BENCHMARKS)}


@dataclass(frozen=True)
class Heat:
    contender: Contender
    process: asyncio.subprocess.Process
    venue: Venue
    servers: Servers
    model: Model

    async def run(self, workload: Workload, profile: Path | None = None) -> Sample:
        workload = replace(workload, name=uuid4().hex[:8])
        await wait_for_disk(self.servers, wanted=workload.durable)
        stored = await stored_in(self.venue.database_url)
        temporal, postgres = cpu_seconds(self.servers.temporal), cpu_seconds(self.servers.postgres)
        outcome = await self._order(workload, profile)
        temporal, postgres = (
            cpu_seconds(self.servers.temporal) - temporal,
            cpu_seconds(self.servers.postgres) - postgres,
        )
        counts = await self.model.take_counts()
        done = (counts.requests, counts.different_steps, outcome.tool_calls, outcome.different_tool_calls)
        if done != (workload.all_steps, workload.all_steps, workload.all_pages, workload.all_pages):
            raise Unfinished(
                f"{self.contender.title} should have made {workload.all_steps} model calls and {workload.all_pages} "
                f"tool calls. It made {done[0]} ({done[1]} different) and {done[2]} ({done[3]} different)."
            )
        history = None
        if self.contender.on_temporal:
            history = await history_of(await Client.connect(self.venue.temporal_address), workload.books)
        return Sample(
            steps=workload.all_steps,
            seconds=outcome.seconds,
            worker_cpu=outcome.cpu_seconds,
            temporal_cpu=temporal,
            postgres_cpu=postgres,
            request_bytes=counts.request_bytes,
            history=history,
            stored=await stored_in(self.venue.database_url) - stored,
        )

    async def _order(self, workload: Workload, profile: Path | None) -> Outcome:
        assert self.process.stdin
        assert self.process.stdout
        order = {"workload": asdict(workload), "profile": profile and str(profile.resolve())}
        self.process.stdin.write(json.dumps(order).encode() + b"\n")
        try:
            answer = await asyncio.wait_for(self.process.stdout.readline(), _PATIENCE)
        except TimeoutError:
            raise Unfinished(f"{self.contender.title} has not finished after {_PATIENCE} s.") from None
        if not answer:
            raise Unfinished(f"{self.contender.title} stopped. Its error is above.")
        return Outcome(**json.loads(answer))


@asynccontextmanager
async def heat(contender: Contender, python: Path, servers: Servers, model: Model) -> AsyncIterator[Heat]:
    addresses = servers.addresses
    async with scratch_database(Settings().at(addresses)) as settings:
        venue = Venue(
            temporal_address=addresses.temporal_address,
            database_url=settings.database_url or "",
            task_queue=settings.task_queue,
            model_url=model.url,
        )
        process = await asyncio.create_subprocess_exec(
            *(python, "-m", contender.module, *contender.arguments),
            env=own_environment() | {"BENCHMARK_VENUE": json.dumps(asdict(venue))},
            cwd=BENCHMARKS,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        try:
            yield Heat(contender, process, venue, servers, model)
            assert process.stdin
            process.stdin.close()
            await asyncio.wait([asyncio.create_task(process.wait())], timeout=15)
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
