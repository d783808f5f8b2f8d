import asyncio
import json

import pytest
from temporalio.client import WorkflowFailureError

from harness.polling import eventually
from harness.rig import LOOK, NOTE, REFUND
from stewardry import Refused, TaskNotCompleted
from stewardry.testing import Reply, call


async def test_a_task_plans_acts_and_completes_with_its_usage(rig):
    task = await rig.run([LOOK, "It cost 80."])

    result = await task.completes()

    planned = await task.events("planned")
    tokens = [sum(event.input_tokens for event in planned), sum(event.output_tokens for event in planned)]
    assert result == {
        "state": "completed",
        "output": "It cost 80.",
        "usage": {
            "steps": 2,
            "input_tokens": tokens[0],
            "output_tokens": tokens[1],
            "cost": pytest.approx((tokens[0] + 2 * tokens[1]) / 1e6),
        },
    }
    assert rig.model.requests[1].results[0]["data"] == {"id": "7", "total": 80}
    assert await task.states() == ["created", "running", "completed"]


async def test_an_ordinary_step_is_two_activities_and_history_holds_no_results(rig):
    rig.shop.on["get_order"] = lambda request: "a long result " * 1000
    task = await rig.run([LOOK, NOTE, "Done."])
    await task.completes()

    scheduled = [activity.activity_type.name for activity in await task.history("activity_task_scheduled")]

    assert scheduled == ["plan", "act", "plan", "act", "plan"]
    history = await task.handle.fetch_history()
    assert not any(b"a long result" in event.SerializeToString() for event in history.events)


async def test_the_trajectory_explains_each_decision(rig):
    task = await rig.run([Reply("I need the order.", [LOOK]), REFUND, "Refunded."])
    await task.approve((await task.pending("approval")).id, note="fine")
    await task.completes()

    events = await task.events()

    assert " ".join(event.type for event in events) == (
        "state state planned call result planned call asked state decided state "
        "write_claimed write_settled result planned state"
    )
    assert [event.seq for event in events] == list(range(1, 17))
    assert [event.at for event in events] == sorted(event.at for event in events)
    assert {event.version for event in events} == {(await task.get()).version}
    assert (events[2].thought, events[2].attempt) == ("I need the order.", 1)
    assert (events[6].verdict.action, events[6].verdict.rule) == ("ask", "refund has the risk high")
    assert (events[9].decision.by, events[9].decision.note, events[11].approvers) == ("ana", "fine", ["ana"])


async def test_the_stored_prompt_is_exactly_what_was_sent(rig):
    task = await rig.run([LOOK, call("ask_user", question="哪个订单？"), [LOOK, NOTE], "好了。"])
    await task.pending("question")
    await task.message("七号")
    await task.completes()

    stored = [json.dumps(await task.prompt(step)) for step in (1, 2, 3, 4)]

    assert stored == [json.dumps(request.body) for request in rig.model.requests]
    assert (await rig.sql("select count(*) from stewardry.prompt_heads"))[0][0] == 1


async def test_reads_of_one_reply_run_together(rig):
    release = rig.shop.hold("get_order", calls=3)
    task = await rig.run([[call("get_order", order_id=name) for name in "abc"], "Done."])

    await rig.shop.got("get_order", 3)

    assert await task.events("result", "tool_failed") == []
    release.set()
    await task.completes()


async def test_calls_run_in_order_if_one_is_a_write(rig):
    task = await rig.run([[LOOK, NOTE, call("get_order", order_id="8")], "Done."])
    await task.completes()

    happened = [(event.type, event.position) for event in await task.events("result", "write_claimed")]

    assert happened == [("result", 0), ("write_claimed", 1), ("result", 1), ("result", 2)]


async def test_ask_user_waits_for_a_message(rig):
    task = await rig.run([call("ask_user", question="Which order?"), "Thanks."])

    assert (await task.pending("question")).text == "Which order?"
    assert (await task.handle.query("status"))["state"] == "waiting_input"
    await task.message("Order 7", by="u1")

    await task.completes()
    assert [message["role"] for message in rig.model.requests[1].messages[2:]] == ["assistant", "tool", "user"]
    assert rig.model.requests[1].messages[-1]["content"] == "Order 7"


async def test_a_write_planned_after_a_question_does_not_run_before_its_answer(rig):
    task = await rig.run([[call("ask_user", question="May I?"), NOTE], "Very well."])
    await task.pending("question")
    await task.message("No")
    await task.completes()

    assert rig.shop.received == []
    assert rig.model.requests[1].results[1]["code"] == "skipped"


async def test_escalate_hands_over_and_the_model_reads_the_note(rig):
    task = await rig.run([call("escalate", reason="Two orders match."), "Done."])

    assert "Two orders match." in (await task.pending("handover")).reason
    await task.resume(by="ana", note="Take the newer one.")

    await task.completes()
    assert "Take the newer one." in rig.model.requests[1].messages[-1]["content"]


async def test_a_conversation_waits_after_each_reply_and_completes_when_idle(rig):
    async def second(request):
        await asked_twice.wait()
        return "Goodbye."

    asked_twice = asyncio.Event()
    rig.model.script = ["Hello.", second]
    await rig.worker(rig.agent(conversation=True, idle_timeout="3s"))
    task = await rig.start()
    async for event in task.follow():
        if event.type == "asked" and not asked_twice.is_set():
            await task.message("That is all.")
            asked_twice.set()

    assert (await task.completes())["output"] == "Goodbye."
    assert await task.states() == ["created", "running", "waiting_input", "running", "waiting_input", "completed"]


@pytest.mark.parametrize("conversation", [False, True])
async def test_a_message_that_comes_while_the_model_thinks_is_not_lost(rig, conversation):
    sent = asyncio.Event()

    async def slowly(request):
        await sent.wait()
        return "Order 7 is fine."

    task = await rig.run([slowly, "Order 8 is fine."], conversation=conversation)
    await eventually(lambda: rig.model.requests)
    await task.message("Sorry, I meant order 8.")
    sent.set()

    await task.until(lambda task: task.reply == "Order 8 is fine.")
    assert rig.model.requests[1].messages[-1] == {"role": "user", "content": "Sorry, I meant order 8."}


async def test_a_message_with_an_id_is_delivered_once(rig):
    task = await rig.run(["Hello.", "Noted.", "Bye."], conversation=True)
    await task.pending("question")
    await task.message("One", id="m1")
    await task.until(lambda task: task.step == 2 and task.pending)
    await task.message("One", id="m1")
    await task.message("Two")
    await task.until(lambda task: task.step == 3)

    said = [message["content"] for message in rig.model.requests[-1].messages if message["role"] == "user"]
    assert said[1:] == ["One", "Two"]


async def test_pause_stops_after_the_step_under_way(rig):
    release = rig.shop.hold("get_order")
    task = await rig.run([LOOK, "Done."])
    await rig.shop.got("get_order")

    await task.pause(by="ana", note="checking")
    release.set()

    paused = await task.reaches("paused")
    assert (paused.reason, len(rig.model.requests), len(await task.events("result"))) == (
        "Paused by ana: checking",
        1,
        1,
    )
    with pytest.raises(Refused, match="already paused"):
        await task.pause()
    await task.resume()
    await task.completes()


async def test_a_call_approved_during_a_pause_waits_for_the_resume(rig):
    task = await rig.run([REFUND, "Done."])
    approval = await task.pending("approval")
    await task.pause()
    await task.approve(approval.id)

    assert (await task.get()).state == "paused"
    await task.resume()
    await task.completes()
    order = [
        getattr(event, "decision", None) and event.decision.outcome
        for event in await task.events("decided", "write_claimed")
    ]
    assert order == ["approved", "resumed", None]


async def test_finish_completes_a_waiting_task_and_its_call_never_runs(rig):
    task = await rig.run([REFUND])
    approval = await task.pending("approval")

    await task.finish(by="ana", output={"handled": "by phone"})

    assert (await task.completes())["output"] == {"handled": "by phone"}
    with pytest.raises(Refused, match="has ended"):
        await task.approve(approval.id)
    assert (rig.shop.received, await rig.client.inbox()) == ([], [])


async def test_finish_is_refused_while_a_write_is_in_flight(rig):
    release = rig.shop.hold("add_note")
    task = await rig.run([NOTE, "Done."])
    await rig.shop.got("add_note")

    with pytest.raises(Refused, match="in flight"):
        await task.finish()

    release.set()
    assert (await task.completes())["output"] == "Done."


async def test_cancel_ends_a_waiting_task(rig):
    task = await rig.run([REFUND])
    await task.pending("approval")

    await task.cancel()

    with pytest.raises(TaskNotCompleted, match="cancelled"):
        await task.result()
    assert (await task.handle.describe()).status.name == "CANCELED"
    assert (await task.handle.query("status"))["state"] == "cancelled"
    assert await rig.client.inbox() == []


async def test_cancel_does_not_wait_for_the_model(rig):
    task = await rig.run(lambda request: asyncio.Event().wait())
    await eventually(lambda: rig.model.requests)

    await task.cancel()

    assert (await task.reaches("cancelled")).step == 0


async def test_cancel_before_any_worker_has_run_is_stored(rig):
    task = await rig.start()
    await task.cancel()

    await rig.worker(rig.agent())

    await task.reaches("cancelled")
    assert rig.model.requests == []


async def test_cancel_waits_for_the_write_under_way_and_starts_no_other(rig):
    release = rig.shop.hold("add_note")
    task = await rig.run([[NOTE, call("add_note", text="second")]])
    await rig.shop.got("add_note")

    await task.cancel()
    await eventually(lambda: task.events("requested"))
    assert (await task.get()).state == "running"
    release.set()

    await task.reaches("cancelled")
    assert [event.outcome for event in await task.events("write_settled")] == ["landed"]
    assert len(rig.shop.received) == 1


async def test_an_unknown_agent_fails_the_task_with_the_nearest_name(rig):
    await rig.worker(rig.agent())
    task = await rig.start(agent="refnds")

    with pytest.raises(TaskNotCompleted, match=r"named refnds; did you mean refunds\?"):
        await task.result()
    assert await task.states() == ["created", "running", "failed"]


@pytest.mark.parametrize(
    ("inputs", "complaint"),
    [
        ([], "should be a mapping"),
        (["refund order 7"], "should be a mapping"),
        ([{"agent": "refunds"}, "second"], "should be a mapping"),
        ([{"agent": "refunds"}], "goal is required"),
        ([{"agent": "refunds", "goal": " "}], "goal is empty"),
        ([{"agent": "refunds", "gaol": "x"}], "did you mean goal"),
        ([{"agent": "refunds", "goal": "x" * 100_001}], "the limit is 100,000"),
        ([{"carried": {"status": {"state": "running"}}}], "carried is not a known key"),
    ],
)
async def test_bad_input_fails_the_task_with_the_reason(rig, inputs, complaint):
    await rig.worker(rig.agent())
    task = await rig.start_in_temporal(*inputs)

    with pytest.raises(WorkflowFailureError) as failure:
        await task.handle.result()

    assert complaint in failure.value.cause.message
    assert complaint in (await task.reaches("failed")).reason
