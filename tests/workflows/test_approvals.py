import asyncio
from datetime import timedelta

import pytest
from temporalio.client import WorkflowUpdateFailedError

from harness.polling import eventually
from harness.rig import LOOK, NOTE, REFUND
from harness.tool_server import schema
from stewardry import Refused
from stewardry.testing import Reply, call

PAY = """
    @tool(risk="high")
    def pay(amount: int, currency: str = "EUR", fee: Decimal = Decimal("0.10")):
        return [repr(amount), currency, repr(fee)]
"""


async def test_the_request_has_the_arguments_the_reason_and_the_impact(rig):
    terms = {"risk": "high", "impact": "Pays ${amount} for order {order_id}."}
    task = await rig.run(
        [call("refund", order_id="7", amount=80, reason_for_approver="It broke."), "Done."], risks={"refund": terms}
    )

    approval = await task.pending("approval")

    (shown,) = (await task.handle.query("status"))["pending"]
    assert {key: shown[key] for key in ("id", "kind", "tool", "arguments", "reason", "impact")} == {
        "id": approval.id,
        "kind": "approval",
        "tool": "refund",
        "arguments": {"order_id": "7", "amount": 80},
        "reason": "It broke.",
        "impact": "Pays $80 for order 7.",
    }
    offered = rig.model.requests[0].tools
    assert "reason_for_approver" in offered["refund"]["parameters"]["properties"]
    assert "reason_for_approver" not in offered["add_note"]["parameters"]["properties"]
    assert rig.shop.received == []
    await task.approve(approval.id)
    await task.completes()
    assert rig.shop.arguments("refund") == [{"order_id": "7", "amount": 80}]


async def test_without_a_reason_argument_the_models_text_is_the_reason(rig):
    task = await rig.run([Reply("The teapot broke.", [REFUND])])

    assert (await task.pending("approval")).reason == "The teapot broke."


async def test_a_tools_own_reason_argument_is_not_stripped(rig):
    rig.shop.schemas["refund"] = schema("reason", reason="string")
    task = await rig.run([call("refund", reason="damaged", reason_for_approver="See the photo.")])

    approval = await task.pending("approval")

    assert (approval.arguments, approval.reason) == ({"reason": "damaged"}, "See the photo.")


async def test_the_impact_can_come_from_a_read_tool(rig):
    task = await rig.run([REFUND], risks={"refund": {"risk": "high", "impact": {"tool": "get_order"}}})

    assert (await task.pending("approval")).impact == '{"id": "7", "total": 80}'


async def test_an_impact_that_cannot_be_read_says_so(rig):
    rig.shop.hold("get_order")
    risks = {"refund": {"risk": "high", "impact": {"tool": "get_order"}}, "get_order": {"timeout": "100ms"}}
    task = await rig.run([REFUND], risks=risks)

    assert (await task.pending("approval")).impact == "Not known: get_order failed: no answer within 100ms"


async def test_the_approver_sees_converted_and_default_arguments_and_exactly_those_run(rig):
    task = await rig.run([call("pay", amount="100"), "Done."], python=PAY)

    approval = await task.pending("approval")
    assert approval.arguments == {"amount": 100, "currency": "EUR", "fee": "0.10"}
    await task.approve(approval.id)

    await task.completes()
    assert rig.model.requests[1].results[0]["data"] == ["100", "EUR", "Decimal('0.10')"]


async def test_an_mcp_tools_defaults_are_shown_and_not_sent(rig):
    rig.shop.schemas["refund"] = schema(amount="number", currency={"type": "string", "default": "EUR"})
    task = await rig.run([call("refund", amount=5), "Done."])

    approval = await task.pending("approval")
    await task.approve(approval.id)
    await task.completes()

    assert [approval.arguments] == rig.shop.arguments("refund") == [{"amount": 5}]
    assert approval.defaults == {"currency": "EUR"}


async def test_an_edit_runs_in_place_of_the_call_and_the_model_is_told(rig):
    task = await rig.run([REFUND, "Done."])

    await task.approve((await task.pending("approval")).id, arguments={"order_id": "7", "amount": 30})

    await task.completes()
    assert rig.shop.arguments("refund") == [{"order_id": "7", "amount": 30}]
    assert '"amount": 30' in rig.model.requests[1].results[0]["message"]


async def test_an_invalid_edit_leaves_the_original_pending(rig):
    task = await rig.run([REFUND, "Done."])
    approval = await task.pending("approval")

    with pytest.raises(Refused, match=r"still pending.*amount"):
        await task.approve(approval.id, arguments={"order_id": "7", "amount": "plenty"})

    assert (await task.get()).pending == [approval]
    await task.approve(approval.id)
    await task.completes()
    assert rig.shop.arguments("refund") == [REFUND.arguments]


async def test_after_a_rejection_the_model_hears_the_note_and_later_writes_do_not_run(rig):
    task = await rig.run([[REFUND, NOTE, LOOK], "No refund."])

    await task.reject((await task.pending("approval")).id, note="Ask for a photo first.")

    await task.completes()
    rejected, note, look = rig.model.requests[1].results
    assert "Ask for a photo first." in rejected["message"]
    assert (rejected["code"], note["code"], look["status"]) == ("rejected", "skipped", "ok")
    assert [request.tool for request in rig.shop.received] == ["get_order"]


async def test_on_reject_pause_hands_the_task_over(rig):
    task = await rig.run([REFUND, "No refund."], approval={"on_reject": "pause"})

    await task.reject((await task.pending("approval")).id)

    assert "rejected by ana" in (await task.pending("handover")).reason
    assert len(rig.model.requests) == 1
    await task.resume()
    await task.completes()
    assert rig.shop.received == []


async def test_an_expired_request_runs_nothing_and_a_late_answer_is_refused(rig):
    task = await rig.run([REFUND, call("ask_user", question="Still there?")], approval={"expires": "300ms"})
    await task.pending("question")
    approval = (await task.events("asked"))[0].item

    with pytest.raises(Refused, match="already answered: expired"):
        await task.approve(approval.id)

    assert rig.model.requests[1].results[0]["code"] == "expired"
    assert rig.shop.received == []


async def test_a_tool_can_set_its_own_expiry_and_pause_on_it(rig):
    terms = {"risk": "high", "approval": {"expires": "300ms", "on_expiry": "pause"}}
    task = await rig.run([REFUND], risks={"refund": terms})

    assert "expired" in (await task.pending("handover")).reason
    assert (await task.history("timer_started"))[0].start_to_fire_timeout.ToTimedelta() == timedelta(seconds=0.3)


async def test_an_answer_sent_after_the_deadline_while_no_worker_ran_is_late(rig):
    task = await rig.run([REFUND, "Too late."], approval={"expires": "4s"})
    approval = await task.pending("approval")
    await rig.stop_worker()
    await eventually(lambda: task.history("timer_fired"))
    await task.handle.signal("approve", {"id": approval.id, "by": "ana"})

    await rig.worker(rig.agent())

    await task.completes()
    assert rig.shop.received == []
    assert [event.decision.outcome for event in await task.events("decided")] == ["expired"]


async def test_two_calls_answered_in_the_other_order_and_twice_each_run_once_in_order(rig):
    task = await rig.run([[REFUND, call("refund", order_id="8", amount=5)], "Done."])
    first, second = (await task.until(lambda task: len(task.pending) == 2)).pending

    await task.approve(second.id)
    with pytest.raises(Refused, match="approved by ana"):
        await task.reject(second.id, by="bo")
    assert rig.shop.received == []
    await asyncio.gather(
        *(task.handle.signal("approve", {"id": first.id, "by": "bo"}) for _ in range(3)), return_exceptions=True
    )

    await task.completes()
    assert [arguments["order_id"] for arguments in rig.shop.arguments("refund")] == ["7", "8"]
    assert [request.meta["stewardry/approvers"] for request in rig.shop.received] == [["bo"], ["ana"]]


async def test_an_id_answers_only_its_own_task_and_step(rig):
    task = await rig.run([REFUND, REFUND, "Done."])
    other = await rig.start()
    first = await task.pending("approval")
    await other.pending("approval")

    with pytest.raises(Refused, match="Nothing with the id"):
        await other.approve(first.id)
    await task.approve(first.id)
    await task.until(lambda task: task.step == 2 and task.pending)
    with pytest.raises(Refused, match="already answered"):
        await task.approve(first.id)

    assert len(rig.shop.received) == 1


async def test_an_answer_counts_the_instant_that_the_query_shows_the_request(rig):
    task = await rig.run([REFUND, "Done."])

    while not (pending := (await task.handle.query("status"))["pending"]):
        pass
    await task.handle.signal("approve", {"id": pending[0]["id"], "by": "ana"})

    await task.completes()
    assert len(rig.shop.received) == 1


async def test_a_message_shows_on_the_pending_item_and_joins_the_next_prompt(rig):
    task = await rig.run([REFUND, "Understood."])
    approval = await task.pending("approval")

    await task.message("I found the receipt.", by="u1")

    (entry,) = await rig.client.inbox()
    assert [remark.text for remark in entry.item.messages] == ["I found the receipt."]
    assert (await task.handle.query("status"))["pending"][0]["messages"] == [
        {"text": "I found the receipt.", "by": "u1"}
    ]
    await task.reject(approval.id)
    await task.completes()
    assert [message["role"] for message in rig.model.requests[1].messages[-3:]] == ["assistant", "tool", "user"]


async def test_wrong_and_malformed_signals_change_nothing_and_are_recorded(rig):
    task = await rig.run([REFUND, "Done."])
    approval = await task.pending("approval")
    good = {"id": approval.id, "by": "ana"}
    wrong = [
        ("approve", ["yes"], "Expected an object with id, by, note?, arguments?"),
        ("approve", [{}], "id is required; by is required"),
        ("approve", [], "id is required"),
        ("approve", [good, good], "one payload"),
        ("approve", [good | {"by": " "}], "by is empty"),
        ("approve", [good | {"argumants": {"amount": 1}}], "did you mean arguments"),
        ("approve", [good | {"arguments": "none"}], "arguments should be a mapping"),
        ("approve", [good | {"id": "0123"}], f"Pending now: approval {approval.id}"),
        ("aprove", [good], "did you mean approve"),
        ("resolve", [good | {"landed": True}], "of the kind approval"),
        ("resolve", [good | {"landed": "no"}], "landed should be a valid boolean"),
        ("resume", [], "not paused"),
        ("message", [{"text": ""}], "text is empty"),
        ("message", [{"text": "x" * 100_001}], "the limit is 100,000"),
        ("finish", ["now"], "should be a mapping"),
    ]

    for name, payloads, complaint in wrong:
        await task.handle.signal(name, args=payloads)
        with pytest.raises(WorkflowUpdateFailedError) as refusal:
            await task.handle.execute_update(name, args=payloads)
        assert complaint in refusal.value.cause.message

    refused = await task.events("refused")
    assert [event.signal for event in refused] == [name for name, _, _ in wrong for _ in range(2)]
    assert all(complaint in event.reason for event, (_, _, complaint) in zip(refused[::2], wrong, strict=True))
    assert ((await task.get()).pending, rig.shop.received) == ([approval], [])
    await task.handle.signal("approve", good)
    await task.completes()


async def test_guarded_mode_asks_for_every_write(rig):
    task = await rig.run([LOOK, NOTE], mode="guarded")

    approval = await task.pending("approval")

    assert (approval.tool, "guarded" in approval.rule) == ("add_note", True)


async def test_shadow_mode_records_writes_and_runs_none(rig):
    task = await rig.run([[NOTE, REFUND, LOOK], "Done."], mode="shadow")
    await task.completes()

    assert [request.tool for request in rig.shop.received] == ["get_order"]
    assert [event.verdict.action for event in await task.events("call")] == ["shadow", "shadow", "allow"]


async def test_a_misspelt_edit_is_refused_even_if_the_schema_would_let_it_through(rig):
    rig.shop.schemas["refund"] = {"type": "object", "properties": rig.shop.schemas["refund"]["properties"]}
    task = await rig.run([REFUND])

    with pytest.raises(Refused, match=r"ammount is not an argument; did you mean amount\?"):
        await task.approve((await task.pending("approval")).id, arguments=REFUND.arguments | {"ammount": 20})


async def test_with_no_worker_a_second_answer_is_refused_and_cancel_beats_the_first(rig):
    task = await rig.run([REFUND])
    approval = await task.pending("approval")
    await rig.stop_worker()
    rig.client.patience = 0.3
    assert await task.approve(approval.id) == "queued"

    with pytest.raises(Refused, match="already waiting: approve by ana"):
        await task.reject(approval.id, by="bo")
    await task.cancel()

    await rig.worker(rig.agent())
    await task.reaches("cancelled")
    assert rig.shop.received == []


async def test_an_answer_that_waited_for_a_worker_is_taken_once(rig):
    task = await rig.run([REFUND, "Done."], approval={"quorum": 2})
    approval = await task.pending("approval")
    await rig.stop_worker()
    rig.client.patience = 0.3
    assert [await task.approve(approval.id, by=by) for by in ("ana", "bo")] == ["queued"] * 2

    await rig.worker(rig.agent(approval={"quorum": 2}))

    await task.completes()
    assert await task.events("refused") == []


async def test_an_edit_that_would_swap_a_value_for_its_default_unseen_is_refused(rig):
    tools = """
        @tool(risk="high")
        def pay(amount: int, currency: str = "EUR", memo: str | None = None):
            return [amount, currency, memo]
    """
    task = await rig.run([call("pay", amount=80, currency="JPY", memo="Sorry"), "Done."], python=tools)
    approval = await task.pending("approval")

    with pytest.raises(Refused, match="currency was JPY, and if left out would be EUR"):
        await task.approve(approval.id, arguments={"amount": 70})
    await task.approve(approval.id, arguments={"amount": 70, "currency": "JPY"})

    await task.completes()
    assert rig.model.requests[1].results[0]["data"] == [70, "JPY", None]
