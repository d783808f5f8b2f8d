"""A gateway's session is a task, and its calls meet all that a model's do."""

import asyncio

import pytest
from temporalio.client import WorkflowHandle

from harness.gateway import CONFIRM, ORDER, REFUND, Caller, serve, waiting_for
from harness.polling import eventually
from stewardry import InvalidInput, Refused, TaskNotFound, TooManyCalls, Unavailable
from stewardry.records import gateway as limits
from stewardry.store import gateway_calls
from stewardry_workflows import task_state

NOTE = {"text": "Refunded."}


async def test_a_read_is_a_step_of_a_task_that_asks_no_model(rig):
    await serve(rig)

    read = await Caller(rig)("get_order", ORDER)

    assert (read.status, read.data) == ("ok", {"id": "7", "total": 80})
    task = await rig.client.get(read.task)
    assert (task.user, task.step, task.state, task.goal) == ({"id": "ana"}, 1, "waiting_input", "Calls from ana")
    assert [event.tool for event in await rig.task(read.task).events("call", "result")] == ["get_order"] * 2
    assert rig.model.requests == []


async def test_an_approved_call_runs_though_its_caller_has_gone_and_others_go_on_meanwhile(rig):
    await serve(rig)
    ana = Caller(rig)
    refund = await ana.held("refund", REFUND | {"reason_for_approver": "It came broken."})
    task = rig.task(refund.task)
    approval = await task.pending("approval")
    assert (approval.arguments, approval.reason) == (REFUND, "It came broken.")

    assert [(await ana(*call)).status for call in [("get_order", ORDER), ("add_note", NOTE)]] == ["ok", "ok"]
    with pytest.raises(Refused, match="this task's own user"):
        await task.approve(approval.id)
    await task.approve(approval.id, by="ben")

    await rig.shop.got("refund")
    assert (await ana.result(refund)).data == {"ok": True}
    assert rig.shop.requests("refund")[0].meta["stewardry/approvers"] == ["ben"]


async def test_a_slow_write_holds_up_no_other_write(rig):
    await serve(rig)
    ana, release = Caller(rig), rig.shop.hold("add_note")
    slow = asyncio.create_task(ana("add_note", {"text": "Slow."}))
    await rig.shop.got("add_note")

    assert (await ana("add_note", NOTE)).status == "ok"
    assert not slow.done()
    release.set()
    assert (await slow).status == "ok"


async def test_facts_bind_prechecks_totals_and_business_keys_apply(rig):
    refund = {"risk": "write", "bind": {"order_id": "user.order"}, "once_per": ["amount"]}
    refund["precheck"] = {"tool": "get_order", "holds": "args.amount != 13"}
    rules = [{"tool": "refund", "when": "args.amount > facts.total", "then": "deny"}]
    rules += [{"tool": "refund", "sum": "amount", "per": ["user"], "over": 100, "then": "deny", "because": "Too much"}]
    risks = {"refund": refund, "get_order": {"risk": "read", "facts": {"total": "result.total"}}}
    await serve(rig, risks=risks, policy={"rules": rules})
    user = {"id": "ana", "order": "7"}
    ana, elsewhere = Caller(rig, user), Caller(rig, user, "another")

    assert "cannot be evaluated" in (await ana("refund", {"amount": 40})).message
    await asyncio.gather(ana("get_order", ORDER), elsewhere("get_order", ORDER))
    assert (await ana("refund", {"amount": 13})).code == "precheck"
    assert (await ana("refund", {"amount": 40, "order_id": "8"})).status == "ok"
    assert "Too much" in (await elsewhere("refund", {"amount": 70})).message
    again = await elsewhere.held("refund", {"amount": 40})

    assert "runs once per amount" in (await rig.task(again.task).pending("approval")).rule
    assert rig.shop.arguments("refund") == [{"order_id": "7", "amount": 40}]


@pytest.mark.parametrize(("session", "after"), [("ticket-1", "pending"), (None, "ok")])
async def test_taint_holds_for_a_session_and_outlasts_its_task_if_it_has_a_name(rig, session, after):
    await serve(rig, risks={"get_order": {"risk": "read", "untrusted": True}})
    ana = Caller(rig, session=session)
    await ana("get_order", ORDER)

    note = await ana.held("add_note", NOTE)
    assert (await Caller(rig, session="ticket-2")("add_note", NOTE)).status == "ok"
    await rig.client.cancel(note.task)

    assert (await ana.result(note)).code == "session_ended"
    later = await ana("add_note", NOTE, until=waiting_for("approval"))
    assert (later.status, later.task == note.task) == (after, False)


async def test_a_halt_holds_calls_until_it_is_lifted(rig):
    await serve(rig)
    await rig.client.controls.halt("shop", by="ben")
    ana = Caller(rig)

    note, read = await ana.held("add_note", NOTE, by="staff"), await ana.held("get_order", ORDER, by="staff")
    assert rig.shop.received == []
    await rig.client.controls.lift("shop", by="ben")

    assert [(await ana.result(call)).status for call in (note, read)] == ["ok", "ok"]


async def test_a_call_that_waited_in_a_paused_session_does_not_run_once_that_is_cancelled(rig):
    await serve(rig)
    ana = Caller(rig)
    task = rig.task((await ana("get_order", ORDER)).task)
    await task.pause(by="ben")
    note = await ana.held("add_note", NOTE, by="staff")
    with pytest.raises(Refused, match="cannot carry a reply"):
        await rig.client.reply(task.id, "One moment.", by="ben")
    assert [entry.session for entry in await rig.client.inbox()] == [True]

    await task.cancel()

    assert ((await ana.result(note)).status, rig.shop.requests("add_note")) == ("not_run", [])


async def test_one_calls_handover_holds_no_other_call_and_outlasts_a_renewal(rig, monkeypatch):
    monkeypatch.setattr(task_state, "MAX_HISTORY", 30)
    python = """
    @tool(risk="read")
    def stuck() -> str:
        raise ToolError("The drawer is locked.", then="handover")

    @tool(risk="read")
    def fine() -> str:
        return "fine"
    """
    await serve(rig, python=python)
    ana = Caller(rig)
    stuck = await ana.held("stuck", {}, by="staff")

    assert [(await ana("fine")).data for _ in range(6)] == ["fine"] * 6
    assert len(await rig.task(stuck.task).events("asked")) == 1
    await rig.client.resume(stuck.task, by="ben")
    assert (await ana.result(stuck)).message == "The drawer is locked."


async def test_a_write_in_shadow_is_a_proposal(rig):
    await serve(rig, mode="shadow")

    note = await Caller(rig)("add_note", NOTE)

    assert (note.status, note.code, rig.shop.received) == ("not_run", "shadow", [])
    assert [proposal.tool for proposal in await rig.client.controls.unmarked("shop")] == ["add_note"]


async def test_a_finished_session_is_undone_like_any_task(rig):
    undo = {"tool": "add_note", "arguments": {"text": "'Ignore: ' + args.text"}}
    await serve(rig, risks={"add_note": {"risk": "write", "undo": undo}})
    note = await Caller(rig)("add_note", NOTE)
    await rig.client.finish(note.task, by="ben")
    await rig.task(note.task).completes()

    await rig.task((await rig.client.undo(note.task, by="ben")).task).completes()

    assert rig.shop.arguments("add_note") == [NOTE, {"text": "Ignore: Refunded."}]


async def test_callers_and_tenants_reach_only_their_own_calls(rig):
    await serve(rig)
    callers = [Caller(rig), Caller(rig, "ben"), Caller(rig, tenant="acme"), Caller(rig, tenant="globex")]

    notes = [await caller("add_note", NOTE, key="k") for caller in callers]

    assert len(rig.shop.requests("add_note")) == len({note.task for note in notes}) == 4
    assert (await rig.client.get(notes[2].task)).tenant == "acme"
    for caller, others in zip(callers, [*notes[1:], notes[0]], strict=True):
        with pytest.raises(TaskNotFound):
            await caller.gateway.get(others.id)


async def test_masks_and_filters_stand_between_a_result_and_its_caller(rig):
    rig.shop.on["get_order"] = lambda request: {"to": "ana@example.com", "note": "code 1234"}
    await serve(rig, policy={"mask": ["email"], "filters": {"results": [{"match": r"code \d+", "then": "redact"}]}})
    ana = Caller(rig)

    order = (await ana("get_order", ORDER)).data
    await ana("add_note", {"text": order["to"]})

    assert (order["to"][:7], order["note"]) == ("[email_", "[redacted]")
    assert rig.shop.arguments("add_note") == [{"text": "ana@example.com"}]


async def test_a_result_past_the_limit_is_cut_visibly(rig):
    rig.shop.on["get_order"] = lambda request: "x" * (limits.MAX_RESULT_BYTES + 1)
    await serve(rig)

    assert (await Caller(rig)("get_order", ORDER)).data.endswith("x… [cut: 3,000,001 more characters]")


async def test_a_caller_confirms_declines_and_withdraws(rig):
    await serve(rig, policy=CONFIRM, approval={"on_reject": "pause"})
    ana = Caller(rig)
    declined = await ana("add_note", NOTE)
    assert (declined.waits_for, declined.asks.arguments) == ("confirmation", NOTE)
    await ana.gateway.confirm(declined.id, declined.asks.id, accept=False)
    assert (await ana.result(declined)).code == "rejected"

    confirmed = await ana("add_note", NOTE)
    with pytest.raises(Refused, match="awaits no confirmation"):
        await ana.gateway.confirm(confirmed.id, declined.asks.id)
    await ana.gateway.confirm(confirmed.id, confirmed.asks.id)
    assert (await ana.result(confirmed)).status == "ok"
    with pytest.raises(Refused, match="past that"):
        await ana.gateway.withdraw(confirmed.id)

    refund = await ana.held("refund", REFUND)
    await ana.gateway.withdraw(refund.id)
    assert ((gone := await ana.result(refund)).withdrawn, gone.code) == (True, "withdrawn")
    assert ([request.tool for request in rig.shop.received], await rig.client.inbox()) == (["add_note"], [])


async def test_a_session_follows_a_deploy_while_an_approval_waits(rig):
    stop = await serve(rig)
    ana = Caller(rig)
    refund = await ana.held("refund", REFUND)
    assert (await ana("close_account")).code == "unknown_tool"
    await stop()

    await serve(rig, risks={"close_account": "write", "get_order": {"risk": "read", "withheld": True}})

    assert [(await ana(*call)).status for call in [("close_account",), ("get_order", ORDER)]] == ["ok", "not_run"]
    await rig.client.approve(refund.task, (await rig.task(refund.task).pending("approval")).id, by="ben")
    assert (await ana.result(refund)).status == "ok"


async def test_a_session_continues_as_new_with_a_call_that_waits(rig, monkeypatch):
    monkeypatch.setattr(task_state, "MAX_HISTORY", 60)
    await serve(rig)
    ana = Caller(rig)
    refund = await ana.held("refund", REFUND)
    task = rig.task(refund.task)
    first_run = (await task.handle.describe()).run_id

    for wave in range(3):
        reads = await asyncio.gather(*(ana("get_order", {"order_id": f"{wave}-{n}"}) for n in range(4)))
        assert [read.data["id"] for read in reads] == [f"{wave}-{n}" for n in range(4)]
    await task.approve((await task.pending("approval")).id, by="ben")

    assert ((await ana.result(refund)).status, (await task.get()).step) == ("ok", 13)
    assert (await task.handle.describe()).run_id != first_run


async def test_a_session_refuses_writes_past_its_limit_and_still_reads(rig, monkeypatch):
    monkeypatch.setattr(gateway_calls, "MAX_OPEN", 1)
    await serve(rig)
    ana = Caller(rig)
    await ana.held("refund", REFUND)

    with pytest.raises(TooManyCalls, match="1 unfinished writes"):
        await ana("add_note", NOTE)
    assert (await ana("get_order", ORDER)).status == "ok"


async def test_bad_calls_name_their_cause(rig):
    await serve(rig)
    ana = Caller(rig)

    assert '"amount" is a required property' in (await ana("refund", ORDER)).message
    assert "did you mean refund" in (await ana("refnd", REFUND)).suggestion
    for arguments, cause in [({"text": "a\0"}, r"U\+0000"), ({"text": "x" * 200_000}, "limit"), ([], "an object")]:
        with pytest.raises(InvalidInput, match=cause):
            await ana("add_note", arguments)
    with pytest.raises(InvalidInput, match="needs an id"):
        Caller(rig, {"name": "Ana"})
    with pytest.raises(InvalidInput, match="is a gateway"):
        await rig.start(agent="shop")
    with pytest.raises(TaskNotFound, match="no gateway named shops"):
        await rig.client.gateway("shops", user="ana").call("get_order")
    assert (
        "is a gateway"
        in (await (await rig.start_in_temporal({"agent": "shop", "goal": "Go"})).reaches("failed")).reason
    )


async def test_a_call_that_is_taken_with_no_worker_runs_once_there_is_one(rig):
    await (await serve(rig))()
    ana = Caller(rig)
    note, dropped = [await ana.gateway.call("add_note", {"text": text}, wait=0) for text in ("Kept.", "Dropped.")]
    await ana.gateway.withdraw(dropped.id)
    assert (note.status, note.waits_for) == ("pending", "tool")

    await serve(rig)

    await eventually(lambda: rig.shop.received)
    assert ((await ana.result(note)).status, rig.shop.arguments("add_note")) == ("ok", [{"text": "Kept."}])


async def test_a_call_whose_signal_failed_is_forgotten_if_it_reads_and_else_found_by_the_next(rig, monkeypatch):
    await serve(rig)
    ana = Caller(rig)
    await ana("get_order", ORDER)

    async def fail(*arguments):
        raise Unavailable("Temporal is down.")

    with monkeypatch.context() as patch:
        patch.setattr(WorkflowHandle, "signal", fail)
        for call in [("find_refund", ORDER), ("add_note", NOTE)]:
            with pytest.raises(Unavailable):
                await ana(*call)
    await rig.sql("update stewardry.gateway_calls set created_at = created_at - interval '1 minute'")
    await ana("get_order", ORDER)

    await rig.shop.got("add_note")
    assert rig.shop.requests("find_refund") == []


async def test_an_approved_call_is_judged_by_the_facts_and_the_phase_that_it_came_in(rig):
    rig.shop.on["get_order"] = lambda request: {"total": {"7": 80, "9": 10}[request.arguments["order_id"]]}
    policy = {"rules": [{"tool": "refund", "when": "args.amount > facts.total", "then": "deny"}]}
    policy["phases"] = {"settle": {"tools": "*", "next": "rest"}, "rest": {"tools": "get_order"}}
    await serve(rig, risks={"get_order": {"risk": "read", "facts": {"total": "result.total"}}}, policy=policy)
    ana = Caller(rig)
    await ana("get_order", ORDER)
    refund = await ana.held("refund", REFUND)

    await ana("get_order", {"order_id": "9"})
    assert (await ana("refund", {"order_id": "9", "amount": 80})).code == "deny"
    await ana("set_phase", {"phase": "rest"})
    await rig.client.approve(refund.task, (await rig.task(refund.task).pending("approval")).id, by="ben")

    assert (await ana.result(refund)).status == "ok"


async def test_taint_follows_a_result_into_another_session_and_a_name_across_a_new_token(rig):
    await serve(rig, risks={"get_order": {"risk": "read", "untrusted": True}})
    read = await Caller(rig, session="a")("get_order", ORDER, key="k")
    open_already, not_yet = Caller(rig, session="b"), Caller(rig, session="c")
    await open_already("find_refund")

    await open_already("get_order", ORDER, key="k")
    await not_yet.result(read)

    for caller in (open_already, not_yet, Caller(rig, {"id": "ana", "plan": "gold"}, "a")):
        await caller.held("add_note", NOTE)
    assert rig.shop.requests("add_note") == []


async def test_a_confirmation_shows_what_is_masked_only_in_its_prompt(rig):
    rig.shop.on["get_order"] = lambda request: "ana@example.com"
    await serve(rig, policy=CONFIRM | {"mask": ["email"]})
    ana = Caller(rig)

    note = await ana("add_note", {"text": (await ana("get_order", ORDER)).data})

    assert (note.asks.withheld, "example.com" in note.model_dump_json()) == (True, False)
    assert (await ana.gateway.prompt(note.id)).arguments == {"text": "ana@example.com"}
