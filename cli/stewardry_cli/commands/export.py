"""Commands that move records in and out: `export`, `import` and `ledger`."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stewardry.config.files import ensure_writable, writing
from stewardry.records.filters import FilterArguments
from stewardry.records.tasks import Provenance
from stewardry_cli.options import Approver, From, OnlyAgent, OnlyTool, Search, Until
from stewardry_cli.render.terminal import complain, escaped, say
from stewardry_cli.runtime import with_client, within_tenant

if TYPE_CHECKING:
    from stewardry.client.client import Client

_Since = Annotated[str | None, typer.Option(help="Only those of this period, such as 30d.")]
To = Annotated[Path | None, typer.Option(metavar="FILE", help="The default is to print.")]


@within_tenant
def export(
    task_ids: Annotated[list[str] | None, typer.Argument(metavar="[TASK]...", help="The default is all.")] = None,
    agent: OnlyAgent = None,
    since: _Since = None,
    origin: Annotated[Provenance, typer.Option(help="Which kind of task.")] = "production",
    to: To = None,
) -> None:
    """Write trajectories as JSON lines, with messages in OpenAI's format. Personal data is not masked."""
    from stewardry_evals.exchange.jsonl import exported

    async def work(client: "Client") -> list[str]:
        known = await client.controls.known(agent) if origin == "production" else agent
        keys = [(await client.get(task_id)).key for task_id in task_ids or ()]
        keys = keys or await client.archive.select(known, since=since, origins=[origin])
        records = (exported(member) async for trajectory in client.archive.read(keys) for member in trajectory.family)
        return [escaped(json.dumps(line, ensure_ascii=False)) + "\n" async for line in records]

    if to:
        ensure_writable(to)
    lines = with_client(work)
    with output(to) as write:
        write("".join(lines))
    complain(f"Trajectories: {len(lines):,}.", "")


def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="JSON lines, each with messages in OpenAI's format.")],
    agent: Annotated[str | None, typer.Option(help="Whose they are. The default is each line's `agent`.")] = None,
    prefix: Annotated[str, typer.Option(help="Goes before each line's id.")] = "import-",
) -> None:
    """Store trajectories from elsewhere, to show, replay and fork. No figure of production counts them."""
    from stewardry_evals.exchange.jsonl import imported

    trajectories = imported(file, agent, prefix)
    new = with_client(lambda client: client.archive.keep(trajectories))
    calls = sum(len(trajectory.calls) for trajectory in trajectories)
    there = f" {len(trajectories) - new:,} were there already." if new < len(trajectories) else ""
    say(f"Imported {len(trajectories):,} trajectories with {calls:,} calls, such as {trajectories[0].task.id}.{there}")


@within_tenant
def ledger(
    agent: OnlyAgent = None,
    search: Search = None,
    since: From = None,
    until: Until = None,
    tool: OnlyTool = None,
    approver: Approver = None,
    to: To = None,
) -> None:
    """Write each attempt to send a write, with its approvers, as CSV that is safe to open in a spreadsheet."""
    filters = FilterArguments(agent=agent, search=search, since=since, until=until, tool=tool, approver=approver)

    async def work(client: "Client") -> int:
        await client.controls.known(agent)
        attempts = 0
        with output(to) as write:
            async for piece in client.archive.ledger_csv(**filters):
                write(escaped(piece.text) if to is None and sys.stdout.isatty() else piece.text)
                attempts += piece.rows
        return attempts

    if to:
        ensure_writable(to)
    complain(f"Attempts: {with_client(work):,}.", "")


@contextmanager
def output(to: Path | None) -> Iterator[Callable[[str], object]]:
    """Give a function that writes to a file, which gets all of the text or none, or else to standard output."""
    if to:
        with writing(to) as file:
            yield file.write
    else:
        yield lambda text: sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
