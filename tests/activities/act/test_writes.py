"""A write whose tool fails in each way that it can. Workers that die are in `workers/test_crashes.py`."""

import asyncio

import pytest

from harness.polling import eventually
from harness.rig import NOTE
from harness.tool_server import error, schema
from stewardry import Refused
from stewardry.testing import Reply, ToolCall, call

PAY = call("refund", order_id="7", amount=80)
CHECKED = {"check": "find_refund"}


def refund(**terms):
    return {"refund": {"risk": "write", **terms}}


def breaks(times=1):
    left = [times]

    def answer(request):
        left[0] -= 1
        if left[0] >= 0:
            raise RuntimeError("the database went away")
        return {"ok": True}

    return answer


async def test_a_call_says_who_it_is_for_and_has_a_key_of_its_own(rig):
    rig.model.script = [PAY, NOTE, "Done."]
    await rig.worker(rig.agent())
    task = await rig.start(user={"id": "u1"})
    await task.approve((await task.pending("approval")).id)
    await task.completes()

    paid, noted = rig.shop.received
    assert {name: paid.meta[f"stewardry/{name}"] for name in ("task", "agent", "user", "approvers")} == {
        "task": task.id,
        "agent": "refunds",
        "user": {"id": "u1"},
        "approvers": ["ana"],
    }
    assert paid.key != noted.key


async def test_a_key_argument_is_filled_in_and_hidden_from_the_model(rig):
    rig.shop.schemas["refund"] = schema("amount", "request_id", amount="number", request_id="string")
    task = await rig.run(
        [call("refund", amount=5, request_id="mine"), "Done."], risks=refund(key_argument="request_id")
    )
    await task.completes()

    assert rig.model.requests[0].tools["refund"]["parameters"] == schema("amount", amount="number")
    assert rig.shop.arguments("refund") == [{"amount": 5, "request_id": rig.shop.received[0].key}]


async def test_a_write_that_breaks_is_an_unknown_outcome_and_is_not_sent_again(rig):
    rig.shop.on["refund"] = breaks()
    task = await rig.run([PAY, "Done."], risks=refund())

    unknown = await task.pending("unknown_outcome")

    assert (unknown.tool, unknown.arguments, unknown.idempotency_key) == (
        "refund",
        PAY.arguments,
        rig.shop.received[0].key,
    )
    for refused in (task.finish, task.resume):
        with pytest.raises(Refused, match="outcome is unknown"):
            await refused()
    await task.resolve(unknown.id, landed=True, result={"id": "R-9"})
    await task.completes()
    assert (len(rig.shop.received), rig.model.requests[1].results[0]["data"]) == (1, {"id": "R-9"})


async def test_a_write_that_a_person_says_did_not_land_is_sent_again_once_per_answer(rig):
    rig.shop.on["refund"] = breaks(times=2)
    task = await rig.run([PAY, "Done."], risks=refund())

    first = await task.pending("unknown_outcome")
    await task.resolve(first.id, landed=False)
    second = await task.pending("unknown_outcome")
    with pytest.raises(Refused, match="already answered"):
        await task.resolve(first.id, landed=False)
    await task.resolve(second.id, landed=False)

    await task.completes()
    assert [request.key for request in rig.shop.received] == [first.idempotency_key] * 3


async def test_with_a_key_it_is_sent_again_unaided_but_not_for_ever(rig):
    rig.shop.on["refund"] = breaks(times=100)
    task = await rig.run([PAY], risks=refund(recovery="key"), limits={"outage": "1s"})

    await task.pending("unknown_outcome")

    assert (len(rig.shop.received), len({request.key for request in rig.shop.received})) == (4, 1)


async def test_a_refusal_of_the_resend_does_not_prove_that_the_first_failed(rig):
    first = breaks()
    rig.shop.on["refund"] = lambda request: first(request) and error("Already refunded.")
    task = await rig.run([PAY], risks=refund(recovery="key", errors="final"))

    assert "Already refunded." in (await task.pending("unknown_outcome")).reason


async def test_what_a_check_finds_reaches_the_model_only_through_the_checks_pick(rig):
    found = {"landed": True, "result": {"id": "R1", "street": "1 Elm St"}}
    rig.shop.on |= {"refund": breaks(), "find_refund": lambda request: found}
    risks = refund(recovery=CHECKED) | {"find_refund": {"risk": "read", "pick": ["result.id"]}}

    await (await rig.run([PAY, "Done."], risks=risks)).completes()

    assert rig.model.requests[1].results[0]["data"] == {"id": "R1"}


async def test_a_tool_whose_writes_a_check_finds_landed_is_not_held_back_as_failing(rig):
    rig.shop.on |= {"refund": breaks(4), "find_refund": lambda request: True}
    await (await rig.run([PAY, "Done."], risks=refund(recovery=CHECKED))).completes()

    for _ in range(3):
        await (task := await rig.start()).completes()

    assert ([event.landed for event in await task.events("write_checked")], await task.events("asked")) == ([True], [])
    assert await rig.sql("select from stewardry.circuits") == []


async def test_a_check_that_finds_nothing_is_no_leave_to_resend_a_write_that_broke(rig):
    rig.shop.on |= {"refund": breaks(), "find_refund": lambda request: False}
    task = await rig.run([PAY, "Done."], risks=refund(recovery=CHECKED))

    assert "may still be under way" in (await task.pending("unknown_outcome")).reason
    assert [request.tool for request in rig.shop.received] == ["refund", "find_refund"]
    assert rig.shop.arguments("find_refund") == [{"idempotency_key": rig.shop.received[0].key, "order_id": "7"}]


@pytest.mark.slow
async def test_with_a_short_settles_within_a_write_waits_to_settle_and_is_checked_again_and_resent(rig):
    rig.shop.on |= {"refund": breaks(), "find_refund": lambda request: False}
    task = await rig.run([PAY, "Done."], risks=refund(recovery=CHECKED, settles_within="1s"))

    await task.completes()

    assert [request.tool for request in rig.shop.received][-2:] == ["find_refund", "refund"]
    assert (len(rig.shop.requests("refund")), await task.events("asked")) == (2, [])


async def test_a_check_that_finds_nothing_asks_and_a_late_outcome_closes_the_item(rig):
    release = rig.shop.hold("refund")
    rig.shop.on["find_refund"] = lambda request: {"landed": False}
    task = await rig.run([PAY, "Done."], risks=refund(recovery=CHECKED, timeout="1s"))
    unknown = await task.pending("unknown_outcome")
    assert "may still be under way" in unknown.reason

    release.set()

    await task.completes()
    assert await rig.client.inbox() == []
    assert [event.outcome for event in await task.events("write_settled")] == ["unknown", "landed"]
    assert len(rig.shop.requests("refund")) == 1


@pytest.mark.parametrize("answer", [[], "no such refund", error("The search is down.")])
async def test_a_check_that_gives_no_yes_or_no_asks_a_person(rig, answer):
    rig.shop.on |= {"refund": breaks(), "find_refund": lambda request: answer}
    task = await rig.run([PAY], risks=refund(recovery=CHECKED))

    assert "gave no yes or no" in (await task.pending("unknown_outcome")).reason
    assert len(rig.shop.requests("refund")) == 1


async def test_after_an_mcp_error_the_same_write_asks_a_person(rig):
    rig.shop.on["refund"] = lambda request: error("The gateway timed out.")
    task = await rig.run([PAY, PAY], risks=refund())

    approval = await task.pending("approval")

    assert rig.model.requests[1].results[0]["message"] == "The gateway timed out."
    assert ("got an error in step 1" in approval.rule, len(rig.shop.received)) == (True, 1)


async def test_unless_the_tools_errors_are_final(rig):
    rig.shop.on["refund"] = lambda request: error("No funds.")
    task = await rig.run([PAY, PAY, "No luck."], risks=refund(errors="final"))

    await task.completes()

    assert len(rig.shop.received) == 2


async def test_a_python_tool_error_is_a_refusal_and_any_other_exception_is_unknown(rig):
    tools = """
        @tool(risk="write")
        def pay(amount: int):
            raise ToolError("Too much.", suggestion="Pay less.") if amount > 10 else KeyError("rates")
    """
    task = await rig.run([call("pay", amount=99), call("pay", amount=9)], python=tools)

    assert "KeyError: 'rates'" in (await task.pending("unknown_outcome")).reason
    assert rig.model.requests[1].results == [
        {"status": "error", "code": "tool_error", "message": "Too much.", "suggestion": "Pay less."}
    ]


@pytest.mark.parametrize("trouble", ["down", "401"])
async def test_a_write_that_provably_never_arrived_is_retried_and_handed_over_but_never_unknown(rig, trouble):
    rig.model.script = [PAY, "Done."]
    await rig.worker(rig.agent(risks=refund(), limits={"outage": "1s"} if trouble == "down" else {}))
    if trouble == "down":
        await rig.shop.stop()
    else:
        rig.shop.status = 401
    task = await rig.start()

    assert {"down": "is failing", "401": "failed 4 times"}[trouble] in (await task.pending("handover")).reason
    rig.shop.status = None
    if trouble == "down":
        await rig.shop.start()
    await task.resume()

    await task.completes()
    assert len(rig.shop.received) == 1
    assert [event.item.kind for event in await task.events("asked")] == ["handover"]


async def test_a_gateway_timeout_is_unknown(rig):
    rig.model.script = [PAY]
    await rig.worker(rig.agent(risks=refund()))
    rig.shop.status = 504

    assert "504" in (await (await rig.start()).pending("unknown_outcome")).reason


async def test_a_server_that_restarts_inside_a_keyed_write_gets_it_again(rig):
    rig.shop.hold("refund")
    task = await rig.run([PAY, "Done."], risks=refund(recovery="key", timeout="30s"))
    await rig.shop.got("refund")

    await rig.shop.stop()
    await eventually(lambda: task.events("write_settled"))
    await rig.shop.start()

    await task.completes()
    assert len(rig.shop.received) == 2


@pytest.mark.parametrize("when", ["in flight", "already unknown"])
async def test_cancel_leaves_an_unknown_outcome_in_the_inbox_until_it_is_resolved(rig, when):
    fail = asyncio.Event()

    async def breaks_later(request):
        await fail.wait()
        raise RuntimeError("gone")

    rig.shop.on["refund"] = breaks_later
    task = await rig.run([PAY], risks=refund(timeout="30s"))
    await rig.shop.got("refund")
    if when == "already unknown":
        fail.set()
        await task.pending("unknown_outcome")
    await task.cancel()
    await eventually(lambda: task.events("requested"))
    fail.set()
    await task.reaches("cancelled")

    (entry,) = await rig.client.inbox()
    assert (entry.task, entry.item.kind) == (task.id, "unknown_outcome")
    await task.resolve(entry.item.id, landed=False)
    assert (await rig.client.inbox(), len(rig.shop.received)) == ([], 1)


async def test_a_tool_that_raises_a_class_of_its_own_is_not_resent_on_a_checks_word(rig):
    tools = """
        class BankGone(Exception): ...

        @tool(risk="write", recovery={"check": "paid"})
        def pay():
            raise BankGone("the line went dead")

        @tool(risk="read")
        def paid():
            return False
    """
    task = await rig.run([call("pay")], python=tools)

    assert "may still be under way" in (await task.pending("unknown_outcome")).reason
    assert len(await task.events("write_claimed")) == 1


async def test_a_recovery_that_a_deploy_has_withdrawn_is_not_relied_on(rig):
    rig.shop.on["refund"] = breaks()
    task = await rig.run([PAY], risks=refund(risk="high", recovery="key"))
    approval = await task.pending("approval")
    await rig.stop_worker()
    await rig.worker(rig.agent())

    await task.approve(approval.id)

    await task.pending("unknown_outcome")
    assert len(rig.shop.received) == 1


async def test_the_approver_is_told_that_the_same_write_may_have_landed(rig):
    rig.shop.on["refund"] = lambda request: error("The gateway timed out.")
    task = await rig.run([PAY, PAY])

    await task.approve((await task.pending("approval")).id)

    assert "got an error in step 1" in (await task.pending("approval")).rule


@pytest.mark.parametrize("first", [call("refund", order_id="7"), PAY], ids=["invalid", "refused"])
async def test_a_write_is_skipped_if_an_earlier_one_of_its_reply_did_not_go_through(rig, first):
    rig.shop.on["refund"] = lambda request: error("No funds.")
    task = await rig.run([[first, NOTE], "No refund."], risks=refund())

    await task.completes()

    assert (rig.model.requests[1].results[1]["code"], rig.shop.requests("add_note")) == ("skipped", [])


async def test_a_call_at_which_the_reply_was_cut_off_does_not_run(rig):
    cut_off = Reply(calls=[ToolCall("close_account", "")], finish_reason="length")
    task = await rig.run([cut_off, "Sorry."], risks={"close_account": "write"})

    await task.completes()

    assert ("cut off" in rig.model.requests[1].results[0]["message"], rig.shop.received) == (True, [])
