"""Showing how well agents do, in production and in evaluations: the `report` command, and a run's results."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stewardry.errors import InvalidInput
from stewardry.records import statistics
from stewardry.records.oversight import PROMOTE_ABOVE, Agreement
from stewardry.records.statistics import Figures, Overview
from stewardry.records.tasks import CLOSED
from stewardry_cli.options import AsJson, OnlyAgent, Since
from stewardry_cli.render.terminal import complain, print_json, print_table, say
from stewardry_cli.runtime import with_client, within_tenant

if TYPE_CHECKING:
    from stewardry.client.client import Client
    from stewardry_evals.grading.statistics import Rate
    from stewardry_evals.reports.results import Results


@within_tenant
def report(
    agent: OnlyAgent = None,
    since: Since = "30d",
    evals: Annotated[
        list[Path] | None, typer.Option("--eval", metavar="FILE", help="Of what `eval --save` wrote. May be repeated.")
    ] = None,
    imported: Annotated[bool, typer.Option("--imported", help="Of imported trajectories, with pass^k.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show each agent's and version's figures, and how often people agree with each tool's calls."""
    if evals and imported:
        raise InvalidInput("Give --eval or --imported, not both.")
    if evals:
        _of_evals(evals, agent, as_json=as_json)
    elif imported:
        _of_imports(agent, since, as_json=as_json)
    else:
        _of_production(agent, since, as_json=as_json)


def _of_production(agent: str | None, since: str, *, as_json: bool) -> None:
    async def work(client: "Client") -> tuple[Overview, list[Agreement]]:
        return await client.controls.overview(agent, since=since), await client.controls.agreement(agent, since=since)

    overview, tools = with_client(work)
    if as_json:
        print_json({**dict(overview), "agreement": tools})
        return
    _print_figures(_with_totals(overview)) if overview.versions else say(f"No task was started in the last {since}.")
    say()
    if not tools:
        say(f"No call has been made in shadow, approved or rejected in the last {since}.")
        return
    rows = [
        (
            t.agent,
            t.tool,
            t.mode or "gone",
            f"{t.agreed} of {t.judged}",
            f"{t.lower_bound:.1%}",
            str(t.unmarked),
            _advice(t),
        )
        for t in tools
    ]
    print_table(["AGENT", "TOOL", "MODE", "AGREED", "AT LEAST", "UNMARKED", "ADVICE"], rows, whole=2)


def _with_totals(overview: Overview) -> list[Figures]:
    rows: list[Figures] = []
    for total in overview.agents:
        versions = [figures for figures in overview.versions if figures.agent == total.agent]
        rows += versions if len(versions) == 1 else [*versions, total.model_copy(update={"version": "all"})]
    return rows


def _advice(tool: Agreement) -> str:
    if tool.promote_to:
        return f"promote to {tool.promote_to}"
    if tool.missing is None:
        return ""
    missing = f"{tool.missing:,} more {'approvals' if tool.mode == 'guarded' else 'right marks'} needed"
    if tool.mode == "guarded" and tool.lower_bound > PROMOTE_ABOVE:
        return (
            f"stay: not yet above {PROMOTE_ABOVE:.0%} by approvals alone ({tool.approved} of {tool.asked}); {missing}"
        )
    return f"stay: not yet above {PROMOTE_ABOVE:.0%}; {missing}"


def _of_evals(paths: Sequence[Path], agent: str | None, *, as_json: bool) -> None:
    from stewardry_evals.reports.results import load_run

    runs = [load_run(path) for path in paths]
    for path in (path for path, run in zip(paths, runs, strict=True) if run.partial):
        complain(f"{path} is of a run that was interrupted, so these figures are partial.", "yellow")
    figures = [entry for run in runs for entry in run.figures if agent in (None, entry.agent)]
    print_json({"versions": statistics.summed(figures)}) if as_json else _print_figures(statistics.summed(figures))


def _of_imports(agent: str | None, since: str, *, as_json: bool) -> None:
    from stewardry_evals.grading.statistics import every_pass_k
    from stewardry_evals.reports.results import scores

    overview, origins = with_client(lambda client: client.archive.imported(agent, since=since))
    rates = {
        name: every_pass_k([*scores((o.case or "", o.reward >= 1) for o in own if o.reward is not None).values()])
        for name, own in origins.items()
    }
    if as_json:
        print_json({**dict(overview), "pass_k": rates})
        return
    _print_figures(overview.agents) if overview.agents else say(f"Nothing was imported in the last {since}.")
    for name, own in rates.items():
        _print_rates(name, {f"pass^{k}": [rate] for k, rate in enumerate(own, 1)}, ["RATE (95% INTERVAL)"])


def _print_figures(rows: Sequence[Figures]) -> None:
    print_table([heading.upper() for heading in statistics.HEADINGS], map(statistics.row, rows), whole=2)


def _print_rates(title: str, rates: dict[str, list["Rate | None"]], headings: Sequence[str]) -> None:
    if rates:
        say()
        rows = [
            (name, *(str(rate or "") for rate in columns), str(columns[0] and columns[0].cases))
            for name, columns in rates.items()
        ]
        print_table([title, *headings, "CASES"], rows)


def print_results(results: "Results") -> None:
    say(f"{results.set} (digest {results.set_digest}) on {results.title}", "bold")
    for name, (passed, total) in results.scores.items():
        if passed < total:
            waits = {t.state for t in results.trials if t.case == name and not t.passed and t.state not in CLOSED}
            how = [f"{total - passed} of {total} trials"] * (total > 1) + [f"left {state}" for state in sorted(waits)]
            say(f"FAILED {name}" + (f" ({', '.join(how)})" if how else ""), "red")
            for fault in dict.fromkeys(
                fault for trial in results.trials if trial.case == name for fault in trial.faults
            ):
                say("  " + " ".join(fault.split()))
    against = results.against
    _print_rates("", results.side_by_side, ["RATE (95% INTERVAL)", *(["BASELINE"] if against else [])])
    say()
    _print_figures(results.all_figures)
    say()
    if against:
        say(f"Against {against.baseline.title}: {against}", "bold")
        for label, names in [("Broke", against.broke), ("Mended", against.mended), ("Not paired", against.unpaired)]:
            if names:
                say(f"  {label}: {', '.join(names)}")
    for note in results.notes:
        say(f"Note: {note}", "yellow")
    for shortfall in results.shortfalls:
        say(shortfall, "red")
    passed = sum(trial.passed for trial in results.trials)
    verdict, style = ("passes", "bold green") if results.passed else ("fails", "bold red")
    why = "but it is partial, so" if results.partial else "so by its thresholds"
    say(f"{passed} of {len(results.trials)} trials passed, {why} the run {verdict}.", style)
