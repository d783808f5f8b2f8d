"""Whether tasks ride out an outage by themselves, and what one agent's or tenant's hanging model costs another.

In each outage, running tasks on two `stewardry worker` processes with default settings meet a failing model or tool.
Exits 1 unless all finish soon after its end, with no person asked and few requests made meanwhile.
"""

import argparse
import asyncio
import sys
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from statistics import median

from rig import fairness
from rig.arguments import positive
from rig.deployment import bare_deployment, until
from rig.endpoints import ANSWER, REPLY_COST, Endpoints, Scenario
from rig.heat import Unfinished
from rig.servers import Servers, running_servers
from rig.tables import table

from stewardry.client.client import Client
from stewardry.items import audience
from stewardry.records.events import Asked, ToolFailed
from stewardry.testing import HttpError

OUTAGES = {
    "model-503": Scenario("model", HttpError(503, "overloaded")),
    "model-429": Scenario("model", HttpError(429, "slow down", headers={"Retry-After": "10"})),
    "model-504": Scenario("model", HttpError(504, "the upstream timed out")),
    "mcp-closed": Scenario("mcp"),
    "openapi-closed": Scenario("openapi"),
    "openapi-503": Scenario("openapi", HttpError(503, "down for maintenance")),
}
HANGING, HANGING_TENANT = "hanging", "hanging-tenant"
FINISH_WITHIN = 90
"""Seconds from an outage's end."""
REQUESTS_UNDER = 300
_WORKERS = 2


@dataclass(frozen=True, kw_only=True)
class Reading:
    tasks: int
    finished: int
    """Those that completed with every call a success, and whose write took effect exactly once."""
    asked: int
    last_finished: float | None
    """Seconds after the outage's end, if all did finish."""
    requests: int
    """During the outage. A closed port sees none, so there it is the failed tries that the journal has."""
    busiest_second: int
    """The most requests in any second after the outage."""
    charged: float
    """Beyond what the replies cost by the model's own count."""

    @property
    def holds(self) -> bool:
        in_time = self.last_finished is not None and self.last_finished <= FINISH_WITHIN
        return in_time and not self.asked and self.requests < REQUESTS_UNDER

    @property
    def row(self) -> list[str]:
        last = "not all" if self.last_finished is None else f"{self.last_finished:.0f}"
        counts = [str(self.asked), last, str(self.requests), str(self.busiest_second)]
        return [f"{self.finished} of {self.tasks}", *counts, f"${round(self.charged, 4) + 0:.4f}"]


async def _bring_to_the_model(client: Client, agent: str, endpoints: Endpoints, count: int) -> list[str]:
    tasks = [await client.start(agent, str(number)) for number in range(count)]
    await until(lambda: len(endpoints.held) == count, f"the tasks of {agent} to take their first step")
    return tasks


async def _ride_out(client: Client, agent: str, endpoints: Endpoints, ids: list[str], seconds: int) -> Reading:
    began = time.time()
    await endpoints.fail_for(seconds)
    ended = time.time()
    print(f"{agent} is over.", file=sys.stderr)
    while True:
        tasks = await client.list(agent=agent, limit=len(ids))
        if all(task.closed for task in tasks) or time.time() > ended + FINISH_WITHIN:
            break
        await asyncio.sleep(1)
    finished = [task for task in tasks if task.output == ANSWER and endpoints.payments[task.goal] == 1]
    events = [event for task in ids for event in await client.events(task)]
    during = sum(began <= at < ended for at in endpoints.requests)
    tries = sum(isinstance(event, ToolFailed) for event in events)
    asked = [event.item for event in events if isinstance(event, Asked) and audience(event.item)]
    for reason, times in Counter(getattr(item, "reason", item.kind) for item in asked).items():
        print(f"{agent}: people were asked ({times}): {reason}", file=sys.stderr)
    (spending,) = await client.controls.spending(agent)
    return Reading(
        tasks=len(ids),
        finished=len(finished),
        asked=len(asked),
        last_finished=max(task.updated_at.timestamp() for task in tasks) - ended if len(finished) == len(ids) else None,
        requests=during if endpoints.scenario.error else tries,
        busiest_second=_busiest_second([at for at in endpoints.requests if at >= ended]),
        charged=(spending.spent or 0) - endpoints.replies * REPLY_COST,
    )


def _busiest_second(times: Sequence[float]) -> int:
    return max((bisect_left(times, at + 1) - index for index, at in enumerate(times)), default=0)


async def measure(servers: Servers, names: Sequence[str], count: int, seconds: int) -> dict[str, Reading]:
    """The outages overlap. Each begins once all its own tasks are running."""
    async with AsyncExitStack() as stack:
        deployment = await stack.enter_async_context(bare_deployment(servers))
        client, endpoints = deployment.client, {name: Endpoints(OUTAGES[name]) for name in names}
        for name in names:
            await stack.enter_async_context(endpoints[name].serving(deployment.folder, name))
        await asyncio.gather(*(deployment.add_worker() for _ in range(_WORKERS)))
        riding = {}
        for name in names:
            tasks = await _bring_to_the_model(client, name, endpoints[name], count)
            print(f"{name} begins.", file=sys.stderr)
            riding[name] = asyncio.create_task(_ride_out(client, name, endpoints[name], tasks, seconds))
            stack.callback(riding[name].cancel)
        return {name: await reading for name, reading in riding.items()}


def _print_outages(readings: dict[str, Reading]) -> None:
    head = ["outage", "finished", "people asked", "s to the last", "requests meanwhile", "busiest second after"]
    print(table([*head, "charged for failures"], ([name, *reading.row] for name, reading in readings.items())))
    missed = ", ".join(name for name, reading in readings.items() if not reading.holds)
    target = f"All finish within {FINISH_WITHIN} s, with no person and under {REQUESTS_UNDER} requests"
    print(f"\n{target}: {f'missed in {missed}' if missed else 'met'}.\n", flush=True)


def _print_hanging(timings: dict[int, fairness.Timings]) -> None:
    def cells(times: list[float], alone: list[float]) -> list[str]:
        return [f"{median(times) * 1000:.0f} ({max(times) * 1000:.0f})", f"{median(times) / median(alone):.2f}"]

    writes, new = timings[0].approved_write, timings[0].new_task
    rows = (
        [str(size), str(at.at_the_model), *cells(at.approved_write, writes), *cells(at.new_task, new)]
        for size, at in timings.items()
    )
    head = ["approved write, median ms (worst)", "to alone", "new task, median ms (worst)", "to alone"]
    print(table(["tasks hanging", "at the model", *head], rows))


def main() -> int:
    parser, scenarios = argparse.ArgumentParser(description=__doc__), [*OUTAGES, HANGING, HANGING_TENANT]
    add = parser.add_argument
    add("--scenarios", nargs="+", choices=scenarios, default=scenarios, metavar="NAME", help=", ".join(scenarios))
    add("--tasks", type=positive, default=100, help="that meet each outage")
    add("--seconds", type=positive, default=90, help="that each outage lasts")
    add("--hanging", nargs="+", type=positive, default=[100, 500], help="numbers of tasks whose model calls hang")
    add("--rounds", type=positive, default=15, help="approved writes and new tasks that are timed at each number")
    options, readings = parser.parse_args(), {}
    with running_servers() as servers:
        try:
            if names := [name for name in OUTAGES if name in options.scenarios]:
                _print_outages(readings := asyncio.run(measure(servers, names, options.tasks, options.seconds)))
            for name in (HANGING, HANGING_TENANT):
                if name in options.scenarios:
                    sizes, tenants = sorted(set(options.hanging)), name == HANGING_TENANT
                    _print_hanging(asyncio.run(fairness.measure(servers, sizes, options.rounds, tenants=tenants)))
        except Unfinished as error:
            print(error, file=sys.stderr)
            return 2
    return int(not all(reading.holds for reading in readings.values()))


if __name__ == "__main__":
    sys.exit(main())
