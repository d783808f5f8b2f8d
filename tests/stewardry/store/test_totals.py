"""Totals against a plain reading of the ledger, while subtotals are kept and the ledger changes under them."""

import json
import random
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import asyncpg
import pytest

from stewardry.records.calls import Call, TotalQuery, Verdict
from stewardry.store import earlier_writes, tasks
from stewardry.store.database import Database
from stewardry.store.session import SQL
from stewardry.store.session import query as named_query
from stewardry.temporal.protocol import Opening
from stewardry_workers.embedded.throwaway import isolated

OUTCOMES = [None, "landed", "landed", "landed", "unknown", "reported", "refused", "unsent", "not_landed"]
EVERY_REFUND = TotalQuery(tools=("refund",), arguments={}, optional={}, summed=("amount",))
_ADD = """
insert into stewardry.writes (
    task, step, position, number, claim, tool, arguments, digest, basis, approvers, claimed_at, outcome
) values ($1, $2, 0, $3, gen_random_uuid(), $4, $5::text::json, '', 'first', '{}', $6, $7)
"""


class Ledger:
    def __init__(self, database):
        self.database, self.rows, self.tasks = database, [], []

    async def sql(self, text, *arguments):
        async def run(session):
            return await (await session.connection()).fetch(text, *arguments)

        return await self.database.read(run)

    async def task(self, user, agent="refunds"):
        key = uuid4()
        await self.database.write(tasks.create, key, Opening(id=str(key), agent=agent, goal="g", user={"id": user}))
        self.tasks.append(await self.database.read(tasks.row, key))
        return self.tasks[-1]

    async def write(self, task, age, outcome="landed", tool="refund", step=None, number=1, **arguments):
        at, step = datetime.now(UTC) - timedelta(seconds=age), step or len(self.rows) + 1
        await self.sql(_ADD, task.key, step, number, tool, json.dumps(arguments), at, outcome)
        self.rows.append(
            {"task": task, "step": step, "number": number, "tool": tool, "args": arguments, "at": at, "end": outcome}
        )
        return self.rows[-1]

    async def settle(self, row, outcome):
        row["end"], place = outcome, (row["task"].key, row["step"], row["number"])
        await self.sql(
            "update stewardry.writes set outcome = $4 where (task, step, number) = ($1, $2, $3)", *place, outcome
        )

    async def total(self, task, query, step=10**6, resend=False):
        call = Call(
            step=step, position=0, id="c", tool="refund", arguments={}, verdict=Verdict(action="allow", rule="")
        )
        lookup = earlier_writes.total(task, call, query, ["credit"], under=(task.key, task.agent), resend=resend)
        found = await self.database.read(lookup.run)
        return found.count, found.total, found.last and found.last.at

    def expected(self, task, query):
        counted = {
            (row["task"].key, row["step"]): row
            for row in self.rows
            if row["task"].agent == task.agent
            and row["tool"] in query.tools
            and row["end"] not in ("refused", "unsent", "not_landed", *["reported"] * (row["tool"] == "credit"))
            and all(row["args"].get(name) == value for name, value in query.arguments.items())
            and all(row["args"].get(name, value) == value for name, value in query.optional.items())
            and query.user in (None, row["task"].user["id"])
            and (not query.task or row["task"] is task)
            and (not query.day or row["at"].date() >= task.now.date())
        }.values()
        latest = max((row["at"] for row in counted), default=None)
        return len(counted), sum(row["args"]["amount"] for row in counted), latest


@pytest.fixture
async def ledger(rig):
    database = await Database.connect(rig.settings.database_url, size=1)
    yield Ledger(database)
    await database.close()


async def with_a_subtotal(ledger):
    task = await ledger.task("bo")
    for _ in range(40):
        await ledger.write(task, 3600, amount=1)
    await ledger.total(task, EVERY_REFUND)
    assert await ledger.sql("select from stewardry.subtotals where count = 40 and until > now() - interval '1 min'")
    return task


async def test_totals_of_every_kind_agree_with_the_ledger_as_it_changes(ledger):
    dice = random.Random(1)
    owners = [await ledger.task(*whose) for whose in (["bo"], ["bo"], ["Bo"], ["cy"], ["bo", "other"])]
    eur = {"currency": "EUR"}
    kinds = [{}, {"user": "bo"}, {"day": True}, {"task": True}, {"tools": ("refund", "credit")}]
    kinds += [{"arguments": eur, "optional": eur}, {"optional": eur | {"order": 1}}, {"optional": {"order": 2}}]
    queries = [EVERY_REFUND.model_copy(update=kind) for kind in kinds]

    async def write(age):
        given = dice.sample([("currency", dice.choice(["EUR", "EUR", "USD"])), ("order", dice.randrange(3))], 2)
        arguments = dict(given[: dice.randrange(3)], amount=dice.randrange(100))
        await ledger.write(
            dice.choice(owners), age, dice.choice(OUTCOMES), dice.choice(["refund", "credit"]), **arguments
        )

    for _ in range(600):
        await write(dice.uniform(60, 100_000))
    for turn in range(24):
        row = dice.choice(ledger.rows)
        if turn % 4 == 1:
            await ledger.settle(row, dice.choice(OUTCOMES))
        elif turn % 4 == 2:
            await ledger.write(row["task"], 0, dice.choice(OUTCOMES), row["tool"], row["step"], turn, **row["args"])
        else:
            await write(0)
        for query in queries:
            assert await ledger.total(owners[0], query) == ledger.expected(owners[0], query), (turn, query)


@pytest.mark.parametrize("change", ["ruled out", "sent again", "deleted", "imported"])
async def test_a_subtotal_is_not_used_once_a_write_that_it_covers_has_changed(ledger, change):
    task = await with_a_subtotal(ledger)

    if change == "ruled out":
        await ledger.settle(ledger.rows[0], "not_landed")
    elif change == "sent again":
        await ledger.write(task, 0, step=1, number=2, amount=1)
    elif change == "deleted":
        await ledger.sql("delete from stewardry.writes where step = $1", ledger.rows.pop()["step"])
    else:
        await ledger.write(task, 7200, amount=5)

    assert await ledger.total(task, EVERY_REFUND) == ledger.expected(task, EVERY_REFUND)


async def test_a_resend_sees_neither_itself_nor_later_writes_in_a_subtotal(ledger):
    task = await with_a_subtotal(ledger)
    await ledger.settle(ledger.rows[35], "unknown")

    assert (await ledger.total(task, EVERY_REFUND, step=36, resend=True))[:2] == (35, 35)
    assert (await ledger.total(task, EVERY_REFUND))[:2] == (40, 40)


async def test_a_subtotal_moves_on_over_the_writes_that_have_come_since(ledger):
    task = await with_a_subtotal(ledger)
    for _ in range(40):
        await ledger.write(task, 60, amount=2)
    # As if it had been kept half an hour ago, and these had been claimed as usual.
    await ledger.sql(
        "update stewardry.subtotals set until = until - interval '30 min',"
        " changed_at = (select at from stewardry.ledger_changes where tool = 'refund')"
        " where count = 40 and until > now() - interval '1 min'"
    )

    totals = [await ledger.total(task, EVERY_REFUND) for _ in range(2)]

    assert totals == [ledger.expected(task, EVERY_REFUND)] * 2
    assert await ledger.sql("select from stewardry.subtotals where (count, total) = (80, 120)")


async def test_writes_that_the_release_stored_count_after_the_migration(servers):
    url, key = (await isolated(servers)).database_url, uuid4()
    connection = await asyncpg.connect(url)
    await connection.execute(named_query("migrations.prepare"))
    for file in sorted((SQL / "migrations").iterdir(), key=lambda file: file.name):
        if file.name.startswith("0008"):
            task = """insert into stewardry.tasks (key, id, agent, goal, "user") values ($1, 't', 'a', 'g', $2)"""
            await connection.execute(task, key, '{"id": "bo"}')
            await connection.execute(_ADD, key, 1, 1, "refund", '{"amount": 80}', at := datetime.now(UTC), "landed")
        await connection.execute(file.read_text())
    await connection.close()
    ledger = Ledger(await Database.connect(url, size=1))

    total = await ledger.total(await ledger.task("bo", "a"), EVERY_REFUND.model_copy(update={"user": "bo"}))

    await ledger.database.close()
    assert total == (1, 80, at)
