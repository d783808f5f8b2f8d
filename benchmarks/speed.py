"""Steps a second of Stewardry and its peers, on the same servers. Exits 1 if a target is missed, and 2 on an error.

An instant model on loopback asks for one page of 2 KB in each step of a task but the last. Every contender gets a
process and a database of its own, and a warm-up. In each round they then run a workload one after another, so that
those which are compared run within seconds of each other. A run counts only if the model and the tool both saw every
step exactly once.
"""

import argparse
import asyncio
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AsyncExitStack, nullcontext
from dataclasses import replace
from itertools import product
from pathlib import Path

from rig.arguments import positive
from rig.environment import peers_python, pinned
from rig.heat import Contender, Sample, Unfinished, heat
from rig.model import running_model
from rig.servers import Servers, running_servers
from rig.standings import Standings, Target
from rig.work import Workload

CONTENDERS = {
    "bare-queued": Contender(title="A bare loop, queued", module="rig.bare", arguments=["queued"], on_temporal=True),
    "pydantic-temporal": Contender(
        title="Pydantic AI on Temporal",
        module="peers.pydantic_temporal",
        on_temporal=True,
        packages=["pydantic-ai-slim", "temporalio"],
    ),
    "queued": Contender(title="Stewardry, queued", module="rig.entry", arguments=["queued"], on_temporal=True),
    "openai-temporal": Contender(
        title="OpenAI Agents on Temporal",
        module="peers.openai_temporal",
        on_temporal=True,
        packages=["openai-agents", "temporalio-openai-agents", "temporalio"],
    ),
    "bare-local": Contender(title="A bare loop, local", module="rig.bare", arguments=["local"], on_temporal=True),
    "local": Contender(title="Stewardry, local", module="rig.entry", arguments=["local"], on_temporal=True),
    "langgraph": Contender(
        title="LangGraph on Postgres",
        module="peers.langgraph_postgres",
        on_temporal=False,
        packages=["langgraph", "langgraph-checkpoint-postgres", "langchain", "langchain-openai"],
    ),
    "pydantic-dbos": Contender(
        title="Pydantic AI on DBOS",
        module="peers.pydantic_dbos",
        on_temporal=False,
        packages=["pydantic-ai-slim", "dbos"],
    ),
}
WORKLOADS = {
    "many": Workload(tasks=60, steps=10, at_once=20),
    "long": Workload(tasks=1, steps=100, at_once=1, compact=True),
    "writes": Workload(tasks=60, steps=10, at_once=20, writes=True),
    "disk": Workload(tasks=60, steps=10, at_once=20, durable=True),
}
TARGETS = [
    Target("queued", "many", times=1.5, best_of=["pydantic-temporal", "openai-temporal"]),
    Target("queued", "long", times=2, best_of=["pydantic-temporal", "openai-temporal"]),
    Target("local", "many", times=1.1, best_of=["langgraph"]),
    Target("local", "long", times=2, best_of=["langgraph"]),
]


async def measure(options: argparse.Namespace, servers: Servers, peers: Path | None) -> Standings:
    contenders = {name: CONTENDERS[name] for name in options.contenders}
    sized = {name: replace(workload, tasks=options.tasks) for name, workload in WORKLOADS.items()}
    sized["long"] = replace(WORKLOADS["long"], steps=options.steps)
    workloads = {name: sized[name] for name in options.workloads}
    samples: dict[tuple[str, str], list[Sample]] = defaultdict(list)
    async with running_model() as model, AsyncExitStack() as stack:
        heats = {}
        for name, contender in contenders.items():
            python = peers if peers and contender.packages else Path(sys.executable)
            heats[name] = await stack.enter_async_context(heat(contender, python, servers, model))
            for workload in workloads.values():
                await heats[name].run(_warm_up(workload))
        for number, kind, name in _turns(options.rounds, list(workloads), list(contenders)):
            profiled = options.profile and not contenders[name].packages
            profile = options.profile / f"{name}-{kind}.prof" if profiled else None
            sample = await heats[name].run(workloads[kind], profile)
            samples[name, kind].append(sample)
            print(f"Round {number}, {name}, {kind}: {sample.steps / sample.seconds:.1f}", file=sys.stderr)
    return Standings(contenders, workloads, samples)


def _turns(rounds: int, workloads: list[str], contenders: list[str]) -> Iterator[tuple[int, str, str]]:
    """Every other round is reversed, so that what one run leaves the servers to do favours nobody."""
    for number in range(1, rounds + 1):
        yield from product([number], workloads, contenders if number % 2 else reversed(contenders))


def _warm_up(workload: Workload) -> Workload:
    """Enough to fill the pools of connections, and for a long task to be compacted."""
    steps = min(workload.steps, 15 if workload.compact else 3)
    return replace(workload, tasks=min(workload.tasks, workload.at_once), steps=steps)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=positive, default=6)
    parser.add_argument("--tasks", type=positive, default=WORKLOADS["many"].tasks, help="how many tasks, but for long")
    parser.add_argument("--steps", type=positive, default=WORKLOADS["long"].steps, help="how many steps long has")
    parser.add_argument("--peers", type=Path, metavar="FOLDER", help="keep the peers' environment there, or reuse it")
    parser.add_argument(
        "--profile",
        type=Path,
        metavar="FOLDER",
        help="write a cProfile of each event loop but the peers' there, as CONTENDER-WORKLOAD.prof; this slows it",
    )
    return parser.parse_args()


def main() -> int:
    options = _options()
    if options.profile:
        options.profile.mkdir(parents=True, exist_ok=True)
    packages = sorted({package for name in options.contenders for package in CONTENDERS[name].packages})
    with (
        peers_python(options.peers) if packages else nullcontext() as peers,
        running_servers() as servers,
    ):
        try:
            standings = asyncio.run(measure(options, servers, peers))
        except Unfinished as error:
            print(error, file=sys.stderr)
            return 2
    print(standings.speeds(), standings.costs(), sep="\n\n")
    if targets := list(filter(standings.can_judge, TARGETS)):
        print(f"\n{standings.verdicts(targets)}")
    print(f"\nRounds: {options.rounds}.")
    if packages:
        print(f"Peers: {', '.join(map(pinned, packages))}.")
    return int(not all(map(standings.meets, targets)))


if __name__ == "__main__":
    sys.exit(main())
