from datetime import UTC, datetime, timedelta

import pytest

from harness.polling import eventually
from harness.rig import LOOK, NOTE, REFUND
from stewardry import InvalidInput, Refused
from stewardry.testing import call
from stewardry_workflows import task_state

FINANCE = {"roles": ["finance"]}
LARGE = {"tool": "refund", "when": "args.amount > 500", "then": "ask", "approval": FINANCE | {"quorum": 2}}


async def test_a_quorum_takes_different_people_with_the_role_and_not_the_tasks_user(rig):
    rig.model.script = [REFUND, "Done."]
    await rig.worker(rig.agent(approval=FINANCE | {"quorum": 2}))
    task = await rig.start(user={"id": "u1", "email": "own@example.com"})
    name = (await task.pending("approval")).id

    await task.approve(name, **FINANCE)
    for who, why in [
        ({"by": " ANA"} | FINANCE, "already approved"),
        ({"by": "bo", "roles": ["sales"]}, "takes the role finance"),
        ({"by": "own@example.com"} | FINANCE, "own user"),
    ]:
        with pytest.raises(Refused, match=why):
            await task.approve(name, **who)
    with pytest.raises(Refused, match="takes the role finance"):
        await task.reject(name, by="bo")
    assert ((await task.pending("approval")).awaits, rig.shop.received) == ("1 more approval from finance", [])
    await task.handle.signal("approve", {"id": name, "by": "cy", "roles": "finance"})

    await task.completes()
    assert [request.meta["stewardry/approvers"] for request in rig.shop.received] == [["ana", "cy"]]


async def test_an_edit_voids_earlier_votes_and_takes_the_terms_of_the_edited_call(rig):
    task = await rig.run([REFUND, "Done."], approval={"quorum": 2}, policy={"rules": [LARGE]})
    first = await task.pending("approval")
    await task.approve(first.id, **FINANCE)

    await task.approve(first.id, by="bo", arguments={"order_id": "7", "amount": 900}, **FINANCE)

    second = await task.pending("approval")
    assert (second.arguments["amount"], second.awaits) == (900, "1 more approval from finance")
    with pytest.raises(Refused, match="has a new id"):
        await task.approve(first.id, by="cy", **FINANCE)
    await task.approve(second.id, by="cy", **FINANCE)
    await task.completes()
    (sent,) = rig.shop.received
    assert (sent.arguments["amount"], sent.meta["stewardry/approvers"]) == (900, ["bo", "cy"])


async def test_the_user_confirms_the_exact_call_before_staff_and_again_after_an_edit(rig):
    rig.model.script = [REFUND, "Done."]
    await rig.worker(rig.agent(policy={"rules": [{"tool": "refund", "then": "confirm"}]}))
    task = await rig.start(user={"id": "u1"})
    first = await task.pending("approval")

    with pytest.raises(Refused, match="awaits the confirmation"):
        await task.approve(first.id)
    with pytest.raises(Refused, match="someone else must edit"):
        await task.approve(first.id, by="u1", arguments={"order_id": "7", "amount": 499})
    await task.approve(first.id, by="u1")
    with pytest.raises(Refused, match="own user"):
        await task.approve(first.id, by="u1")
    await task.approve(first.id, arguments={"order_id": "7", "amount": 40})
    second = await task.pending("approval")
    assert (second.awaits, rig.shop.received) == ("the confirmation of the task's user (u1)", [])
    await task.approve(second.id, by="u1")

    await task.completes()
    assert rig.shop.arguments("refund") == [{"order_id": "7", "amount": 40}]


async def test_only_the_tools_approvers_may_edit_a_call_that_awaits_just_its_user(rig):
    rig.model.script = [NOTE]
    await rig.worker(rig.agent(approval=FINANCE, policy={"rules": [{"tool": "add_note", "then": "confirm"}]}))
    task = await rig.start(user={"id": "u1"})

    with pytest.raises(Refused, match="takes the role finance to edit"):
        await task.approve((await task.pending("approval")).id, arguments={"text": "Mine."})


async def test_escalation_runs_a_call_whose_votes_it_makes_enough(rig):
    rules = [{"tool": "refund", "then": "ask", "approval": {"roles": "support"}}]
    task = await rig.run(
        [REFUND, "Done."], approval=FINANCE | {"expires": "2s", "escalate_to": "cfo"}, policy={"rules": rules}
    )

    await task.approve((await task.pending("approval")).id, roles=["support", "cfo"])

    await task.completes()
    assert len(rig.shop.received) == 1


async def test_reminders_and_escalation_are_timers_and_then_the_request_expires(rig):
    terms = FINANCE | {"expires": "1s", "remind_every": "600ms", "escalate_to": "cfo"}
    task = await rig.run([REFUND, "Done."], approval=terms)

    await task.completes()

    chased = await task.events("reminded", "escalated", "decided")
    assert [event.type for event in chased if event.type != "reminded"] == ["escalated", "decided"]
    assert next(event.awaits for event in chased if event.type == "escalated") == "1 approval from finance or cfo"
    assert (await task.history("timer_started"))[0].start_to_fire_timeout.ToMilliseconds() == 600
    assert (chased[-1].decision.outcome, rig.shop.received) == ("expired", [])


async def test_votes_and_timers_survive_continue_as_new(rig, monkeypatch):
    task = await rig.run([REFUND, "Done."], approval={"quorum": 2, "remind_every": "1d"}, limits={"deadline": "30d"})
    first = await task.pending("approval")
    await task.approve(first.id, arguments={"order_id": "7", "amount": 40})
    second = await task.pending("approval")

    monkeypatch.setattr(task_state, "MAX_HISTORY", (await task.handle.describe()).history_length)
    await task.message("Any news?")

    async def continued():
        return (await task.history("workflow_execution_started"))[0].continued_execution_run_id

    await eventually(continued)
    monkeypatch.undo()
    carried = await task.pending("approval")
    assert (carried.id, carried.ballot, carried.remind_at) == (second.id, second.ballot, second.remind_at)
    assert (await task.history("workflow_execution_started"))[0].input.payloads[0].data.count(b'"warn_at"') == 1
    await task.approve(second.id, by="bo")
    await task.completes()
    assert rig.shop.arguments("refund") == [{"order_id": "7", "amount": 40}]


async def test_a_policy_that_needs_more_by_the_time_of_sending_asks_again(rig):
    task = await rig.run([call("refund", order_id="7", amount=900), "Done."])
    first = await task.pending("approval")
    await rig.stop_worker()
    await rig.worker(rig.agent(policy={"rules": [LARGE]}))

    await task.approve(first.id)

    second = await task.pending("approval")
    assert (second.awaits, rig.shop.received) == ("2 approvals from finance", [])
    for by in ("bo", "cy"):
        await task.approve(second.id, by=by, **FINANCE)
    await task.completes()
    assert len(rig.shop.received) == 1


async def test_sending_a_write_again_takes_the_roles_that_approving_it_would(rig):
    rig.shop.on["refund"] = lambda request: 1 / (len(rig.shop.received) - 1)
    task = await rig.run([REFUND, "Done."], approval=FINANCE)
    await task.approve((await task.pending("approval")).id, **FINANCE)
    unknown = await task.pending("unknown_outcome")

    with pytest.raises(Refused, match="takes the role finance to have this write sent again"):
        await task.resolve(unknown.id, landed=False)
    await task.resolve(unknown.id, landed=False, **FINANCE)

    await task.completes()
    assert len(rig.shop.received) == 2


async def test_a_grant_gives_one_task_a_withheld_tool_until_it_expires(rig):
    risks = {"add_note": {"risk": "write", "withheld": True, "approval": FINANCE}}
    stuck = call("escalate", reason="I need to add a note.")
    task = await rig.run([NOTE, stuck, NOTE, stuck, NOTE, "Done."], risks=risks)
    await task.pending("handover")
    with pytest.raises(Refused, match="takes the role finance"):
        await task.grant("add_note", by="ana")
    with pytest.raises(Refused, match="close_account is not a tool that can be granted"):
        await task.grant("close_account", by="ana", **FINANCE)

    await task.grant("add_note", by="ana", expires=timedelta(hours=1), **FINANCE)
    await (await rig.start()).pending("handover")
    await task.resume()
    await task.until(lambda task: task.step == 4 and task.pending)
    await task.grant("add_note", by="ana", expires="1ms", **FINANCE)
    await task.resume()

    await task.completes()
    results = [event.result.code or "ok" for event in await task.events("result")]
    assert (results, len(rig.shop.received)) == (["deny", "ok", "deny"], 1)
    assert ["add_note" in (await task.prompt(step))["tools"][2]["function"]["name"] for step in (1, 3, 5)] == [
        False,
        True,
        False,
    ]


async def test_a_rule_hands_over_a_call_or_the_task_and_each_does_so_once(rig):
    rules = [
        {"tool": "refund", "then": "handover", "because": "Disputed"},
        {"when": "has(facts.total) && facts.total > 50", "then": "handover", "because": "A key account"},
    ]
    risks = {"get_order": {"facts": {"total": "result.total"}}}
    task = await rig.run([LOOK, REFUND, "Done."], risks=risks, policy={"rules": rules})

    assert "A key account (policy.rules[1])" in (await task.pending("handover")).reason
    await task.resume()
    assert "Disputed (policy.rules[0])" in (await task.pending("handover")).reason
    await task.resume()

    await task.completes()
    assert (rig.model.requests[-1].results[-1]["code"], rig.shop.requests("refund")) == ("handover", [])


async def test_a_deadline_is_shown_to_the_model_warns_and_hands_over_while_an_approval_waits(rig):
    rig.model.script = [REFUND, "Done."]
    await rig.worker(rig.agent(limits={"deadline": "30d"}))
    with pytest.raises(InvalidInput, match="a time with its zone"):
        await rig.start(deadline=datetime(2030, 1, 1))  # noqa: DTZ001
    task, unhurried = await rig.start(deadline=datetime.now(UTC) + timedelta(seconds=5)), await rig.start()

    handover = await task.pending("handover")

    assert "The deadline has passed" in handover.reason
    assert [event.about for event in await task.events("alert")] == ["deadline"]
    await task.approve((await task.pending("approval")).id)
    await task.resume()
    await task.completes()
    assert "The deadline has passed" in str((await task.prompt(2))["messages"])
    await unhurried.pending("approval")
    assert "This task has a deadline" in (await unhurried.prompt(1))["messages"][-1]["content"]
    timers = [timer.start_to_fire_timeout.ToTimedelta() for timer in await unhurried.history("timer_started")]
    assert sorted(round(timer / timedelta(days=1)) for timer in timers) == [3, 24]


async def test_a_task_that_starts_after_its_deadline_takes_no_step_until_it_is_resumed(rig):
    rig.model.script = [NOTE, "Done."]
    await rig.worker(rig.agent())
    task = await rig.start(deadline="2001-01-02T00:00:00Z")

    assert "deadline" in (await task.pending("handover")).reason
    assert rig.model.requests == []
    await task.resume()
    await task.completes()


@pytest.mark.slow
async def test_a_pause_taken_back_during_a_slow_step_does_not_take_the_deadline_with_it(rig):
    release = rig.shop.hold("get_order")
    rig.model.script = [LOOK, NOTE, "Done."]
    await rig.worker(rig.agent(risks={"get_order": {"risk": "read", "timeout": "2m"}}))
    deadline = datetime.now(UTC) + timedelta(seconds=8)
    task = await rig.start(deadline=deadline)
    await rig.shop.got("get_order")
    await task.pause(by="ana")

    async def overdue():
        started, fired = await task.history("timer_started"), await task.history("timer_fired")
        return datetime.now(UTC) > deadline and len(fired) == len(started)

    await eventually(overdue)
    await task.resume()
    release.set()

    assert (await task.pending("handover")).reason.startswith("The deadline has passed")
    assert rig.shop.requests("add_note") == []
    await task.resume()
    await task.completes()
