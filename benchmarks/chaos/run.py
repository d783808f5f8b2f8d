"""One run: set the scene, let the tasks and the faults loose, and bring back the evidence."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.chaos import judge, schedule, workload
from benchmarks.chaos.agent_files import write_agent
from benchmarks.chaos.evidence import Evidence, Money
from benchmarks.chaos.feeder import Feeder
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.interventions import Interventions
from benchmarks.chaos.model_server import STEP_COST, ModelServer
from benchmarks.chaos.network import Network
from benchmarks.chaos.operators import Operators
from benchmarks.chaos.saboteur import Saboteur
from benchmarks.chaos.tool_server import ToolServer
from benchmarks.chaos.workload import FRUGAL, RECOVERY, Dispatch
from stewardry.client.client import Client
from stewardry.settings import Settings
from stewardry_workers.embedded.servers import EmbeddedServers

_STALLED_AFTER = 330
"""Seconds with no outage in which no task ends, after which those that are left are judged as they stand.

By chance, enough writes can fail in a row for their tool's next probe to wait four minutes, and its task one more.
"""
_AMPLE = 1_000_000
_log = logging.getLogger("chaos")


@dataclass(frozen=True)
class Options:
    seed: int
    tasks: int
    rounds: int
    dispatches: tuple[Dispatch, ...]
    lying_tool: bool = False
    fail_fast: bool = False

    @property
    def frugal_dispatch(self) -> Dispatch:
        return self.dispatches[self.seed % len(self.dispatches)]


def prepare(options: Options) -> tuple[Evidence, list[schedule.Fault]]:
    faults = schedule.faults(options.seed, options.tasks, options.rounds)
    bait = {position: verdict for fault in faults for position, verdict in fault.bait.items()}
    jobs = workload.jobs(options.seed, options.tasks, bait, options.dispatches)
    poison = next(fault.position for fault in faults if fault.kind == "poison task")
    jobs[poison] = replace(jobs[poison], poison=True)
    needed = STEP_COST * sum(job.steps for job in jobs if job.agent == FRUGAL)
    recovery = RECOVERY | ({"notify": "key"} if options.lying_tool else {})
    return Evidence(jobs, recovery, first_budget=Money(needed / (3 + options.tasks // 100))), faults


async def run(options: Options, evidence: Evidence, faults: list[schedule.Fault], folder: Path) -> bool:
    """Fills in the evidence. Returns False if `fail_fast` cut the run short."""
    async with AsyncExitStack() as stack:
        settings = Settings(home=folder / "home")
        servers = EmbeddedServers(settings, throwaway=True)
        addresses = stack.enter_context(servers)
        network = await stack.enter_async_context(Network(addresses.database_url))
        fleet = Fleet(evidence, addresses.model_copy(update={"database_url": network.url}), folder / "agents", folder)
        saboteur, interventions = Saboteur(evidence, fleet, servers, network), Interventions(evidence)
        model = await stack.enter_async_context(ModelServer(evidence, saboteur, interventions))
        tools_url = await stack.enter_async_context(ToolServer(evidence, saboteur, interventions).running())
        agent = partial(
            write_agent, folder / "agents", recovery=evidence.recovery, model_url=model.url, tools_url=tools_url
        )
        agent(FRUGAL, dispatch=options.frugal_dispatch, daily_cost=evidence.first_budget.amount)
        for dispatch in options.dispatches:
            agent(dispatch, dispatch=dispatch, daily_cost=_AMPLE)

        def beside(group: asyncio.TaskGroup, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
            task = group.create_task(work)
            stack.callback(task.cancel)
            return task

        beside(await stack.enter_async_context(asyncio.TaskGroup()), fleet.supervise())
        await fleet.ready()
        _log.info("the workers are serving")
        client = await stack.enter_async_context(await Client.connect(settings.at(addresses)))
        await client.temporal()
        feeder, people = Feeder(client, evidence), await stack.enter_async_context(asyncio.TaskGroup())
        beside(people, Operators(evidence, client, fleet, saboteur, interventions).attend())
        beside(people, interventions.attend(client))
        if not await _watch(beside(people, feeder.feed(faults, saboteur)), evidence, saboteur, options):
            return False
        while any(evidence.in_flight.values()) or not fleet.awake_for():  # noqa: ASYNC110
            await asyncio.sleep(0.1)  # A write may still be about to land.
        evidence.endings = await feeder.endings()
    return True


async def _watch(feeding: asyncio.Task[None], evidence: Evidence, saboteur: Saboteur, options: Options) -> bool:
    ended, since = 0, time.monotonic()
    while not feeding.done() and time.monotonic() - since < _STALLED_AFTER:
        await asyncio.wait([feeding], timeout=0.5)
        if options.fail_fast and any(judge.complaints(evidence, finished=False).values()):
            return False
        if len(evidence.ended) // 100 > ended // 100:
            _log.info("%d tasks have ended", len(evidence.ended))
        if len(evidence.ended) > ended or saboteur.outage:
            ended, since = len(evidence.ended), time.monotonic()
    return True
