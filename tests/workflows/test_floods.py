import asyncio
import re

import pytest
from temporalio.client import WorkflowUpdateFailedError
from temporalio.service import RPCError

from harness.cockpit import refusal
from harness.polling import eventually
from harness.rig import LOOK, NOTE, REFUND, TaskUnderTest
from stewardry import MessageConflict, TooManyMessages
from stewardry.store import inputs
from stewardry.temporal import commands
from stewardry.testing import call
from stewardry_workflows import renewal

ASK = call("clerk", goal="Settle it")


def log(number):
    return f"log {number} " + "line " * 19_800 + f"end of {number}"


async def run_id(task):
    return (await task.handle.describe()).run_id


async def with_a_waiting_subtask(rig, **how):
    scripts = {"Order": [ASK, "All done."], "Settle": [REFUND, "Refunded."]}
    rig.model.script = lambda request: scripts[request.goal.split()[0]][request.turn]
    rig.agent(name="clerk")
    await rig.worker(rig.agent(tools=[{"mcp": {"url": rig.shop.url}}, {"agent": {"file": "clerk.yaml"} | how}]))
    parent = await rig.start()
    child = TaskUnderTest(rig, (await parent.pending("subtask")).task)
    return parent, child, await child.pending("approval")


async def renew(parent, child):
    """Have the parent continue as new, and wait until its sub-task has outlived that."""
    before = await run_id(parent), await run_id(child)
    while await run_id(parent) == before[0]:
        await parent.handle.signal("nonsense", "x" * 1_500_000)
        await asyncio.sleep(0.1)

    async def outlived():
        return await run_id(child) != before[1]

    await eventually(outlived)


async def test_long_messages_are_cut_as_a_group_and_each_can_be_read_on(rig):
    def read_on(request):
        ids = re.findall(r"call_id (\S+) and offset", str(request.messages))
        return [call("read_result", call_id=call_id, search="end of") for call_id in ids]

    task = await rig.run([REFUND, read_on, "Done."])
    approval = await task.pending("approval")
    for text in (log(0), log(1), "Pay in euros.", log(2), log(3)):
        await task.message(text)

    await task.approve(approval.id)

    await task.completes()
    assert rig.model.requests[1].messages[-3]["content"] == "Pay in euros."
    assert [result["data"][0]["text"][-8:] for result in rig.model.requests[-1].results[1:]] == [
        f"end of {number}" for number in range(4)
    ]


async def test_more_messages_than_fit_beside_long_instructions_leave_the_newest_and_a_way_to_the_rest(rig):
    def read_on(request):
        call_id = re.search(r"do not fit.*?call_id (\S+)\.", str(request.messages))[1]
        return call("read_result", call_id=call_id, search="Point 0:")

    task = await rig.run([REFUND, read_on, "Done."], context={"tokens": 4000}, instructions="Be kind. " * 750)
    approval = await task.pending("approval")
    for number in range(60):
        await task.handle.signal("message", {"text": f"Point {number}: " + "word " * 20})

    await task.approve(approval.id)

    await task.completes()
    assert "Point 59:" in rig.model.requests[1].messages[-1]["content"]
    assert "Point 0: word" in str(rig.model.requests[-1].messages[-2:])


async def test_past_the_limit_a_message_is_refused_on_every_path_and_a_repeat_is_not(rig, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_UNREAD", 2)
    rig.model.script = [REFUND, "Done."]
    trigger = {"webhook": {"secret_env": "HOOK_SECRET"}, "key": "event.order"}
    await rig.worker(rig.agent(triggers={"carrier": trigger}, requesters=True))
    cockpit, task = await rig.cockpit(), await rig.start(user={"id": "u1"}, matter="7")
    user, approval = await cockpit.person("u1", "requester"), await task.pending("approval")
    for name in "ab":
        await task.message(name, id=name)

    with pytest.raises(TooManyMessages, match="the limit is 2 messages"):
        await task.message("c")
    with pytest.raises(WorkflowUpdateFailedError) as failed:
        await task.handle.execute_update("message", {"text": "c"})
    assert "the limit is 2" in failed.value.cause.message
    assert "the limit is 2" in refusal(await user.post(f"/tasks/{task.id}/message", json={"text": "c"}), 429)
    assert "the limit is 2" in refusal(await cockpit.hook({"order": "7"}), 429)
    assert await task.message("a", id="a") == "taken"

    await task.approve(approval.id, seen=2)
    await task.completes()
    assert [message["content"] for message in rig.model.requests[1].messages if message["role"] == "user"][1:] == [
        *"ab"
    ]


async def test_an_id_that_comes_again_with_other_text_is_a_conflict_on_every_path(rig):
    rig.model.script = ["Hello.", "Noted.", "Bye."]
    await rig.worker(rig.agent(conversation=True, requesters=True))
    task, user = await rig.start(user={"id": "u1"}), await (await rig.cockpit()).person("u1", "requester")
    await task.pending("question")
    await task.message("Pay", id="m1")
    question = (await task.until(lambda task: task.step == 2 and task.pending)).pending[0]
    other = {"id": "m1", "text": "Do not pay", "item": question.id}

    with pytest.raises(MessageConflict, match="other text"):
        await task.message("Do not pay", id="m1")
    assert "other text" in refusal(await user.post(f"/tasks/{task.id}/message", json=other), 409)
    for _ in range(2):
        with pytest.raises(WorkflowUpdateFailedError) as failed:
            await task.handle.execute_update("message", other)
        assert failed.value.cause.type == "MessageConflict"
        assert (await task.pending("question")).id == question.id

    assert await user.do(f"/tasks/{task.id}/message", id="m1", text="Pay") == {"delivery": "taken"}
    assert len(rig.model.requests) == 2


async def test_with_no_worker_messages_are_refused_before_they_fill_the_history(rig, monkeypatch):
    monkeypatch.setattr(commands, "MAX_QUEUED_BYTES", 250_000)
    rig.client.patience = 0.05
    task = await rig.start()

    sent = await asyncio.gather(*(task.message(log(number)) for number in range(6)), return_exceptions=True)

    assert (sent.count("queued"), sum(isinstance(each, TooManyMessages) for each in sent)) == (3, 3)
    await task.handle.terminate()


async def test_a_payload_of_very_many_values_is_refused_unread(rig):
    task = await rig.run([REFUND])
    approval = await task.pending("approval")

    await task.handle.signal("approve", {"id": approval.id, "by": "eve", "roles": [0] * 900_000})

    assert "too large" in (await eventually(lambda: task.events("refused")))[0].reason


@pytest.mark.slow
async def test_a_sub_task_and_its_approval_outlive_the_run_of_a_flooded_parent(rig):
    parent, child, approval = await with_a_waiting_subtask(rig)

    await renew(parent, child)
    await child.approve(approval.id)

    await parent.completes()
    assert (rig.model.requests[-1].results[0]["data"], len(rig.shop.requests("refund"))) == ("Refunded.", 1)


@pytest.mark.slow
@pytest.mark.parametrize("cancelled", ["parent", "child", "by its timeout", "by termination"])
async def test_a_sub_task_that_has_outlived_a_run_can_still_be_cancelled(rig, cancelled):
    parent, child, _ = await with_a_waiting_subtask(rig, timeout="6s" if cancelled == "by its timeout" else "1h")
    await renew(parent, child)

    if cancelled == "by termination":
        await parent.handle.terminate()
        await rig.client.watchdog.look(everywhere=True)
    elif cancelled != "by its timeout":
        await {"parent": parent, "child": child}[cancelled].cancel()

    await child.reaches("cancelled")
    await parent.reaches("cancelled" if cancelled in ("parent", "by termination") else "completed")


@pytest.mark.slow
@pytest.mark.parametrize("tool", [LOOK, NOTE], ids=["read", "write"])
async def test_a_flooded_run_is_left_even_while_a_call_is_under_way(rig, monkeypatch, tool):
    monkeypatch.setattr(renewal, "MOST_BYTES", 1_000_000)
    release = rig.shop.hold(tool.name)
    task = await rig.run([tool, "Done."])
    await rig.shop.got(tool.name)
    first = await run_id(task)

    await task.handle.signal("nonsense", "x" * 1_500_000)

    async def renewed():
        return await run_id(task) != first

    await eventually(renewed)
    release.set()
    await task.completes()
    assert len(rig.shop.requests("add_note")) == (tool is NOTE)


@pytest.mark.slow
@pytest.mark.release
async def test_more_signals_than_a_history_holds_leave_a_task_and_its_sub_task_whole(rig):
    parent, child, approval = await with_a_waiting_subtask(rig)

    for _ in range(28):
        await parent.handle.signal("message", "x" * 1_900_000)
        await parent.handle.query("status")
    await child.approve(approval.id)

    await parent.completes()
    assert len(await parent.events("refused")) >= 28
    assert len(rig.shop.requests("refund")) == 1


@pytest.mark.slow
async def test_a_flood_that_outruns_the_journal_loses_its_longest_messages_and_says_so(rig, monkeypatch):
    monkeypatch.setattr(renewal, "MOST_BYTES", 1_000_000)
    task = await rig.run([REFUND, "Done."])
    approval = await task.pending("approval")
    await rig.stop_worker()
    for text in (*map(log, range(15)), "Pay in euros."):
        await task.handle.signal("message", {"text": text})

    await rig.worker(rig.agent())
    assert "5 signals were dropped" in (await eventually(lambda: task.events("refused")))[0].reason
    await task.approve(approval.id)

    await task.completes()
    assert rig.model.requests[1].messages[-1]["content"] == "Pay in euros."


@pytest.mark.slow
async def test_a_task_that_temporal_terminates_for_its_size_is_reset_and_keeps_its_approval(rig):
    task = await rig.run([REFUND, "Done."])
    approval = await task.pending("approval")
    await rig.stop_worker()

    async def flood():
        while True:
            await task.handle.signal("message", "x" * 1_900_000)

    with pytest.raises(RPCError, match="exceeds limit"):
        await flood()
    await rig.client.watchdog.look(everywhere=True)
    await rig.worker(rig.agent())
    await task.approve(approval.id)

    await task.completes()
    assert ("It was reset" in (await task.events("refused"))[0].reason, len(rig.shop.requests("refund"))) == (True, 1)
