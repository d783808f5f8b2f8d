"""Workers in processes of their own, killed and frozen. The judge is the tool server's count of raw requests."""

import asyncio
import signal
from datetime import timedelta

import psutil
import pytest

from harness.polling import eventually
from harness.rig import LOOK, REFUND
from stewardry.testing import call

pytestmark = pytest.mark.slow


async def killed_in_a_write(rig, **terms):
    """A task whose worker was killed after the tool had its write, with another worker now running."""
    rig.shop.hold("refund")
    rig.model.script = [LOOK, REFUND, "Done."]
    path = rig.agent(risks={"refund": {"risk": "write", "timeout": "60s", **terms}})
    worker = await rig.spawn("worker", path)
    task = await rig.start()
    await rig.shop.got("refund")
    worker.kill()
    await worker.wait()
    await rig.worker(path)
    return task


def no_reply_was_bought_twice(rig):
    return [request.turn for request in rig.model.requests] == [0, 1, 2]


async def test_with_a_key_another_worker_sends_the_write_again_unaided(rig):
    task = await killed_in_a_write(rig, recovery="key")

    await task.completes()

    first, second = rig.shop.requests("refund")
    assert (first.key, first.arguments) == (second.key, second.arguments)
    assert no_reply_was_bought_twice(rig)
    assert await task.events("asked") == []
    claimed, again = await task.events("write_claimed")
    print(f"Another worker carried on {(again.at - claimed.at).total_seconds():.1f} s after the kill.")
    noticed = {activity.heartbeat_timeout.ToTimedelta() for activity in await task.history("activity_task_scheduled")}
    assert noticed == {timedelta(seconds=10)}


async def test_with_a_check_that_finds_the_effect_the_task_finishes_unaided(rig):
    def find(request):
        landed = request.arguments["idempotency_key"] in [made.key for made in rig.shop.requests("refund")]
        return {"landed": landed, "result": {"id": "R-1"}}

    rig.shop.on["find_refund"] = find
    task = await killed_in_a_write(rig, recovery={"check": "find_refund"})

    await task.completes()

    assert (len(rig.shop.requests("refund")), rig.model.requests[2].results[1]["data"]) == (1, {"id": "R-1"})
    assert no_reply_was_bought_twice(rig)


async def test_with_ask_the_task_pauses_and_finishes_once_answered(rig):
    task = await killed_in_a_write(rig)

    unknown = await task.pending("unknown_outcome")
    assert (await task.handle.query("status"))["state"] == "paused"
    await task.handle.signal("resolve", {"id": unknown.id, "by": "ana", "landed": True})

    await task.completes()
    assert len(rig.shop.requests("refund")) == 1
    assert no_reply_was_bought_twice(rig)


@pytest.mark.parametrize("settles_within", [None, "1s"])
async def test_a_check_that_finds_nothing_resends_a_dead_workers_write_only_once_it_has_settled(rig, settles_within):
    rig.shop.on["find_refund"] = lambda request: False
    task = await killed_in_a_write(rig, recovery={"check": "find_refund"}, settles_within=settles_within)

    state = (await task.wait()).state

    assert (state, len(rig.shop.requests("refund"))) == (("completed", 2) if settles_within else ("paused", 1))


FREEZES = """
    import os, signal
    from pathlib import Path
    from stewardry_activities.tools.python.source import PythonSource

    HERE = Path(__file__).parent

    if os.environ.get("FREEZE"):
        sending = PythonSource.call

        async def frozen_first(self, invocation):
            os.kill(os.getpid(), signal.SIGSTOP)
            return await sending(self, invocation)

        PythonSource.call = frozen_first

    @tool(risk="write", recovery={"check": "paid"}, settles_within="1s", timeout="60s")
    def pay():
        with (HERE / "payments").open("a") as payments:
            payments.write("paid\\n")

    @tool(risk="read")
    def paid():
        return (HERE / "payments").exists()
"""


@pytest.mark.release
async def test_a_worker_frozen_between_its_claim_and_its_send_does_not_send_when_it_wakes(rig):
    rig.model.script = [call("pay"), "Done."]
    path = rig.agent(python=FREEZES)
    frozen = await rig.spawn("worker", path, env={"FREEZE": "1"})
    task = await rig.start()
    await eventually(lambda: psutil.Process(frozen.pid).status() == psutil.STATUS_STOPPED)
    await rig.worker(path)
    # Each poll that the frozen worker has left open can take a task and sit on it for 10 s, for up to a minute.
    await eventually(lambda: rig.sql("select 1 from stewardry.tasks where state = 'completed'"), within=120)

    frozen.send_signal(signal.SIGCONT)

    await eventually(lambda: rig.sql("select 1 from stewardry.writes where number = 1 and outcome is not null"))
    assert [(event.attempt, event.outcome) for event in await task.events("write_settled")] == [
        (2, "landed"),
        (1, "unsent"),
    ]
    assert (rig.folder / "payments").read_text() == "paid\n"


async def test_a_worker_killed_during_a_model_call_costs_only_that_call(rig):
    rig.model.script = [LOOK, lambda request: "Done." if len(rig.model.requests) > 2 else asyncio.Event().wait()]
    worker = await rig.spawn("worker", rig.agent())
    task = await rig.start()
    await eventually(lambda: len(rig.model.requests) == 2)

    worker.kill()
    await rig.worker(rig.agent())

    await task.completes()
    assert ([request.turn for request in rig.model.requests], len(rig.shop.received)) == ([0, 1, 1], 1)


async def test_on_sigterm_polling_stops_the_write_ends_and_is_recorded_and_the_exit_is_clean(rig):
    release = rig.shop.hold("refund")
    rig.model.script = [REFUND, "Done."]
    path = rig.agent(risks={"refund": {"risk": "write", "timeout": "60s"}})
    worker = await rig.spawn("worker", path)
    task = await rig.start()
    await rig.shop.got("refund")

    worker.terminate()
    await eventually(lambda: "Stopping" in worker.output())
    release.set()

    assert await worker.wait() == 0, worker.output()
    assert [event.outcome for event in await task.events("write_settled")] == ["landed"]
    assert len(rig.model.requests) == 1
    await rig.worker(path)
    await task.completes()
    assert len(rig.shop.received) == 1
