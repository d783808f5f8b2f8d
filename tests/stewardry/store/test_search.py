"""The search of the lists, on rows that are put there as any release's worker would put them."""

import asyncio
import json
import runpy
from datetime import UTC, date, datetime, timedelta
from itertools import product
from pathlib import Path

import asyncpg
import pytest

from harness.polling import eventually
from stewardry import Client
from stewardry.errors import InvalidInput
from stewardry.records.filters import Filters, TaskFilters
from stewardry.store import lists
from stewardry.store.database import Database
from stewardry.store.session import SQL, query
from stewardry_cli.runtime import apply_migrations
from stewardry_workers.embedded.throwaway import isolated

BENCHMARK = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/cockpit_lists.py"))
TASKS = {
    "one": ("A refund for order 7, which came broken", {"id": "u-1", "email": "Ana.Lee@example.com"}, None),
    "two": ("José’s parcel (orders/A-7) is late", {"id": "u-2"}, {"matter": "SHIP_2041"}),
    "three": ("我的订单B-9坏了，请退款", None, {"input": {"ticket": {"refs": ["T-55", 123456]}}}),
    "four": ("Refund A-70 and A-701, at 80.10 each", None, None),
    "five": (" ".join(map("".join, product("ghfjklnpqsvwxyzcdm", repeat=3))) + " Z-3", None, None),
}
_INSERT = """
insert into stewardry.tasks (key, id, agent, goal, "user", terms, created_at)
select gen_random_uuid(), id, 'refunds', part ->> 0, nullif(part ->> 1, 'null')::json, coalesce(part ->> 2, '{}')::json,
    timestamptz '2030-01-01 12:00Z' + number * interval '1 day'
from json_each($1) with ordinality as given (id, part, number)
"""
_PAGES = "select sum(pg_stat_get_xact_blocks_fetched(oid)) from pg_class where relnamespace = 'stewardry'::regnamespace"


async def found(client, **filters):
    return " ".join(task.id for task in await client.list(**filters))


async def test_a_search_takes_words_as_people_type_them(rig):
    await rig.sql(_INSERT, json.dumps(TASKS))
    expected = {
        "  broken   ORDER ": "one",
        "broken late": "",
        "refu": "four one",
        "efund": "",
        "ana.lee@example.com": "one",
        "example.com": "one",
        "bob.lee@example.com": "",
        "jose": "two",
        "A-7": "two",
        "#a\N{EN DASH}7,": "two",
        "Ａ－７": "two",
        "A-70": "four",
        "7": "two one",
        "80.10": "four",
        "ship_2041": "two",
        "SHIP_20": "two",
        "u-2": "two",
        "thr": "three",
        "订单": "three",
        "退": "three",
        "退款 B-9": "three",
        "订单B-9": "three",
        "单订": "",
        "t-55 123456": "three",
        "Z-3": "five",
        "id": "",
        "email": "",
        "ticket": "",
        "%": "",
        "order' | !7:* \\": "two one",
        "order\x00\ud800": "",
        "   ": "five four three two one",
    }

    assert {search: await found(rig.client, search=search) for search in expected} == expected


async def test_dates_are_days_times_or_durations(rig):
    await rig.sql(_INSERT, json.dumps(TASKS | {"five": ("Last", None, None)}))
    await rig.sql("update stewardry.tasks set created_at = now() - interval '40 days' where id = 'five'")

    assert await found(rig.client, since="2030-01-03", until=date(2030, 1, 4)) == "three two"
    assert (
        await found(rig.client, since="2030-01-03T21:00+08:00", until=datetime(2030, 1, 5, 12, tzinfo=UTC)) == "three"
    )
    assert await found(rig.client, since="41d", until=timedelta(days=39)) == "five"
    with pytest.raises(InvalidInput, match=r"since should be a day such as .*, not '2030-01-03 12:00'"):
        await rig.client.list(since="2030-01-03 12:00")
    with pytest.raises(InvalidInput, match="did you mean search"):
        await rig.client.list(serach="A-7")
    with pytest.raises(InvalidInput, match="search has 1,001 characters"):
        await rig.client.list(search="x" * 1001)


async def test_every_list_pages_through_the_same_rows_however_it_finds_them(rig, monkeypatch):
    await BENCHMARK["fill"](rig.settings.database_url, 400)
    browse, oldest = rig.client.browse, datetime.now(UTC) - timedelta(seconds=370)

    async def everything(read, **filters):
        rows, cursor = [], ""
        while cursor is not None:
            page = await read(limit=7, cursor=cursor, **filters)
            rows, cursor = rows + page.items, page.next
        return rows

    async def tasks(limit, cursor, **filters):
        return await browse.tasks(TaskFilters.read(**filters), limit=limit, cursor=cursor)

    for read, count in [(tasks, 20), (browse.inbox, 2), (browse.writes, 18), (browse.arrivals, 2)]:
        by_index = await everything(read, search="order recalled")
        with monkeypatch.context() as patch:
            patch.setattr(lists, "RARE", 1)
            assert await everything(read, search="order recalled") == by_index
            assert await everything(read, search="order", until=oldest) == await everything(read, until=oldest) != []
        assert len(by_index) == count


async def arrivals(client, search):
    return [event.id for event in (await client.browse.arrivals(search=search)).items]


@pytest.mark.slow
async def test_what_the_release_stored_is_found_once_it_is_migrated(servers):
    older = await isolated(servers)
    connection = await asyncpg.connect(older.database_url)
    await connection.execute(query("migrations.prepare"))
    for name in sorted(file.name for file in (SQL / "migrations").iterdir() if file.name < "0008"):
        await connection.execute((SQL / "migrations" / name).read_text())
        await connection.execute(query("migrations.note"), name.removesuffix(".sql"))
    await connection.close()
    await BENCHMARK["fill"](older.database_url, 20)

    await apply_migrations(older.database_url)

    async with await Client.connect(older) as client:
        watching = asyncio.create_task(client.watchdog.run())
        await eventually(lambda: client.archive.ledger(search="PAY-3"))
        await eventually(lambda: arrivals(client, "parcel-20"))
        watching.cancel()
        assert await found(client, search="PAY-3", tool="refund", approver="ana") == "task-3"
        assert [entry.task for entry in await client.inbox(search="PAY-10")] == ["task-10"]
        assert [row.task for row in await client.archive.ledger(search="PAY-3 broken")] == ["task-3"]
        assert await arrivals(client, "parcel-20") == ["event-20"]


async def pages_read(sql, read, filters):
    connection = await sql.connection()
    before = await connection.fetchval(_PAGES)
    await read(sql, TaskFilters(**filters) if read is lists.tasks else Filters(**filters), lists.Span(5))
    return await connection.fetchval(_PAGES) - before


@pytest.mark.slow
async def test_no_search_reads_much_more_of_six_times_as_many_rows(servers, monkeypatch):
    monkeypatch.setattr(lists, "RARE", 40)
    reads = {
        "tasks": lists.tasks,
        "inbox": lambda *given: lists.inbox(*given, for_staff=True),
        "writes": lambda *given: lists.writes(*given, oldest_first=False),
        "arrivals": lists.arrivals,
    }
    pages = {(name, search): [] for name in reads for search in ("", "nowhere", "order", "order 310", "ta")}

    for size in (500, 3000):
        url = (await isolated(servers)).database_url
        await apply_migrations(url)
        await BENCHMARK["fill"](url, size)
        database = await Database.connect(url, size=1)
        for (name, search), counts in pages.items():
            counts.append(await database.write(pages_read, reads[name], {"search": search}))
        await database.close()

    assert {case: counts for case, counts in pages.items() if not 0 < counts[1] <= 2 * counts[0] + 20} == {}
