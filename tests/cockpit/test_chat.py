import asyncio

import pytest

from harness.cockpit import refusal
from harness.polling import eventually
from harness.rig import LOOK, NOTE, REFUND
from stewardry.testing import Reply, call

STREAMING = {"name": "played", "price": {"input": 1, "output": 2}, "stream": True}
CONFIRM = {"rules": [{"tool": "refund", "then": "confirm"}]}


@pytest.fixture
def chat(rig):
    async def begin(script, **agent):
        rig.model.script = script
        await rig.worker(rig.agent(**{"conversation": True, "requesters": True} | agent))
        rig.front = await rig.cockpit()
        bo = await rig.front.person("bo", "requester")
        task = rig.task(await bo.start())
        return bo, task, bo.follow(f"/tasks/{task.id}/replies")

    return begin


def drafts(frames):
    """What a front end shows after each delta."""
    shown, text = [], ""
    for frame in frames:
        if frame["type"] == "delta":
            shown.append(text := frame["text"] if frame["restart"] else text + frame["text"])
        elif frame["type"] == "reply":
            text = ""
    return shown


def pairs_hold(rig):
    for request in rig.model.requests:
        for place, message in enumerate(request.messages):
            made = [each["id"] for each in message.get("tool_calls", [])]
            if [each.get("tool_call_id") for each in request.messages[place + 1 : place + 1 + len(made)]] != made:
                return False
    return True


async def test_a_reply_comes_token_by_token_and_then_whole(rig, chat):
    said, listening = "Your parcel left the depot this morning and should be with you by noon 📦", asyncio.Event()
    rig.model.pace = 0.1

    async def once_they_listen(_):
        await listening.wait()
        return said

    _, _, stream = await chat([LOOK, once_they_listen], model=STREAMING)
    await stream.got("status")
    listening.set()

    assert (await stream.got("reply"))["text"] == said
    assert len(drafts(stream)) > 1
    assert all(said.startswith(draft) for draft in drafts(stream))


async def test_words_that_turn_out_not_to_be_the_reply_are_taken_back(rig, chat):
    rig.model.pace = 0.1
    looking = rig.shop.hold("get_order")
    _, _, stream = await chat([Reply("Let me have a good look at that order. " * 2, [LOOK]), "Found."], model=STREAMING)

    await eventually(lambda: drafts(stream)[-1:] == [""])
    looking.set()

    assert drafts(stream)[0].startswith("Let")
    assert (await stream.got("reply"))["text"] == "Found."


async def test_nothing_is_streamed_that_a_filter_has_yet_to_read(rig, chat):
    rig.model.pace = 0.1
    filters = {"output": [{"match": "code \\w+", "then": "redact"}]}
    _, _, stream = await chat(
        ["Use code SECRET at the till, today only."], model=STREAMING, policy={"filters": filters}
    )

    await stream.got("reply")

    assert "SECRET" not in str(stream)


async def test_a_message_with_an_id_is_delivered_once_and_the_transcript_can_be_read_again(rig, chat):
    bo, task, stream = await chat(["Which order?", "Thank you."])
    await stream.got("reply")

    await asyncio.gather(*(bo.do(f"/tasks/{task.id}/message", text="Order 7", id="m1") for _ in range(5)))
    await stream.got("reply", 2)
    await task.message("The customer is a nuisance", by="ana")
    await bo.do(f"/tasks/{task.id}/finish")
    await stream.ended()
    await bo.do(f"/tasks/{task.id}/message", text="Order 7", id="m1")
    assert (await task.states()).count("completed") == 1

    again = await bo.follow(f"/tasks/{task.id}/replies").ended()
    assert [(frame["type"], frame.get("text")) for frame in again] == [
        ("reply", "Which order?"),
        ("message", "Order 7"),
        ("reply", "Thank you."),
        ("end", None),
    ]
    assert again == [frame for frame in stream if frame["_id"]]
    assert await bo.follow(f"/tasks/{task.id}/replies", again[1]["_id"]).ended() == again[2:]


async def test_the_customer_confirms_and_only_then_is_it_in_the_staffs_inbox(rig, chat):
    bo, task, stream = await chat(
        ["Which order?", REFUND, "Refunded."], policy=CONFIRM, approval={"self_approval": True}
    )
    ana = await rig.front.person("ana", "operator")
    await task.pending("question")
    assert (await ana.read("/inbox"))["items"] == []
    await bo.do(f"/tasks/{task.id}/message", text="Order 7")
    asked = await stream.got("confirmation")
    assert (await ana.read("/inbox"))["items"] == []
    edit = {"id": asked["id"], "arguments": {"order_id": "7", "amount": 800}}
    refusal(await bo.post(f"/tasks/{task.id}/approve", json=edit), 403)

    twice = await asyncio.gather(*(bo.post(f"/tasks/{task.id}/approve", json={"id": asked["id"]}) for _ in range(2)))

    assert sorted(answer.status_code for answer in twice) == [200, 409]
    assert [entry["item"]["id"] for entry in (await ana.read("/inbox"))["items"]] == [asked["id"]]
    assert ((await bo.read(f"/tasks/{task.id}"))["pending"], rig.shop.requests("refund")) == ([], [])
    await ana.do(f"/tasks/{task.id}/approve", id=asked["id"])
    assert (await stream.got("reply", 2))["text"] == "Refunded."
    assert rig.shop.arguments("refund") == [asked["arguments"]]


async def test_while_an_approval_waits_the_agent_answers_with_reads_alone(rig, chat):
    bo, task, stream = await chat([[REFUND, NOTE], [LOOK, call("add_note", text="Early")], "It was 80.", "Refunded."])
    approval = await task.pending("approval")

    await bo.do(f"/tasks/{task.id}/message", text="How much was it?")

    assert (await stream.got("reply"))["text"] == "It was 80."
    assert [request.tool for request in rig.shop.received] == ["get_order"]
    assert {"refund", "add_note"}.isdisjoint(rig.model.requests[1].tools)
    assert (await task.pending("approval")).id == approval.id
    await task.approve(approval.id)
    assert (await stream.got("reply", 2))["text"] == "Refunded."
    assert [request.tool for request in rig.shop.received] == ["get_order", "refund", "add_note"]
    assert pairs_hold(rig)


async def test_the_agent_withdraws_a_request_that_the_user_no_longer_wants(rig, chat):
    withdraw = Reply("You asked me to.", [call("withdraw", call_id="call_0_0")])
    bo, task, stream = await chat([REFUND, withdraw, "It is cancelled."])
    approval, ana = await task.pending("approval"), await rig.front.person("ana", "operator")

    await bo.do(f"/tasks/{task.id}/message", text="Cancel that refund")

    assert (await stream.got("reply"))["text"] == "It is cancelled."
    await task.reaches("waiting_input")
    assert (await ana.read("/inbox"))["items"] == []
    assert "withdrawn" in refusal(await ana.post(f"/tasks/{task.id}/approve", json={"id": approval.id}), 409)
    assert rig.shop.received == []
    assert pairs_hold(rig)


async def test_an_approval_that_comes_while_the_agent_answers_runs_once_afterwards(rig, chat):
    thinking, approved = asyncio.Event(), asyncio.Event()

    async def slowly(_):
        thinking.set()
        await approved.wait()
        return "It is with our staff."

    bo, task, stream = await chat([REFUND, slowly, "Refunded."])
    approval = await task.pending("approval")
    await bo.do(f"/tasks/{task.id}/message", text="Any news?")
    await thinking.wait()

    await task.approve(approval.id)
    approved.set()

    assert (await stream.got("reply", 2))["text"] == "Refunded."
    assert rig.shop.arguments("refund") == [REFUND.arguments]
    assert pairs_hold(rig)


async def test_after_a_handover_staff_reply_in_the_agents_place(rig, chat):
    bo, task, stream = await chat([call("escalate", reason="They threaten to sue"), "Anything else?"])
    ana = await rig.front.person("ana", "operator")
    await task.pending("handover")
    await bo.do(f"/tasks/{task.id}/message", text="Hello?")

    for _ in range(2):
        await ana.do(f"/tasks/{task.id}/reply", text="I have sent a new one.", id="r1")
    refusal(await bo.post(f"/tasks/{task.id}/resume"), 403)
    await ana.do(f"/tasks/{task.id}/resume")

    await stream.got("reply", 2)
    assert [(frame["from"], frame["text"]) for frame in stream.of("reply")] == [
        ("staff", "I have sent a new one."),
        ("agent", "Anything else?"),
    ]
    assert "sue" not in str(stream)
    assert "I have sent a new one." in str(rig.model.requests[-1].messages)
    assert "has the word" in refusal(await ana.post(f"/tasks/{task.id}/reply", json={"text": "Bye"}), 409)


async def test_a_sub_agents_question_and_confirmation_are_answered_through_the_requesters_own_task(rig, chat):
    scripts = {"Refund": [call("ask_user", question="Which order?"), REFUND, "Paid."]}
    rig.agent(name="clerk", risks={"refund": "write"}, policy=CONFIRM)
    bo, task, stream = await chat(
        lambda request: scripts.get(request.goal, [call("clerk", goal="Refund"), "All done."])[request.turn],
        tools=[{"mcp": {"url": rig.shop.url}}, {"agent": "clerk.yaml"}],
        risks={"refund": "write"},
    )

    def pending(kind):
        return eventually(lambda: [i for frame in stream.of("status") for i in frame["pending"] if i["kind"] == kind])

    assert (await pending("question"))[0]["text"] == "Which order?"
    await bo.do(f"/tasks/{task.id}/message", text="7")
    await bo.do(f"/tasks/{task.id}/approve", id=(await pending("approval"))[0]["id"])

    assert (await stream.got("reply"))["text"] == "All done."
    assert len((await bo.read("/tasks"))["items"]) == 1


async def test_finishing_does_not_show_the_user_what_the_model_wrote_beside_a_call(rig, chat):
    bo, task, stream = await chat([Reply("Their fraud score is 0.93", [call("escalate", reason="Fraud")])])
    await task.pending("handover")
    await bo.do(f"/tasks/{task.id}/finish")

    assert "0.93" not in str([await stream.ended(), await bo.read(f"/tasks/{task.id}")])
    assert "0.93" in (await task.get()).output


async def test_a_message_is_read_before_the_second_of_two_approvals_runs(rig, chat):
    go = asyncio.Event()

    async def slowly(request):
        await go.wait()
        return "Both still wait."

    bo, task, stream = await chat([[REFUND, call("refund", order_id="8", amount=5)], slowly, "I have read that."])
    waiting = (await task.until(lambda now: len(now.pending) == 2)).pending
    await bo.do(f"/tasks/{task.id}/message", text="Any news?")
    await eventually(lambda: len(rig.model.requests) == 2)
    await task.reject(next(item.id for item in waiting if item.position == 0))
    await bo.do(f"/tasks/{task.id}/message", text="Cancel the other one too")
    go.set()

    assert (await stream.got("reply", 2))["text"] == "I have read that."


async def test_a_withdrawn_call_takes_the_rest_of_its_reply_along_so_that_it_can_be_replaced(rig, chat):
    smaller = call("refund", order_id="7", amount=50)
    bo, task, _ = await chat([[REFUND, NOTE], call("withdraw", call_id="call_0_0"), smaller])
    await task.pending("approval")
    await bo.do(f"/tasks/{task.id}/message", text="Make it 50")

    await task.until(lambda now: [item.arguments for item in now.pending] == [smaller.arguments])
    assert rig.shop.received == []


async def test_the_user_gets_what_staff_reply_in_a_sub_task(rig, chat):
    rig.agent(name="clerk")
    turns = {"Refund": call("escalate", reason="Help")}
    _, _, stream = await chat(
        lambda r: turns.get(r.goal, call("clerk", goal="Refund")),
        tools=[{"mcp": {"url": rig.shop.url}}, {"agent": "clerk.yaml"}],
    )
    [entry] = await eventually(rig.client.inbox)
    await rig.client.reply(entry.task, "I am looking into it.", by="ana")

    assert (await stream.got("reply"))["text"] == "I am looking into it."


async def test_staff_get_the_questions_of_an_agent_that_is_closed_to_requesters(rig):
    rig.model.script = ["Which order?"]
    await rig.worker(rig.agent(conversation=True))
    await (await rig.start(user={"id": "bo"})).pending("question")

    assert [entry.item.kind for entry in (await rig.client.browse.inbox()).items] == ["question"]


async def test_a_requester_cannot_take_the_id_of_a_scheduled_run(rig):
    bo = await (await rig.cockpit()).person("bo", "requester")
    taking = {"agent": "refunds", "goal": "Hello", "id": "cron-refunds-books-2030-01-01T00:00:00Z"}
    assert "schedules" in refusal(await bo.post("/tasks", json=taking), 403)


async def test_reasoning_at_the_start_of_a_reply_never_reaches_the_user(rig, chat):
    rig.model.pace = 0.1
    thought = "<think>Our margin is wide enough for this.</think>\n\n"
    script = [Reply(f"{thought}I can refund it.", [call("refund", order_id="7", amount=5)]), f"{thought}It is paid."]
    bo, task, stream = await chat(script, model=STREAMING, risks={"refund": "write"}, policy=CONFIRM)
    approval = await task.pending("approval")

    await bo.do(f"/tasks/{task.id}/approve", id=approval.id)

    assert (await stream.got("reply"))["text"] == "It is paid."
    assert approval.reason == "I can refund it."
    assert not any(word in str(stream) for word in ("<th", "margin"))
    assert all("margin" in planned.text for planned in await task.events("planned"))


async def test_neither_untagged_reasoning_nor_a_leaked_call_is_streamed_to_the_user(rig, chat):
    rig.model.pace = 0.06
    thought = "Our margin is wide.\n</think>\n\n"
    leaked = '<tool_call> {"name": "refund", "arguments": {"amount": 5}} </tool_call>'
    script = [f"{thought}One moment. {leaked}", f"{thought}I cannot pay it."]

    _, _, stream = await chat(script, model=STREAMING | {"name": "deepseek-r1"})

    assert (await stream.got("reply"))["text"] == "I cannot pay it."
    assert not any(word in str(stream) for word in ("margin", "think", "tool_call", "arguments"))
