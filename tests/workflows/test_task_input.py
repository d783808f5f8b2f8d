"""A task's own `input` and `instructions`."""

import pytest

from harness.rig import LOOK
from stewardry import InvalidInput, TaskConflict
from stewardry.testing import call

TICKET = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
ECHO = """
    @tool(risk="read")
    def echo(ctx: ToolContext, order: str, amount: int):
        return [order, ctx.input]
"""


async def test_the_model_reads_both_and_the_stored_prompt_is_the_one_that_was_sent(rig):
    rig.model.script = [LOOK, "Done."]
    await rig.worker(rig.agent(input=TICKET, policy={"mask": True}))
    task = await rig.start("Settle it.", input={"order": "7"}, instructions="Answer li@example.com in Welsh.")
    await task.completes()

    system, goal = (message["content"] for message in rig.model.requests[1].body["messages"][:2])
    assert (system.endswith(" in Welsh."), "li@" in system, goal) == (
        True,
        False,
        'Settle it.\n\nInput: {"order": "7"}',
    )
    assert await task.prompt(2) == rig.model.requests[1].body
    assert await rig.sql("select from stewardry.prompt_heads where body::text like '%Welsh%'") == []


async def test_rules_bound_arguments_and_tools_see_the_input_also_in_a_sub_task_whose_model_does_not(rig):
    policy = {"rules": [{"tool": "echo", "when": "args.amount > input.most", "then": "deny"}]}
    risks = {"echo": {"bind": {"order": "input.order"}}}
    rig.agent(name="helper", python=ECHO, risks=risks)
    tools = [{"python": "tools_0.py"}, {"agent": "helper.yaml"}]
    scripts = {
        "Go": [call("helper", goal="Echo"), "Done."],
        "Echo": [[call("echo", amount=n) for n in (5, 6)], "Done."],
    }
    rig.model.script = lambda request: scripts[request.goal.partition("\n")[0]][request.turn]
    await rig.worker(rig.agent(python=ECHO, risks=risks, policy=policy, tools=tools))

    await (await rig.start("Go", input=(given := {"order": "7", "most": 5}))).completes()

    allowed, denied = rig.model.requests[2].results
    assert (rig.model.requests[2].goal, allowed["data"], denied["code"]) == ("Echo", ["7", given], "deny")


@pytest.mark.parametrize("given", [{}, {"input": {"order": 7}}])
async def test_an_input_that_does_not_fit_fails_a_task_that_temporal_starts_before_any_model_is_asked(rig, given):
    await rig.worker(rig.agent(input=TICKET))

    task = await rig.start_in_temporal({"agent": "refunds", "goal": "Go", **given})

    reason = (await task.reaches("failed")).reason
    assert (reason.startswith("The task's input does not fit refunds"), "order" in reason) == (True, True)
    assert rig.model.requests == []


@pytest.mark.parametrize("other", [{"input": {"order": "8"}}, {"instructions": "Be brief."}])
async def test_an_id_that_comes_again_with_either_changed_is_a_conflict(rig, other):
    same = {"id": f"{rig.settings.task_queue}-7", "input": {"order": "7"}}
    assert (await rig.start(**same)).id == (await rig.start(**same)).id

    with pytest.raises(TaskConflict):
        await rig.start(**same | other)


async def test_start_refuses_an_input_that_does_not_fit_and_starts_nothing(rig):
    await rig.worker(rig.agent(input=TICKET))

    with pytest.raises(InvalidInput, match="does not fit refunds: order: should be string, not 7"):
        await rig.start(input={"order": 7})

    assert await rig.client.list() == []
