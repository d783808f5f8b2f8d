"""Runs the manual. A block with a title is written to that file, and each `$` line of a console block is run."""

import asyncio
import json
import os
import re
import shlex
import socket
import sys
from pathlib import Path

import pytest

from harness import commands
from harness.commands import ROOT
from harness.polling import eventually
from harness.rig import LOOK, REFUND
from stewardry.config.agent import json_schema
from stewardry.testing import call
from stewardry_cli.main import app
from stewardry_evals.sets import loader

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
AFTER_THE_TUTORIAL = {
    "api.md",
    "approvals.md",
    "attachments.md",
    "budgets.md",
    "evals.md",
    "past-tasks.md",
    "protect-data.md",
    "python.md",
    "shadow-mode.md",
    "stop-and-undo.md",
    "tasks.md",
    "tenants.md",
    "test.md",
    "triggers.md",
    "upgrade.md",
    "workers.md",
}
_PLAYED = {
    "README.md": ([REFUND, "Refunded."], "Refunded."),
    "untrusted-text.md": ([], "Answered."),
    "embed.md": ([call("get_order"), '{"refund": 80}'], {"refund": 80}),
}


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if "```console" in page.read_text()], ids=lambda p: p.name)
async def test_the_examples_run(rig, page):
    path = [Path(sys.executable).parent, Path(commands.temporal_cli()).parent, os.environ["PATH"]]
    env = rig.env | {"PATH": os.pathsep.join(map(str, path))}
    script, output = _PLAYED.get(page.name, ([LOOK, REFUND, "Refunded."], "Refunded."))
    rig.model.script = script
    if page.name in AFTER_THE_TUTORIAL:
        (await rig.stewardry("init", rig.folder / "refunds")).ok()
        await rig.worker(rig.folder / "refunds")
    with socket.create_server(("127.0.0.1", 0)) as free:
        manual = page.read_text().replace("8700", str(free.getsockname()[1]))

    for language, title, text in BLOCK.findall(manual):
        assert title or language in ("console", "sh", ""), f"nothing runs this block:\n{text}"
        if title:
            (rig.folder / title).write_text(text)
        for line in re.findall(r"^\$ (.*)", text, re.MULTILINE) if language == "console" else []:
            if line.endswith(" &"):
                await rig.spawn(*shlex.split(line)[1:-1], env=env, cwd=rig.folder)
                continue
            if line.startswith("export "):
                name = line.split()[1].partition("=")[0]
                env[name] = (await commands.execute("bash", "-c", f'{line}; printf %s "${name}"')).ok().out
                continue
            line = line.replace("-t stewardry", f"-t {rig.settings.task_queue}")
            if "approve" in line:  # A reader takes a moment, in which the request appears.
                (entry,) = await eventually(rig.client.inbox)
                line = line.replace('"ID"', json.dumps(entry.item.id))
            (await commands.execute("bash", "-c", line, env=env, cwd=rig.folder)).ok()

    if page.name == "gateway.md":
        assert [entry.item.tool for entry in await rig.client.inbox()] == ["refund"]
        assert [task.step for task in await rig.client.list()] == [1, 1, 1]
        return
    for task in await rig.client.list():
        assert (await rig.client.result(task.id)).output == output


@pytest.mark.slow
async def test_the_script_that_plays_the_model_serves_a_command(rig):
    blocks = BLOCK.findall((ROOT / "docs/how-to/test.md").read_text())
    (script,) = [text for _, title, text in blocks if title == "play.py"]
    (await rig.stewardry("init", rig.folder / "refunds")).ok()
    playing = await asyncio.create_subprocess_exec(sys.executable, "-c", script, stdout=asyncio.subprocess.PIPE)
    try:
        name, url = (await playing.stdout.readline()).decode().strip().removeprefix("export ").split("=")
        env = rig.env | {name: url, "OPENAI_API_KEY": ""}
        ran = await commands.stewardry("run", rig.folder / "refunds/agent.yaml", "Order 7 came broken", env=env)
    finally:
        playing.terminate()
        await playing.wait()

    assert ran.status == 3, ran.out + ran.err
    assert ([entry.item.tool for entry in await rig.client.inbox()], rig.model.requests) == (["refund"], [])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_key_of_the_agent_file_and_every_command_is_documented():
    schema, manual = json_schema(), "".join(page.read_text() for page in PAGES)
    keys = {key for described in [schema, *schema["$defs"].values()] for key in described.get("properties", {})}

    assert [key for key in keys if not re.search(rf"[`{{.]{key}\b", manual)] == []
    assert [each.name for each in app.registered_commands if f"`{each.name}" not in manual] == []


def test_every_key_of_an_evaluation_set_is_documented_and_its_schema_is_current():
    schema, manual = loader.json_schema(), (ROOT / "docs/reference/eval-sets.md").read_text()
    described = [schema, *(each for name, each in schema["$defs"].items() if name not in ("Model", "Price"))]
    keys = {key for each in described for key in each.get("properties", {})}

    assert [key for key in keys if not re.search(rf"[`{{.]{key}\b|\b{key}:", manual)] == []
    assert json.loads((ROOT / "docs/eval.schema.json").read_text()) == schema
