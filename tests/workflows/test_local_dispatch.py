import asyncio
import signal

import pytest
from temporalio import workflow
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from harness.rig import LOOK, NOTE, REFUND
from stewardry.temporal.protocol import DATA_CONVERTER
from stewardry.testing import HttpError, call
from stewardry_activities.plan import local_dispatch
from stewardry_workflows.agent_task import AgentTask


async def queued(task):
    return [each.activity_type.name for each in await task.history("activity_task_scheduled")]


@pytest.mark.parametrize("stream", [False, True])
async def test_steps_and_reads_share_an_activity_and_each_write_has_its_own(rig, stream):
    model = {"name": "played", "price": {"input": 1, "output": 2}, "stream": stream}
    script = [LOOK, [call("get_order", order_id="8"), call("find_refund")], REFUND, LOOK, "Done."]
    task = await rig.run(script, dispatch="local", model=model)
    await task.approve((await task.pending("approval")).id)
    await task.completes()

    assert await queued(task) == ["plan", "act", "plan"]
    tools = sorted(request.tool for request in rig.shop.received)
    assert tools == ["find_refund", "get_order", "get_order", "get_order", "refund"]


async def test_at_its_time_limit_the_activity_ends_after_the_step_under_way(rig, monkeypatch):
    monkeypatch.setattr(local_dispatch, "TIME_LIMIT", 0)
    task = await rig.run([LOOK, call("find_refund"), "Done."], dispatch="local")
    await task.completes()

    assert (await queued(task), len(rig.shop.received)) == (["plan"] * 3, 2)


@pytest.mark.parametrize("request_", ["pause", "halt"])
async def test_a_pause_or_a_halt_during_a_read_stops_the_next_step(rig, request_):
    reading = rig.shop.hold("find_refund")
    task = await rig.run([LOOK, call("find_refund"), LOOK, "Done."], dispatch="local")
    await rig.shop.got("find_refund")
    await (task.pause() if request_ == "pause" else rig.client.controls.halt(by="ana"))
    reading.set()

    handover = await task.pending("handover")
    assert (handover.cause, handover.step) == ("paused" if request_ == "pause" else "halt", 2)
    assert len(rig.model.requests) == 2


async def test_a_message_during_a_read_is_in_the_next_prompt(rig):
    reading = rig.shop.hold("find_refund")
    task = await rig.run([LOOK, call("find_refund"), NOTE, "Done."], dispatch="local")
    await rig.shop.got("find_refund")
    await task.message("Keep it short")
    reading.set()
    await task.completes()

    assert "Keep it short" in str(rig.model.requests[2].messages)
    assert ([event.step for event in await task.events("message")], len(rig.shop.requests("add_note"))) == ([2], 1)


@pytest.mark.slow
async def test_a_read_that_keeps_failing_gets_four_attempts_and_then_a_person(rig):
    tools = """
        @tool(risk="read")
        def look(page: int):
            if page == 2:
                raise KeyError(page)
    """
    task = await rig.run([call("look", page=1), call("look", page=2), "Done."], dispatch="local", python=tools)

    assert ((await task.pending("handover")).cause, len(await task.events("tool_failed"))) == ("tool", 4)
    await task.resume()
    await task.completes()
    assert rig.model.requests[-1].results[-1]["code"] == "unavailable"


@pytest.fixture
def unseen(rig):
    """Sends a signal while the model plans a write, in a step that the workflow has not heard of."""

    async def send(name, payload):
        planning, sent = asyncio.Event(), asyncio.Event()

        async def script(request):
            if request.turn == 1:
                planning.set()
                await sent.wait()
            return [LOOK, NOTE, "Done."][request.turn]

        task = await rig.run(script, dispatch="local")
        await planning.wait()
        await (task.handle.cancel() if name == "cancel" else task.handle.signal(name, payload))
        sent.set()
        return task

    return send


async def test_a_pause_holds_the_write_that_was_being_planned(rig, unseen):
    task = await unseen("pause", {})
    await task.pending("handover")
    assert rig.shop.requests("add_note") == []

    await task.resume()
    await task.completes()
    assert len(rig.shop.requests("add_note")) == 1


async def test_a_cancel_stops_the_write_that_was_being_planned(rig, unseen):
    await (await unseen("cancel", None)).reaches("cancelled")
    assert rig.shop.requests("add_note") == []


async def test_a_write_that_was_planned_without_a_message_is_not_sent(rig, unseen):
    await (await unseen("message", {"text": "Do not write anything"})).completes()

    assert (rig.shop.requests("add_note"), rig.model.requests[-1].results[-1]["code"]) == ([], "skipped")
    assert "Do not write anything" in str(rig.model.requests[-1].messages)


@pytest.mark.slow
async def test_a_failing_model_gets_the_same_four_attempts(rig):
    task = await rig.run(lambda _: HttpError(500), dispatch="local")
    assert ((await task.pending("outage")).subject, len(rig.model.requests)) == ("the model played", 4)


@pytest.mark.slow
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


async def test_a_message_during_a_pause_also_stops_the_write_that_was_planned_before_it(rig, unseen):
    task = await unseen("pause", {})
    await task.pending("handover")
    await task.message("Do not write anything")
    await task.resume()

    await task.completes()
    assert rig.shop.requests("add_note") == []


async def test_a_pause_holds_a_sub_agent_and_a_later_message_does_not_disown_it(rig):
    turns = {"Inner": [NOTE, "Noted."]}
    reading, writing = rig.shop.hold("get_order"), rig.shop.hold("add_note")
    rig.agent(name="clerk")
    tools = [{"mcp": {"url": rig.shop.url}}, {"agent": "clerk.yaml"}]
    task = await rig.run(
        lambda r: turns.get(r.goal, [LOOK, call("clerk", goal="Inner"), "Done."])[r.turn], dispatch="local", tools=tools
    )
    await rig.shop.got("get_order")
    await task.pause()
    reading.set()
    await task.pending("handover")
    assert len(await rig.client.list()) == 1

    await task.resume()
    await rig.shop.got("add_note")
    await task.message("Any news?")
    writing.set()
    await task.completes()
    assert rig.model.requests[-1].results[-1]["status"] == "ok"


async def test_a_write_that_is_planned_across_the_deadline_is_held(rig):
    async def script(request):
        await asyncio.sleep(3 * request.turn)
        return [LOOK, NOTE, "Done."][request.turn]

    task = await rig.run(script, dispatch="local", limits={"deadline": "2.5s"})

    assert ((await task.pending("handover")).cause, rig.shop.requests("add_note")) == ("deadline", [])


async def test_a_history_replays_in_which_a_worker_of_format_1_took_a_local_plan(rig, monkeypatch):
    async def halting(request):
        await rig.client.controls.halt(by="ana")
        return LOOK

    with monkeypatch.context() as format_1:
        format_1.setattr(workflow, "patched", lambda name: False)
        task = await rig.run(halting, dispatch="local")
        await task.pending("handover")
        history = await task.handle.fetch_history()
        await rig.stop_worker()

    assert await queued(task) == ["plan", "act"]
    runner = UnsandboxedWorkflowRunner()
    await Replayer(workflows=[AgentTask], data_converter=DATA_CONVERTER, workflow_runner=runner).replay_workflow(
        history
    )
