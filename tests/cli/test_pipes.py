import asyncio
import json
import os
import signal
import subprocess
import sys

import pytest

from harness.commands import STEWARDRY, execute


def printed_across_an_interruption(arguments, env):
    """A stop and a start, as by Ctrl-Z and `fg`, cut short the write that waits on the full pipe."""
    with subprocess.Popen([STEWARDRY, *arguments], env=os.environ | env, stdout=subprocess.PIPE, bufsize=0) as process:
        first = process.stdout.read(1)
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        process.send_signal(signal.SIGCONT)
        return first + process.stdout.read(), process.wait()


@pytest.mark.parametrize("arguments", [["export", "import-1"], ["show", "import-1", "--json"]])
@pytest.mark.slow
@pytest.mark.release
async def test_long_output_reaches_a_pipe_whole_when_python_is_unbuffered(rig, arguments):
    reply = "Sorry. " * 9000
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": reply}] * 20
    (path := rig.folder / "in.jsonl").write_text(json.dumps({"id": 1, "messages": messages}))
    (await rig.stewardry("import", path, "--agent", "refunds")).ok()

    out, status = await asyncio.to_thread(
        printed_across_an_interruption, arguments, rig.env | {"PYTHONUNBUFFERED": "1"}
    )

    assert status == 0
    assert json.dumps(json.loads(out)).count(reply.strip()) >= 20


WARNED = """
import asyncio, os
from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker
from stewardry_cli import runtime

@workflow.defn
class Broken:
    @workflow.run
    async def run(self):
        raise RuntimeError("a bug")

async def work():
    client, queue = await Client.connect(os.environ["TEMPORAL_ADDRESS"]), os.environ["STEWARDRY_TASK_QUEUE"]
    async with Worker(client, task_queue=queue, workflows=[Broken], workflow_runner=UnsandboxedWorkflowRunner()):
        handle = await client.start_workflow(Broken.run, id=queue, task_queue=queue)
        while len((await handle.fetch_history()).events) < 4:
            await asyncio.sleep(0.05)
        await handle.terminate()

runtime.run(work())
"""


async def test_temporals_own_warnings_stay_out_of_a_commands_output(rig):
    ran = await execute(sys.executable, "-c", WARNED, env=rig.env)

    assert (ran.ok().out, "Failing workflow task" in ran.err) == ("", True)
