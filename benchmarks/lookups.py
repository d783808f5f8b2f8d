"""What the gate's lookups and memory recall cost beside 5,000 rows of other tasks and users, and beside 50,000.

Two databases on one throwaway Postgres are asked in turn, so that noise falls on both alike. Each lookup is the store's
own, over a worker's kind of connection. Exits 1 if a total or a business key takes over 1.5 times as long.
"""

import asyncio
import statistics
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from itertools import count
from typing import Any
from uuid import UUID

import asyncpg

from stewardry.records.calls import Call, TotalQuery, Verdict
from stewardry.settings import Addresses
from stewardry.store import calls, earlier_writes, memories, tasks
from stewardry.store.database import Database
from stewardry.store.session import Session
from stewardry.store.tasks import TaskRow
from stewardry.testing import throwaway_servers
from stewardry_cli.runtime import apply_migrations
from stewardry_workers.embedded.throwaway import isolated

Probe = Callable[[Session, TaskRow], Awaitable[object]]

SIZES = (5_000, 50_000)
_OWN = UUID(int=1)
_CALL = Call(step=100, position=0, id="c", tool="refund", arguments={}, verdict=Verdict(action="allow", rule=""))
_NEW_KEYS = count()

_ROWS = """
insert into stewardry.agents (name) values ('refunds');
-- The task that asks is number 1, and its user has 1 to 10. Each other user has five tasks.
create temporary table made as
select lpad(to_hex(n), 32, '0')::uuid as key, n, case when n <= 10 then 'bo' else 'u-' || n / 5 end as who,
    now() - interval '1 minute' - n * interval '1 millisecond' as at,
    json_strip_nulls(json_build_object(
        'order_id', 'o-' || n, 'amount', 1, 'currency', 'EUR', 'ticket', 't-' || n,
        'coupon', case when n % 2 = 0 then 'c-' || n end
    )) as arguments
from generate_series(1, 10 + {size}) n;
insert into stewardry.tasks (key, id, agent, goal, "user", state)
select key, 'task-' || n, 'refunds', 'It came broken.', json_build_object('id', who), 'completed' from made;
insert into stewardry.writes (
    task, step, position, number, claim, tool, arguments, digest, basis, approvers, claimed_at, outcome
)
select key, 1, 0, 1, key, 'refund', arguments, md5(n::text), 'first', array[]::text[], at, 'landed' from made;
insert into stewardry.write_digests (id, agent, above_agents, tool, keys, amounts, "user", claimed_at)
select key, 'refunds', array[]::text[], 'refund', jsonb_build_object('order_id', md5(n::text), 'ticket', md5(n::text)),
    jsonb_build_object(), md5(who), at
from made where n % 10 = 0;
insert into stewardry.calls (task, step, position, digest, body, result)
select key, step, 0, md5(n::text), json_build_object('tool', 'get_order', 'arguments', arguments),
    json_build_object('status', 'ok', 'data', arguments)
from made, generate_series(1, case n when 1 then 20 else 1 end) step;
insert into stewardry.memories (id, agent, "user", kind, text, source, untrusted, at, words, embedder, embedding)
select key, 'refunds', case when n not between 6 and 10 then who end, case n % 2 when 0 then 'fact' else 'lesson' end,
    text, 'task-' || n, false, at, to_tsvector('english', text), 'played', array[1, n % 7, n % 11]
from made, concat('Order ', n, ' came broken, and the customer wants a refund by transfer.') text;
analyze;
"""


async def _total(sql: Session, task: TaskRow, /, *, summed: Sequence[str] = ("amount",), **query: Any) -> object:
    query = {"tools": ("refund",), "arguments": {}, "optional": query.get("arguments", {}), "summed": summed} | query
    lookup = earlier_writes.total(task, _CALL, TotalQuery(**query), [], under=(task.key, task.agent), resend=False)
    return await lookup.run(sql)


async def _once_per(sql: Session, task: TaskRow, name: str, *, required: bool = False) -> object:
    key = {name: f"new-{next(_NEW_KEYS)}"}
    return await _total(sql, task, summed=(), arguments=key if required else {}, optional=key)


async def _grounded(sql: Session, task: TaskRow) -> object:
    same_write = earlier_writes.same_write(task.key, task.key, _CALL, {}, ["landed"])
    await sql.look_up([evidence := calls.evidence(task.key, _CALL.step, ["get_order"]), same_write])
    return evidence.value


async def _recall_by_words(sql: Session, task: TaskRow) -> object:
    found = await memories.by_words(sql, task.agent, "bo", "My order came broken, and I want a refund", 16)
    return found + await memories.newest(sql, task.agent, "bo", "fact", 5)


async def _recall_by_meaning(sql: Session, task: TaskRow) -> object:
    await memories.unembedded(sql, task.agent, "bo", "played", 64)
    return await memories.by_meaning(sql, task.agent, "bo", "played", [1, 2, 3], 0, 16)


LEDGER: dict[str, Probe] = {
    "total per task": partial(_total, task=True),
    "total per user": partial(_total, user="bo"),
    "total per user and day": partial(_total, user="bo", day=True),
    "total per user and currency": partial(_total, user="bo", arguments={"currency": "EUR"}),
    "total per order, of two tools": partial(_total, tools=("refund", "credit"), optional={"order_id": "o-7"}),
    "total per day, which has every write": partial(_total, day=True),
    "total per currency, which has every write": partial(_total, arguments={"currency": "EUR"}),
    "once_per, required": partial(_once_per, name="order_id", required=True),
    "once_per, optional": partial(_once_per, name="ticket"),
    "once_per, optional, left out by half of the writes": partial(_once_per, name="coupon"),
}
OTHERS: dict[str, Probe] = {
    "grounded call": _grounded,
    "recall by words": _recall_by_words,
    "recall by meaning": _recall_by_meaning,
}


@asynccontextmanager
async def filled(servers: Addresses, size: int) -> AsyncIterator[tuple[Database, TaskRow]]:
    """A database with `size` each of other users' tasks, writes, results and memories; and the task that asks."""
    url = (await isolated(servers)).database_url or ""
    await apply_migrations(url)
    database = await Database.connect(url, size=1)
    try:
        await database.write(memories.prepare_for_embeddings)
        async with asyncpg.create_pool(url, min_size=1, max_size=1) as untimed:
            await untimed.execute(_ROWS.format(size=size))
        yield database, await database.read(tasks.row, _OWN)
    finally:
        await database.close()


async def measure(servers: Addresses, rounds: int) -> dict[str, list[list[float]]]:
    """For each lookup and size, the milliseconds of each round."""
    figures: dict[str, list[list[float]]] = {}
    async with filled(servers, SIZES[0]) as small, filled(servers, SIZES[1]) as large:
        for name, probe in (LEDGER | OTHERS).items():
            figures[name] = [[], []]
            for _ in range(rounds):
                for (database, task), times in zip((small, large), figures[name], strict=True):
                    began = time.perf_counter()
                    await database.read(probe, task)
                    times.append((time.perf_counter() - began) * 1000)
    return figures


def main() -> int:
    with throwaway_servers() as servers:
        figures = asyncio.run(measure(servers, rounds=300))
    print(f"| lookup | ms at {SIZES[0]:,} | ms at {SIZES[1]:,} | ratio | the first time |\n{'| --- ' * 5}|")
    ratios = {}
    for name, (small, large) in figures.items():
        usual, tenfold = statistics.median(small), statistics.median(large)
        ratios[name] = tenfold / usual
        print(f"| {name} | {usual:.2f} | {tenfold:.2f} | {ratios[name]:.2f} | {small[0]:.0f} and {large[0]:.0f} |")
    return int(any(ratios[name] > 1.5 for name in LEDGER))


if __name__ == "__main__":
    sys.exit(main())
