"""Temporal and Postgres themselves are killed, so these tests have servers of their own."""

import asyncio
import json
from datetime import datetime, timedelta

import pytest

from harness import commands
from harness.cockpit import refusal
from harness.polling import eventually
from harness.rig import LOOK, NOTE, REFUND, Rig, migrated
from stewardry import Unavailable
from stewardry.settings import Settings
from stewardry_workers.embedded.servers import EmbeddedServers

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    servers = EmbeddedServers(Settings(home=tmp_path_factory.mktemp("home")), throwaway=True)
    with servers:
        yield servers


@pytest.fixture
async def rig(embedded, tmp_path):
    async with Rig(await migrated(embedded.start()), tmp_path) as made:
        yield made


async def test_the_stock_cli_runs_a_task_across_the_death_of_the_worker_and_of_temporal(rig, embedded):
    async def temporal(*arguments):
        return (await commands.execute(commands.temporal_cli(), "workflow", *arguments, env=rig.env)).ok()

    async def status():
        return (await temporal("query", "-w", "t-1", "--name", "status", "-o", "json")).json["queryResult"][0]

    async def pending():
        return (await status())["pending"]

    rig.model.script = [LOOK, REFUND, "Refunded."]
    default_queue = {"STEWARDRY_TASK_QUEUE": ""}
    worker = await rig.spawn("worker", rig.agent(), env=default_queue)
    given = '{"agent":"refunds","goal":"Order 7 came broken","user":{"id":"u1"}}'
    await temporal("start", "-t", "stewardry", "--type", "AgentTask", "-w", "t-1", "-i", given)
    (approval,) = await eventually(pending)

    worker.kill()
    embedded.temporal.process.running().kill()
    await eventually(lambda: not embedded.temporal.process.running())
    await asyncio.to_thread(embedded.start)
    await rig.spawn("worker", rig.agent(), env=default_queue)

    assert await status() == {
        "state": "waiting_approval",
        "reason": None,
        "step": 2,
        "reply": None,
        "pending": [approval],
    }
    assert rig.shop.requests("refund") == []
    await temporal(
        "signal", "-w", "t-1", "--name", "approve", "-i", json.dumps({"id": approval["id"], "by": "ops@example.com"})
    )
    result = (await temporal("result", "-w", "t-1", "-o", "json")).json["result"]
    assert (result["state"], result["output"], result["usage"]["steps"]) == ("completed", "Refunded.", 3)
    assert rig.shop.arguments("refund") == [approval["arguments"]] == [REFUND.arguments]
    history = (await temporal("show", "-w", "t-1", "-o", "json")).json["events"]
    (timer,) = [event for event in history if "timerStartedEventAttributes" in event]
    assert timer["timerStartedEventAttributes"]["startToFireTimeout"] == f"{3 * 24 * 3600}s"
    assert (datetime.fromisoformat(approval["expires_at"]) - datetime.fromisoformat(timer["eventTime"])) > timedelta(
        days=2.99
    )


@pytest.mark.release
async def test_a_worker_that_loses_temporal_as_it_starts_says_so_and_never_serves(rig, embedded, monkeypatch):
    async def lose_temporal(*_):
        embedded.temporal.process.running().kill()
        await eventually(lambda: not embedded.temporal.process.running())

    monkeypatch.setattr("stewardry.temporal.commands.wake_released", lose_temporal)  # The last thing before it polls.

    try:
        with pytest.raises(Unavailable, match="could not begin to poll Temporal"):
            await rig.worker(rig.agent())
    finally:
        await asyncio.to_thread(embedded.start)


async def test_while_postgres_is_down_tasks_wait_and_use_up_no_attempts(rig, embedded, caplog):
    replying = asyncio.Event()

    async def once_postgres_is_down(request):
        await replying.wait()
        return "Thought it over."

    rig.model.script = lambda request: (
        once_postgres_is_down(request) if request.goal == "think" else [NOTE, "Noted."][request.turn]
    )
    release = rig.shop.hold("add_note")
    await rig.worker(rig.agent(risks={"add_note": {"risk": "write", "timeout": "60s"}}))
    tasks = [await rig.start("think"), await rig.start("write")]
    await rig.shop.got("add_note")
    await eventually(lambda: len(rig.model.requests) == 2)

    await asyncio.to_thread(embedded.postgres.process.stop)
    replying.set()
    release.set()
    await eventually(lambda: caplog.text.count("Waiting for Postgres") >= 2)
    await asyncio.to_thread(embedded.start)

    assert [(await task.completes())["output"] for task in tasks] == ["Thought it over.", "Noted."]
    assert (len(rig.model.requests), len(rig.shop.received)) == (3, 1)
    assert {event.attempt for task in tasks for event in await task.events()} == {1}


async def test_the_cockpit_answers_503_through_an_outage_and_its_streams_outlast_it(rig, embedded):
    task = await rig.run(
        [REFUND, "Refunded."], triggers={"carrier": {"webhook": {"secret_env": "HOOK_SECRET"}, "key": "1"}}
    )
    cockpit = await rig.cockpit()
    ana = await cockpit.person("ana", "operator")
    stream = ana.follow(f"/tasks/{task.id}/events")
    approval = (await stream.got("asked"))["item"]
    await ana.do(f"/tasks/{task.id}/message", text="Both are still up.")

    embedded.temporal.process.running().kill()
    await eventually(lambda: not embedded.temporal.process.running())
    new, answer = {"agent": "refunds", "goal": "Another"}, {"id": approval["id"]}
    for refused in await asyncio.gather(
        ana.post("/tasks", json=new), ana.post(f"/tasks/{task.id}/approve", json=answer)
    ):
        assert "Temporal" in refusal(refused, 503)
    await asyncio.to_thread(embedded.postgres.process.stop)
    for refused in (await ana.get("/inbox"), await ana.get(f"{cockpit.url}/healthz"), await cockpit.hook({})):
        assert "Postgres" in refusal(refused, 503)
    await asyncio.to_thread(embedded.start)
    await eventually(lambda: _succeeds(ana.post(f"/tasks/{task.id}/approve", json=answer)))

    assert [frame["_id"] for frame in await stream.ended()] == [event.seq for event in await task.events()]
    assert (stream[-1]["state"], len(await rig.client.list())) == ("completed", 1)


async def _succeeds(request):
    return (await request).is_success
