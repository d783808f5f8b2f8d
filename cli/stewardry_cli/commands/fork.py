"""What-if commands: `fork`, `diff`, `eval shadow`, and the replay of `check`."""

import random
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stewardry.errors import InvalidInput
from stewardry.records.values import as_text, cut
from stewardry_cli import dotenv_files, runtime
from stewardry_cli.options import AsJson, OtherModel, Parallel, Since, TaskId, UseServers
from stewardry_cli.render.terminal import complain, print_json, print_table, progress_bar, say

if TYPE_CHECKING:
    from stewardry.client.client import Client
    from stewardry.records.calls import Verdict
    from stewardry.records.trajectories import Trajectory
    from stewardry_activities.runtime.agents import DeployedAgent
    from stewardry_evals.history.diffs import Diff
    from stewardry_evals.history.forks import Fork


@runtime.within_tenant
def fork(
    task_id: TaskId,
    agent_file: Annotated[
        Path, typer.Option("--agent-file", "--agent", metavar="FILE", help="The version to go on under.")
    ],
    at: Annotated[int, typer.Option(metavar="STEP", help="The first step for which its model is asked.")] = 1,
    model: OtherModel = None,
    use_servers: UseServers = False,
    as_json: AsJson = False,
) -> None:
    """Continue a past task under another version, with its recorded results, and with writes in shadow."""
    from stewardry_evals.history import forks

    dotenv_files.load([agent_file])

    async def work(client: "Client") -> list["Fork"]:
        original = await client.archive.get(task_id)
        return await forks.fork(client, [original], agent_file, at=at, model=model, servers=servers)

    with runtime.scratch_host(use_servers) as servers:
        (forked,) = runtime.with_client(work)
    if as_json:
        print_json(forked)
    else:
        _print_diff(forked.diff)
        say(f"The fork is {forked.id}. None of its writes was sent.", "bold")
    if forked.error:
        complain(forked.error)
        raise typer.Exit(1)


@runtime.within_tenant
def diff(
    a: Annotated[str, typer.Argument(metavar="A", help="A task, a fork or an import.")],
    b: Annotated[str, typer.Argument(metavar="B", help="Another.")],
    as_json: AsJson = False,
) -> None:
    """Show where two trajectories part."""
    from stewardry_evals.history import diffs

    async def work(client: "Client") -> "Diff":
        return diffs.diff(await client.archive.get(a), await client.archive.get(b))

    difference = runtime.with_client(work)
    print_json(difference) if as_json else _print_diff(difference)


def _print_diff(difference: "Diff") -> None:
    say(f"- {difference.a} ({difference.states[0]})", "red")
    say(f"+ {difference.b} ({difference.states[1]})", "green")
    for step in difference.steps:
        if step.differs:
            say(f"Step {step.step} differs in its {step.differs}", "bold")
            for mark, lines, other, style in [("-", step.a, step.b, "red"), ("+", step.b, step.a, "green")]:
                for line in (line for line in lines if line not in other):
                    say(f"{mark} {' '.join(line.split())}", style)
    say()
    for name, writes in [(difference.a, difference.writes_only_a), (difference.b, difference.writes_only_b)]:
        for write in writes:
            say(f"Only {name} proposes {write}")
    if difference.parts_at:
        say(f"They part at step {difference.parts_at}.")
    else:
        say("They differ only in wording." if any(step.differs for step in difference.steps) else "They are the same.")


@runtime.within_tenant
def shadow(
    agent_file: Annotated[Path, typer.Argument(metavar="FILE", help="The agent's new version.")],
    since: Since = "7d",
    sample: Annotated[int, typer.Option(min=1, max=10_000, help="How many tasks.")] = 20,
    seed: Annotated[int, typer.Option(help="The same one draws the same sample.")] = 0,
    model: OtherModel = None,
    parallel: Parallel = 4,
    use_servers: UseServers = False,
    as_json: AsJson = False,
) -> None:
    """Fork a sample of an agent's recent tasks from their start, and show which would have gone otherwise."""
    from stewardry.agent import Agent
    from stewardry_evals.history import forks

    dotenv_files.load([agent_file])
    name = Agent.load(agent_file).name

    async def work(client: "Client") -> list["Fork"]:
        keys = await client.archive.select(name, since=since)
        random.Random(seed).shuffle(keys)
        drawn: list[Trajectory] = []
        async for past in client.archive.read(keys):
            asked_a_model = past.task.step and not past.task.terms.session
            drawn += [past] if asked_a_model and (past.task.closed or past.task.state == "paused") else []
            if len(drawn) == sample:
                break
        if not drawn:
            raise InvalidInput(f"No task of {name} has ended or been handed over in the last {since}.")
        with progress_bar("Forks") as advance:
            return await forks.fork(
                client, drawn, agent_file, model=model, parallel=parallel, servers=servers, progress=advance
            )

    with runtime.scratch_host(use_servers) as servers:
        results = runtime.with_client(work)
    if as_json:
        print_json(results)
    else:
        rows = [
            (result.diff.a, result.id, result.outcome, str(result.diff.parts_at or ""), _detail(result))
            for result in results
        ]
        print_table(["TASK", "FORK", "OUTCOME", "PARTS AT", "HOW"], rows, whole=3)
        counted = ", ".join(
            f"{count} {outcome}" for outcome, count in Counter(result.outcome for result in results).items()
        )
        say(f"Of {len(results)} tasks: {counted}. `stewardry diff TASK FORK` shows one.")
    if any(result.error for result in results):
        raise typer.Exit(1)


def _detail(forked: "Fork") -> str:
    difference = forked.diff
    lines = [
        *(f"- {write}" for write in difference.writes_only_a),
        *(f"+ {write}" for write in difference.writes_only_b),
    ]
    return forked.error or "\n".join(lines + [" to ".join(difference.states)] * (len(set(difference.states)) > 1))


def print_replay(deployed: "DeployedAgent", since: str, *, use_servers: bool, as_json: bool) -> None:
    from stewardry_evals.history.replay import replay

    name = deployed.version.name

    async def recorded(client: "Client") -> list["Trajectory"]:
        keys = await client.archive.select(name, since=since, origins=("production", "import"))
        return [trajectory async for trajectory in client.archive.read(keys)]

    if not (trajectories := runtime.with_client(recorded)):
        raise InvalidInput(
            f"No task of {name} was started or imported in the last {since}, so there is nothing to replay."
        )
    with runtime.scratch_host(use_servers) as servers:
        result = runtime.run(replay(deployed, trajectories, servers))
    if as_json:
        print_json(result)
        return
    rows = [
        (
            change.task,
            f"{change.step}.{change.position}",
            change.tool,
            _asks(change.before),
            _asks(change.after),
            cut(as_text(change.arguments), 80),
            change.after.rule,
        )
        for change in result.changes
    ]
    if rows:
        print_table(["TASK", "CALL", "TOOL", "WAS", "WOULD BE", "ARGUMENTS", "WHY"], rows, whole=3)
        say()
    for (tool, before, after), count in Counter(row[2:5] for row in rows).most_common():
        say(f"{count:6}  {tool}: {before} -> {after}")
    say(f"{len(rows)} verdicts would change, of {result.calls:,} calls in {result.tasks:,} tasks.", "bold")


def _asks(verdict: "Verdict") -> str:
    from stewardry.records.ballots import Ballot, Needs
    from stewardry_policies.voting import awaits

    plain = verdict.needs is None or verdict.action == "confirm" or verdict.needs.demands == Needs().demands
    return verdict.action if plain else f"ask ({awaits(Ballot(needs=verdict.needs or Needs()))})"
