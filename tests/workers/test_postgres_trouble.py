"""Tasks and the emergency stop, while Postgres is silent, read-only or too slow, or Temporal hangs."""

import asyncio
import socket
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import httpx2
import pytest

from benchmarks.chaos.network import Network
from harness.polling import eventually
from harness.rig import NOTE, REFUND, Rig, migrated
from stewardry import Client
from stewardry.store import database


@pytest.fixture
async def own(servers, tmp_path):
    """A rig whose database may be tampered with."""
    async with Rig(await migrated(servers), tmp_path) as made:
        yield made


@asynccontextmanager
async def timing_out(rig, table):
    await rig.sql(
        "create function slow() returns trigger language plpgsql as $$ begin perform pg_sleep(60); return new; end $$"
    )
    await rig.sql(f"create trigger slow before insert on stewardry.{table} for each row execute function slow()")
    yield
    await rig.sql("create or replace function slow() returns trigger language plpgsql as $$ begin return new; end $$")


@pytest.fixture
def impatient(own, monkeypatch):
    monkeypatch.setattr(database, "_TIMEOUT_PATIENCE", 0)
    url = f"{own.settings.database_url}?options=-c%20statement_timeout%3D500"
    own.settings = own.settings.model_copy(update={"database_url": url})
    return own


async def probed_worker(rig, url):
    """Start a worker, and return what asks for its readiness."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    direct, rig.settings = rig.settings, rig.settings.model_copy(update={"database_url": url, "metrics_port": port})
    await rig.worker(rig.agent())
    rig.settings = direct

    async def says(words):
        async with httpx2.AsyncClient(trust_env=False) as web:
            return words in (await web.get(f"http://127.0.0.1:{port}/readyz")).text

    return says


async def test_starts_that_wait_for_temporal_hold_no_connection_so_a_halt_goes_through(rig):
    await rig.worker(rig.agent())
    async with Network(f"grpc://{rig.settings.temporal_address}/") as network:
        through = {"temporal_address": f"127.0.0.1:{network.port}", "pool_size": 2}
        async with await Client.connect(rig.settings.model_copy(update=through)) as client:
            await client.temporal()
            network.cut()
            starts = [asyncio.create_task(client.start("refunds", "Wait")) for _ in range(30)]
            await client.agents()

            await client.controls.halt("refunds", by="ana")

            assert not any(start.done() for start in starts)
            for start in starts:
                start.cancel()
            await asyncio.wait(starts)


async def test_starts_that_race_for_an_id_make_one_task(rig):
    ids = await asyncio.gather(*(rig.client.start("refunds", "Once", id=rig.settings.task_queue) for _ in range(5)))

    assert [task.id for task in await rig.client.list()] == ids[:1]
    assert await rig.task(ids[0]).states() == ["created"]


@pytest.mark.slow
async def test_a_write_whose_worker_loses_the_network_to_postgres_lands_once_and_asks_nobody(rig):
    rig.model.script, release = [NOTE, "Noted."], rig.shop.hold("add_note")
    async with Network(rig.settings.database_url) as network:
        says = await probed_worker(rig, network.url)
        task = await rig.start()
        await rig.shop.got("add_note")

        network.cut()
        release.set()
        assert await says("Postgres does not answer")
        network.forget()
        network.mend()

        await task.completes()
        await eventually(lambda: says("ok"))
        await rig.stop_worker()
    assert (len(rig.shop.received), await task.events("asked")) == (1, [])


@pytest.mark.slow
async def test_a_worker_is_not_ready_while_postgres_is_read_only_and_then_takes_new_connections(own):
    own.model.script, name = [NOTE, "Noted."], urlsplit(own.settings.database_url).path[1:]
    says = await probed_worker(own, own.settings.database_url)
    await own.sql(f"alter database {name} set default_transaction_read_only = on")
    others = "from pg_stat_activity where datname = $1 and pid <> pg_backend_pid()"
    await own.sql(f"select pg_terminate_backend(pid) {others}", name)
    await eventually(lambda: says("Postgres is read-only"))

    direct = own.settings
    writable = f"{direct.database_url}?default_transaction_read_only=off"
    own.settings = direct.model_copy(update={"database_url": writable})
    await own.sql(f"alter database {name} reset default_transaction_read_only")

    await (await own.start()).completes()
    await eventually(lambda: says("ok"))


@pytest.mark.slow
async def test_a_step_whose_statement_always_times_out_is_handed_over_with_the_cause(impatient):
    async with timing_out(impatient, "writes"):
        task = await impatient.run([NOTE, "Noted."])
        handover = await task.pending("handover")

    await task.resume()

    await task.completes()
    assert "ledger.claim timed out in Postgres: canceling statement due to statement timeout" in handover.reason
    assert len(impatient.shop.received) == 1


@pytest.mark.slow
async def test_a_task_whose_events_cannot_be_stored_in_time_is_reported_and_then_goes_on(impatient):
    task = await impatient.run([REFUND, "Refunded."])
    approval = await task.pending("approval")
    async with timing_out(impatient, "events"):
        await task.handle.signal("approve", {"id": approval.id, "by": "ana"})
        stall = await task.pending("handover")

    await task.completes()

    assert stall.stalled
    assert "record keeps failing: The statement events.append timed out" in stall.reason
    assert await impatient.client.inbox() == []
