import asyncio
from datetime import timedelta
from uuid import uuid4

import asyncpg
import pytest

from harness.polling import eventually
from harness.rig import LOOK, REFUND
from stewardry import Client, Unavailable
from stewardry.records.calls import Call, Result, Settlement, Verdict
from stewardry.records.events import Requested, WriteClaimed
from stewardry.store import agents, events, ledger, migrations, spending, tasks, workflow_events
from stewardry.store.database import Database
from stewardry.store.session import SQL, query
from stewardry.temporal.protocol import Batch, Opening
from stewardry.testing import call
from stewardry_activities.record.activity import record
from stewardry_cli.runtime import apply_migrations
from stewardry_workers.embedded.throwaway import isolated


@pytest.fixture
async def database(rig):
    connected = await Database.connect(rig.settings.database_url)
    yield connected
    await connected.close()


async def test_many_workers_can_migrate_at_once_and_each_migration_is_applied_once(servers):
    settings = await isolated(servers)
    with pytest.raises(Unavailable, match="stewardry migrate"):
        await Client.connect(settings)

    applied = await asyncio.gather(*(apply_migrations(settings.database_url) for _ in range(8)))

    every = sorted(file.name.removesuffix(".sql") for file in (SQL / "migrations").iterdir())
    assert sorted(applied) == [[]] * 7 + [every]


async def test_a_later_releases_migration_is_no_obstacle(rig, database):
    await rig.sql("insert into stewardry.migrations (name) values ('9999_later')")

    assert await database.read(migrations.pending) == []


async def test_a_reader_misses_nothing_while_writers_race_and_its_connections_die(rig, database):
    task = await rig.start()
    key = (await task.get()).key
    database.retry_on_outage = True
    reader = Client(rig.settings, database)

    async def write(writer):
        for number in range(25):
            event = Requested(action="pause", note=f"{writer}.{number}")
            await database.write(workflow_events.apply, Batch(id=uuid4(), task=key, events=[event]))

    async def read():
        seen = []
        async for event in reader.follow(task.id):
            seen.append(event)
            if len(seen) in (20, 100):
                others = "from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()"
                await rig.sql(f"select pg_terminate_backend(pid) {others}")
            if len(seen) == 201:
                break
        return seen

    seen, *_ = await asyncio.gather(read(), *(write(writer) for writer in range(8)))

    assert [event.seq for event in seen] == list(range(1, 202))
    assert len({event.note for event in seen[1:]}) == 200


async def test_a_batch_that_is_retried_is_stored_once(database):
    opening = Opening(id="t", agent="a", goal="g")
    batch = Batch(id=uuid4(), task=uuid4(), opening=opening, events=[Requested(action="pause")], pending=[])

    await asyncio.gather(*(database.write(record, batch) for _ in range(5)))

    assert [event.type for event in await database.read(events.after, batch.task, 0)] == ["state", "requested"]


async def planned_write(rig, database):
    key = uuid4()
    await database.write(tasks.create, key, Opening(id="t", agent="a", goal="g"))
    call = Call(step=1, position=0, id="c", tool="pay", arguments={}, verdict=Verdict(action="allow", rule=""))
    await rig.sql("insert into stewardry.calls values ($1, 1, 0, $2, $3)", key, call.digest, call.model_dump_json())
    write = WriteClaimed(step=1, position=0, tool="pay", arguments={}, idempotency_key="k", basis="first", approvers=[])
    return key, call, write


async def test_an_outcome_that_waits_behind_the_next_claim_finds_itself_overtaken(rig, database):
    key, _, write = await planned_write(rig, database)
    await database.change(ledger.claim, key, uuid4(), write, {})
    landed = Settlement(outcome="landed", result=Result(status="ok"))

    async def claim_again(sql):
        await ledger.claim(sql, key, uuid4(), write.model_copy(update={"attempt": 2}), {})
        settling = asyncio.create_task(database.change(ledger.settle, key, write, landed, 0, even_overtaken=False))
        await eventually(lambda: rig.sql("select 1 from pg_locks where not granted"))
        return settling

    assert await (await database.write(claim_again)) is False


async def test_of_many_attempts_exactly_one_gets_the_claim_and_it_knows_its_own(rig, database):
    key, call, write = await planned_write(rig, database)
    tokens = [uuid4() for _ in range(10)]

    claims = await asyncio.gather(*(database.change(ledger.claim, key, token, write, {}) for token in tokens))

    assert sorted(claims) == [False] * 9 + [True]
    obstacles = [await database.read(ledger.obstacle, key, token, write) for token in tokens]
    assert obstacles == ["claimed_before" if claimed else "taken" for claimed in claims]
    assert len(await database.read(ledger.attempts, key, call)) == 1


async def test_reads_and_answers_work_with_no_worker(rig):
    task = await rig.run([LOOK, "Hello.", "Bye."], conversation=True)
    await task.pending("question")
    await rig.stop_worker()
    rig.client.patience = 0.5

    assert [entry.item.text for entry in await rig.client.inbox()] == ["Hello."]
    assert [found.state for found in await rig.client.list(agent="refunds")] == ["waiting_input"]
    assert await task.message("Later") == "queued"

    await rig.worker(rig.agent())
    await task.until(lambda task: task.reply == "Bye." and task.pending)
    assert len(await task.events("message")) == 1


async def test_what_a_later_release_stored_can_be_read(rig):
    task = await rig.run([REFUND])
    approval = await task.pending("approval")
    await rig.sql("""update stewardry.items set body = replace(body::text, '"quorum"', '"roles":[],"quorum"')::json""")
    await rig.sql("""update stewardry.events set body = '{"type": "dreamt", "step": 0}' where seq = 2""")

    assert (await task.get()).pending == [approval]
    assert (await task.events())[1].body["type"] == "dreamt"


async def test_for_a_pooler_no_statement_is_left_prepared_on_a_connection(rig):
    async def prepared(sql):
        await migrations.pending(sql)
        return await (await sql.connection()).fetchval("select count(*) from pg_prepared_statements")

    counts = []
    for options in ("?sslmode=disable", "?pgbouncer=true&sslmode=disable"):
        database = await Database.connect(rig.settings.database_url + options)
        counts.append(await database.read(prepared))
        await database.close()

    assert (counts[0] > 0, counts[1]) == (True, 0)


async def test_tasks_from_before_the_cockpit_get_the_figures_and_the_inbox_that_new_ones_have(rig, servers):
    script = [call("get_ordr"), LOOK, REFUND, call("escalate", reason="Help"), "Which order?"]
    task = await rig.run(script, conversation=True, limits={"steps": 2})
    customers = await rig.start(user={"id": "u1"})
    for each in (task, customers):
        await each.pending("handover")
        await each.resume()
        await each.reject((await each.pending("approval")).id)
        await each.pending("handover")
        await each.resume()
        await each.until(lambda task: task.step == 4 and task.pending and "limit" in task.reason)
        await each.resume()
        await each.pending("question")

    older = await isolated(servers)
    connection = await asyncpg.connect(older.database_url)
    await connection.execute(query("migrations.prepare"))
    for name in sorted(file.name for file in (SQL / "migrations").iterdir() if file.name < "0005"):
        await connection.execute((SQL / "migrations" / name).read_text())
        await connection.execute(query("migrations.note"), name.removesuffix(".sql"))
    for table in ("agent_versions", "agents", "tasks", "events", "items"):
        ((rows,),) = await rig.sql(f"select json_agg(row) from stewardry.{table} row")
        into = f"stewardry.{table}"
        await connection.execute(f"insert into {into} select * from json_populate_recordset(null::{into}, $1)", rows)
    await connection.close()
    await apply_migrations(older.database_url)

    async with await Client.connect(older) as migrated:
        total = (await migrated.controls.overview()).total
        assert total == (await rig.client.controls.overview()).total
        assert (total.misuses, total.trips, total.taken_over) == (2, 6, 2)
        assert [entry.task for entry in (await migrated.browse.inbox(agent="refunds")).items] == [task.id]
        assert len(await migrated.inbox()) == 2


async def test_work_that_runs_no_query_does_not_wait_for_a_connection(rig):
    async def nothing(sql):
        return "done"

    async def with_the_only_connection(sql):
        await sql.script("select")
        return await database.read(nothing)

    database = await Database.connect(rig.settings.database_url, size=1)
    try:
        assert await database.read(with_the_only_connection) == "done"
    finally:
        await database.close()


async def test_reservations_that_do_not_wait_for_each_other_stay_within_the_budget(rig, database):
    await database.write(agents.register, "a", None, 100.0)
    await database.write(spending.lock_day, "a")
    room, keys = spending.Room(budget=100, share=0.8, tokens=None, cost=None), [uuid4() for _ in range(10)]

    async def spend(key):
        await database.write(tasks.create, key, Opening(id=str(key), agent="a", goal="g"))
        paid = 0
        while True:
            worst = spending.Reservation(id=uuid4(), model="m", input_tokens=1, output_tokens=1, cost=0.1)
            if not await database.change(spending.reserve_if_room, key, "a", worst, timedelta(minutes=1), room):
                return paid
            await database.change(spending.settle, worst.id, 0.1)
            paid += 1

    await rig.sql("update stewardry.spending set spent = 70")
    paid = sum(await asyncio.gather(*map(spend, keys)))

    (today,) = await database.read(spending.today, "a")
    assert (today.spent, today.reserved) == (pytest.approx(70 + paid * 0.1), 0)
    assert 79.8 <= today.spent <= 81
    assert len(await rig.sql("select from stewardry.reservations")) < paid
