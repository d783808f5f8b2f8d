"""Striking workers and servers, one fault at a time."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import assert_never

import psutil

from benchmarks.chaos.evidence import Evidence
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.schedule import REST, Aim, Fault
from stewardry_workers.embedded.process import ServerProcess
from stewardry_workers.embedded.servers import EmbeddedServers

_HELD_FOR = 1.0
"""Seconds for which a request is kept open after it has set a fault off, so that the fault is felt."""
_log = logging.getLogger("chaos")


class Saboteur:
    def __init__(self, evidence: Evidence, fleet: Fleet, servers: EmbeddedServers) -> None:
        self._evidence, self._fleet, self._servers = evidence, fleet, servers
        self._armed: Fault | None = None
        self._killed: list[psutil.Process] = []

    async def carry_out(self, fault: Fault, start_bait: Callable[[], asyncio.Task[None]]) -> None:
        """Returns when the next fault may come. One whose bait ends before it has struck did not happen."""
        self._armed = fault
        bait = start_bait()
        if fault.aim == "nothing":
            await asyncio.sleep(fault.chance)
        while self._armed and not bait.done():
            if fault.aim == "nothing" and (workers := self._fleet.serving()):
                self._strike(fault, workers[int(fault.chance * len(workers))])
            await asyncio.sleep(0.05)
        self._armed = None
        if self._killed:
            await asyncio.sleep(fault.lasts)
            await self._restart()
        await asyncio.sleep(REST)

    async def passing(self, aim: Aim, worker: str) -> bool:
        """The model or a tool has such a request from this worker. Returns whether that set a fault off."""
        if not (self._armed and self._armed.aim == aim and worker in self._fleet.serving()):
            return False
        self._strike(self._armed, worker)
        await asyncio.sleep(_HELD_FOR)
        return True

    def _strike(self, fault: Fault, worker: str) -> None:
        self._armed = None
        match fault.kind:
            case "worker killed":
                self._fleet.kill(worker)
            case "worker terminated":
                self._fleet.terminate(worker)
            case "worker frozen":
                self._fleet.freeze(worker, fault.lasts)
            case "Temporal killed":
                self._killed = _kill(self._servers.temporal.process)
            case "Postgres killed":
                self._killed = _kill(self._servers.postgres.process)
            case _:
                assert_never(fault.kind)
        in_flight = self._evidence.in_flight
        caught = in_flight.total() if self._killed else in_flight[worker]
        self._evidence.count(fault.kind, hit=caught > 0)
        whom = "" if self._killed else f" ({worker})"
        _log.info("%s%s, aimed at: %s; requests in flight: %d", fault.kind, whom, fault.aim, caught)

    async def _restart(self) -> None:
        began = time.monotonic()
        while any(map(_alive, self._killed)):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        self._killed = []
        await asyncio.to_thread(self._servers.start)
        _log.info("restarted in %.1f s", time.monotonic() - began)


def _kill(server: ServerProcess) -> list[psutil.Process]:
    """With all its processes at once, as when its machine dies."""
    parent = server.running()
    if parent is None:
        raise RuntimeError(f"The {server.name} server has died by itself. See {server.log}.")
    parent.suspend()
    processes = [*parent.children(recursive=True), parent]
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return processes


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
