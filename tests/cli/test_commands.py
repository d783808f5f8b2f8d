import asyncio
import json

import pytest

from harness import commands
from harness.polling import eventually
from harness.rig import LOOK, NOTE, REFUND
from stewardry.testing import Reply, ToolCall, call


async def test_check_lists_each_tool_with_its_risk(rig):
    ran = (await rig.stewardry("check", rig.agent())).ok()

    rows = {line.split()[0]: line.split()[1] for line in ran.out.splitlines()[2:7]}
    assert rows == {
        "get_order": "read",
        "find_refund": "read",
        "add_note": "write",
        "refund": "high",
        "close_account": "none",
    }


async def test_check_reports_every_invalid_agent_and_exits_2(rig):
    rig.agent(risks={"refnd": "high"})
    rig.agent(name="broken", python="import no_such_module")
    rig.agent(name="typo", limts={})

    ran = await rig.stewardry("check", rig.folder)

    assert ran.status == 2
    assert "refunds.yaml: policy.tools.refnd matches no tool; did you mean refund?" in ran.err
    assert "No module named 'no_such_module' (tools_0.py, line 4)" in ran.err
    assert "typo.yaml: limts is not a known key" in ran.err


async def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "tools.py").write_text("mine")

    ran = await commands.stewardry("init", cwd=tmp_path)

    assert (ran.status, [(file.name, file.read_text()) for file in tmp_path.iterdir()]) == (2, [("tools.py", "mine")])


@pytest.mark.slow
@pytest.mark.release
async def test_a_task_is_started_read_and_answered_from_the_command_line(rig):
    rig.shop.on["add_note"] = lambda request: 1 / 0
    rig.model.script = [
        [REFUND, call("refund", order_id="8", amount=1)],
        NOTE,
        call("ask_user", question="More?"),
        LOOK,
    ]
    await rig.worker(rig.agent(limits={"steps": 4}))

    task_id = (await rig.stewardry("start", "refunds", "订单七坏了", "--user", "u1", "--json")).json["id"]
    task = await rig.start("订单七坏了", id=task_id, user={"id": "u1"})
    await task.until(lambda task: len(task.pending) == 2)
    first, second = (await rig.stewardry("inbox", "--json")).json
    ambiguous = await rig.stewardry("approve", task_id)
    assert (ambiguous.status, first["id"] in ambiguous.err, first["task"]) == (2, True, task_id)
    (await rig.stewardry("reject", task_id, second["id"], "--note", "Not that one")).ok()
    (await rig.stewardry("approve", task_id, "--by", "ana", "--arguments", '{"order_id": "7", "amount": 5}')).ok()
    await task.pending("unknown_outcome")
    (await rig.stewardry("resolve", task_id, "--landed")).ok()
    await task.pending("question")
    (await rig.stewardry("message", task_id, "No")).ok()
    await task.pending("handover")
    (await rig.stewardry("finish", task_id, "--output", '{"done": true}')).ok()
    await task.completes()

    late, shown, prompt = await asyncio.gather(
        rig.stewardry("resume", task_id),
        rig.stewardry("show", task_id, "--json"),
        rig.stewardry("show", task_id, "--prompt", "2"),
    )
    assert (late.status, "has ended" in late.err) == (1, True)
    assert (shown.json["task"]["state"], shown.json["task"]["output"]) == ("completed", {"done": True})
    assert [event["seq"] for event in shown.json["events"]] == list(range(1, len(shown.json["events"]) + 1))
    assert prompt.json == rig.model.requests[1].body
    assert rig.shop.arguments("refund") == [{"order_id": "7", "amount": 5}]


@pytest.mark.slow
async def test_text_from_users_models_and_tools_stays_text_in_the_terminal(rig):
    hostile = "[bold red]x[/] \x1b[2J \x9b31m \u202eevil \r:smile:"
    rig.shop.on["get_order"] = lambda request: hostile
    rig.model.script = [Reply(hostile, [LOOK]), call("refund", order_id=hostile, amount=1, reason=hostile)]
    await rig.worker(rig.agent())
    task = await rig.start(hostile)
    await task.pending("approval")

    runs = [["show", task.id], ["inbox"], ["list"], ["show", task.id, "--json"]]
    shown = await asyncio.gather(*(rig.stewardry(*arguments) for arguments in runs))

    for ran in shown:
        assert "[bold red]x[/]" in ran.ok().out
        assert not set("\x1b\x9b\u202e\r😄") & set(ran.out)
    assert json.loads(shown[-1].out)["task"]["goal"] == hostile


@pytest.mark.parametrize(
    ("typed", "status", "paid"),
    [('what\nedit\n{"amount": "all"}\ne\n{"amount": 5}\n', 0, [5]), ("no\nToo much\n", 0, []), ("", 3, [])],
    ids=["edited", "rejected", "unanswered"],
)
@pytest.mark.slow
async def test_run_asks_in_the_terminal(rig, typed, status, paid):
    rig.model.script = [REFUND, "Done."]

    ran = await rig.stewardry("run", rig.agent(), "Order 7 came broken", typed=typed)

    assert (ran.status, [arguments["amount"] for arguments in rig.shop.arguments("refund")]) == (status, paid), ran.err
    assert len(await rig.client.inbox()) == (status == 3)


@pytest.mark.slow
async def test_run_without_a_key_says_so_before_it_starts_anything(tmp_path):
    (await commands.stewardry("init", cwd=tmp_path)).ok()

    ran = await commands.stewardry("run", ".", "Hello", cwd=tmp_path, env={"STEWARDRY_HOME": str(tmp_path / "home")})

    assert (ran.status, "OPENAI_API_KEY is not set" in ran.err, (tmp_path / "home").exists()) == (2, True, False)


@pytest.mark.slow
@pytest.mark.release
async def test_dev_reloads_on_change_and_outlives_a_broken_file(rig):
    rig.model.script = [lambda request: request.messages[0]["content"]]
    path = rig.agent()
    dev = await rig.spawn("dev", path)

    path.write_text("name: [")
    await eventually(lambda: "not valid YAML" in dev.output())
    rig.agent(instructions="New rules.")
    await eventually(lambda: dev.output().count("Serving") == 2)

    assert (await (await rig.start()).completes())["output"] == "New rules."
    dev.terminate()
    assert await dev.wait() == 0


@pytest.mark.slow
@pytest.mark.release
async def test_run_uses_the_file_it_is_given_and_another_worker_carries_on_after_it(rig):
    rig.model.script = [NOTE, call("ask_user", question="More?"), "Done."]
    await rig.worker(rig.agent())

    ran = await rig.stewardry("run", rig.agent(mode="shadow"), "Try it")

    assert (ran.status, "mode is shadow" in ran.out, rig.shop.received) == (3, True, [])
    (entry,) = await rig.client.inbox()
    await rig.client.message(entry.task, "No")
    assert (await rig.client.result(entry.task)).output == "Done."


async def test_cancel_records_who_asked(rig):
    task = await rig.run([REFUND])
    await task.pending("approval")

    (await rig.stewardry("cancel", task.id, "--by", "ana")).ok()

    assert (await task.reaches("cancelled")).reason == "Cancelled by ana."


async def test_check_refuses_a_misspelt_phase_for_set_phase_too(rig):
    agent = rig.agent(policy={"phases": {"triage": {"tools": ["*"]}}})

    ran = await rig.stewardry("check", agent, "--call", "set_phase", '{"phase": "triage"}', "--phase", "triag")

    assert (ran.status, "has no phase triag" in ran.err) == (2, True)


async def test_a_card_has_the_defaults_and_every_digit_and_so_has_an_edit(rig):
    python = """
    from pydantic import BaseModel

    class Terms(BaseModel):
        instant: bool = True

    @tool(risk="high")
    def transfer(amount: Decimal, terms: Terms):
        return [str(amount), terms.model_dump(exclude_unset=True)]
    """
    rules = [{"tool": "transfer", "when": "args.amount > 100 || !args.terms.instant", "then": "deny"}]
    script = [ToolCall("transfer", '{"amount": 80.10, "terms": {}}'), "Done."]
    task = await rig.run(script, python=python, policy={"rules": rules})
    await task.pending("approval")

    card = (await rig.stewardry("show", task.id)).out
    (await rig.stewardry("approve", task.id, "--arguments", '{"amount": 1.234567890123456789, "terms": {}}')).ok()
    await task.completes()

    assert ('"amount": "80.10"' in card, '{"terms": {"instant": true}}' in card) == (True, True)
    assert rig.model.requests[1].results[0]["data"] == ["1.234567890123456789", {}]
