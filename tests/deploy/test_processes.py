"""deploy/ agrees with the code: its settings exist, and its pods work when they are run as plain processes."""

import json
import re
import shlex
import signal

import httpx2
import pytest
import typer
from prometheus_client.parser import text_string_to_metric_families

from harness import commands
from harness.commands import ROOT
from harness.rig import LOOK, NOTE
from stewardry.settings import Settings
from stewardry.testing import HttpError, call
from stewardry_cli.main import app
from stewardry_cockpit.settings import Options
from stewardry_workers.embedded.process import free_port

DEPLOY = ROOT / "deploy"


def test_every_variable_is_a_setting(manual):
    files = [path.read_text() for path in DEPLOY.rglob("*") if path.is_file() and path.name != ".env"]
    used = set(re.findall(r"STEWARDRY_([A-Z_]+)", "\n".join([manual, *files])))

    assert "DATABASE_URL" in used
    assert used - {name.upper() for name in Settings.model_fields | Options.model_fields} == set()


def test_the_commands_of_compose_and_the_manual_parse(tools, manual):
    services = json.loads(tools.run("docker-compose", "--file=deploy/compose.yaml", "config", "--format=json"))
    lines = [each["command"] for each in services["services"].values() if each["image"] == "stewardry"]
    lines += map(shlex.split, re.findall(r" exec cockpit stewardry (.*)", manual))

    assert {line[0] for line in lines} == {"migrate", "worker", "serve", "token", "start"}
    for arguments in lines:
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context("stewardry", arguments)


@pytest.fixture
def as_process(rig, tools):
    """A pod's arguments, environment and probes' URLs, with the rig's servers and a port of its own."""
    values = f"temporal.address={rig.settings.temporal_address},temporal.taskQueue={rig.settings.task_queue}"
    objects = tools.render(f"--set={values},prune.olderThan=90d")

    def described(kind, name):
        spec = objects[kind, name]["spec"]
        (container,) = spec.get("jobTemplate", {"spec": spec})["spec"]["template"]["spec"]["containers"]
        here = {str(port["containerPort"]): str(free_port()) for port in container.get("ports", [])}
        ports = {port["name"]: here[str(port["containerPort"])] for port in container.get("ports", [])}
        here |= {"0.0.0.0": "127.0.0.1", "/agents": str(rig.folder / "agents")}
        env = {each["name"]: each.get("value") or rig.env[each["name"]] for each in container["env"]}
        probes = [probe["httpGet"] for key, probe in container.items() if key.endswith("Probe") and "httpGet" in probe]
        return (
            [here.get(argument, argument) for argument in container["args"]],
            {variable: here.get(value, value) for variable, value in env.items()},
            [f"http://127.0.0.1:{ports[probe['port']]}{probe['path']}" for probe in probes],
        )

    return described


def mount(folder, *files):
    """As the kubelet lays a ConfigMap out: links, through another link, to a hidden folder."""
    (hidden := folder / "..2026_01_01").mkdir(parents=True)
    (folder / "..data").symlink_to(hidden.name)
    for file in files:
        file.rename(hidden / file.name)
        (folder / file.name).symlink_to(f"..data/{file.name}")


async def get(url):
    async with httpx2.AsyncClient(trust_env=False) as web:
        return (await web.get(url)).raise_for_status().text


@pytest.mark.slow
async def test_a_worker_passes_its_probes_and_exports_all_that_the_alerts_and_the_dashboard_read(rig, as_process):
    mount(rig.folder / "agents", rig.agent(limits={"daily_cost": 70}))
    errors = [HttpError(503)]
    rig.model.script = [lambda _: errors.pop() if errors else LOOK, call("get_order"), NOTE, "Done."]
    arguments, env, probes = as_process("Deployment", "worker")
    worker = await rig.spawn(*arguments, env=env)
    await (await rig.start()).completes()

    assert [await get(url) for url in probes] == ["ok\n"] * 3
    exported = await get(f"http://127.0.0.1:{env['STEWARDRY_METRICS_PORT']}/metrics")
    samples = [sample for family in text_string_to_metric_families(exported) for sample in family.samples]
    files = DEPLOY / "chart/files"
    text = (files / "alerts.yaml").read_text() + (files / "dashboard.json").read_text().replace('\\"', '"')
    selectors = re.findall(r"by \(([\w, ]+)\) \((?:\w+\()?(stewardry_\w+)\{(.*?)\}", text)
    assert {name for _, name, _ in selectors} == set(re.findall(r"stewardry_\w+", text))
    for grouped, name, matchers in selectors:
        labels = set(grouped.split(", ")) - {"job"}
        values = {pair for pair in re.findall(r'(\w+)="(\w+)"', matchers) if pair[0] != "job"}
        found = [each.labels for each in samples if each.name == name]
        assert any(labels <= each.keys() and values <= each.items() for each in found), (name, labels, values)

    worker.send_signal(signal.SIGTERM)
    assert await worker.wait() == 0


@pytest.mark.slow
async def test_the_cockpit_passes_its_probe_and_the_jobs_succeed(rig, as_process):
    for job in (("Job", "migrate"), ("CronJob", "prune")):
        arguments, env, _ = as_process(*job)
        (await commands.stewardry(*arguments, env=env)).ok()

    arguments, env, (ready,) = as_process("Deployment", "cockpit")
    await rig.spawn(*arguments, env=env)
    await get(ready)
