"""Commands for keeping agents in hand: stopping them, undoing their work, their budgets, and their record."""

from typing import TYPE_CHECKING, Annotated

import typer

from stewardry.errors import InvalidInput
from stewardry.records.costs import format_amount, format_cost
from stewardry.records.oversight import EVERY_AGENT, Halt, authors
from stewardry.records.values import as_text, cut
from stewardry_cli.options import AsJson, By, Limit, OnlyAgent, me
from stewardry_cli.render.terminal import complain, one_line, print_json, print_table, say
from stewardry_cli.runtime import with_client, within_tenant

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
    tenant: Annotated[str | None, typer.Option(help="Only this tenant's tasks.")] = None,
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
            target = (agent or EVERY_AGENT, tenant)
            ending = [active for active in await client.controls.halts() if (active.agent, active.tenant) == target]
            latest = ending[0].stops[-1].at if ending else None
            resumed = await client.controls.lift(agent, by=me(by), seen=latest if seen is None else seen, tenant=tenant)
            for active in ending:
                say(f"Lifted the stop {authors(active.stops)}.")
            say(f"Tasks that go on: {len(resumed)}.")
        elif not status:
            writes = await client.controls.halt(agent, by=me(by), note=note, tenant=tenant)
            say("These writes were sent before the halt, and may still land:" if writes else "No write is in flight.")
            for write in writes:
                say(f"  {write.task}  {write.tool} {cut(as_text(write.arguments), 200)}")
        halts = [
            active for active in await client.controls.halts() if tenant is None or active.tenant in (None, tenant)
        ]
        for active in halts:
            _show(active)
        if not halts:
            say("No halt is in force.")

    with_client(work)


def _show(halt: Halt) -> None:
    whom, named = ("Every agent", "") if halt.agent == EVERY_AGENT else (halt.agent, f" {halt.agent}")
    where, named = (f" for {halt.tenant}", f"{named} --tenant {halt.tenant}") if halt.tenant else ("", named)
    for number, stop in enumerate(halt.stops):
        opening, why = "  Again" if number else f"{whom} is halted{where}", f": {stop.note}" if stop.note else "."
        say(f"{opening}, by {stop.by} at {stop.at.astimezone():%Y-%m-%d %H:%M %Z}{why}", "bold red")
    say(f"  To end it: stewardry halt{named} --lift --seen {halt.stops[-1].at.isoformat()}")
    if halt.warning:
        complain(halt.warning, "yellow")


def budget(
    agent: AnyAgent = None,
    today: Annotated[float | None, typer.Option(metavar="AMOUNT", help="Replace daily_cost for this UTC day.")] = None,
    today_tokens: Annotated[
        int | None, typer.Option(metavar="COUNT", help="Replace daily_unpriced_tokens for this UTC day.")
    ] = None,
    tenant: Annotated[str | None, typer.Option(help="This tenant's part of the day, and its budget.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what agents have spent today, or change today's budget."""
    changing = today is not None or today_tokens is not None
    if changing and agent is None:
        raise InvalidInput(f"{'--today-tokens' if today is None else '--today'} needs the name of an agent.")

    async def work(client: "Client") -> None:
        resumed = (
            await client.controls.set_budget(agent, today, today_tokens=today_tokens, tenant=tenant)
            if agent and changing
            else []
        )
        spending = await client.controls.spending(agent, tenant=tenant)
        if as_json:
            print_json(spending)
            return
        rows = [
            (
                row.agent,
                str(row.day),
                format_cost(row.spent, row.unpriced_tokens),
                f"{row.reserved:.4f}",
                "-" if row.budget is None else format_amount(row.budget),
                f"{row.unpriced_tokens:,}" + ("" if row.token_budget is None else f" of {row.token_budget:,}"),
            )
            for row in spending
        ]
        print_table(["AGENT", "DAY", "SPENT", "RESERVED", "BUDGET", "UNPRICED TOKENS"], rows)
        if changing:
            say(f"Tasks that go on: {len(resumed)}.")

    with_client(work)


@within_tenant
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
