"""Commands on agents in Python, `.env` files, tracebacks and debuggers."""

import asyncio
import json
import textwrap

import pytest

from harness.polling import eventually
from stewardry.testing import call

pytestmark = pytest.mark.slow

AGENT = """
    import ctypes, os
    from stewardry import Agent, ToolContext, tool

    class Shop:
        @tool(risk="write", timeout="1s")
        def pay(self, ctx: ToolContext):
            "Pay for the order."
            return [os.environ["SHOP_NAME"], ctx.input]

        @tool(risk="read")
        def crash(self):
            "Read past the end of memory."
            ctypes.string_at(0)

    agent = Agent(name="refunds", instructions="Settle it.", model="played", tools=[Shop()])
"""
CASES = {
    "agent": "shop:agent",
    "cases": [
        {
            "name": "pays",
            "goal": "Pay",
            "input": {"order": 7},
            "real": ["pay"],
            "script": [{"pay": {}}, "Done."],
            "expect": {"calls": [{"tool": "pay"}]},
        }
    ],
}


@pytest.fixture
def folder(rig):
    (rig.folder / "shop.py").write_text(textwrap.dedent(AGENT))
    (rig.folder / ".env").write_bytes(b'\xef\xbb\xbfexport SHOP_NAME="Li & Co"\r\nOPENAI_BASE_URL=http://unused\r\n')
    return rig.folder


async def test_run_takes_a_reference_an_input_and_what_dotenv_adds_to_the_environment(rig, folder):
    rig.model.script = [call("pay"), "Done."]

    ran = (await rig.stewardry("run", "shop:agent", "Pay", "--input", '{"order": 7}', cwd=folder)).ok()

    assert rig.model.requests[1].results[0]["data"] == ["Li & Co", {"order": 7}]
    assert ran.err == "Read SHOP_NAME from .env.\n"


async def test_an_evaluation_takes_a_reference_and_a_case_has_an_input(rig, folder):
    (folder / "cases.yaml").write_text(json.dumps(CASES))

    ran = await rig.stewardry("eval", folder / "cases.yaml", "--scripted", "--use-servers", "--json")

    assert [trial["passed"] for trial in json.loads(ran.ok().out)["trials"]] == [True]


async def test_a_worker_leaves_dotenv_unread_says_so_and_show_has_the_traceback_that_follows(rig, folder):
    rig.model.script = [call("pay")]
    worker = await rig.spawn("worker", "shop:agent", cwd=folder)
    await (task := await rig.start()).pending("unknown_outcome")

    shown = (await rig.stewardry("show", task.id)).ok().out

    assert ".env is not read here" in worker.output()
    assert 'shop.py", line 9, in pay' in shown


@pytest.mark.release
async def test_a_method_that_kills_a_worker_is_then_run_in_a_process_of_its_own(rig, folder):
    rig.model.script = [call("crash")]
    first = await rig.spawn("worker", "shop:agent", cwd=folder)
    task = await rig.start()
    await first.wait()
    second = await rig.spawn("worker", "shop:agent", cwd=folder)

    assert "is the likely cause" in (await task.pending("handover")).reason
    assert second.returncode is None


@pytest.mark.parametrize(("kind", "seconds"), [("def", 3), ("async def", 14)])
@pytest.mark.release
async def test_a_write_that_is_stopped_in_a_debugger_is_sent_once_and_lands(rig, kind, seconds):
    tools = f"""
        @tool(risk="write", timeout="1s")
        {kind} pay():
            breakpoint()
            return "paid"
    """
    rig.model.script = [call("pay"), "Done."]
    process = await rig.spawn("run", rig.agent(python=tools), "Pay", ready="(Pdb)")
    await asyncio.sleep(seconds)  # Past the tool's timeout, and in the second case past Temporal's for heartbeats.

    process.stdin.write(b"continue\n")

    await eventually(lambda: process.returncode is not None)
    (task,) = await rig.client.list()
    events = await rig.task(task.id).events("write_settled", "asked")
    assert (task.state, [event.outcome for event in events]) == ("completed", ["landed"])
    assert {each.attempt for each in await rig.task(task.id).history("activity_task_started")} == {1}
