import asyncio
import json
import os
import signal
import subprocess

import pytest

from harness.commands import STEWARDRY


def printed_across_an_interruption(arguments, env):
    """A stop and a start, as by Ctrl-Z and `fg`, cut short the write that waits on the full pipe."""
    with subprocess.Popen([STEWARDRY, *arguments], env=os.environ | env, stdout=subprocess.PIPE, bufsize=0) as process:
        first = process.stdout.read(1)
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        process.send_signal(signal.SIGCONT)
        return first + process.stdout.read(), process.wait()


@pytest.mark.parametrize("arguments", [["export", "import-1"], ["show", "import-1", "--json"]])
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
