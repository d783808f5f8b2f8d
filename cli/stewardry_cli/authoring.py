"""Commands for writing agents."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stewardry.agent_file import AgentFile, agent_paths, json_schema, load_agent, load_agents
from stewardry.agents import CheckRecovery
from stewardry.errors import InvalidInput, StewardryError, Unavailable
from stewardry.values import spell
from stewardry_cli import running
from stewardry_cli.options import Paths
from stewardry_cli.terminal import complain, print_json, print_table, say

if TYPE_CHECKING:
    from stewardry.agents import Mode
    from stewardry.versions import Tool

_STARTER = Path(__file__).parent / "starter"


def init(folder: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="Where to write it.")] = Path()) -> None:
    """Write a working agent with two tools, to start from."""
    name = re.sub(r"[^\w.-]+", "-", folder.resolve().name).strip(".-")[:100] or "assistant"
    files = {
        "agent.yaml": (_STARTER / "agent.yaml")
        .read_text("utf-8")
        .replace("NAME", json.dumps(name, ensure_ascii=False)),
        "tools.py": (_STARTER / "tools.py").read_text("utf-8"),
        "agent.schema.json": json.dumps(json_schema(), indent=2) + "\n",
    }
    if taken := [file for file in files if (folder / file).exists()]:
        raise InvalidInput(f"{folder / taken[0]} is already there, so nothing was written. Name a new folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file, text in files.items():
            (folder / file).write_text(text, "utf-8")
    except OSError as error:
        raise InvalidInput(f"{error.filename} cannot be written: {error.strerror}") from None
    path = shlex.quote(str(folder / "agent.yaml"))
    say(f"Wrote {', '.join(files)} in {folder.resolve()}. Next:\n")
    say(f"  stewardry check {path}")
    say("  export OPENAI_API_KEY=...    # or OPENAI_BASE_URL, for another provider")
    say(f'  stewardry run {path} "Order 7 came broken"')


def schema() -> None:
    """Print the JSON Schema of agent files, for an editor."""
    print_json(json_schema())


def check(paths: Paths) -> None:
    """Validate agents, and list each tool with its risk. Exits 2 if one is invalid."""
    valid = True
    for path in agent_paths(paths):
        try:
            running.run(_check(load_agent(path)))
        except StewardryError as error:
            complain(str(error))
            valid = False
    if not valid:
        raise typer.Exit(2)
    load_agents(paths)  # Two that are valid alone may still have the same name.


def ensure_credentials(file: AgentFile) -> None:
    from stewardry_activities.models.errors import ModelError
    from stewardry_activities.models.providers import Providers

    for model in file.settings.model.chain():
        try:
            Providers(os.environ).credentials(model)
        except ModelError as error:
            raise file.error(f"for the model {model.name}, {error}") from None


async def _check(file: AgentFile) -> None:
    from stewardry_activities.agents import Agent
    from stewardry_activities.models import prices
    from stewardry_activities.models.replies import Tokens
    from stewardry_activities.tools.sources import Sources

    sources = Sources(os.environ)
    try:
        served = await Agent(file, sources).served()
    finally:
        await sources.close()
    if served.down:
        raise Unavailable("\n".join(served.down))
    version = served.version
    say(f"{file.path}: {version.name} is valid (version {version.id}, model {version.model.name})", "bold green")
    rows: list[tuple[str, str, str]] = [
        (tool.name, tool.risk, _terms(tool, version.mode)) for tool in version.tools.values()
    ]
    rows += [(name, "none", "withheld: neither offered nor run") for name in served.listed if name not in version.tools]
    if rows:
        print_table(["TOOL", "RISK", "TERMS"], rows, whole=2)
    for caution in served.cautions():
        say(f"Note: {caution}", "yellow")
    if prices.cost(version.model, Tokens(input=1, output=1)) is None:
        say(
            f"Note: the price of {version.model.name} is not known, so set model.price to have costs recorded.",
            "yellow",
        )
    try:
        ensure_credentials(file)
    except InvalidInput as error:
        say(f"Note: {error}", "yellow")


def _terms(tool: "Tool", mode: "Mode") -> str:
    from stewardry_policies import gate

    action = gate.judge(gate.Proposal(tool=tool, mode=mode)).action
    terms = [{"allow": "runs", "ask": "asks a person", "shadow": "recorded, not run", "deny": "denied"}[action]]
    if tool.writes:
        how = f"check with {tool.recovery.check}" if isinstance(tool.recovery, CheckRecovery) else tool.recovery
        terms.append(f"recovery: {how}")
    return ", ".join([*terms, f"timeout {spell(tool.timeout)}"])
