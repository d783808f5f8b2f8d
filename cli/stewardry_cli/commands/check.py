"""The `check` command."""

import os
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from stewardry.agent import Agent, agent_paths, load_agents
from stewardry.config.policy import CheckRecovery, Mode
from stewardry.errors import InvalidInput, StewardryError
from stewardry.records.credentials import Owner
from stewardry.records.tasks import user_id
from stewardry.records.tenants import valid_tenant
from stewardry.records.values import format_duration
from stewardry_cli import dotenv_files, runtime
from stewardry_cli.commands.fork import print_replay
from stewardry_cli.options import Input, Paths, Tenant, User, UseServers, parse_object, parse_user
from stewardry_cli.render.terminal import complain, print_table, say

if TYPE_CHECKING:
    from stewardry.client.client import Client
    from stewardry.records.versions import Tool
    from stewardry_activities.runtime.agents import DeployedAgent

_RISKLESS_ROWS = 30


def check(
    paths: Paths,
    call: Annotated[
        tuple[str, str] | None, typer.Option(metavar="TOOL ARGS", help="Explain the verdict on a call. ARGS is JSON.")
    ] = None,
    user: User = None,
    tenant: Tenant = None,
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
    owner = Owner(tenant=tenant and valid_tenant(tenant), user=user_id(parse_user(user)) or None)
    if replay:
        if call or len(agent_paths(paths)) > 1:
            raise InvalidInput("--replay is for one agent's file, and goes without --call.")
        deployed = _with_all_tools(load_agents(paths)[0], owner)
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
            tenant=owner.tenant,
            input=parse_object(task_input, "--input") or {},
            facts=parse_object(facts, "--facts") or {},
            phase=phase,
            now=datetime.now(UTC),
        )
        arguments = parse_object(call[1], "ARGS") or {}
        explain(_with_all_tools(agents[0], owner), call[0], arguments, variables, tainted=tainted)
        return
    if task_input or facts or phase or tainted:
        raise InvalidInput("--input, --facts, --phase and --tainted go with --call.")
    valid = True
    for path in agent_paths(paths):
        try:
            agent = Agent.load(path)
            _describe(agent, _deployed(agent, owner), owner)
        except StewardryError as error:
            complain(str(error))
            valid = False
    if not valid:
        raise typer.Exit(2)
    load_agents(paths)  # Two that are valid alone may still have the same name.


def _deployed(agent: Agent, owner: Owner) -> "DeployedAgent":
    """Load an agent. An MCP server that needs a credential is listed with the owner's, if one is named."""
    from stewardry_activities.credentials.call import CallCredentials
    from stewardry_activities.runtime.agents import load_deployed

    if owner.chain and any(source.mcp and source.mcp.listed_per_task for source in agent.settings.tools):
        return runtime.with_client(lambda client: load_deployed(agent, CallCredentials.beside(client, owner)))
    return runtime.run(load_deployed(agent))


def _with_all_tools(agent: Agent, owner: Owner) -> "DeployedAgent":
    if unlisted := (deployed := _deployed(agent, owner)).listed_per_task:
        raise agent.error(f"tools[{unlisted[0]}] is listed only with a credential; give --tenant or --user")
    return deployed


def _on_credentials(deployed: "DeployedAgent", owner: Owner) -> list[str]:
    from stewardry_activities.credentials.call import CallCredentials
    from stewardry_activities.tools.source import Unsent

    async def lacking(client: "Client") -> list[str]:
        try:
            await CallCredentials.beside(client, owner).read(deployed.credentials)
        except Unsent as error:
            return [f"a task would be handed over. {error}"]
        return []

    if owner.chain:
        return runtime.with_client(lacking) if deployed.credentials else []
    unlisted = (
        f"tools[{index}] is listed only with a credential, so the policy was not checked against the tools."
        for index in deployed.listed_per_task
    )
    names = " and ".join(deployed.credentials)
    needed = [f"a task's user or tenant needs the credential {names}. --tenant and --user check one's."]
    return [*unlisted, *needed * bool(names)]


def _describe(agent: Agent, deployed: "DeployedAgent", owner: Owner) -> None:
    from stewardry_activities.models import prices
    from stewardry_activities.models.endpoints import Endpoints
    from stewardry_activities.runtime.agents import ensure_credentials
    from stewardry_activities.runtime.cautions import cautions
    from stewardry_policies import subagents

    version = deployed.version
    kind = f"model {version.model.name}" if version.model else f"a gateway at /mcp/{version.name}"
    say(f"{agent.origin}: {version.name} is valid (version {version.id}, {kind})", "bold green")
    rows: list[tuple[str, str, str]] = [
        (tool.name, tool.risk, _terms(tool, version.mode)) for tool in version.tools.values()
    ]
    riskless = [name for name in deployed.listed if name not in version.tools]
    rows += [(name, "none", "neither offered nor run") for name in riskless[:_RISKLESS_ROWS]]
    if more := len(riskless[_RISKLESS_ROWS:]):
        rows.append((f"and {more:,} more", "none", "neither offered nor run"))
    if rows:
        print_table(["TOOL", "RISK", "TERMS"], rows, whole=2)
    notes = [*cautions(deployed), *_on_credentials(deployed, owner)]
    unset = [name for name in agent.settings.secrets if name not in os.environ]
    notes += [f"secrets has {name}, which is not set here." for name in unset]
    if any(channel.slack for channel in agent.settings.notify) and not os.environ.get("STEWARDRY_SLACK_BOT_TOKEN"):
        notes.append("notify posts in Slack, so `serve` needs STEWARDRY_SLACK_BOT_TOKEN, which is not set here.")
    for name in prices.unpriced(agent.settings.billed_models(), Endpoints(os.environ)):
        notes.append(
            f"the price of {name} is not known, so its cost is shown as unknown and counts towards no money limit. "
            f"limits.daily_unpriced_tokens holds it to {version.limits.daily_unpriced_tokens:,} tokens a day. "
            "Set its price, which may be 0."
        )
    try:
        ensure_credentials(agent)
    except InvalidInput as error:
        notes.append(str(error))
    for index, subagent in agent.subagents.items():
        if (source := agent.settings.tools[index].agent) and source.delegate:
            continue
        child = _deployed(subagent, owner).version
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
    guards = ("untrusted", "private", "sends", "bind", "facts", "grounded", "requires", "precheck", "once_per", "undo")
    if tool.sealed:
        terms.append("sealed" if isinstance(tool.sealed, bool) else f"sealed: {' and '.join(tool.sealed)}")
    if tool.intent:
        terms.append(f"intent with {' and '.join(tool.intent.free) or 'nothing'} free")
    terms += [f"effect: {tool.effect}"] * bool(tool.effect) + [guard for guard in guards if getattr(tool, guard)]
    terms += [f"in {' and '.join(tool.phases)}"] if tool.phases else []
    if tool.subagent:
        kind = "a delegate, under its own policy" if tool.subagent.delegate else "a sub-agent, under this policy too"
        return ", ".join([*terms, kind, f"timeout {format_duration(tool.subagent.timeout)}"])
    if tool.writes:
        how = f"check with {tool.recovery.check}" if isinstance(tool.recovery, CheckRecovery) else tool.recovery
        terms.append(f"recovery: {how}")
    return ", ".join([*terms, f"timeout {format_duration(tool.timeout)}"])
