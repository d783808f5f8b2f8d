import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from harness.polling import eventually
from harness.rig import LOOK, NOTE, REFUND
from stewardry.testing import call


async def three_levels(rig, leaf, *, timeout="3d", **settings):
    """A task, its sub-task and that one's, once the last is in its first model call. The function lets that answer."""
    answer = asyncio.Event()
    scripts = {"Order": [call("middle", goal="Pass"), "Done."], "Pass": [call("clerk", goal="Settle"), "Passed."]}

    async def model(request):
        if request.goal != "Settle":
            return scripts[request.goal.split()[0]][request.turn]
        await answer.wait()
        return leaf[request.turn]

    rig.model.script = model
    shop = {"mcp": {"url": rig.shop.url}}
    rig.agent(name="clerk", **settings)
    clerk = {"agent": {"file": "clerk.yaml", "timeout": timeout}}
    rig.agent(name="middle", tools=[shop, clerk])
    await rig.worker(rig.agent(tools=[shop, clerk, {"agent": {"file": "middle.yaml"}}]))
    top = await rig.start()
    await eventually(lambda: any(request.goal == "Settle" for request in rig.model.requests))
    middle = rig.task((await top.pending("subtask")).task)
    return top, middle, rig.task((await middle.pending("subtask")).task), answer.set


async def causes(task):
    return sorted(item.cause for item in (await task.get()).pending if item.kind == "handover")


@pytest.mark.parametrize(("dispatch", "first"), [("queued", NOTE), ("local", LOOK)])
async def test_a_pause_holds_a_sub_task_at_any_depth_with_one_card_and_usage_adds_up(rig, dispatch, first):
    top, middle, leaf, answer = await three_levels(rig, [first, "Settled."], dispatch=dispatch)
    await top.pause()
    answer()

    assert ((await leaf.pending("handover")).hold, rig.shop.received) == ("parent", [])
    for inbox in (rig.client.inbox(), rig.client.inbox(task=top.id)):
        assert [entry.task for entry in await inbox] == [top.id]
    assert len(await rig.sql("select from stewardry.items where open and staff")) == 1

    await top.resume()

    result = await top.completes()
    usages = [(await task.get()).usage for task in (top, middle, leaf)]
    total = (await rig.client.controls.overview()).total
    assert (len(rig.shop.received), [usage.steps for usage in usages]) == (1, [6, 4, 2])
    assert result["usage"] == usages[0].model_dump()
    assert usages[0].input_tokens + usages[0].output_tokens == total.tokens
    assert usages[0].cost == pytest.approx(total.cost) != 0


async def test_a_resume_lifts_neither_a_sub_tasks_own_pause_nor_that_of_one_between(rig):
    top, middle, leaf, answer = await three_levels(rig, [REFUND, "Settled."])
    answer()
    approval = await leaf.pending("approval")
    await top.pause()
    await leaf.approve(approval.id)
    await leaf.pending("handover")
    await leaf.pause()
    await middle.pause()

    await top.resume()
    assert await causes(leaf) == ["parent_paused", "paused"]
    await middle.resume()
    await leaf.until(lambda task: len(task.pending) == 1)
    assert (await causes(leaf), rig.shop.received) == (["paused"], [])

    await leaf.resume()
    await top.completes()
    assert len(rig.shop.requests("refund")) == 1


@pytest.mark.slow
@pytest.mark.release
async def test_a_sub_agents_timeout_stands_still_during_a_pause_and_runs_on_after_it(rig):
    top, middle, leaf, answer = await three_levels(rig, [NOTE, REFUND], timeout="5s")
    first = (await middle.pending("subtask")).expires_at
    await top.pause()
    answer()

    await middle.until(lambda task: task.pending[0].expires_at > first)
    await eventually(lambda: datetime.now(UTC) > first + timedelta(seconds=1))
    assert await causes(leaf) == ["parent_paused"]
    await top.resume()

    await top.completes()
    assert ((await leaf.get()).state, len(rig.shop.requests("add_note"))) == ("cancelled", 1)


@pytest.mark.slow
async def test_a_write_that_has_passed_the_gate_when_the_pause_comes_is_not_sent(rig):
    paused = asyncio.Event()

    async def look(request):
        await paused.wait()
        return {"total": 80}

    rig.shop.on["get_order"] = look
    risks = {"refund": {"risk": "write", "precheck": {"tool": "get_order", "holds": "result != null"}}}
    top, _, leaf, answer = await three_levels(rig, [REFUND, "Settled."], risks=risks)
    answer()
    await leaf.approve((await leaf.pending("approval")).id)
    await eventually(lambda: rig.shop.requests("get_order"))
    await top.pause()
    paused.set()

    assert ((await leaf.pending("handover")).hold, rig.shop.requests("refund")) == ("parent", [])
    await top.resume()
    await top.completes()
    assert len(rig.shop.requests("refund")) == 1
