import signal

import pytest

from harness.rig import LOOK, NOTE, REFUND
from stewardry.testing import HttpError, call


async def queued(task):
    return [each.activity_type.name for each in await task.history("activity_task_scheduled")]


@pytest.mark.parametrize(("stream", "plans"), [(False, 0), (True, 4)])
async def test_only_writes_and_streamed_plans_go_on_the_queue(rig, stream, plans):
    model = {"name": "played", "price": {"input": 1, "output": 2}, "stream": stream}
    task = await rig.run([LOOK, call("get_order", order_id="8"), REFUND, "Done."], dispatch="local", model=model)
    await task.approve((await task.pending("approval")).id)
    await task.completes()

    assert ((await queued(task)).count("act"), (await queued(task)).count("plan")) == (1, plans)
    assert [request.tool for request in rig.shop.received] == ["get_order", "get_order", "refund"]


@pytest.fixture
def hidden(rig):
    """Sends a signal while a local read is under way, and the next step is a write."""

    async def send(name, payload):
        reading = rig.shop.hold("get_order")
        task = await rig.run([LOOK, NOTE, "Done."], dispatch="local")
        await rig.shop.got("get_order")
        await (task.handle.cancel() if name == "cancel" else task.handle.signal(name, payload))
        reading.set()
        return task

    return send


async def test_a_hidden_pause_is_taken_in_before_a_write(rig, hidden):
    task = await hidden("pause", {})
    await task.pending("handover")
    assert rig.shop.requests("add_note") == []

    await task.resume()
    await task.completes()
    assert len(rig.shop.requests("add_note")) == 1


async def test_a_hidden_cancel_is_taken_in_before_a_write(rig, hidden):
    await (await hidden("cancel", None)).reaches("cancelled")
    assert rig.shop.requests("add_note") == []


async def test_a_write_that_was_planned_without_a_hidden_message_is_not_sent(rig, hidden):
    await (await hidden("message", {"text": "Do not write anything"})).completes()

    assert (rig.shop.requests("add_note"), rig.model.requests[-1].results[-1]["code"]) == ([], "skipped")
    assert "Do not write anything" in str(rig.model.requests[-1].messages)


async def test_a_failing_model_gets_the_same_four_attempts(rig):
    task = await rig.run(lambda _: HttpError(500), dispatch="local")
    assert ("failed 4 times" in (await task.pending("handover")).reason, len(rig.model.requests)) == (True, 4)


async def test_steps_that_temporal_never_heard_of_are_not_bought_or_run_again(rig):
    rig.model.script = [LOOK, call("get_order", order_id="8"), call("find_refund"), NOTE, "Done."]
    rig.shop.hold("find_refund")
    worker, task = await rig.spawn("worker", path := rig.agent(dispatch="local")), await rig.start()
    await rig.shop.got("find_refund")
    worker.send_signal(signal.SIGKILL)
    await rig.worker(path)

    await task.completes()
    assert (len(rig.model.requests), len(rig.shop.requests("get_order")), len(rig.shop.requests("add_note"))) == (
        5,
        2,
        1,
    )


async def test_a_message_during_a_pause_also_stops_the_write_that_was_planned_before_it(rig, hidden):
    task = await hidden("pause", {})
    await task.pending("handover")
    await task.message("Do not write anything")
    await task.resume()

    await task.completes()
    assert rig.shop.requests("add_note") == []


async def test_a_hidden_pause_holds_a_sub_agent_and_a_later_message_does_not_disown_it(rig):
    turns = {"Inner": [NOTE, "Noted."]}
    reading, writing = rig.shop.hold("get_order"), rig.shop.hold("add_note")
    rig.agent(name="clerk")
    tools = [{"mcp": {"url": rig.shop.url}}, {"agent": "clerk.yaml"}]
    task = await rig.run(
        lambda r: turns.get(r.goal, [LOOK, call("clerk", goal="Inner"), "Done."])[r.turn], dispatch="local", tools=tools
    )
    await rig.shop.got("get_order")
    await task.handle.signal("pause", {})
    reading.set()
    await task.pending("handover")
    assert len(await rig.client.list()) == 1

    await task.resume()
    await rig.shop.got("add_note")
    await task.message("Any news?")
    writing.set()
    await task.completes()
    assert rig.model.requests[-1].results[-1]["status"] == "ok"
