"""An answer that says what its sender was shown, when something has happened since."""

import re
import shlex

import pytest

from harness.cockpit import refusal
from harness.polling import eventually
from harness.rig import NOTE, REFUND
from stewardry import InvalidInput, Refused
from stewardry.items import Decision
from stewardry.testing import call
from stewardry_policies import voting

ESCALATE = call("escalate", reason="Help")
ASK = call("ask_user", question="Which order?")
MORE = {"order_id": "7", "amount": 900}


async def test_an_approval_that_missed_a_message_is_refused_until_it_has_seen_it(rig):
    task = await rig.run([REFUND, "Done.", "Done."])
    approval, ana = await task.pending("approval"), await (await rig.cockpit()).person("ana", "operator")
    await task.message("Do not pay.", by="bo")

    for edit in ({}, {"arguments": MORE}):
        stale = await ana.post(f"/tasks/{task.id}/approve", json={"id": approval.id, "seen": 0, **edit})
        assert "bo: Do not pay." in refusal(stale, 409)
    assert rig.shop.received == []

    await task.approve(approval.id, seen=(await task.pending("approval")).message_count)
    await task.completes()
    assert rig.shop.arguments("refund") == [REFUND.arguments]


async def test_an_answer_that_waited_for_a_worker_is_refused_if_a_message_came_meanwhile(rig):
    task = await rig.run([REFUND, "Done."])
    approval = await task.pending("approval")
    await rig.stop_worker()
    await task.handle.signal("approve", {"id": approval.id, "by": "ana", "seen": 0})
    await task.handle.signal("message", {"text": "Do not pay."})

    await rig.worker(rig.agent())

    await eventually(lambda: task.events("refused"))
    assert rig.shop.received == []


async def test_an_approval_shows_a_message_that_came_while_the_model_was_planning_the_call(rig):
    async def plan(request):
        await rig.client.message((await rig.client.list())[0].id, "Do not pay.")
        return REFUND

    task = await rig.run(plan)

    approval = await task.pending("approval")

    assert [remark.text for remark in approval.messages] == ["Do not pay."]
    with pytest.raises(Refused, match="Do not pay"):
        await task.approve(approval.id, seen=0)
    assert (await task.handle.query("status"))["pending"][0]["message_count"] == 1


async def test_a_message_to_a_task_counts_on_the_approval_of_its_sub_task(rig):
    rig.model.script = lambda request: REFUND if request.goal == "Pay" else call("clerk", goal="Pay")
    rig.agent(name="clerk")
    await rig.worker(rig.agent(tools=[{"mcp": {"url": rig.shop.url}}, {"agent": {"file": "clerk.yaml"}}]))
    parent = await rig.start()
    (entry,) = await eventually(rig.client.inbox)

    await parent.message("Do not pay.")

    with pytest.raises(Refused, match="Do not pay"):
        await rig.task(entry.task).approve(entry.item.id, seen=0)


async def test_an_answer_to_a_question_that_a_colleague_has_answered_is_refused(rig):
    task = await rig.run([ASK, call("ask_user", question="Pay all of it?"), "Done."])
    first = await task.pending("question")
    await task.message("Order 7.", by="bo", item=first.id, id="once")
    await task.until(lambda task: task.step == 2 and task.pending)

    assert await task.message("Order 7.", by="bo", item=first.id, id="once") == "taken"
    for answer in (task.message("Yes.", item=first.id), task.finish(item=first.id)):
        with pytest.raises(Refused, match=r"already answered: bo: Order 7\."):
            await answer

    assert [event.text for event in await task.events("message")] == ["Order 7."]
    assert await task.decision(first.id) == Decision(outcome="answered", by="bo", note="Order 7.")


async def test_an_answer_to_a_handover_that_a_colleague_has_resumed_is_refused(rig):
    task = await rig.run([ESCALATE, ESCALATE])
    first = await task.pending("handover")
    await task.resume(by="bo", id=first.id)
    await task.until(lambda task: task.step == 2 and task.pending)

    for answer in (task.finish(item=first.id), task.reply("No.", by="ana", item=first.id), task.resume(id=first.id)):
        with pytest.raises(Refused, match="already answered: resumed by bo"):
            await answer

    assert (await task.get()).state == "paused"


@pytest.mark.slow
async def test_the_command_that_the_terminal_offers_says_what_it_showed(rig):
    task = await rig.run([REFUND])
    await task.pending("approval")
    offered = re.search("stewardry (approve .*)", (await rig.stewardry("show", task.id)).out)[1]
    await task.message("Do not pay.")

    ran = await rig.stewardry(*shlex.split(offered))

    assert (ran.status, "Do not pay." in ran.err, rig.shop.received) == (1, True, [])


async def test_an_edited_approval_says_who_changed_what_and_whose_votes_fell(rig):
    task = await rig.run([REFUND], approval={"quorum": 2})
    first = await task.pending("approval")
    await task.approve(first.id, by="bo")

    await task.approve(first.id, by="cy", arguments=MORE, note="With shipping.")

    edit = (await task.pending("approval")).edit
    assert (edit.of, edit.by, edit.note, edit.before) == (first.id, "cy", "With shipping.", REFUND.arguments)
    assert [vote.by for vote in edit.voided] == ["bo"]


def test_an_edited_call_that_is_asked_for_afresh_is_still_known_as_edited():
    decisions = {"first": Decision(outcome="approved", by="cy", arguments=MORE)}

    standing = voting.standing("first", REFUND.arguments, decisions, asked=[voting.next_id("first", MORE)])

    assert (standing.open, standing.edit.by, standing.edit.before) == (True, "cy", REFUND.arguments)


async def test_a_mark_replaces_a_colleagues_only_if_it_names_that(rig):
    task = await rig.run([NOTE, "Done."], mode="shadow")
    await task.completes()
    ana, path = await (await rig.cockpit()).person("ana", "operator"), f"/tasks/{task.id}/steps/1/calls/0/mark"
    await task.mark(1, right=False, by="bo", note="Too early.")

    stale = await ana.post(path, json={"right": True})

    assert "bo has marked this call wrong (Too early.)" in refusal(stale, 409)
    assert (await ana.read(path))["right"] is False
    await ana.do(path, right=True, replaces=stale.json()["mark"]["seq"])
    assert (await ana.read(path))["right"] is True
    with pytest.raises(InvalidInput, match="replaces"):
        await task.mark(1, right=False, by="bo", replaces="latest")
