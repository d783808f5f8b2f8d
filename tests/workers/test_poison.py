"""Tools that kill, freeze or block their worker."""

import asyncio
import time
from contextlib import asynccontextmanager

import pytest

from harness.polling import eventually
from harness.python_tools import CONTEXT
from stewardry.records.versions import Tool
from stewardry.testing import call
from stewardry_activities.tools.python.importing import Code
from stewardry_activities.tools.python.process import Request, ToolProcess

TOOLS = """
import ctypes, os
from pathlib import Path

def note(name):
    with Path(__file__).with_name("calls").open("a") as log:
        print(name, os.getpid(), file=log)

@setup
def connect():
    return "ready"

@tool(risk="read")
def segfault():
    "Crash."
    note("segfault")
    ctypes.string_at(0)

@tool(risk="write", recovery="key")
def segfault_in_a_write(ctx: ToolContext):
    "Crash."
    note("segfault_in_a_write")
    ctypes.string_at(0)

@tool(risk="read", timeout="3s")
def hold_the_gil():
    "Freeze."
    note("hold_the_gil")
    ctypes.PyDLL(None).sleep(14)

@tool(risk="read", timeout="60s")
async def block(seconds: float):
    "Block the event loop."
    time.sleep(seconds)

@tool(risk="read", timeout="60s")
def innocent(ctx: ToolContext):
    "Be under way when the worker dies."
    note("innocent")
    print("printed by the tool")
    while not Path(__file__).with_name("go").exists():
        time.sleep(0.05)
    return ToolResult({"shared": ctx.shared, "amount": Decimal("1.234567890123456789")}, hint="Go on.")

@tool(risk="write", timeout="1s")
def pay():
    "Take a moment."
    note("pay")
    time.sleep(0.7)

@tool(risk="write")
def pay_when_told():
    "Be under way when the worker freezes."
    note("pay_when_told")
    while not Path(__file__).with_name("go").exists():
        time.sleep(0.05)
"""


def agent(rig, **settings):
    """The model calls the tool that the goal names."""
    arguments = {"block": {"seconds": 2}}
    rig.model.script = lambda asked: "Done." if asked.turn else call(asked.goal, **arguments.get(asked.goal, {}))
    (rig.folder / "calls").touch()
    return rig.agent(python=TOOLS, **settings)


def processes_that_ran(rig, tool):
    return [int(line.split()[1]) for line in (rig.folder / "calls").read_text().splitlines() if line.split()[0] == tool]


@asynccontextmanager
async def restarted(rig, path):
    """A worker that is started again whenever it dies. Yields every one that there has been."""
    workers = [await rig.spawn("worker", path)]

    async def keep():
        while True:
            await workers[-1].wait()
            workers.append(await rig.spawn("worker", path))

    keeping = asyncio.create_task(keep())
    yield workers
    keeping.cancel()


async def test_a_tool_that_blocks_the_loop_is_named_and_a_write_that_was_answered_meanwhile_has_landed(rig, caplog):
    paying = agent(rig)
    play = rig.model.script

    async def once_paying(request):
        await eventually(lambda: request.goal != "block" or processes_that_ran(rig, "pay"))
        return play(request)

    rig.model.script = once_paying
    await rig.worker(paying)
    blocker, payer = await rig.start("block"), await rig.start("pay")

    await asyncio.gather(blocker.completes(), payer.completes())

    assert [event.outcome for event in await payer.events("write_settled")] == ["landed"]
    assert "The tool block blocked the event loop for" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("dispatch", ["queued", "local"])
async def test_a_segfault_kills_one_worker_and_only_its_own_task_is_handed_over(rig, dispatch):
    async with restarted(rig, agent(rig, dispatch=dispatch)) as workers:
        bystander = await rig.start("innocent")
        await eventually(lambda: processes_that_ran(rig, "innocent"))
        poison = await rig.start("segfault")
        await workers[0].wait()
        (rig.folder / "go").touch()

        reason = (await poison.pending("handover")).reason
        await bystander.completes()
        assert len(processes_that_ran(rig, "segfault")) == 3
        await (await rig.start("segfault")).pending("handover")

    assert "this call to segfault died or froze 3 times, so the call is the likely cause" in reason
    assert (len(workers), workers[1].returncode) == (2, None)
    result = await bystander.call_result(1, 0)
    assert (result.data["shared"], str(result.data["amount"])) == ("ready", "1.234567890123456789")
    assert (result.suggestion, "printed by the tool" in workers[1].output()) == ("Go on.", True)


@pytest.mark.slow
@pytest.mark.release
async def test_a_write_that_kills_its_process_is_sent_three_times_at_most(rig):
    async with restarted(rig, agent(rig)) as workers:
        task = await rig.start("segfault_in_a_write")

        assert "is the likely cause" in (await task.pending("unknown_outcome")).reason

    assert (len(workers), len(processes_that_ran(rig, "segfault_in_a_write"))) == (2, 3)


@pytest.mark.slow
@pytest.mark.release
async def test_a_tool_that_holds_the_gil_freezes_one_worker_once_and_puts_no_write_in_doubt(rig):
    frozen = await rig.spawn("worker", path := agent(rig))
    payer = await rig.start("pay_when_told")
    await eventually(lambda: processes_that_ran(rig, "pay_when_told"))
    poison = await rig.start("hold_the_gil")
    await eventually(lambda: processes_that_ran(rig, "hold_the_gil"))
    (rig.folder / "go").touch()
    await rig.worker(path)

    assert "is the likely cause" in (await poison.pending("handover")).reason
    await payer.completes()

    assert await payer.events("asked") == []
    assert [pid == frozen.pid for pid in processes_that_ran(rig, "hold_the_gil")] == [True, False, False]
    assert "perhaps by the tool hold_the_gil" in frozen.output()


@pytest.mark.slow
async def test_a_tool_in_its_own_process_is_not_blamed_when_the_worker_is_what_stands_still(tmp_path):
    (tmp_path / "tools.py").write_text("import time\nfrom stewardry import tool\n@tool\ndef nap(): time.sleep(2.5)")
    nap = Tool(name="nap", description="", parameters={}, risk="read")
    request = Request(tool=nap, name="nap", arguments={}, context=CONTEXT, send_by=None, resend=False)
    await (process := ToolProcess(Code(reference="tools.py", folder=tmp_path))).start(str)
    try:
        asyncio.get_running_loop().call_later(0.1, time.sleep, 2.5)
        await process.call(request, read_credential=None)
    finally:
        await process.stop()

    assert process.longest_silence < 2.5
