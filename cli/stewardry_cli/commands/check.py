"""The `check` command."""

import os
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from stewardry.agent import Agent, agent_paths, load_agents
from stewardry.config.policy import CheckRecovery, Mode
from stewardry.errors import InvalidInput, StewardryError
from stewardry.records.values import format_duration
from stewardry_cli import dotenv_files, runtime
from stewardry_cli.commands.fork import print_replay
from stewardry_cli.options import Input, Paths, User, UseServers, parse_object, parse_user
from stewardry_cli.render.terminal import complain, print_table, say

if TYPE_CHECKING:
    from stewardry.records.versions import Tool
    from stewardry_activities.runtime.agents import DeployedAgent

_RISKLESS_ROWS = 30


def check(
    paths: Paths,
    call: Annotated[
        tuple[str, str] | None, typer.Option(metavar="TOOL ARGS", help="Explain the verdict on a call. ARGS is JSON.")
    ] = None,
    user: User = None,
    task_input: Input = None,
    facts: Annotated[str | None, typer.Option(help="With --call: the task's facts, as a JSON object.")] = None,
    phase: Annotated[str | None, typer.Option(help="With --call. The default is the first with the tool.")] = None,
    tainted: Annotated[bool, typer.Option("--tainted", help="With --call: after untrusted text.")] = False,
    replay: Annotated[
        bool, typer.Option("--replay", help="List the recorded calls whose verdict would change.")
    ] = False,
    since: Annotated[
        str | None, typer.Option(help="With --replay: the tasks of this period. The default is 30d.")
    ] = None,
    use_servers: UseServers = False,
    as_json: Annotated[bool, typer.Option("--json", help="With --replay: print JSON.")] = False,
) -> None:
    """Validate agents, and list each tool with its risk. Exits 2 if one is invalid. It runs no tool."""
    dotenv_files.load(paths)
    if replay:
        if call or len(agent_paths(paths)) > 1:
            raise InvalidInput("--replay is for one agent's file, and goes without --call.")
        deployed = _deployed(load_agents(paths)[0])
        print_replay(deployed, since or "30d", use_servers=use_servers, as_json=as_json)
        return
    if since or use_servers or as_json:
        raise InvalidInput("--since, --use-servers and --json go with --replay.")
    if call:
        from stewardry_cli.commands.check_call import explain
        from stewardry_policies.gate.inputs import RuleVariables

        agents = load_agents(paths)
        if len(agent_paths(paths)) > 1:
            raise InvalidInput("--call is for one agent; name its file.")
        variables = RuleVariables(
            user=parse_user(user) or {},
            input=parse_object(task_input, "--input") or {},
            facts=parse_object(facts, "--facts") or {},
            phase=phase,
            now=datetime.now(UTC),
        )
        arguments = parse_object(call[1], "ARGS") or {}
        explain(_deployed(agents[0]), call[0], arguments, variables, tainted=tainted)
        return
    if user or task_input or facts or phase or tainted:
        raise InvalidInput("--user, --input, --facts, --phase and --tainted go with --call.")
    valid = True
    for path in agent_paths(paths):
        try:
            agent = Agent.load(path)
            _describe(agent, _deployed(agent))
        except StewardryError as error:
            complain(str(error))
            valid = False
    if not valid:
        raise typer.Exit(2)
    load_agents(paths)  # Two that are valid alone may still have the same name.


def _deployed(agent: Agent) -> "DeployedAgent":
    from stewardry_activities.runtime.agents import load_deployed

    return runtime.run(load_deployed(agent))


def _describe(agent: Agent, deployed: "DeployedAgent") -> None:
    from stewardry_activities.models import prices
    from stewardry_activities.models.endpoints import Endpoints
    from stewardry_activities.runtime.agents import ensure_credentials
    from stewardry_activities.runtime.cautions import cautions
    from stewardry_policies import subagents

    version = deployed.version
    say(f"{agent.origin}: {version.name} is valid (version {version.id}, model {version.model.name})", "bold green")
    rows: list[tuple[str, str, str]] = [
        (tool.name, tool.risk, _terms(tool, version.mode)) for tool in version.tools.values()
    ]
    riskless = [name for name in deployed.listed if name not in version.tools]
    rows += [(name, "none", "neither offered nor run") for name in riskless[:_RISKLESS_ROWS]]
    if more := len(riskless[_RISKLESS_ROWS:]):
        rows.append((f"and {more:,} more", "none", "neither offered nor run"))
    if rows:
        print_table(["TOOL", "RISK", "TERMS"], rows, whole=2)
    notes = list(cautions(deployed))
    unset = [name for name in agent.settings.secrets if name not in os.environ]
    notes += [f"secrets has {name}, which is not set here." for name in unset]
    for name in prices.unpriced(version.model.chain(), Endpoints(os.environ)):
        notes.append(
            f"the price of {name} is not known, so no money limit holds for it, daily_cost included. Set its price."
        )
    try:
        ensure_credentials(agent)
    except InvalidInput as error:
        notes.append(str(error))
    for index, subagent in agent.subagents.items():
        if (source := agent.settings.tools[index].agent) and source.delegate:
            continue
        child = _deployed(subagent).version
        if lost := [name for name in child.tools if name not in subagents.under(child, version, None).tools]:
            notes.append(
                f"as a sub-agent, {child.name} does not get {', '.join(lost)}, which {version.name} lacks. "
                "Add that here, or set delegate: true."
            )
    for note in notes:
        say(f"Note: {note}", "yellow")


def _terms(tool: "Tool", mode: Mode) -> str:
    from stewardry_policies import gate

    mildest = {"allow": "runs", "ask": "asks a person", "shadow": "recorded, not run"}[gate.at_least(tool, mode).action]
    terms = [f"withheld; once granted, {mildest}" if tool.withheld else mildest]
    terms += [f"{len(tool.rules)} rule{'s' * (len(tool.rules) > 1)}"] if tool.rules else []
    guards = ("untrusted", "sends", "bind", "facts", "grounded", "requires", "precheck", "once_per", "undo")
    terms += [f"effect: {tool.effect}"] * bool(tool.effect) + [guard for guard in guards if getattr(tool, guard)]
    terms += [f"in {' and '.join(tool.phases)}"] if tool.phases else []
    if tool.subagent:
        kind = "a delegate, under its own policy" if tool.subagent.delegate else "a sub-agent, under this policy too"
        return ", ".join([*terms, kind, f"timeout {format_duration(tool.subagent.timeout)}"])
    if tool.writes:
        how = f"check with {tool.recovery.check}" if isinstance(tool.recovery, CheckRecovery) else tool.recovery
        terms.append(f"recovery: {how}")
    return ", ".join([*terms, f"timeout {format_duration(tool.timeout)}"])
