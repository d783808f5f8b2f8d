import shutil
import sys

import pytest

from harness import commands
from harness.commands import ROOT
from stewardry_cli.commands.demo_model import after_sales


@pytest.mark.slow
async def test_a_refund_that_is_rejected_in_the_terminal_moves_no_money(rig):
    ran = (await commands.stewardry("demo", env=rig.env | {"OPENAI_BASE_URL": ""}, typed="no\nAsk for a photo\n")).ok()

    assert "a scripted stand-in plays it" in ran.out
    assert "books show 0 refunds" in ran.out


@pytest.mark.slow
@pytest.mark.release
async def test_with_an_endpoint_set_the_demo_uses_the_model_that_is_named(rig):
    rig.model.script = after_sales

    ran = (await rig.stewardry("demo", "--yes", "--model", "their-model")).ok()

    assert {request.body["model"] for request in rig.model.requests} == {"their-model"}
    assert "stand-in" not in ran.out
    assert "books show 1 refund: 48.50" in ran.out


@pytest.mark.skipif(not shutil.which("uv") or not (ROOT / ".git").exists(), reason="it needs uv and a git checkout")
@pytest.mark.slow
@pytest.mark.release
@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git"])
async def test_an_installed_copy_runs_the_demo_from_another_folder_with_nothing_set_up(tmp_path, source):
    async def uv(*arguments):
        (await commands.execute("uv", "--quiet", *arguments, cwd=tmp_path)).ok()

    if source == "wheel":
        await uv("build", ROOT, "--out-dir", tmp_path)
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    await uv("venv", "installed", "--python", sys.executable)
    await uv("pip", "install", "--python", "installed", "--constraints", ROOT / "requirements.txt", package)

    program = tmp_path / "installed/bin/stewardry"
    env = {"STEWARDRY_HOME": str(tmp_path / "home")}
    ran = (await commands.execute(program, "demo", "--yes", cwd=tmp_path, env=env)).ok()

    assert "books show 1 refund: 48.50" in ran.out
    assert "Traceback" not in ran.err
    (await commands.execute(program, "init", "mine", cwd=tmp_path, env=env)).ok()
