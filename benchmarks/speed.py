"""Steps a second of Stewardry and its peers, on the same servers and the same instant model."""

import argparse
import asyncio
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from rig.heat import Contender, Sample, Unfinished, heat
from rig.model import running_model
from rig.servers import Servers, running_servers
from rig.standings import Standings
from rig.work import Workload

CONTENDERS = {
    "queued": Contender(
        title="Stewardry, queued", module="rig.entry", arguments=["queued"], on_temporal=True, peer=False
    ),
    "local": Contender(title="Stewardry, local", module="rig.entry", arguments=["local"], on_temporal=True, peer=False),
}
WORKLOADS = {
    "many": Workload(tasks=60, steps=10, at_once=20),
    "long": Workload(tasks=1, steps=100, at_once=1, compact=True),
}


async def measure(options: argparse.Namespace, servers: Servers) -> Standings:
    contenders = {name: CONTENDERS[name] for name in options.contenders}
    sized = {
        "many": replace(WORKLOADS["many"], tasks=options.tasks),
        "long": replace(WORKLOADS["long"], steps=options.steps),
    }
    workloads = {name: sized[name] for name in options.workloads}
    samples: dict[tuple[str, str], list[Sample]] = defaultdict(list)
    async with running_model() as model:
        for number in range(1, options.rounds + 1):
            for name, contender in contenders.items():
                async with heat(contender, Path(sys.executable), servers, model) as turn:
                    for kind, workload in workloads.items():
                        await turn.run(replace(workload, tasks=min(workload.tasks, workload.at_once), steps=3))
                        sample = await turn.run(workload, options.profile and options.profile / f"{name}-{kind}.prof")
                        samples[name, kind].append(sample)
                        print(f"round {number}, {name}, {kind}: {sample.steps / sample.seconds:.1f}", file=sys.stderr)
    return Standings(contenders, workloads, samples)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tasks", type=int, default=60, help="of many")
    parser.add_argument("--steps", type=int, default=100, help="of long")
    parser.add_argument("--fsync", action="store_true", help="Postgres waits for the disk")
    parser.add_argument("--profile", type=Path, metavar="FOLDER", help="write CONTENDER-WORKLOAD.prof there")
    options = parser.parse_args()
    if options.profile:
        options.profile.mkdir(parents=True, exist_ok=True)
    try:
        with running_servers(fsync=options.fsync) as servers:
            standings = asyncio.run(measure(options, servers))
    except Unfinished as error:
        print(error, file=sys.stderr)
        return 2
    print(standings.speeds(), standings.costs(), sep="\n\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
