"""Repeats of a call in running sessions: which join the first, and which are calls of their own."""

import asyncio

import pytest

from harness.gateway import ORDER, REFUND, Caller, serve, waiting_for
from harness.tool_server import error
from stewardry import TaskConflict

NOTE = {"text": "Refunded."}


async def test_the_same_write_joins_the_first_however_it_is_spelt_and_after_its_session_has_ended(rig):
    await serve(rig, idle_timeout="300ms")
    ana = Caller(rig)
    spellings = [REFUND, {"amount": 80.0, "order_id": "7"}, REFUND | {"amount": "80", "reason_for_approver": "Again."}]

    first, *repeats = await asyncio.gather(*(ana.held("refund", each) for each in spellings))
    assert {call.id for call in repeats} == {first.id}
    (entry,) = await rig.client.inbox()
    await rig.client.approve(first.task, entry.item.id, by="ben")
    assert (await rig.task(first.task).reaches("completed")).reason == "The session went idle."

    late = await ana("refund", REFUND)
    assert (late.id, late.data, late.repeat) == (first.id, {"ok": True}, False)
    assert (await Caller(rig, {"id": "ana", "plan": "gold"})("refund", REFUND)).repeat
    await rig.client.retention.erase("ana")
    assert (await ana("refund", REFUND)).code == "deleted"
    assert (len(rig.shop.requests("refund")), await rig.client.list()) == (1, [])
    assert [tuple(row) for row in await rig.sql("select tool, arguments, answer from stewardry.gateway_calls")] == [
        ("", None, None)
    ]


async def test_a_key_names_one_call_and_another_key_for_the_same_write_asks(rig):
    await serve(rig)
    ana = Caller(rig)
    assert (await ana("add_note", {}, key="note-1")).code == "invalid_arguments"
    first = await ana("add_note", NOTE, key="note-1")

    assert (await Caller(rig, session="another")("add_note", NOTE, key="note-1")).id == first.id
    with pytest.raises(TaskConflict, match="already names another call"):
        await ana("add_note", {"text": "Other."}, key="note-1")
    second = await ana.held("add_note", NOTE, key="note-2")

    assert "the same write landed" in (await rig.task(second.task).pending("approval")).rule
    assert len(rig.shop.requests("add_note")) == 1


async def test_the_same_write_under_two_keys_at_once_is_sent_once(rig):
    await serve(rig)
    ana = Caller(rig)

    calls = await asyncio.gather(*(ana("add_note", NOTE, key=key, until=waiting_for("approval")) for key in "abcd"))

    assert sorted(call.status for call in calls) == ["ok", "pending", "pending", "pending"]
    assert len(rig.shop.requests("add_note")) == 1


async def test_a_call_is_made_anew_only_if_it_changed_nothing_or_may_repeat(rig):
    rig.shop.on["refund"] = rig.shop.on["close_account"] = lambda request: error("Not now.")
    risks = {"refund": {"risk": "write", "errors": "final"}, "close_account": "write"}
    await serve(rig, risks=risks | {"add_note": {"risk": "write", "repeatable": True}})
    ana = Caller(rig)

    for call in [("get_order", ORDER), ("add_note", NOTE), ("refund", REFUND), ("close_account", {})] * 2:
        await ana(*call)

    sent = [request.tool for request in rig.shop.received]
    assert {tool: sent.count(tool) for tool in sent} == {"get_order": 2, "add_note": 2, "refund": 2, "close_account": 1}


async def test_a_write_that_a_later_one_has_overwritten_or_that_was_undone_is_not_passed_off_as_standing(rig):
    undo = {"tool": "add_note", "arguments": {"text": "'Undone: ' + string(args.amount)"}}
    await serve(rig, risks={"refund": {"risk": "write", "undo": undo}})
    ana, other_order = Caller(rig), REFUND | {"order_id": "8"}
    first = await ana("refund", REFUND)
    await ana("refund", other_order)
    assert (await ana("refund", REFUND)).id == first.id

    await ana("refund", REFUND | {"amount": 5})
    await ana.held("refund", REFUND)
    await rig.client.cancel(first.task)
    await rig.task(first.task).reaches("cancelled")
    await rig.task((await rig.client.undo(first.task, by="ben")).task).completes()
    again = await ana.held("refund", other_order)

    assert "the same write landed" in (await rig.task(again.task).pending("approval")).rule
    assert len(rig.shop.requests("refund")) == 3
