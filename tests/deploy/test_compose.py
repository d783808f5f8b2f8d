"""The Compose file, as Compose resolves it, and the image's build context."""

import json
import tomllib
from pathlib import Path

import pytest

from harness.commands import ROOT


def services(tools, **env):
    command = ["docker-compose", "--file", "deploy/compose.yaml", "config", "--format", "json"]
    return json.loads(tools.run(*command, **env))["services"]


@pytest.fixture(scope="module")
def defaults(tools):
    return services(tools, AGENTS=str(ROOT / "examples/after-sales"))


def test_ports_are_published_on_loopback_only(defaults):
    published = {(port["host_ip"], port["published"]) for each in defaults.values() for port in each.get("ports", [])}

    assert published == {("127.0.0.1", port) for port in ("3000", "7233", "8233", "8700", "9090")}


def test_every_file_that_is_mounted_exists(tools):
    mounts = [mount for each in services(tools).values() for mount in each.get("volumes", [])]
    sources = [ROOT / Path(mount["source"]).relative_to(tools.folder) for mount in mounts if mount["type"] == "bind"]

    assert ROOT / "deploy/chart/files/alerts.yaml" in sources
    assert [source for source in sources if not source.exists()] == []


def test_workers_start_after_the_migration_and_are_not_killed_while_they_drain(defaults):
    worker = defaults["worker"]

    assert worker["depends_on"]["migrate"]["condition"] == "service_completed_successfully"
    assert int(worker["stop_grace_period"].removesuffix("s")) > int(worker["command"][-1])


def test_the_env_file_reaches_the_workers_and_changes_the_stack(tools):
    file = tools.folder / "deploy/.env"
    file.write_text("OPENAI_API_KEY=k\nSHOP_KEY=s\nPOSTGRES_PASSWORD=p4ss\nAGENTS=/srv/agents\nWORKER_IMAGE=mine:1\n")
    try:
        changed = services(tools)
    finally:
        file.unlink()
    worker = changed["worker"]

    assert (worker["environment"]["OPENAI_API_KEY"], worker["environment"]["SHOP_KEY"]) == ("k", "s")
    assert (worker["image"], worker["volumes"][0]["source"]) == ("mine:1", "/srv/agents")
    assert changed["postgres"]["environment"]["POSTGRES_PASSWORD"] == "p4ss"
    for name in ("migrate", "worker", "cockpit"):
        assert ":p4ss@postgres:" in changed[name]["environment"]["STEWARDRY_DATABASE_URL"]


def test_the_build_context_has_all_that_the_wheel_is_made_of():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = [*wheel["packages"], *wheel["force-include"], project["project"]["readme"], "LICENSE", "requirements.txt"]
    let_in = [line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")]

    assert [path for path in needed if not any(Path(path).is_relative_to(each) for each in let_in)] == []
