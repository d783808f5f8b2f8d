"""Commands for keeping agents in hand: stopping them, undoing their work, their budgets, and their record."""

from typing import TYPE_CHECKING, Annotated

import typer

from stewardry.errors import InvalidInput
from stewardry.records.oversight import EVERY_AGENT, Halt, authors
from stewardry.records.values import as_text, cut
from stewardry_cli.options import AsJson, By, Limit, OnlyAgent, me
from stewardry_cli.render.terminal import one_line, print_json, print_table, say
from stewardry_cli.runtime import with_client

if TYPE_CHECKING:
    from stewardry.client.client import Client

AnyAgent = Annotated[str | None, typer.Argument(metavar="[AGENT]", help="The default is every agent.")]
Why = Annotated[str | None, typer.Option("--note", help="Why.")]


def halt(
    agent: AnyAgent = None,
    lift: Annotated[bool, typer.Option("--lift", help="End the halt. Its tasks go on.")] = False,
    status: Annotated[bool, typer.Option("--status", help="Only show the halts that are in force.")] = False,
    seen: Annotated[
        str | None, typer.Option(metavar="TIME", help="With --lift: refuse if there is a stop from after this time.")
    ] = None,
    note: Why = None,
    by: By = None,
) -> None:
    """The emergency stop. Once this returns, no worker starts a write."""
    if lift and status:
        raise InvalidInput("Give --lift or --status, not both.")
    if seen is not None and not lift:
        raise InvalidInput("--seen goes with --lift.")

    async def work(client: "Client") -> None:
        if lift:
            ending = [active for active in await client.controls.halts() if active.agent == (agent or EVERY_AGENT)]
            latest = ending[0].stops[-1].at if ending else None
            resumed = await client.controls.lift(agent, by=me(by), seen=latest if seen is None else seen)
            for active in ending:
                say(f"Lifted the stop {authors(active.stops)}.")
            say(f"Tasks that go on: {len(resumed)}.")
        elif not status:
            writes = await client.controls.halt(agent, by=me(by), note=note)
            say("These writes were sent before the halt, and may still land:" if writes else "No write is in flight.")
            for write in writes:
                say(f"  {write.task}  {write.tool} {cut(as_text(write.arguments), 200)}")
        halts = await client.controls.halts()
        for active in halts:
            _show(active)
        if not halts:
            say("No halt is in force.")

    with_client(work)


def _show(halt: Halt) -> None:
    whom, named = ("Every agent", "") if halt.agent == EVERY_AGENT else (halt.agent, f" {halt.agent}")
    for number, stop in enumerate(halt.stops):
        opening, why = "  Again" if number else f"{whom} is halted", f": {stop.note}" if stop.note else "."
        say(f"{opening}, by {stop.by} at {stop.at.astimezone():%Y-%m-%d %H:%M %Z}{why}", "bold red")
    say(f"  To end it: stewardry halt{named} --lift --seen {halt.stops[-1].at.isoformat()}")


def budget(
    agent: AnyAgent = None,
    today: Annotated[float | None, typer.Option(metavar="AMOUNT", help="Replace daily_cost for this UTC day.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what agents have spent today, or change today's budget."""
    if today is not None and agent is None:
        raise InvalidInput("--today needs the name of an agent.")

    async def work(client: "Client") -> None:
        resumed = await client.controls.set_budget(agent, today) if agent and today is not None else []
        spending = await client.controls.spending(agent)
        if as_json:
            print_json(spending)
            return
        rows = [
            (
                row.agent,
                str(row.day),
                f"{row.spent:.4f}",
                f"{row.reserved:.4f}",
                "-" if row.budget is None else f"{row.budget:.10g}",
            )
            for row in spending
        ]
        print_table(["AGENT", "DAY", "SPENT", "RESERVED", "BUDGET"], rows)
        if today is not None:
            say(f"Tasks that go on: {len(resumed)}.")

    with_client(work)


def proposals(agent: OnlyAgent = None, limit: Limit = 200, as_json: AsJson = False) -> None:
    """List the calls that were made in shadow and that nobody has marked."""
    unmarked = with_client(lambda client: client.controls.unmarked(agent, limit=limit))
    if as_json:
        print_json(unmarked)
    elif not unmarked:
        say("Nothing is left to mark.")
    else:
        rows = [
            (
                call.task,
                f"{call.step}.{call.position}",
                call.tool,
                cut(as_text(call.arguments), 400),
                one_line(call.goal),
            )
            for call in unmarked
        ]
        print_table(["TASK", "CALL", "TOOL", "ARGUMENTS", "GOAL"], rows, whole=3)
