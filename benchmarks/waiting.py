"""What tasks that wait for approval cost a worker. Exits 1 if its memory or its CPU grows with them.

One `stewardry worker` brings each task to its approval, and is never restarted. At each size it is left to settle,
and then watched while nothing is asked of it. At the end the oldest task is approved, and must complete.
"""

import argparse
import asyncio
import sys
import time
from dataclasses import dataclass

import psutil
from rig.agents import BUYER
from rig.arguments import positive
from rig.deployment import deployed
from rig.heat import Unfinished
from rig.model import running_model
from rig.servers import Servers, cpu_seconds, running_servers
from rig.tables import table

from stewardry.client.client import Client

MEMORY_RATIO = 1.2
"""The most that the largest size may take, against the smallest."""
EXTRA_CPU = 0.005
"""The share of a core that the largest size may take, beyond what an idle worker does."""
_AT_ONCE = 20


@dataclass(frozen=True, kw_only=True)
class Reading:
    rss: int
    uss: int
    worker_cpu: float
    """A share of one core, as are the servers'."""
    temporal_cpu: float
    postgres_cpu: float


async def _bring_to_approval(client: Client, numbers: range) -> None:
    left = iter(numbers)

    async def lane() -> None:
        for number in left:
            task = await client.wait(await client.start(BUYER, f"Order book-{number}.", id=f"book-{number}"))
            if task.state != "waiting_approval":
                raise Unfinished(f"{task.id} should wait for approval, but is {task.state}: {task.reason}")
            if (number + 1) % 1000 == 0:
                print(f"{number + 1:,} tasks wait.", file=sys.stderr)

    await asyncio.gather(*(lane() for _ in range(_AT_ONCE)))


async def _watch(worker: psutil.Process, servers: Servers, seconds: int) -> Reading:
    processes = (worker, servers.temporal, servers.postgres)
    began, before = time.monotonic(), [cpu_seconds(process) for process in processes]
    await asyncio.sleep(seconds)
    took, memory = time.monotonic() - began, worker.memory_full_info()
    own, temporal, postgres = ((cpu_seconds(one) - used) / took for one, used in zip(processes, before, strict=True))
    return Reading(rss=memory.rss, uss=memory.uss, worker_cpu=own, temporal_cpu=temporal, postgres_cpu=postgres)


async def measure(servers: Servers, sizes: list[int], settle: int, quiet: int) -> dict[int, Reading]:
    readings: dict[int, Reading] = {}
    async with running_model() as model, deployed(servers, model) as deployment:
        client, worker = deployment.client, await deployment.add_worker()
        for size in (0, *sizes):
            await _bring_to_approval(client, range(max(readings, default=0), size))
            await asyncio.sleep(settle)
            readings[size] = await _watch(worker, servers, quiet)
        if (waiting := len(await client.list(state="waiting_approval", limit=sizes[-1]))) != sizes[-1]:
            raise Unfinished(f"{sizes[-1]:,} tasks should still wait for approval, but {waiting:,} do.")
        await client.approve("book-0", (await client.get("book-0")).pending[0].id, by="benchmark")
        await client.result("book-0")
    return readings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=positive, default=[1000, 10_000], help="numbers of waiting tasks")
    parser.add_argument("--settle", type=positive, default=15, help="seconds before each quiet period")
    parser.add_argument("--quiet", type=positive, default=60, help="seconds in each quiet period")
    options = parser.parse_args()
    sizes = sorted(set(options.sizes))
    with running_servers() as servers:
        try:
            readings = asyncio.run(measure(servers, sizes, options.settle, options.quiet))
        except Unfinished as error:
            print(error, file=sys.stderr)
            return 2
    rows = [
        [f"{size:,}", f"{at.rss / 1e6:.0f}", f"{at.uss / 1e6:.0f}"]
        + [f"{share:.2%}" for share in (at.worker_cpu, at.temporal_cpu, at.postgres_cpu)]
        for size, at in readings.items()
    ]
    print(
        table(["tasks waiting", "worker RSS MB", "worker USS MB", "worker CPU", "Temporal CPU", "Postgres CPU"], rows)
    )
    few, many = readings[sizes[0]], readings[sizes[-1]]
    rss, uss, extra = many.rss / few.rss, many.uss / few.uss, many.worker_cpu - readings[0].worker_cpu
    print(f"\nMemory at {sizes[-1]:,} against {sizes[0]:,}: RSS {rss:.2f}, USS {uss:.2f} (at most {MEMORY_RATIO}).")
    print(f"Worker CPU at {sizes[-1]:,} against 0: {extra:+.2%} of a core (at most {EXTRA_CPU:+.2%}).")
    return int(max(rss, uss) > MEMORY_RATIO or extra > EXTRA_CPU)


if __name__ == "__main__":
    sys.exit(main())
