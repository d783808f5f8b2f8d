"""MCP servers on the official TypeScript SDK, whose errors and reconnections differ from the Python SDK's."""

import asyncio
import shutil

import pytest

from harness.commands import ROOT
from stewardry.testing import call

FOLDER = ROOT / "tests/harness/typescript"

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and (FOLDER / "node_modules").is_dir()),
    reason="needs Node.js, and `npm install --no-package-lock --prefix tests/harness/typescript`",
)


class Bank:
    def __init__(self, file):
        self.port, self._file = 0, file
        file.touch()

    @property
    def payments(self):
        return self._file.read_text().splitlines()

    async def start(self, *options):
        command = ("node", FOLDER / "bank.js", str(self.port), self._file, *options)
        self.process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        self.port = int(await self.process.stdout.readline())

    async def stop(self):
        if self.process.returncode is None:
            self.process.kill()
        await self.process.wait()

    def tools(self, risk="write"):
        source = {"mcp": {"url": f"http://127.0.0.1:{self.port}/mcp"}}
        return {"tools": [source], "policy": {"tools": {"get_*": "read", "pay*": risk, "edit_*": risk}}}


@pytest.fixture
async def bank(tmp_path):
    made = Bank(tmp_path / "payments")
    await made.start()
    yield made
    await made.stop()


async def test_a_server_that_pays_and_dies_and_comes_back_leaves_an_unknown_outcome(rig, bank):
    task = await rig.run([call("pay_and_die", amount=80)], **bank.tools("high"))
    await task.approve((await task.pending("approval")).id)
    await bank.process.wait()
    await asyncio.sleep(2.5)  # The client's first attempts to resume the stream find nothing listening.
    await bank.start()

    await task.pending("unknown_outcome")

    assert bank.payments == ["pay_and_die 80"]


@pytest.mark.parametrize("tool", ["pay_with_bad_content", "pay_with_bad_output"])
async def test_a_result_that_fails_the_sdks_validation_is_no_proof_that_nothing_was_paid(rig, bank, tool):
    task = await rig.run([call(tool, amount=80)] * 2, **bank.tools())

    approval = await task.pending("approval")

    assert "-32602" in rig.model.requests[1].results[0]["message"]
    assert ("got an error in step 1" in approval.rule, bank.payments) == (True, [f"{tool} 80"])


@pytest.mark.parametrize("before", [[], pytest.param(["stateless"], marks=pytest.mark.slow)])
async def test_a_write_on_a_session_that_the_server_has_forgotten_goes_through_on_a_new_one(rig, bank, before):
    await bank.stop()
    await bank.start(*before)
    task = await rig.run([call("pay", amount=80), "Done."], **bank.tools("high"))
    approval = await task.pending("approval")
    await bank.stop()
    await bank.start()

    await task.approve(approval.id)

    await task.completes()
    assert bank.payments == ["pay 80"]


async def test_a_400_on_a_session_that_lives_is_no_proof_that_nothing_was_paid(rig, bank):
    task = await rig.run([call("pay_with_400", amount=80)], **bank.tools())

    await task.until(lambda task: task.pending)

    assert ((await task.get()).pending[0].kind, bank.payments) == ("unknown_outcome", ["pay_with_400 80"])


@pytest.mark.slow
async def test_a_resend_is_not_spent_on_a_session_that_the_server_has_forgotten(rig, bank):
    def script(request):
        return [call("pay_with_400" if request.goal == "first" else "pay", amount=80), "Done."][request.turn]

    rig.model.script = script
    await rig.worker(rig.agent(**bank.tools()))
    task = await rig.start("first")
    doubt = await task.pending("unknown_outcome")
    await (await rig.start("second")).completes()
    await bank.stop()
    await bank.start()

    await task.resolve(doubt.id, landed=False)

    await task.until(lambda task: task.pending and task.pending[0].id != doubt.id)
    assert bank.payments == ["pay_with_400 80", "pay 80", "pay_with_400 80"]


async def test_text_beside_structured_content_is_kept_and_a_default_is_shown_but_not_sent(rig, bank):
    task = await rig.run([call("get_order"), call("edit_page", title="Plans"), "Done."], **bank.tools("high"))

    approval = await task.pending("approval")
    await task.approve(approval.id)

    await task.completes()
    order, page = rig.model.requests[2].results
    assert order["data"] == {"version": 3, "text": "On hold: do not ship."}
    assert (approval.defaults, page["data"]) == ({"private": False}, {"title": "Plans"})
