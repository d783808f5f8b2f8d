"""What-if commands: `fork`, `diff`, `eval shadow`, and the replay of `check`."""

import random
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stewardry.errors import InvalidInput
from stewardry.records.values import as_text, cut
from stewardry_cli import runtime
from stewardry_cli.options import AsJson, OtherModel, Parallel, Since, TaskId, UseServers
from stewardry_cli.render.terminal import complain, print_json, print_table, progress_bar, say

if TYPE_CHECKING:
    from stewardry.client.client import Client
    from stewardry.records.calls import Verdict
    from stewardry.records.trajectories import Trajectory
    from stewardry_activities.runtime.agents import DeployedAgent
    from stewardry_evals.history.diffs import Diff
    from stewardry_evals.history.forks import Fork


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

    async def work(client: "Client") -> list["Fork"]:
        original = await client.archive.get(task_id)
        return await forks.fork(client, [original], agent_file, at=at, model=model, servers=servers)

    with runtime.scratch_host(use_servers) as servers:
        (made,) = runtime.with_client(work)
    if as_json:
        print_json(made)
    else:
        _print_diff(made.diff)
        say(f"The fork is {made.id}. None of its writes was sent.", "bold")
    if made.error:
        complain(made.error)
        raise typer.Exit(1)


def diff(
    a: Annotated[str, typer.Argument(metavar="A", help="A task, a fork or an import.")],
    b: Annotated[str, typer.Argument(metavar="B", help="Another.")],
    as_json: AsJson = False,
) -> None:
    """Show where two trajectories part."""
    from stewardry_evals.history import diffs

    async def work(client: "Client") -> "Diff":
        return diffs.diff(await client.archive.get(a), await client.archive.get(b))

    found = runtime.with_client(work)
    print_json(found) if as_json else _print_diff(found)


def _print_diff(found: "Diff") -> None:
    say(f"- {found.a} ({found.states[0]})", "red")
    say(f"+ {found.b} ({found.states[1]})", "green")
    for step in found.steps:
        if step.differs:
            say(f"Step {step.step} differs in its {step.differs}", "bold")
            for mark, lines, other, style in [("-", step.a, step.b, "red"), ("+", step.b, step.a, "green")]:
                for line in (line for line in lines if line not in other):
                    say(f"{mark} {' '.join(line.split())}", style)
    say()
    for name, writes in [(found.a, found.writes_only_a), (found.b, found.writes_only_b)]:
        for write in writes:
            say(f"Only {name} proposes {write}")
    if found.parts_at:
        say(f"They part at step {found.parts_at}.")
    else:
        say("They differ only in wording." if any(step.differs for step in found.steps) else "They are the same.")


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
    from stewardry.config.loader import load_agent
    from stewardry_evals.history import forks

    name = load_agent(agent_file).settings.name

    async def work(client: "Client") -> list["Fork"]:
        keys = await client.archive.select(name, since=since)
        random.Random(seed).shuffle(keys)
        drawn: list[Trajectory] = []
        async for each in client.archive.read(keys):
            drawn += [each] if each.task.step and (each.task.closed or each.task.state == "paused") else []
            if len(drawn) == sample:
                break
        if not drawn:
            raise InvalidInput(f"No task of {name} has ended or been handed over in the last {since}.")
        with progress_bar("Forks") as advance:
            return await forks.fork(
                client, drawn, agent_file, model=model, parallel=parallel, servers=servers, progress=advance
            )

    with runtime.scratch_host(use_servers) as servers:
        made = runtime.with_client(work)
    if as_json:
        print_json(made)
    else:
        rows = [(each.diff.a, each.id, each.outcome, str(each.diff.parts_at or ""), _detail(each)) for each in made]
        print_table(["TASK", "FORK", "OUTCOME", "PARTS AT", "HOW"], rows, whole=3)
        counted = ", ".join(f"{count} {outcome}" for outcome, count in Counter(each.outcome for each in made).items())
        say(f"Of {len(made)} tasks: {counted}. `stewardry diff TASK FORK` shows one.")
    if any(each.error for each in made):
        raise typer.Exit(1)


def _detail(made: "Fork") -> str:
    found = made.diff
    lines = [*(f"- {write}" for write in found.writes_only_a), *(f"+ {write}" for write in found.writes_only_b)]
    return made.error or "\n".join(lines + [" to ".join(found.states)] * (len(set(found.states)) > 1))


def print_replay(served: "DeployedAgent", since: str, *, use_servers: bool, as_json: bool) -> None:
    from stewardry_evals.history.replay import replay

    name = served.version.name

    async def recorded(client: "Client") -> list["Trajectory"]:
        keys = await client.archive.select(name, since=since, origins=("production", "import"))
        return [each async for each in client.archive.read(keys)]

    if not (trajectories := runtime.with_client(recorded)):
        raise InvalidInput(
            f"No task of {name} was started or imported in the last {since}, so there is nothing to replay."
        )
    with runtime.scratch_host(use_servers) as servers:
        found = runtime.run(replay(served, trajectories, servers))
    if as_json:
        print_json(found)
        return
    rows = [
        (
            c.task,
            f"{c.step}.{c.position}",
            c.tool,
            _asks(c.before),
            _asks(c.after),
            cut(as_text(c.arguments), 80),
            c.after.rule,
        )
        for c in found.changes
    ]
    if rows:
        print_table(["TASK", "CALL", "TOOL", "WAS", "WOULD BE", "ARGUMENTS", "WHY"], rows, whole=3)
        say()
    for (tool, before, after), count in Counter(row[2:5] for row in rows).most_common():
        say(f"{count:6}  {tool}: {before} -> {after}")
    say(f"{len(rows)} verdicts would change, of {found.calls:,} calls in {found.tasks:,} tasks.", "bold")


def _asks(verdict: "Verdict") -> str:
    from stewardry.records.ballots import Ballot, Needs
    from stewardry_policies.voting import awaits

    plain = verdict.needs is None or verdict.action == "confirm" or verdict.needs.demands == Needs().demands
    return verdict.action if plain else f"ask ({awaits(Ballot(needs=verdict.needs or Needs()))})"
