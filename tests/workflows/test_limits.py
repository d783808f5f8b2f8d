import asyncio

from harness.rig import LOOK
from stewardry.testing import call


def another_order(request):
    return call("get_order", order_id=str(request.turn))


async def test_the_steps_limit_stops_before_the_next_model_call_and_resume_renews_it(rig):
    task = await rig.run(another_order, limits={"steps": 3})

    assert "steps limit of 3" in (await task.pending("handover")).reason
    assert len(rig.model.requests) == 3
    await task.resume()

    await task.pending("handover")
    assert len(rig.model.requests) == 6


async def test_repeats_counts_the_same_call_and_result_even_when_not_in_a_row(rig):
    script = [LOOK, another_order, LOOK, another_order, LOOK, LOOK, "Done."]
    task = await rig.run(script)

    assert "get_order gave the same result 3 times" in (await task.pending("handover")).reason
    assert len(rig.model.requests) == 5
    await task.resume()

    await task.completes()


async def test_polling_something_that_changes_is_not_repeating(rig):
    rig.shop.on["get_order"] = lambda request: {"progress": len(rig.shop.received)}
    task = await rig.run([LOOK] * 5 + ["Done."])

    assert (await task.wait()).state == "completed"


async def test_the_same_mistake_over_and_over_is_repeating(rig):
    task = await rig.run(lambda request: call("no_such_tool"))

    assert "no_such_tool gave the same result 3 times" in (await task.pending("handover")).reason


async def test_active_time_counts_slow_tools(rig):
    rig.shop.on["get_order"] = lambda request: asyncio.sleep(2, "found")
    task = await rig.run([LOOK, "Done."], limits={"active_time": "2s"})

    assert "active_time limit of 2s" in (await task.pending("handover")).reason
    await task.resume()

    await task.completes()


async def test_active_time_leaves_waiting_out(rig):
    script = [call("refund", order_id="7", amount=1), "Nobody answered."]
    task = await rig.run(script, limits={"active_time": "3s"}, approval={"expires": "3.5s"})

    await task.completes()
    assert "paused" not in await task.states()


async def test_in_a_conversation_steps_and_repeats_start_again_with_each_answer(rig):
    task = await rig.run([LOOK, LOOK, "Anything else?"] * 3, conversation=True, limits={"steps": 3})

    for step in (3, 6):
        await task.until(lambda task, step=step: task.step == step and task.state == "waiting_input")
        await task.message("Look again.")

    await task.until(lambda task: task.step == 9 and task.state == "waiting_input")
    assert "paused" not in await task.states()
