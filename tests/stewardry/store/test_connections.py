"""Connections that turn read-only or go silent are replaced, and those that are only busy are left alone."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from datetime import timedelta
from urllib.parse import urlsplit

import asyncpg
import pytest

from benchmarks.chaos.network import Network
from harness.polling import eventually
from harness.postgres import own_postgres, pgbouncer
from stewardry import Unavailable
from stewardry.store import database as store
from stewardry.store import session
from stewardry.store.connections import liveness
from stewardry.store.database import Database, ReadOnly
from stewardry.store.session import StatementTimeout
from stewardry_workers.embedded.throwaway import isolated

NOTE = "insert into notes values (1)"
both_ways = pytest.mark.parametrize("way", [nullcontext, pytest.param(pgbouncer, marks=pytest.mark.slow)])


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr(liveness, "OVERDUE_SECONDS", 0.1)
    monkeypatch.setattr(liveness, "_TICK_SECONDS", 0.1)
    monkeypatch.setattr(store, "_TIMEOUT_PATIENCE", 0)


@pytest.fixture(scope="module")
async def url(servers):
    return (await isolated(servers)).database_url


@pytest.fixture
async def admin(url):
    connection = await asyncpg.connect(url)
    await connection.execute("drop table if exists notes; create table public.notes (n integer)")
    yield connection
    await connection.close()


@asynccontextmanager
async def full_pool(url, *, patient=False):
    database = await Database.connect(url, size=3)
    try:
        await asyncio.gather(*(database.read(run, "select pg_sleep(0.05)") for _ in range(3)))
        database.retry_on_outage = patient
        yield database
    finally:
        database._pool._connections.terminate()


async def run(sql, statement):
    await sql.script(statement, "under test")


async def notes(admin):
    return await admin.fetchval("select count(*) from notes")


@both_ways
async def test_a_write_on_a_silent_connection_goes_through_on_a_new_one(url, admin, way):
    async with way(url) as target, Network(target) as network, full_pool(network.url) as database:
        network.forget()

        await database.write(run, NOTE)

    assert await notes(admin) == 1


async def test_a_client_does_not_repeat_a_commit_whose_answer_may_be_lost(url, admin):
    async def then_silence(sql):
        await run(sql, NOTE)
        tries.append(network.forget())

    tries = []
    async with Network(url) as network, full_pool(network.url) as database:
        with pytest.raises(Unavailable, match="gone silent"):
            await database.write(then_silence)
    await admin.execute(
        "select pg_terminate_backend(pid) from pg_stat_activity where state = 'idle in transaction'"
        " and datname = current_database()"
    )

    assert len(tries) == 1


@pytest.mark.slow
async def test_while_the_network_is_cut_a_client_is_told_and_a_worker_waits(url, admin):
    async with Network(url) as network, AsyncExitStack() as stack:
        client = await stack.enter_async_context(full_pool(f"{network.url}?connect_timeout=1"))
        worker = await stack.enter_async_context(full_pool(f"{network.url}?connect_timeout=1", patient=True))
        network.cut()
        writing = asyncio.create_task(worker.write(run, NOTE))
        with pytest.raises(Unavailable, match="gone silent"):
            await client.read(run, "select")

        network.mend()
        await writing

    assert await notes(admin) == 1


@both_ways
async def test_long_statements_and_waits_for_locks_are_left_alone(url, admin, way):
    async with way(url) as target, full_pool(target) as database:
        async with admin.transaction():
            await admin.execute("lock notes")
            waiting = asyncio.create_task(database.change(run, NOTE))
            await asyncio.gather(*(database.change(run, "select pg_sleep(0.8)") for _ in range(2)))
        await waiting

    assert await notes(admin) == 1


@pytest.fixture
async def holder(url, admin, monkeypatch):
    """A connection in a transaction that has locked `notes`. It is soon taken for abandoned, if it ever is."""
    monkeypatch.setattr(liveness, "_ABANDONED_AFTER", timedelta(seconds=0.1))
    await admin.execute("create schema if not exists stewardry; create table if not exists stewardry.ours (n integer)")
    connection = await asyncpg.connect(url)
    await connection.execute("begin; lock notes")
    yield connection
    connection.terminate()


@both_ways
async def test_a_lock_is_freed_whose_holder_fell_silent_between_preparing_and_running(url, admin, holder, way):
    await holder.prepare("select from stewardry.ours")

    async with way(url) as target, full_pool(target) as database:
        await database.write(run, NOTE)

    assert await notes(admin) == 1
    await eventually(holder.is_closed)


@pytest.mark.parametrize("doing", ["a restore", "another program's statement"])
async def test_a_silent_holder_that_is_not_ours_keeps_its_lock(url, admin, holder, doing):
    async def slow_rows():
        await asyncio.sleep(0.8)
        yield b"1\n"

    async with full_pool(url) as database:
        waiting = asyncio.create_task(database.write(run, NOTE))
        if doing == "a restore":
            await holder.copy_to_table("ours", schema_name="stewardry", source=slow_rows())
        else:
            await holder.prepare("select from notes")
            await asyncio.sleep(0.8)
        await holder.execute(f"{NOTE}; commit")
        await waiting

    assert await notes(admin) == 2


@pytest.mark.parametrize("limit", ["statement", "transaction"])
async def test_a_statement_that_always_times_out_is_given_up_and_named(url, limit):
    async def slow(sql):
        tries.append(sql)
        await run(sql, f"set local {limit}_timeout = 20; select pg_sleep(5)")

    tries = []
    async with full_pool(url, patient=True) as database:
        with pytest.raises(StatementTimeout, match=f"under test timed out.*{limit} timeout"):
            await database.write(slow)

    assert len(tries) == 3


@pytest.mark.slow
async def test_pgbouncers_limit_on_a_query_is_a_timeout_and_no_outage(url):
    async with pgbouncer(url, query_timeout=0.5) as target, full_pool(target, patient=True) as database:
        with pytest.raises(StatementTimeout, match=r"query.timeout"):
            await database.read(run, "select pg_sleep(3)")


@pytest.mark.slow
async def test_our_own_limit_ends_a_statement_that_runs_and_outlasts_one_that_waits(url, admin, monkeypatch):
    monkeypatch.setattr(session, "STATEMENT_SECONDS", 0.6)
    async with full_pool(url, patient=True) as database:
        async with admin.transaction():
            await admin.execute("lock notes")
            waiting = asyncio.create_task(database.change(run, NOTE))
            await asyncio.sleep(0.7)
            with pytest.raises(StatementTimeout, match="still running"):
                await database.read(run, "select pg_sleep(5)")
        await waiting

    assert await notes(admin) == 1


async def test_work_that_may_take_long_is_not_bound_by_the_servers_timeout(url, admin):
    async def long(sql):
        await sql.take_long()
        await run(sql, f"select pg_sleep(0.5); {NOTE}")

    async with full_pool(f"{url}?statement_timeout=400") as database:
        await database.write(long)

    assert await notes(admin) == 1


@pytest.mark.slow
async def test_a_silent_host_does_not_hide_the_next(url, admin):
    async with Network(url) as network:
        network.cut()
        hosts = f"host=127.0.0.1,127.0.0.1&port={network.port},{urlsplit(url).port}"
        async with full_pool(f"{url}?{hosts}&connect_timeout=0") as database:
            await database.write(run, NOTE)

    assert await notes(admin) == 1


@pytest.mark.slow
async def test_after_a_failover_writes_find_the_new_primary_by_a_list_of_hosts_a_name_or_a_pooler(tmp_path):
    async with AsyncExitStack() as stack:
        old = stack.enter_context(own_postgres(tmp_path / "old"))
        new = stack.enter_context(own_postgres(tmp_path / "new", standby_of=old))
        name = await stack.enter_async_context(Network(old.url))
        listed = old.url.replace("@", f"@127.0.0.1:{new.process.port},")
        urls = [listed, name.url, await stack.enter_async_context(pgbouncer(name.url, size=1))]
        databases = [await stack.enter_async_context(full_pool(url)) for url in urls]
        await databases[0].write(run, "create table notes (n integer)")
        first, second = await asyncpg.connect(old.url), await asyncpg.connect(new.url)
        await eventually(lambda: second.fetchval("select to_regclass('notes')"))
        await first.execute("alter system set default_transaction_read_only = on")
        await first.execute("select pg_reload_conf()")
        await eventually(lambda: first.fetchval("select current_setting('transaction_read_only')::boolean"))
        with pytest.raises(ReadOnly):
            await databases[1].ensure_writable()
        await databases[1].read(run, "select")

        await second.execute("select pg_promote()")
        name.port_behind = new.process.port
        for database in databases:
            await database.change(run, NOTE)

        assert (await notes(first), await notes(second)) == (0, 3)
        await asyncio.gather(first.close(), second.close())


async def test_a_large_value_gets_through_a_link_so_slow_that_it_first_looks_silent(url, admin):
    async with Network(url) as network, full_pool(network.url, patient=True) as database:
        network.bytes_a_second = 1_000_000

        await asyncio.wait_for(database.write(run, f"{NOTE} -- {'x' * 1_000_000}"), 30)

    assert await notes(admin) == 1
