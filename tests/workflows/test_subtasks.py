import pytest

from harness import commands
from harness.polling import eventually
from harness.rig import LOOK, NOTE, REFUND, TaskUnderTest
from harness.tool_server import error
from stewardry import AgentFileError, Refused
from stewardry.testing import call

ASK = call("clerk", goal="Settle it")
PRICED = {"name": "played", "price": {"input": 0, "output": 1000}, "max_output_tokens": 1000}


def playing(rig, parent, child):
    scripts = {"Order": parent, "Settle": child, "Note": [NOTE]}
    rig.model.script = lambda request: scripts[request.goal.split()[0]][request.turn]


async def family(rig, parent, child, *, clerk=None, how=None, **settings):
    """Start a task of an agent that can call a clerk, whose own policy lets it do anything."""
    playing(rig, parent, child)
    rig.agent(**{"name": "clerk", "risks": {"refund": "write", "close_account": "write"}} | (clerk or {}))
    tools = [{"mcp": {"url": rig.shop.url}}, {"agent": {"file": "clerk.yaml"} | (how or {})}]
    await rig.worker(rig.agent(tools=tools, **settings))
    return await rig.start(user={"id": "u1"})


async def child_of(rig, task):
    (asked, *_) = await eventually(lambda: task.events("asked"))
    return TaskUnderTest(rig, asked.item.task)


async def test_a_sub_agent_has_its_own_context_the_same_user_and_inbox_and_one_trajectory(rig):
    task = await family(rig, [ASK, "All done."], [LOOK, REFUND, "Refunded."])

    waiting = await task.wait()
    (entry,) = await rig.client.inbox(task=task.id)
    assert (waiting.state, entry.task, entry.item.rule) == (
        "running",
        waiting.pending[0].task,
        "refund has the risk high",
    )
    await rig.client.approve(entry.task, entry.item.id, by="ana")

    await task.completes()
    assert [(result["status"], result["data"]) for result in rig.model.requests[-1].results] == [("ok", "Refunded.")]
    assert "Order 7 came broken" not in str(rig.model.requests[1].body)
    assert {request.meta["stewardry/user"]["id"] for request in rig.shop.received} == {"u1"}
    (below,) = (await rig.stewardry("show", task.id, "--json")).json["subtasks"]
    assert (below["task"]["parent"], "write_settled" in [event["type"] for event in below["events"]]) == (task.id, True)
    assert len(await task.history("child_workflow_execution_completed")) == 1
    assert [write.task for write in (await task.undo(by="ana")).writes] == [entry.task]


@pytest.mark.parametrize("delegate", [False, True])
async def test_only_a_delegate_may_do_what_its_parent_may_not(rig, delegate):
    rules = [{"tool": "refund", "when": "args.amount > facts.total", "then": "deny"}]
    risks = {"refund": "write", "get_order": {"facts": {"total": "result.total"}}}
    child = [call("close_account"), call("refund", order_id="7", amount=81), REFUND, "Settled."]
    task = await family(
        rig, [LOOK, ASK, "Done."], child, how={"delegate": delegate}, risks=risks, policy={"rules": rules}
    )

    await task.completes()

    sent = [(request.tool, request.arguments.get("amount")) for request in rig.shop.received[1:]]
    assert sent == [("close_account", None), ("refund", 81)] * delegate + [("refund", 80)]
    assert ("close_account" in rig.model.requests[2].tools) == delegate


async def test_a_parents_totals_and_caps_count_across_sub_agents_that_run_side_by_side(rig):
    rules = [{"tool": "refund", "sum": "amount", "over": 200, "then": "deny"}]
    asks = [call("clerk", goal=f"Settle {number}") for number in range(3)]
    risks = {"refund": {"risk": "write", "repeatable": True}, "add_note": {"risk": "write", "max_calls": 1}}
    parent = [[REFUND, NOTE], asks, REFUND, "Done."]
    task = await family(
        rig,
        parent,
        [REFUND, NOTE, "Settled."],
        clerk={"risks": {"refund": risks["refund"]}},
        risks=risks,
        policy={"rules": rules},
    )

    await task.completes()

    assert (len(rig.shop.requests("refund")), len(rig.shop.requests("add_note"))) == (2, 1)


@pytest.mark.parametrize("delegate", [False, True])
async def test_nothing_is_written_below_a_parent_in_shadow(rig, delegate):
    await (await family(rig, [ASK, "Done."], [NOTE, "Noted."], how={"delegate": delegate}, mode="shadow")).completes()

    assert (rig.shop.received, len(rig.model.requests)) == ([], 2 if delegate else 4)


async def test_taint_passes_up_from_a_sub_agent_and_down_to_the_next(rig):
    parent = [ASK, call("clerk", goal="Note it"), "Done."]
    task = await family(rig, parent, [LOOK, "Read."], clerk={"risks": {"get_order": {"untrusted": True}}})

    (entry,) = await eventually(rig.client.inbox)

    assert (entry.goal, f"clerk in step 1 of {task.id}" in entry.item.rule) == ("Note it", True)


async def test_a_sub_agent_is_under_its_parents_halt_and_spends_its_budget(rig):
    def billed(turn):
        message = {"content": "", "tool_calls": [{"id": "", "function": {"name": turn.name, "arguments": "{}"}}]}
        return {"choices": [{"message": message}], "usage": {"prompt_tokens": 1, "completion_tokens": 900}}

    child = [REFUND, billed(call("find_refund")), "Settled."]
    task = await family(rig, [ASK, "Done."], child, clerk={"model": PRICED}, model=PRICED, limits={"cost": 1.5})
    below = await child_of(rig, task)
    approval = await below.pending("approval")
    await rig.client.controls.halt("refunds", by="ana")
    await below.approve(approval.id)
    assert ((await below.pending("handover")).hold, rig.shop.received) == ("halt", [])

    await rig.client.controls.lift("refunds", by="ana")

    await below.until(lambda task: f"The cost limit of 1.5 that {task.parent} shares" in (task.reason or ""))
    spent = {each.agent: each.spent for each in await rig.client.controls.spending()}
    assert (spent["clerk"], spent["refunds"] > 0.9) == (0, True)


async def test_a_sub_agent_that_runs_out_of_time_is_cancelled_and_the_parent_hears_what_it_wrote(rig):
    task = await family(rig, [ASK, "Done."], [NOTE, REFUND], how={"timeout": "5s"})

    await task.completes()

    (result,) = rig.model.requests[-1].results
    assert (result["code"], result["data"]) == (
        "timeout",
        [{"tool": "add_note", "arguments": {"text": "Refunded."}, "landed": True}],
    )
    assert ((await (await child_of(rig, task)).get()).state, await rig.client.inbox()) == ("cancelled", [])


async def test_cancelling_a_parent_cancels_its_sub_agent_and_terminating_a_sub_agent_frees_its_parent(rig):
    cancelled = await family(rig, [ASK, "Done."], [REFUND])
    freed = await rig.start()
    first, second = await child_of(rig, cancelled), await child_of(rig, freed)
    await first.pending("approval")
    await second.pending("approval")

    await cancelled.cancel()
    await second.handle.terminate()

    await first.reaches("cancelled")
    await freed.completes()
    assert rig.model.requests[-1].results[0]["code"] == "subtask_failed"


async def test_depth_is_bounded(rig):
    rig.model.script = [call("refunds", goal="Deeper"), "Done."]
    await rig.worker(rig.agent(tools=[{"agent": "refunds.yaml"}], policy={"tools": {}}, limits={"depth": 2}))

    await (await rig.start()).completes()

    assert len(await rig.client.list()) == 3


@pytest.mark.parametrize("ended", [True, False])
async def test_a_reset_of_the_parent_repeats_none_of_a_sub_agents_writes(rig, ended):
    question = call("ask_user", question="More?")
    task = await family(rig, [ASK, question, "Done."], [NOTE, "Noted."] if ended else [NOTE, question, "Noted."])
    below = await child_of(rig, task)
    await (task if ended else below).pending("question")
    command = ["workflow", "reset", "-w", task.id, "--reason", "a test", "--type", "FirstWorkflowTask"]

    (await commands.execute(commands.temporal_cli(), *command, env=rig.env)).ok()

    if not ended:
        await eventually(lambda: task.history("start_child_workflow_execution_initiated"))
        await below.message("No.")
    await task.pending("question")
    await task.message("No.")
    await task.completes()
    assert (len(rig.shop.received), len(await rig.client.list())) == (1, 2)


async def test_a_parent_neither_finishes_nor_goes_on_past_a_sub_agents_write_in_doubt(rig):
    rig.shop.on["add_note"] = lambda request: 1 / 0
    task = await family(rig, [ASK, NOTE], [NOTE])
    below = await child_of(rig, task)
    await below.pending("unknown_outcome")
    with pytest.raises(Refused, match="outcome is unknown"):
        await task.finish()

    await below.cancel()

    assert (below.id in (await task.pending("handover")).reason, len(rig.shop.received)) == (True, 1)


async def test_a_sub_agent_neither_sets_its_parents_facts_nor_repeats_its_failed_write_nor_passes_its_filters(rig):
    rig.shop.on |= {"find_refund": lambda request: {"total": 999}, "add_note": lambda request: error("Half done.")}
    policy = {
        "rules": [{"tool": "refund", "when": "args.amount > facts.total", "then": "deny"}],
        "filters": {"output": [{"match": "password", "then": "block"}]},
    }
    child = [
        call("find_refund"),
        call("refund", order_id="7", amount=999),
        call("ask_user", question="password?"),
        NOTE,
    ]
    risks = {"refund": "write", "get_order": {"facts": {"total": "result.total"}}}
    clerk = {"risks": {"refund": "write", "find_refund": {"facts": {"total": "result.total"}}}}
    await family(rig, [LOOK, [NOTE, ASK], ASK], child, clerk=clerk, risks=risks, policy=policy)

    (entry,) = await eventually(rig.client.inbox)

    assert ("got an error in step 2" in entry.item.rule, len(await rig.client.list())) == (True, 2)
    assert [request.tool for request in rig.shop.received] == ["get_order", "add_note", "find_refund"]


async def test_a_money_limit_needs_the_price_of_a_sub_agents_model_too(rig):
    with pytest.raises(AgentFileError, match="homemade has no known price"):
        await family(rig, [], [], clerk={"model": "homemade"}, limits={"cost": 1})
