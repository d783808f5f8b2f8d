"""Striking workers, servers, the model and the tools, one fault at a time."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import assert_never

import psutil

from benchmarks.chaos import backups
from benchmarks.chaos.evidence import Disruption, Evidence, Restore
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.network import Network
from benchmarks.chaos.port import Port
from benchmarks.chaos.schedule import Aim, Fault, Kind
from stewardry_workers.embedded.process import ServerProcess
from stewardry_workers.embedded.servers import EmbeddedServers

Start = Callable[[int], asyncio.Task[None]]
"""Starts the job at a position, and returns what waits for its end."""

HELD_FOR = 1.0
"""Seconds for which a request is kept open after it has set a fault off, so that the fault is felt."""
_log = logging.getLogger("chaos")


@dataclass(frozen=True)
class _Gate:
    """An approval that is kept waiting."""

    reached: asyncio.Event = field(default_factory=asyncio.Event)
    open: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(frozen=True)
class _Restore:
    """It strikes once `brief` has ended and `bait` has come to its `gate`, so that both have writes to lose."""

    backup: backups.Backup
    bait: asyncio.Task[None]
    gate: _Gate
    brief: asyncio.Task[None]


class Saboteur:
    tools: Port
    """The tool server's, which that sets."""

    def __init__(self, evidence: Evidence, fleet: Fleet, servers: EmbeddedServers, network: Network) -> None:
        """`network` is between the workers and Postgres."""
        self._evidence, self._fleet, self._servers, self._network = evidence, fleet, servers, network
        self._armed: Fault | None = None
        self._killed: list[psutil.Process] = []
        self._gates: dict[str, _Gate] = {}
        self._restore: _Restore | None = None
        self._disruption: Disruption | None = None
        self._turned_away = 0
        self.outage: Kind | None = None

    async def back_up(self, restore: Fault, start: Start) -> None:
        """While one task waits for its first approval. It then goes on to its last, and another task starts."""
        lasting, brief = restore.bait
        writes, first, last = self._evidence.jobs[lasting].writes, _Gate(), _Gate()
        self._gates |= {writes[0].ref: first, writes[-1].ref: last}
        bait = start(lasting)
        await first.reached.wait()
        backup = await backups.take(self._servers)
        _log.info("Postgres backed up in %.1f s", backup.ended - backup.began)
        first.open.set()
        self._restore = _Restore(backup, bait, last, start(brief))

    async def carry_out(self, fault: Fault, start: Start) -> None:
        """One whose bait ends before it has struck did not happen."""
        if fault.kind == "poison task":
            return await self._poison(fault, start)
        restore = self._restore if fault.kind == "Postgres restored" else None
        if restore:
            await asyncio.wait([restore.brief])
            await restore.gate.reached.wait()
            restore.gate.open.set()
        self._armed = fault
        bait = restore.bait if restore else start(fault.position)
        if fault.aim == "nothing":
            await asyncio.sleep(fault.chance)
        while self._armed and not bait.done():
            if fault.aim == "nothing" and (workers := self._fleet.serving()):
                self._strike(fault, workers[int(fault.chance * len(workers))])
            await asyncio.sleep(0.05)
        self._armed = None
        if self._killed:
            await asyncio.sleep(fault.lasts)
            await self._restart(restore.backup if restore else None)
        elif self._network.is_cut:
            await asyncio.sleep(fault.lasts)
            self._network.forget()
            self._network.mend()
            _log.info("the network carries new connections again")
        elif self.outage:
            await asyncio.sleep(fault.lasts)
            if self.outage == "tools outage":
                await self.tools.open()
            else:
                self._evidence.count(fault.kind, hit=self._turned_away > 0)
            self.outage, self._turned_away = None, 0
            _log.info("the %s is over", fault.kind)
        if self._disruption:
            self._disruption.ended, self._disruption = time.monotonic(), None
        return None

    async def _poison(self, fault: Fault, start: Start) -> None:
        """With no worker frozen and no other fault until its task ends, so that it need cost only one worker."""
        while not self._fleet.awake_for():  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        _log.info("the poison task starts")
        await asyncio.wait([start(fault.position)])
        self._evidence.count(fault.kind, hit=bool(self._evidence.crashes))
        _log.info("the poison task has ended")

    def turns_model_call_away(self) -> bool:
        """Whether the model is down. Its outage has hit only once a request has met it."""
        if down := self.outage == "model outage":
            self._turned_away += 1
        return down

    async def before_approval(self, ref: str) -> None:
        """An operator is about to decide on a write, which may have to wait for a backup or a restore."""
        if gate := self._gates.get(ref):
            gate.reached.set()
            await gate.open.wait()

    async def passing(self, aim: Aim, worker: str) -> bool:
        """The model or a tool has such a request from this worker. Returns whether that set a fault off."""
        if not (self._armed and self._armed.aim == aim and worker in self._fleet.serving()):
            return False
        self._strike(self._armed, worker)
        await asyncio.sleep(HELD_FOR)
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
            case "Postgres killed" | "Postgres restored":
                self._killed = _kill(self._servers.postgres.process)
            case "Postgres cut off":
                self._network.cut()
            case "model outage":
                self.outage = fault.kind
            case "tools outage":
                self.outage = fault.kind
                self.tools.close()
            case "poison task":
                raise ValueError("A poison task strikes by itself.")
            case _:
                assert_never(fault.kind)
        in_flight, everyone = self._evidence.in_flight, not fault.kind.startswith("worker")
        caught = in_flight.total() if everyone else in_flight[worker]
        if fault.kind != "model outage":
            self._evidence.count(fault.kind, hit=caught > 0)
            self._note(fault, None if everyone else worker)
        whom = "" if everyone else f" ({worker})"
        _log.info("%s%s, aimed at: %s; requests in flight: %d", fault.kind, whom, fault.aim, caught)

    def _note(self, fault: Fault, worker: str | None) -> None:
        """The tools' outage can put a write in doubt only as their port closes. After that, no request leaves."""
        self._evidence.disruptions.append(disruption := Disruption(fault.kind, worker))
        if worker or self.outage:
            disruption.ended = disruption.began + (fault.lasts if fault.kind == "worker frozen" else HELD_FOR)
        else:
            self._disruption = disruption

    async def _restart(self, backup: backups.Backup | None) -> None:
        began = time.monotonic()
        while any(map(_alive, self._killed)):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        self._killed = []
        if backup:
            await asyncio.to_thread(backups.put_back, self._servers, backup)
            self._evidence.restores.append(Restore(backup.began, backup.ended))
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
