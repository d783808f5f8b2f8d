"""The `eval` commands: running a set, and making cases of real tasks."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stewardry.config.files import ensure_writable, write_text
from stewardry.config.references import is_reference
from stewardry.errors import InvalidInput
from stewardry.records.values import JsonObject
from stewardry_cli import dotenv_files, runtime
from stewardry_cli.commands import report
from stewardry_cli.options import AsJson, Limit, OnlyAgent, OtherAgent, OtherModel, Parallel, Since, TaskId, UseServers
from stewardry_cli.render.terminal import complain, escaped, print_json, progress_bar, say

if TYPE_CHECKING:
    from stewardry.client.client import Client

_INTERRUPTED = 130
_To = Annotated[Path | None, typer.Option(metavar="SET", help="Add to this set. The default is to print.")]
_NewSets = Annotated[Path | None, typer.Option("--agent-file", metavar="FILE", help="For a set that --to begins.")]
_Mask = Annotated[list[str] | None, typer.Option(metavar="TEXT", help="More personal data. May be repeated.")]


def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The evaluation set.")],
    agent_file: OtherAgent = None,
    model: OtherModel = None,
    against: Annotated[
        str | None, typer.Option(metavar="BASELINE", help="An agent's .yaml, a .json from --save, or a model's name.")
    ] = None,
    repeat: Annotated[int, typer.Option(min=1, max=100, help="Trials of each case.")] = 1,
    parallel: Parallel = 4,
    case: Annotated[list[str] | None, typer.Option(help="Only those with this name, or pattern.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Only those with this tag.")] = None,
    scripted: Annotated[bool, typer.Option("--scripted", help="Each case's script plays the model.")] = False,
    min_pass: Annotated[float | None, typer.Option(min=0, max=1, help="In place of thresholds.pass_rate.")] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the results as JSON.")] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write them as JUnit's XML.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write them as one web page.")] = None,
    use_servers: UseServers = False,
    as_json: AsJson = False,
) -> None:
    """Run a set; `eval FILE` is short for this. Exits 0 on a pass, 1 on a fail, 2 if invalid, 130 if interrupted."""
    from stewardry_evals.sets.loader import load_set

    eval_set = load_set(file).only(case or (), tag or ())
    dotenv_files.load([agent_file, file.parent / eval_set.settings.agent, file])
    if min_pass is not None and not min_pass >= 0:
        raise InvalidInput("--min-pass should be a number from 0 to 1.")
    for path in filter(None, (save, junit, html)):
        ensure_writable(
            path, but_not=[file, file.parent / eval_set.settings.agent, *map(Path, filter(None, [against, agent_file]))]
        )

    from stewardry_evals.reports import formats
    from stewardry_evals.reports.results import Results
    from stewardry_evals.runner import evaluate

    found: list[Results] = []
    try:
        with runtime.scratch_host(use_servers) as servers, progress_bar("Trials") as advance:
            evaluating = evaluate(
                eval_set,
                agent=agent_file,
                model=model,
                against=against,
                repeat=repeat,
                parallel=parallel,
                scripted=scripted,
                servers=servers,
                progress=lambda _, total: advance(total),
                interrupted=found.append,
            )
            found.append(runtime.run(evaluating))
    except KeyboardInterrupt:
        if not found:
            raise
    (results,) = found
    if min_pass is not None:
        thresholds = results.thresholds.model_copy(update={"pass_rate": min_pass})
        results = results.model_copy(update={"thresholds": thresholds})
    print_json(results) if as_json else report.print_results(results)
    for target, render in [(save, formats.as_json), (junit, formats.junit), (html, formats.page)]:
        if target:
            write_text(target, render(results))
    if not results.passed:
        raise typer.Exit(_INTERRUPTED if results.partial else 1)


@runtime.within_tenant
def add(
    task_id: TaskId,
    to: _To = None,
    name: Annotated[str | None, typer.Option(help="The case's. The default is the task's id.")] = None,
    mask: _Mask = None,
    agent_file: _NewSets = None,
) -> None:
    """Make a case of a task, with personal data masked, and people's edits and rejections as what it expects."""
    from stewardry_evals.history.case_from_task import case_from

    trajectory = runtime.with_client(lambda client: client.archive.get(task_id))
    case = case_from(trajectory, name=name, mask=mask or ())
    if not case.get("expect"):
        raise InvalidInput(
            f"{task_id} is {trajectory.task.state}, and nobody has ruled on any of it, so there is nothing to expect."
        )
    _output_cases([case], to, agent_file)


@runtime.within_tenant
def harvest(
    agent: OnlyAgent = None,
    since: Since = "7d",
    limit: Limit = 20,
    to: _To = None,
    mask: _Mask = None,
    agent_file: _NewSets = None,
) -> None:
    """Propose cases from the latest failures, handovers, rejections, edits and bad ratings."""
    from stewardry.agent import Agent
    from stewardry_evals.history.case_from_task import case_from, source_of
    from stewardry_evals.sets.loader import begun

    file, known_sources = begun(to) if to and to.exists() and to.stat().st_size else (agent_file, set())
    dotenv_files.load([file])
    name = agent or (Agent.load(file).settings.name if file else None)

    async def work(client: "Client") -> list[JsonObject]:
        keys = await client.archive.select(await client.controls.known(name), since=since, troubled=True)
        cases: dict[str, JsonObject] = {}
        async for trajectory in client.archive.read(keys[::-1]):
            if (
                trajectory.task.step
                and not trajectory.task.terms.session
                and (source := source_of(trajectory, mask or ())) not in known_sources
                and source not in cases
            ):
                case = case_from(trajectory, mask=mask or ())
                cases |= {source: case} if case.get("expect") else {}
            if len(cases) == limit:
                break
        return list(cases.values())

    if cases := runtime.with_client(work):
        _output_cases(cases, to, agent_file)
    else:
        complain(f"No task of the last {since} has anything new to learn from.", "")


def _as_named_in(eval_set: Path, agent: Path) -> str:
    """How a set names an agent: by its path from the set, or by a module's name, which needs none."""
    is_module = is_reference(agent) and agent.parent == Path() and ".py:" not in agent.name
    return agent.name if is_module else os.path.relpath(agent, eval_set.parent)


def _output_cases(cases: list[JsonObject], to: Path | None, agent_file: Path | None) -> None:
    from stewardry_evals.sets.loader import add_cases, as_yaml

    if to is None:
        print(escaped(as_yaml(cases)), end="")
        return
    add_cases(to, cases, _as_named_in(to, agent_file) if agent_file else None)
    for case in cases:
        say(f"Added {case['name']} to {to}. {case.get('about', '')}".strip())
    say("Read it before you commit it: personal data in free text may be missed, and expectations are proposals.")
