"""What the audit log costs. Exits 1 if it takes over 5% of a write step's CPU, and 2 on an error.

`writes` runs the speed benchmark's workload of that name in turns on two workers, one of whose databases has the log's
triggers switched off. `verify` fills a log with writes, two entries each, and runs the commands on it at each size.
"""

import argparse
import asyncio
import base64
import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import asyncpg
import psutil
from rig.arguments import positive
from rig.deployment import bare_deployment
from rig.heat import Sample, Unfinished, heat, own_environment
from rig.model import running_model
from rig.servers import Servers, cpu_seconds, running_servers
from rig.tables import table
from speed import CONTENDERS, WORKLOADS

MOST_LOSS = 0.05
_SWITCH_OFF = """
alter table stewardry.events disable trigger audit;
alter table stewardry.writes disable trigger audit;
"""
_SPEED_UP_FILLING = """
drop index stewardry.writes_by_terms, stewardry.writes_by_shape;
alter table stewardry.writes alter keys drop expression, alter keys set default '{}';
set session_replication_role = replica;
set enable_nestloop = off;
"""
"""`verify` reads none of what this leaves out."""
_FILL = """
with tasks as (
    insert into stewardry.tasks (key, id, agent, goal, "user", tenant, state)
    select gen_random_uuid(), 'task-' || n, 'refunds', 'Refund it', json_build_object('id', 'user-' || n),
        'tenant-' || n % 100, 'completed'
    from generate_series($1::integer, $2::integer - 1) n returning *
), writes as (
    insert into stewardry.writes (
        task, step, position, number, claim, tool, arguments, digest, basis, approvers, outcome, settlement, settled_at
    )
    select key, n, 0, 1, gen_random_uuid(), 'refund', json_build_object('order_id', id, 'amount', n), id, 'first',
        '{ana}', 'landed', '{"outcome": "landed", "result": {"status": "ok"}}', now()
    from tasks, generate_series(1, 10) n returning *
), events as (
    insert into stewardry.events (task, seq, type, body)
    select task, step * 2 + kind, (array['write_claimed', 'write_settled'])[kind + 1],
        json_build_object('step', step, 'position', 0, 'attempt', 1, 'tool', tool, 'arguments', arguments)
    from writes, generate_series(0, 1) kind returning *
)
select count(case event.type
    when 'write_claimed' then stewardry.audit_claim(task.*, event.*, write.*, null)
    else stewardry.audit_outcome(task.*, event.*, write.*, null)
end)
from events event join writes write on (write.task, write.step) = (event.task, event.seq / 2)
join tasks task on task.key = event.task
"""
_ENTRIES_A_TASK = 20


async def writes(servers: Servers, rounds: int, tasks: int) -> bool:
    workload = replace(WORKLOADS["writes"], tasks=tasks)
    samples: dict[bool, list[Sample]] = {True: [], False: []}
    async with running_model() as model, AsyncExitStack() as stack:
        heats = {}
        for audited in samples:
            heats[audited] = await stack.enter_async_context(
                heat(CONTENDERS["queued"], Path(sys.executable), servers, model)
            )
            await heats[audited].run(replace(workload, tasks=workload.at_once, steps=3))
        connection = await asyncpg.connect(heats[False].venue.database_url)
        await connection.execute(_SWITCH_OFF)
        await connection.close()
        for number in range(rounds):
            for audited in (True, False) if number % 2 else (False, True):
                samples[audited].append(await heats[audited].run(workload))

    measures = {
        "Steps a second": lambda run: run.steps / run.seconds,
        "All CPU for a step, ms": lambda run: (run.worker_cpu + run.temporal_cpu + run.postgres_cpu) / run.steps * 1000,
        "Postgres's CPU for a step, ms": lambda run: run.postgres_cpu / run.steps * 1000,
        "All CPU, to that of the worker and Temporal": lambda run: (
            1 + run.postgres_cpu / (run.worker_cpu + run.temporal_cpu)
        ),
    }
    rows, ratios = [], []
    for name, measure in measures.items():
        ratios = [measure(on) / measure(off) for on, off in zip(samples[True], samples[False], strict=True)]
        medians = [f"{statistics.median(map(measure, samples[audited])):.3g}" for audited in (False, True)]
        rows.append([name, *medians, f"{statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"])
    print(table(["", "without the log", "with it", "ratio in a round"], rows))
    return statistics.median(ratios) <= 1 + MOST_LOSS


async def verify(servers: Servers, sizes: list[int]) -> None:
    rows = []
    async with bare_deployment(servers) as deployment:
        settings = deployment.settings
        environment = own_environment() | {
            "TEMPORAL_ADDRESS": settings.temporal_address or "",
            "STEWARDRY_DATABASE_URL": settings.database_url or "",
            "STEWARDRY_AUDIT_KEYS": base64.b64encode(os.urandom(32)).decode(),
        }
        connection, filled = await asyncpg.connect(settings.database_url), 0
        await connection.execute(_SPEED_UP_FILLING)
        for size in sorted(sizes):
            for start in range(filled, size // _ENTRIES_A_TASK, 1000):
                filled = min(start + 1000, size // _ENTRIES_A_TASK)
                await connection.execute(_FILL, start, filled)
                await deployment.client.audit.status()  # It seals.
            await connection.execute("analyze")
            await asyncio.to_thread(_command, ["checkpoint"], environment, servers)
            with TemporaryDirectory() as folder:
                file = f"{folder}/audit.jsonl"
                commands = {"export": ["export", "--to", file], "verify": ["verify", "--json"]}
                for name, arguments in (commands | {"verify FILE": ["verify", "--json", file]}).items():
                    out, costs = await asyncio.to_thread(_command, arguments, environment, servers)
                    if out and json.loads(out)["entries"] != filled * _ENTRIES_A_TASK:
                        raise Unfinished(f"audit {name} did not read every entry: {out}")
                    rows.append([name, f"{filled * _ENTRIES_A_TASK:,}", *costs])
        stored = await connection.fetchval("select pg_total_relation_size('stewardry.audit_log')")
        await connection.close()
    print(
        table(
            ["audit", "entries", "seconds", "its CPU", "Postgres's CPU", "peak MB"],
            sorted(rows, key=lambda row: row[0]),
        )
    )
    print(f"\nBytes in Postgres for an entry: {stored // (filled * _ENTRIES_A_TASK):,}.")


def _command(arguments: list[str], environment: dict[str, str], servers: Servers) -> tuple[bytes, list[str]]:
    """Run an `audit` command, and return its output and what it cost."""
    began, postgres, peak, cpu = time.monotonic(), cpu_seconds(servers.postgres), 0, 0.0
    command = [str(Path(sys.executable).with_name("stewardry")), "audit", *arguments]
    with psutil.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while process.poll() is None:
            time.sleep(0.05)
            with suppress(psutil.NoSuchProcess):
                peak, cpu = max(peak, process.memory_info().rss), sum(process.cpu_times()[:2])
        out, errors = process.communicate()
    if process.returncode:
        raise Unfinished(f"audit {arguments[0]} failed: {(out + errors).decode()}")
    seconds = (time.monotonic() - began, cpu, cpu_seconds(servers.postgres) - postgres)
    return out, [*(f"{each:.1f}" for each in seconds), f"{peak / 2**20:.0f}"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["writes", "verify"])
    parser.add_argument("--rounds", type=positive, default=6)
    parser.add_argument("--tasks", type=positive, default=WORKLOADS["writes"].tasks)
    parser.add_argument("--entries", type=positive, nargs="+", default=[100_000, 1_000_000])
    options = parser.parse_args()
    with running_servers() as servers:
        try:
            if options.what == "writes":
                return int(not asyncio.run(writes(servers, options.rounds, options.tasks)))
            asyncio.run(verify(servers, options.entries))
        except Unfinished as error:
            print(error, file=sys.stderr)
            return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
