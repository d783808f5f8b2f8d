import pytest

from harness.cockpit import refusal
from harness.rig import NOTE, TaskUnderTest
from harness.tool_server import error, schema
from stewardry import Refused
from stewardry.testing import call

UNDOABLE = {
    "refund": {"risk": "write", "pick": ["ok"], "undo": {"tool": "recall", "arguments": {"id": "result.id"}}},
    "recall": {"risk": "write", "withheld": True, "grounded": ["id"]},
}


@pytest.fixture
def shop(rig):
    rig.shop.schemas["recall"] = schema("id", id="string")
    rig.shop.on["refund"] = lambda r: (
        {"ok": True, "id": f"R{r.arguments['amount']}"} if r.arguments["amount"] else error("No.")
    )
    return rig.shop


def refunds(*amounts):
    return [call("refund", order_id="7", amount=amount) for amount in amounts]


async def undo(rig, task):
    return TaskUnderTest(rig, (await task.undo(by="ana")).task)


async def test_landed_writes_are_undone_in_reverse_once_with_no_model_and_the_rest_are_listed(rig, shop):
    task = await rig.run([*refunds(1, 0), NOTE, *refunds(2), "Done."], risks=UNDOABLE)
    await task.completes()
    asked = len(rig.model.requests)
    await rig.stop_worker()
    assert [write.compensation for write in (await task.undo(by="ana", dry_run=True)).writes] == [
        "recall",
        None,
        None,
        "recall",
    ]

    undoing, again = await undo(rig, task), await undo(rig, task)
    rival = await rig.start_in_temporal({"agent": "refunds", "goal": "Undo it", "undoes": task.id})
    await rig.worker(rig.agent(risks=UNDOABLE))

    for each in (undoing, rival):
        while (await each.until(lambda task: task.closed or task.pending)).pending:
            await each.resume()
    outputs = [(await each.completes())["output"] for each in (undoing, rival)]
    assert (again.id, sorted(arguments["id"] for arguments in shop.arguments("recall"))) == (undoing.id, ["R1", "R2"])
    assert sorted(write["step"] for output in outputs for write in output["undone"]) == [1, 4]
    assert {
        "step": 3,
        "tool": "add_note",
        "arguments": {"text": "Refunded."},
        "why": "the agent declares no undo for add_note",
    } in outputs[0]["not_undone"]
    assert (len(rig.model.requests), (await task.undo(by="ana")).task) == (asked, None)


async def test_an_undo_goes_through_the_gate_stops_at_a_refusal_and_can_be_tried_again(rig, shop):
    rules = [{"tool": "recall", "when": "args.id == facts.last", "then": "ask"}]
    risks = UNDOABLE | {"refund": UNDOABLE["refund"] | {"facts": {"last": "result.id"}}}
    task = await rig.run([*refunds(1, 2, 3), "Done."], risks=risks, policy={"rules": rules})
    await task.completes()
    assert [write.asks for write in (await task.undo(by="ana", dry_run=True)).writes] == [True, False, False]

    undoing = await undo(rig, task)
    await undoing.reject((await undoing.pending("approval")).id, note="Keep it.")

    assert "did not go through" in (await undoing.pending("handover")).reason
    assert shop.requests("recall") == []
    await undoing.resume()
    assert "Keep it." in (await undoing.completes())["output"]["not_undone"][0]["why"]
    second = await undo(rig, task)
    await second.approve((await second.pending("approval")).id)
    await second.completes()
    assert [arguments["id"] for arguments in shop.arguments("recall")] == ["R2", "R1", "R3"]


async def test_an_open_task_is_not_undone_nor_a_write_in_doubt_until_it_is_resolved(rig, shop):
    shop.on["refund"] = lambda request: 1 / 0
    task = await rig.run(refunds(1), risks=UNDOABLE)
    unknown = await task.pending("unknown_outcome")
    with pytest.raises(Refused, match="Cancel or finish it first"):
        await task.undo(by="ana")
    await task.cancel()
    await task.reaches("cancelled")

    planned = await task.undo(by="ana")
    assert (planned.task, "not known whether it landed" in planned.writes[0].obstacle) == (None, True)
    await task.resolve(unknown.id, landed=True, result={"id": "R9"})

    await (await undo(rig, task)).completes()
    assert shop.arguments("recall") == [{"id": "R9"}]


async def test_a_compensation_in_doubt_is_tried_again_only_on_a_persons_word(rig, shop):
    answers = iter([lambda: 1 / 0, lambda: error("Half done."), lambda: "Recalled."])
    shop.on["recall"] = lambda request: next(answers)()
    task = await rig.run([*refunds(1), "Done."], risks=UNDOABLE)
    await task.completes()
    first = await undo(rig, task)
    unknown = await first.pending("unknown_outcome")
    await first.cancel()
    await first.reaches("cancelled")
    assert (await task.undo(by="ana")).task is None

    await first.resolve(unknown.id, landed=False)
    second = await undo(rig, task)
    assert "Half done" in (await second.pending("handover")).reason
    await second.resume()
    await second.completes()
    third = await undo(rig, task)

    assert ("got an error" in (await third.pending("approval")).rule, len(shop.requests("recall"))) == (True, 2)


async def test_a_task_with_the_longest_id_can_be_undone(rig, shop):
    rig.model.script = [*refunds(1), "Done."]
    await rig.worker(rig.agent(risks=UNDOABLE))
    task = await rig.start(id=rig.folder.name.ljust(1000, "x"))
    await task.completes()

    await (await undo(rig, task)).completes()

    assert shop.arguments("recall") == [{"id": "R1"}]


async def test_a_compensation_gets_the_default_that_its_write_ran_with(rig):
    rig.shop.schemas["refund"] = schema(currency={"type": "string", "default": "EUR"})
    rig.shop.schemas["recall"] = schema(currency={"type": "string", "default": "USD"})
    risks = {"refund": {"risk": "write", "undo": {"tool": "recall"}}, "recall": "write"}
    task = await rig.run([call("refund"), "Done."], risks=risks)
    await task.completes()

    await (await undo(rig, task)).completes()

    assert rig.shop.arguments("recall") == [{"currency": "EUR"}]


async def refunded_with(rig, *approvers, **approval):
    """A task that has ended, with a refund that these people of finance approved."""
    terms = {"risk": "high", "approval": {"roles": ["finance"]} | approval}
    task = await rig.run([*refunds(1), "Done."], risks=UNDOABLE | {"refund": UNDOABLE["refund"] | terms})
    for name in approvers:
        await task.approve((await task.pending("approval")).id, by=name, roles=["finance"])
    await task.completes()
    return task


async def test_an_undo_takes_the_role_that_the_write_took(rig, shop):
    task, cockpit = await refunded_with(rig, "fay"), await rig.cockpit()
    omar, fay = await cockpit.person("omar", "operator"), await cockpit.person("fay", "finance")

    assert "It takes the role finance" in refusal(await omar.post(f"/tasks/{task.id}/undo", json={}), 409)
    assert shop.requests("recall") == []

    await rig.task((await fay.do(f"/tasks/{task.id}/undo"))["task"]).completes()
    assert shop.arguments("recall") == [{"id": "R1"}]


async def test_an_undo_that_is_started_in_temporal_asks_for_that_role(rig, shop):
    task = await refunded_with(rig, "fay")

    undoing = await rig.start_in_temporal({"agent": "refunds", "goal": "Undo it", "undoes": task.id})

    assert (await undoing.pending("approval")).awaits == "1 approval from finance"
    assert shop.requests("recall") == []


async def test_one_person_cannot_undo_what_took_two(rig, shop):
    task = await refunded_with(rig, "fay", "flo", quorum=2)

    undoing = rig.task((await task.undo(by="fay", roles=["finance"])).task)

    assert (await undoing.pending("approval")).awaits == "2 approvals from finance"
