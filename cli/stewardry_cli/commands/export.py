"""Commands that move records in and out: `export`, `import` and `ledger`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stewardry.config.files import ensure_writable, write_text
from stewardry.records.tasks import Provenance
from stewardry_cli.options import OnlyAgent
from stewardry_cli.render.terminal import complain, escaped, say
from stewardry_cli.runtime import with_client

if TYPE_CHECKING:
    from stewardry.client.client import Client
    from stewardry.records.trajectories import LedgerRow

_Since = Annotated[str | None, typer.Option(help="Only those of this period, such as 30d.")]
_To = Annotated[Path | None, typer.Option(metavar="FILE", help="The default is to print.")]


def export(
    task_ids: Annotated[list[str] | None, typer.Argument(metavar="[TASK]...", help="The default is all.")] = None,
    agent: OnlyAgent = None,
    since: _Since = None,
    origin: Annotated[Provenance, typer.Option(help="Which kind of task.")] = "production",
    to: _To = None,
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
    _output("".join(lines), to, f"Trajectories: {len(lines):,}.")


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


def ledger(agent: OnlyAgent = None, since: _Since = None, to: _To = None) -> None:
    """Write each attempt to send a write, with its approvers, as CSV that is safe to open in a spreadsheet."""
    from stewardry_evals.exchange.ledger_csv import ledger_csv

    async def work(client: "Client") -> list["LedgerRow"]:
        return await client.archive.ledger(await client.controls.known(agent), since=since)

    if to:
        ensure_writable(to)
    rows = with_client(work)
    text = ledger_csv(rows)
    _output(escaped(text) if to is None and sys.stdout.isatty() else text, to, f"Attempts: {len(rows):,}.")


def _output(text: str, to: Path | None, count: str) -> None:
    if to:
        write_text(to, text)
    else:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
    complain(count, "")
