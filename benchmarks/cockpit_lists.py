"""How the cockpit's lists answer with 10,000 tasks stored and with 100,000. Exits 1 if one takes over twice as long.

Two databases on one throwaway Postgres each have a cockpit. They are asked in turn, over HTTP, so that noise falls on
both alike. One task in ten waits for an approval and has a trigger event, and the others have sent a write.
One in fifty belongs to a second agent.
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
    "tasks, of a minute": "/tasks?since=10m&until=9m",
    "writes": "/writes",
    "writes, tenth page": "/writes?cursor=",
    "writes, by tool and approver": "/writes?tool=refund&approver=ana",
    "writes, by an approver that none has": "/writes?approver=nobody",
    "writes, by an argument": "/writes?q=PAY-311",
    "tasks, by an argument": "/tasks?q=PAY-311",
    "arrivals": "/arrivals",
}
SEARCHES = {
    "a word that none has": "nowhere",
    "a common word": "order",
    "a common word and a rare one": "order {number}",
    "an id": "task-{number}",
    "the start of every id": "ta",
}
_NUMBERS = {"tasks": 310, "inbox": 310, "writes": 311, "arrivals": 310}
LISTS |= {
    f"{name}, by {what}": f"/{name}?q={search.format(number=number)}"
    for name, number in _NUMBERS.items()
    for what, search in SEARCHES.items()
}
BETWEEN = {
    "tasks, by a word that one in 100 has": "/tasks?q=scratched",
    "tasks, by a word that the oldest twentieth have": "/tasks?q=recalled",
}
"""Neither the index nor the list's order leads straight to their page, so they are shown but not held to the ratio."""

_TASKS = """
insert into stewardry.tasks (key, id, agent, goal, "user", state, step, created_at, updated_at)
select gen_random_uuid(), 'task-' || n, case when n % 50 = 0 then 'rare' else 'refunds' end,
    'Order ' || n
        || case when n > $1 * 0.95 then ' is recalled' when n % 100 = 0 then ' came scratched' else ' came broken' end
        || ', and the customer would like their money back.',
    json_build_object('id', 'u-' || n % ($1 / 20)), case when n % 10 = 0 then 'waiting_approval' else 'completed' end,
    3, now() - n * interval '1 second', now()
from generate_series($1::integer, 1, -1) n
"""
_ITEMS = """
insert into stewardry.items (task, agent, id, step, body, open, opened_at)
select key, agent, md5(id), 2, ($1::jsonb || jsonb_build_object('id', md5(id)))::json, true, created_at
from stewardry.tasks where state <> 'completed'
"""
_OTHER_ROWS = """
insert into stewardry.calls (task, step, position, digest, body)
select key, 2, 0, '', json_build_object(
    'tool', 'refund', 'writes', true,
    'arguments', json_build_object('payment', replace(id, 'task', 'PAY'), 'amount', 80)
) from stewardry.tasks;
insert into stewardry.writes (
    task, step, position, number, claim, tool, arguments, digest, basis, approvers, claimed_at, outcome
)
select key, 2, 0, 1, key, 'refund', body -> 'arguments', '', 'first', '{ana}', created_at, 'landed'
from stewardry.tasks join stewardry.calls on task = key where state = 'completed';
insert into stewardry.arrivals (agent, trigger, id, body, address, task, due, next_try, received_at)
select agent, 'carrier', id, json_build_object(
    'id', replace(id, 'task', 'event'), 'text', goal || replace(id, 'task', ' parcel')
), id, key, now(), now(), created_at from stewardry.tasks where state <> 'completed';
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


async def fill(url: str, size: int) -> None:
    connection = await asyncpg.connect(url)
    await connection.execute(_TASKS, size)
    await connection.execute(_ITEMS, _APPROVAL.model_dump_json())
    await connection.execute(_OTHER_ROWS)
    await connection.execute("vacuum analyze")
    await connection.close()


async def _cockpit_with(size: int, servers: Addresses, stack: AsyncExitStack) -> httpx2.AsyncClient:
    settings = await isolated(servers)
    await apply_migrations(settings.database_url or "")
    await fill(settings.database_url or "", size)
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
        cursor = (await api.get(path + cursor)).json()["next"] or cursor
    return path + cursor


async def measure(servers: Addresses, sizes: Sequence[int], rounds: int) -> dict[str, list[tuple[int, float]]]:
    """For each list and size: the rows of its page, and the median milliseconds."""
    figures = {}
    async with AsyncExitStack() as stack:
        apis = [await _cockpit_with(size, servers, stack) for size in sizes]
        for name, path in (LISTS | BETWEEN).items():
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
        figures = asyncio.run(measure(servers, SIZES, rounds=30))
    print(f"| list | rows | ms at {SIZES[0]:,} | ms at {SIZES[1]:,} | ratio |\n| --- | --- | --- | --- | --- |")
    for name, ((_, small), (rows, large)) in figures.items():
        print(f"| {name} | {rows} | {small:.1f} | {large:.1f} | {large / small:.2f} |")
    return int(any(figures[name][1][1] > 2 * figures[name][0][1] for name in LISTS))


if __name__ == "__main__":
    sys.exit(main())
