"""Steps a second on one, two and four workers, when the model takes 1 s and each worker has only a few slots.

Workers join a deployment that is running. Two tasks of ten steps are kept under way for each slot, so that none is
idle, and the steps are counted at the model. A worker can do no more steps a second than it has slots.
"""

import argparse
import asyncio
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import psutil
from rig.arguments import positive
from rig.deployment import deployed
from rig.entry import run_task
from rig.heat import Unfinished
from rig.model import Model, running_model
from rig.servers import Servers, cpu_seconds, running_servers
from rig.tables import table
from rig.work import Workload, perform

_SETTLE_SECONDS = 4


@dataclass(frozen=True, kw_only=True)
class Reading:
    steps_a_second: float
    cores: float
    """What workers and servers use together."""
    machine_busy: float
    """A share of all cores, whoever uses them. Near 1, the machine is the limit."""


async def _watch(model: Model, processes: Sequence[psutil.Process], seconds: int) -> Reading:
    await model.take_counts()
    began, used = time.monotonic(), sum(map(cpu_seconds, processes))
    psutil.cpu_percent()
    await asyncio.sleep(seconds)
    counts, took = await model.take_counts(), time.monotonic() - began
    if not counts.requests or counts.requests != counts.different_steps:
        raise Unfinished(f"The model had {counts.requests} requests, for {counts.different_steps} different steps.")
    cores = (sum(map(cpu_seconds, processes)) - used) / took
    return Reading(steps_a_second=counts.requests / took, cores=cores, machine_busy=psutil.cpu_percent() / 100)


async def measure(servers: Servers, sizes: Sequence[int], slots: int, seconds: int) -> dict[int, Reading]:
    readings: dict[int, Reading] = {}
    workers: list[psutil.Process] = []
    loads: list[asyncio.Task[None]] = []
    async with running_model(delay=1) as model, deployed(servers, model) as deployment:
        try:
            for size in sizes:
                workers += await asyncio.gather(*(deployment.add_worker(slots) for _ in range(size - len(workers))))
                while len(loads) < size:
                    endless = Workload(tasks=10_000, steps=10, at_once=2 * slots)
                    loads.append(asyncio.create_task(perform(endless, partial(run_task, deployment.client))))
                await asyncio.sleep(_SETTLE_SECONDS)
                readings[size] = await _watch(model, [*workers, servers.temporal, servers.postgres], seconds)
                for load in filter(asyncio.Task.done, loads):
                    raise Unfinished(f"Tasks stopped coming: {load.exception()}")
        finally:
            for load in loads:
                load.cancel()
            await asyncio.gather(*loads, return_exceptions=True)
    return readings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", nargs="+", type=positive, default=[1, 2, 4], help="numbers of workers")
    parser.add_argument("--slots", type=positive, default=4, help="each worker's STEWARDRY_MAX_ACTIVITIES")
    parser.add_argument("--seconds", type=positive, default=15, help="how long each number of workers is watched")
    options = parser.parse_args()
    sizes = sorted(set(options.workers))
    with running_servers() as servers:
        try:
            readings = asyncio.run(measure(servers, sizes, options.slots, options.seconds))
        except Unfinished as error:
            print(error, file=sys.stderr)
            return 2
    first = readings[sizes[0]].steps_a_second
    rows = [
        [
            str(size),
            str(size * options.slots),
            *(f"{n:.2f}" for n in (at.steps_a_second, at.steps_a_second / first, at.cores)),
            f"{at.machine_busy:.0%}",
        ]
        for size, at in readings.items()
    ]
    print(table(["workers", "slots", "steps a second", "ratio", "cores in use", "machine busy"], rows))
    return 0


if __name__ == "__main__":
    sys.exit(main())
