import pytest

from harness.polling import eventually
from harness.rig import RISKS
from harness.tool_server import schema
from stewardry import Refused
from stewardry.testing import call

UNDO = {"tool": "recall", "arguments": {"id": "result.id"}}
UNDOABLE = {"refund": {"risk": "write", "undo": UNDO}, "recall": {"risk": "write", "withheld": True}}
ONLY_REFUND = """
from stewardry import tool

@tool(risk="write")
def refund(order_id: str, amount: float): ...
"""


def pay(amount):
    return call("refund", order_id="7", amount=amount)


def clerk(goal):
    return call("clerk", goal=goal)


async def family(rig, scripts, *, parent=UNDOABLE, child=UNDOABLE, delegate=False, source=None, **settings):
    """Start a task whose clerk can call itself. Each goal has its script, and a step may be a coroutine function."""
    rig.shop.schemas["recall"] = schema("id", id="string")
    rig.shop.on["refund"] = lambda request: {"id": f"R{request.arguments['amount']}"}

    async def model(request):
        step = [*scripts[request.goal], "Done."][request.turn]
        return await step() if callable(step) else step

    rig.model.script = model
    tools = [{"mcp": {"url": rig.shop.url}}, {"agent": {"file": "clerk.yaml", "delegate": delegate}}]
    rig.agent(name="clerk", tools=tools, risks=child)
    await rig.worker(rig.agent(tools=[source or tools[0], tools[1]], risks=parent, **settings))
    return await rig.start("top", user={"id": "u1"})


def recalled(rig):
    return [arguments["id"] for arguments in rig.shop.arguments("recall")]


async def undo(rig, task, **starter):
    return rig.task((await task.undo(**{"by": "ana"} | starter)).task)


async def test_the_writes_of_sub_tasks_at_any_depth_are_undone_with_the_parents_the_latest_first(rig):
    scripts = {"top": [pay(1), clerk("a"), pay(5)], "a": [pay(2), clerk("b"), pay(4)], "b": [pay(3)]}
    task = await family(rig, scripts)
    await task.completes()
    goals = {each.id: each.goal for each in await rig.client.list()}

    preview = await task.undo(by="ana", dry_run=True)
    output = (await (await undo(rig, task)).completes())["output"]

    expected = [(5, None), (4, "a"), (3, "b"), (2, "a"), (1, None)]
    assert [(write.arguments["amount"], goals.get(write.task)) for write in preview.writes] == expected
    assert [(write["arguments"]["amount"], goals.get(write.get("task"))) for write in output["undone"]] == expected
    assert {write["by"] for write in output["undone"]} == {"recall"}
    assert recalled(rig) == ["R5", "R4", "R3", "R2", "R1"]
    assert [(await rig.client.undo(task_id, by="ana")).task for task_id in goals] == [None] * 3


@pytest.mark.slow
async def test_the_writes_of_sub_tasks_that_ran_side_by_side_are_undone_in_the_order_of_time(rig):
    def in_turn(amount):
        async def step():
            await eventually(lambda: len(rig.shop.requests("refund")) == amount - 1)
            return pay(amount)

        return step

    scripts = {"top": [[clerk("a"), clerk("b")]], "a": [in_turn(1), in_turn(3)], "b": [in_turn(2), in_turn(4)]}
    task = await family(rig, scripts)
    await task.completes()

    await (await undo(rig, task)).completes()

    assert recalled(rig) == ["R4", "R3", "R2", "R1"]


async def test_a_sub_task_that_was_undone_by_itself_is_not_undone_again(rig):
    task = await family(rig, {"top": [pay(1), clerk("a")], "a": [pay(2)]})
    await task.completes()
    (below,) = await rig.client.list(agent="clerk")
    await (await undo(rig, rig.task(below.id))).completes()

    output = (await (await undo(rig, task)).completes())["output"]

    assert (recalled(rig), "has already sent" in output["not_undone"][0]["why"]) == (["R2", "R1"], True)


@pytest.mark.slow
@pytest.mark.parametrize("delegate", [False, True])
async def test_a_sub_tasks_compensation_takes_the_roles_that_its_write_took(rig, delegate):
    child = UNDOABLE | {"refund": {"risk": "high", "undo": UNDO, "approval": {"roles": ["finance"]}}}
    task = await family(rig, {"top": [clerk("a")], "a": [pay(2)]}, child=child, delegate=delegate)
    (entry,) = await eventually(rig.client.inbox)
    await rig.client.approve(entry.task, entry.item.id, by="fin", roles=["finance"])
    await task.completes()

    with pytest.raises(Refused, match="finance"):
        await task.undo(by="ana")
    nameless = await rig.start_in_temporal(
        {"agent": "refunds", "goal": "Undo", "user": {"id": "u1"}, "undoes": task.id}
    )
    (asks,) = await eventually(rig.client.inbox)
    assert (asks.agent, "finance" in asks.item.awaits, recalled(rig)) == ("clerk", True, [])
    await nameless.cancel()
    await nameless.reaches("cancelled")

    await (await undo(rig, task, by="fin", roles=["finance"])).completes()
    assert recalled(rig) == ["R2"]


@pytest.mark.slow
@pytest.mark.parametrize("signed", [False, True])
async def test_the_parents_policy_holds_for_a_sub_tasks_compensation_and_a_failure_stops_the_whole_undo(rig, signed):
    policy = {"rules": [{"tool": "recall", "when": "args.id == 'R2'", "then": "ask"}]}
    child = {"refund": "write", "recall": "write"}  # It takes its parent's `undo`.
    task = await family(
        rig, {"top": [pay(1), clerk("a")], "a": [pay(2)]}, child=child, policy=policy, approval={"signed": signed}
    )
    rig.client.signs = signed
    await task.completes()
    undoing = await undo(rig, task)
    below = rig.task((await undoing.pending("subtask")).task)

    await below.reject((await below.pending("approval")).id)
    assert undoing.id in (await below.pending("handover")).reason
    await below.cancel()
    assert (below.id in (await undoing.pending("handover")).reason, recalled(rig)) == (True, [])

    await undoing.resume(by="ana")
    output = (await undoing.completes())["output"]
    assert (recalled(rig), [write["arguments"]["amount"] for write in output["not_undone"]]) == (["R1"], [2])


@pytest.mark.slow
async def test_a_compensation_that_only_the_sub_agent_has_is_run(rig):
    (rig.folder / "own.py").write_text(ONLY_REFUND)
    others = dict.fromkeys(RISKS)
    task = await family(rig, {"top": [clerk("a")], "a": [pay(2)]}, parent=others, source={"python": "own.py"})
    await task.completes()

    await (await undo(rig, task)).completes()

    assert recalled(rig) == ["R2"]
