"""How the cockpit's lists answer with 10,000 tasks stored and with 100,000. Exits 1 if one takes over twice as long.

Two databases on one throwaway Postgres each have a cockpit. They are asked in turn, over HTTP, so that noise falls on
both alike. One task in ten waits for an approval, and one in fifty belongs to a second agent.
"""

import asyncio
import statistics
import sys
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack

import asyncpg
import httpx2

from stewardry.client.client import Client
from stewardry.config.policy import ApprovalSettings
from stewardry.items import Approval
from stewardry.settings import Addresses
from stewardry.testing import throwaway_servers
from stewardry_cli.runtime import apply_migrations
from stewardry_cockpit.server import address_of, listen, running_cockpit
from stewardry_cockpit.settings import Options
from stewardry_workers.embedded.throwaway import isolated

SIZES = (10_000, 100_000)
LISTS = {
    "inbox": "/inbox",
    "inbox, of the rare agent": "/inbox?agent=rare",
    "inbox, of a kind that none is": "/inbox?kind=handover",
    "inbox, tenth page": "/inbox?cursor=",
    "tasks": "/tasks",
    "tasks, by state": "/tasks?state=waiting_approval",
    "tasks, of the rare agent": "/tasks?agent=rare",
    "tasks, of one user": "/tasks?user=u-7",
    "tasks, tenth page": "/tasks?cursor=",
}
UNINDEXED = {"tasks, by a text that none has": "/tasks?q=nowhere"}
"""It reads every task, so it is shown but not held to the ratio."""

_TASKS = """
insert into stewardry.tasks (key, id, agent, goal, "user", state, step, created_at, updated_at)
select gen_random_uuid(), 'task-' || n, case when n % 50 = 0 then 'rare' else 'refunds' end,
    'Order ' || n || ' came broken, and the customer would like their money back.',
    json_build_object('id', 'u-' || n % ($1 / 20)), case when n % 10 = 0 then 'waiting_approval' else 'completed' end,
    3, now() - n * interval '1 second', now()
from generate_series(1, $1) n
"""
_ITEMS = """
insert into stewardry.items (task, agent, id, step, body, open, opened_at)
select key, agent, md5(id), 2, ($1::jsonb || jsonb_build_object('id', md5(id)))::json, state <> 'completed', created_at
from stewardry.tasks
"""
_APPROVAL = Approval(
    id="",
    step=2,
    position=0,
    tool="refund",
    arguments={"order_id": "7", "amount": 80},
    reason="It came broken.",
    impact="Pays 80 back.",
    rule="refund has the risk high",
    terms=ApprovalSettings(),
)


async def _cockpit_with(size: int, servers: Addresses, stack: AsyncExitStack) -> httpx2.AsyncClient:
    settings = await isolated(servers)
    await apply_migrations(settings.database_url or "")
    connection = await asyncpg.connect(settings.database_url)
    await connection.execute(_TASKS, size)
    await connection.execute(_ITEMS, _APPROVAL.model_dump_json())
    await connection.execute("analyze")
    await connection.close()
    async with await Client.connect(settings) as client:
        headers = {"Authorization": f"Bearer {await client.tokens.create('reader', ['viewer'])}"}
    listener = listen("127.0.0.1", 0)
    await stack.enter_async_context(running_cockpit(listener, settings, Options(rate_limit="100000/second")))
    return await stack.enter_async_context(
        httpx2.AsyncClient(base_url=f"{address_of(listener)}/api/v1", headers=headers)
    )


async def _resolved(api: httpx2.AsyncClient, path: str) -> str:
    cursor = ""
    for _ in range(9 if path.endswith("cursor=") else 0):
        cursor = (await api.get(path + cursor)).json()["next"]
    return path + cursor


async def measure(servers: Addresses, sizes: Sequence[int], rounds: int) -> dict[str, list[tuple[int, float]]]:
    """For each list and size: the rows of its page, and the median milliseconds."""
    figures = {}
    async with AsyncExitStack() as stack:
        apis = [await _cockpit_with(size, servers, stack) for size in sizes]
        for name, path in (LISTS | UNINDEXED).items():
            paths = [await _resolved(api, path) for api in apis]
            times: list[list[float]] = [[] for _ in apis]
            rows = [0 for _ in apis]
            for _ in range(rounds):
                for index, api in enumerate(apis):
                    began = time.perf_counter()
                    answer = await api.get(paths[index])
                    times[index].append((time.perf_counter() - began) * 1000)
                    rows[index] = len(answer.raise_for_status().json()["items"])
            figures[name] = list(zip(rows, map(statistics.median, times), strict=True))
    return figures


def main() -> int:
    with throwaway_servers() as servers:
        figures = asyncio.run(measure(servers, SIZES, rounds=100))
    print(f"| list | rows | ms at {SIZES[0]:,} | ms at {SIZES[1]:,} | ratio |\n| --- | --- | --- | --- | --- |")
    for name, ((_, small), (rows, large)) in figures.items():
        print(f"| {name} | {rows} | {small:.1f} | {large:.1f} | {large / small:.2f} |")
    return int(any(figures[name][1][1] > 2 * figures[name][0][1] for name in LISTS))


if __name__ == "__main__":
    sys.exit(main())
