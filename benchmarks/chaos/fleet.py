"""Three `stewardry worker` processes, each replaced when it exits, as an orchestrator would."""

import asyncio
import os
import signal
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal

from benchmarks.chaos.agent_files import WORKER_VARIABLE
from benchmarks.chaos.evidence import Crash, Disruption, Evidence
from stewardry.errors import Unavailable
from stewardry.settings import Addresses

SIZE = 3
_START_SECONDS = 120


@dataclass
class _Worker:
    process: asyncio.subprocess.Process
    log: Path
    state: Literal["starting", "serving", "frozen", "draining", "killed"] = "starting"

    def send(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError):
            self.process.send_signal(number)


class Fleet:
    def __init__(self, evidence: Evidence, addresses: Addresses, agents: Path, logs: Path) -> None:
        self._evidence, self.agents, self._logs = evidence, agents, logs
        self._environ = os.environ | {
            "TEMPORAL_ADDRESS": addresses.temporal_address,
            "STEWARDRY_DATABASE_URL": addresses.database_url,
            "STEWARDRY_STALLED_AFTER": "20s",
        }
        self._workers: dict[str, _Worker] = {}
        self._names = (f"worker-{number}" for number in count(1))
        self._last_thaw = 0.0

    async def supervise(self) -> None:
        """Until it is cancelled, which kills the workers."""
        try:
            async with asyncio.TaskGroup() as places:
                for _ in range(SIZE):
                    places.create_task(self._keep_one())
        finally:
            for worker in self._workers.values():
                worker.send(signal.SIGKILL)
                await worker.process.wait()

    async def ready(self) -> None:
        give_up = time.monotonic() + _START_SECONDS
        while len(self.serving()) < SIZE:
            if time.monotonic() > give_up or len(list(self._logs.glob("worker-*.log"))) > 3 * SIZE:
                raise Unavailable(f"The workers did not start. Their logs are in {self._logs}.")
            await asyncio.sleep(0.1)

    def serving(self) -> list[str]:
        return [name for name, worker in self._workers.items() if worker.state == "serving"]

    def awake_for(self) -> float:
        """Seconds since a worker was last frozen."""
        frozen = any(worker.state == "frozen" for worker in self._workers.values())
        return 0.0 if frozen else time.monotonic() - self._last_thaw

    def kill(self, name: str) -> None:
        self._workers[name].state = "killed"
        self._workers[name].send(signal.SIGKILL)

    def terminate(self, name: str) -> None:
        self._workers[name].state = "draining"
        self._workers[name].send(signal.SIGTERM)

    def freeze(self, name: str, seconds: float) -> None:
        worker = self._workers[name]

        def thaw() -> None:
            worker.send(signal.SIGCONT)
            worker.state, self._last_thaw = "serving", time.monotonic()

        worker.state = "frozen"
        worker.send(signal.SIGSTOP)
        asyncio.get_running_loop().call_later(seconds, thaw)

    async def _keep_one(self) -> None:
        for name in self._names:
            worker = self._workers[name] = await self._spawn(name)
            while worker.state == "starting" and worker.process.returncode is None:
                await asyncio.sleep(0.1)
                if "Serving" in worker.log.read_text(errors="replace"):
                    worker.state = "serving"
            status = await worker.process.wait()
            del self._workers[name]
            # One that starts while a server is down says so and exits, which is no crash.
            if worker.state == "serving" or (worker.state == "draining" and status != 0):
                self._evidence.crashes.append(crash := Crash(name, status))
                # It is noticed a moment after it has happened.
                self._evidence.disruptions.append(Disruption("worker crashed", name, crash.at - 1, crash.at))

    async def _spawn(self, name: str) -> _Worker:
        log = self._logs / f"{name}.log"
        with log.open("wb") as output:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "stewardry_cli", "worker", self.agents),
                env=self._environ | {WORKER_VARIABLE: name},
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        return _Worker(process, log)
