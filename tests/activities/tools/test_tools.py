import sys

import pytest

from harness import commands
from harness.rig import LOOK
from harness.tool_server import schema
from stewardry import AgentFileError, InvalidInput, Refused
from stewardry.testing import ToolCall, call


async def results(rig, calls, **agent):
    task = await rig.run([calls, "Done."], **agent)
    await task.completes()
    return rig.model.requests[-1].results


async def test_a_tool_with_no_risk_is_neither_offered_nor_run(rig):
    (result,) = await results(rig, call("close_account"))

    assert set(rig.model.requests[0].tools) == {
        "get_order",
        "find_refund",
        "add_note",
        "refund",
        "ask_user",
        "escalate",
    }
    assert (result["code"], rig.shop.received) == ("unknown_tool", [])


async def test_bad_arguments_go_back_to_the_model_and_never_to_a_person_or_the_tool(rig):
    broken = [
        call("refund", order_id="7"),
        call("refund", order_id="7", amount=1, to="me"),
        ToolCall("refund", '{"order_id": "A'),
        ToolCall("refund", "[1]"),
        ToolCall("refund", '{"order_id": "7", "amount": NaN}'),
        ToolCall("refund", '{"order_id": ' + "[" * 100 + "]" * 100 + "}"),
        call("ask_user"),
    ]

    found = await results(rig, broken)

    assert [result["code"] for result in found] == ["invalid_arguments"] * len(broken)
    assert '"amount" is a required property' in found[0]["message"]
    assert rig.model.requests[1].messages[2]["tool_calls"][2]["function"]["arguments"] == "{}"
    assert rig.shop.received == []


async def test_a_python_tools_signature_is_its_schema_and_it_gets_typed_values_and_its_context(rig):
    tools = '''
        from datetime import date
        from typing import Annotated
        from pydantic import BaseModel, Field

        class Line(BaseModel):
            price: Decimal

        @tool(risk="read")
        async def quote(ctx: ToolContext, lines: list[Line], json: Annotated[date, Field(description="When.")]) -> Line:
            """Add up an order."""
            assert (ctx.user, json.year) == ({}, 2030) and ctx.task_id and ctx.idempotency_key
            return Line(price=sum(line.price for line in lines))
    '''

    (result,) = await results(
        rig, call("quote", lines=[{"price": 0.1}, {"price": "0.2"}], json="2030-01-02"), python=tools
    )

    offered = rig.model.requests[0].tools["quote"]
    assert (offered["description"], offered["parameters"]["required"]) == (
        "Add up an order.\nRisk: read. It changes nothing.",
        ["lines", "json"],
    )
    assert offered["parameters"]["properties"]["json"]["description"] == "When."
    assert result["data"] == {"price": 0.3}


async def test_the_setup_hook_runs_once_per_worker_and_is_closed_with_it(rig):
    tools = """
        from pathlib import Path
        LOG = Path(__file__).with_suffix(".log")

        @setup
        async def connect():
            with LOG.open("a") as log:
                log.write("opened ")
                yield {"calls": 0}
                log.write("closed")

        @tool(risk="read")
        def count(ctx: ToolContext[dict]):
            ctx.shared["calls"] += 1
            return ctx.shared["calls"]
    """
    rig.model.script = [call("count"), lambda request: str(request.results[0]["data"])]
    rig.agent(python=tools)
    rig.agent(name="second", tools=[{"python": "tools_0.py"}], policy={"tools": {}})
    await rig.worker(rig.folder)

    outputs = [(await (await rig.start(agent=name)).completes())["output"] for name in ("refunds", "second")]
    await rig.stop_worker()

    assert (outputs, (rig.folder / "tools_0.log").read_text()) == (["1", "2"], "opened closed")


async def test_a_setup_hook_that_fails_stops_the_worker_with_its_line(rig):
    path = rig.agent(python="@setup\ndef connect(): 1 / 0\n@tool(risk='read')\ndef look(): ...")

    with pytest.raises(InvalidInput, match=r"connect failed: ZeroDivisionError.*tools_0.py, line 5"):
        await rig.worker(path)


async def test_a_blocking_tool_holds_up_no_other_task(rig):
    tools = """
        import threading
        FREED = threading.Event()

        @tool(risk="read", timeout="60s")
        def block(free: bool):
            return FREED.set() if free else FREED.wait()
    """
    rig.model.script = [lambda request: [call("block", free=request.goal == "free")] * 40, "Done."]
    await rig.worker(rig.agent(python=tools, limits={"repeats": 100}))
    blocked = await rig.start("block")
    await blocked.until(lambda task: task.step == 1)

    await (await rig.start("free")).completes()

    await blocked.completes()


async def test_a_read_that_keeps_failing_is_retried_then_handed_over_and_resume_tries_again(rig):
    rig.shop.on["get_order"] = lambda request: 1 / 0 if len(rig.shop.received) <= 4 else "found"
    task = await rig.run([LOOK, "Done."], limits={"outage": "1s"})

    assert "get_order is failing" in (await task.pending("handover")).reason
    assert [event.attempt for event in await task.events("tool_failed")] == [1, 2, 3, 4]
    await task.resume()

    await task.completes()
    assert rig.model.requests[1].results[0]["data"] == "found"


async def test_a_stdio_server_runs_in_the_agents_folder_with_only_the_environment_it_is_given(rig):
    (rig.folder / "server.py").write_text(
        "import os\nfrom mcp.server import MCPServer\nserver = MCPServer('s')\n"
        "@server.tool()\ndef read(name: str) -> str: return os.environ.get(name, 'unset')\nserver.run()"
    )
    source = {
        "mcp": {"command": [sys.executable, "server.py"], "env": {"GIVEN": "${OPENAI_BASE_URL}"}},
        "prefix": "env_",
    }
    calls = [call("env_read", name="GIVEN"), call("env_read", name="PYTEST_CURRENT_TEST")]

    found = await results(rig, calls, tools=[source], policy={"tools": {"env_*": "read"}})

    assert [result["data"] for result in found] == [rig.model.url, "unset"]


async def test_a_name_that_providers_refuse_gets_an_alias_and_policy_keeps_the_real_one(rig):
    rig.shop.schemas["jobs.start"] = schema()

    def start(request):
        return call(next(name for name in request.tools if name.startswith("jobs_start_")))

    (result,) = await results(rig, start, risks={"jobs.start": "write"})

    assert (result["status"], rig.shop.received[0].tool) == ("ok", "jobs.start")


async def test_two_sources_with_one_name_are_an_error_that_suggests_a_prefix(rig):
    with pytest.raises(AgentFileError, match=r"tools\[1\] has get_order.*set a prefix"):
        await rig.worker(rig.agent(tools=[{"mcp": {"url": rig.shop.url}}] * 2))


async def test_a_worker_starts_while_a_server_is_down_and_its_tasks_go_on_when_it_is_up(rig):
    await rig.shop.stop()
    task = await rig.run([LOOK, "Done."])
    await task.reaches("running")

    await rig.shop.start()

    await task.completes()


async def test_a_servers_token_is_not_in_the_error_about_it(rig):
    source = {"mcp": {"url": rig.shop.url, "headers": {"Authorization": "Bearer ${TOKEN}\nand more"}}}
    rig.agent(tools=[source])

    ran = await commands.stewardry("check", rig.folder, env={"TOKEN": "very-secret"})

    assert ("Bearer ${TOKEN}" in ran.err, "very-secret" in ran.err) == (True, False)


async def test_a_tool_with_an_open_schema_gets_its_reason_and_the_approver_the_other(rig):
    rig.shop.schemas["refund"] = {"type": "object"}
    task = await rig.run([call("refund", reason="damaged", reason_for_approver="See the photo.")])

    approval = await task.pending("approval")

    assert (approval.arguments, approval.reason) == ({"reason": "damaged"}, "See the photo.")


async def test_an_edit_that_adds_an_unknown_key_inside_an_argument_is_refused(rig):
    rig.shop.schemas["refund"] = schema(to={"type": "object", "properties": {"street": {"type": "string"}}})
    task = await rig.run([call("refund", to={"street": "Elm St"})])
    approval = await task.pending("approval")

    with pytest.raises(Refused, match=r"to\.postcode is not a known key"):
        await task.approve(approval.id, arguments={"to": {"street": "Elm St", "postcode": "N1"}})


async def test_numbers_with_trailing_zeros_can_be_stored_in_refused_calls_and_in_the_output(rig):
    script = [ToolCall("refund", '{"amount": 80.10}'), '{"paid": 0.50}']
    task = await rig.run(script, output={"type": "object"})

    assert (await task.completes())["output"] == {"paid": 0.5}


async def test_rules_totals_and_the_impact_see_a_default_that_is_not_sent(rig):
    rig.shop.schemas["refund"] = schema(order_id="string", amount={"type": "number", "default": 60})
    rules = [
        {"tool": "refund", "when": "args.amount != 60", "then": "deny"},
        {"tool": "refund", "sum": "amount", "over": 100, "then": "ask"},
    ]
    script = [call("refund", order_id="7"), call("refund", order_id="8")]
    task = await rig.run(
        script, risks={"refund": {"risk": "write", "impact": "Pays {amount}."}}, policy={"rules": rules}
    )

    approval = await task.pending("approval")

    assert (approval.impact, rig.shop.arguments("refund")) == ("Pays 60.", [{"order_id": "7"}])
    assert "would be 120" in approval.rule
