"""Commands that move records in and out: `export`, `import` and `ledger`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stewardry.config.files import ensure_writable, write_text
from stewardry.records.tasks import Provenance
from stewardry_cli.options import Agent
from stewardry_cli.render.terminal import complain, escaped, say
from stewardry_cli.runtime import with_client

if TYPE_CHECKING:
    from stewardry.client.client import Client
    from stewardry.records.trajectories import LedgerRow

_Since = Annotated[str | None, typer.Option(help="Only those of this period, such as 30d.")]
_To = Annotated[Path | None, typer.Option(metavar="FILE", help="The default is to print.")]


def export(
    task_ids: Annotated[list[str] | None, typer.Argument(metavar="[TASK]...", help="The default is all.")] = None,
    agent: Agent = None,
    since: _Since = None,
    origin: Annotated[Provenance, typer.Option(help="Which kind of task.")] = "production",
    to: _To = None,
) -> None:
    """Write trajectories as JSON lines, with messages in OpenAI's format. Personal data is not masked."""
    from stewardry_evals.exchange.jsonl import exported

    async def work(client: "Client") -> list[str]:
        known = await client.controls.known(agent) if origin == "production" else agent
        keys = [(await client.get(name)).key for name in task_ids or ()]
        keys = keys or await client.archive.select(known, since=since, origins=[origin])
        found = (exported(each) async for whole in client.archive.read(keys) for each in whole.family)
        return [escaped(json.dumps(line, ensure_ascii=False)) + "\n" async for line in found]

    if to:
        ensure_writable(to)
    lines = with_client(work)
    _put("".join(lines), to, f"Trajectories: {len(lines):,}.")


def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="JSON lines, each with messages in OpenAI's format.")],
    agent: Annotated[str | None, typer.Option(help="Whose they are. The default is each line's `agent`.")] = None,
    prefix: Annotated[str, typer.Option(help="Goes before each line's id.")] = "import-",
) -> None:
    """Store trajectories from elsewhere, to show, replay and fork. No figure of production counts them."""
    from stewardry_evals.exchange.jsonl import imported

    found = imported(file, agent, prefix)
    new = with_client(lambda client: client.archive.keep(found))
    calls = sum(len(each.calls) for each in found)
    there = f" {len(found) - new:,} were there already." if new < len(found) else ""
    say(f"Imported {len(found):,} trajectories with {calls:,} calls, such as {found[0].task.id}.{there}")


def ledger(agent: Agent = None, since: _Since = None, to: _To = None) -> None:
    """Write each attempt to send a write, with its approvers, as CSV that is safe to open in a spreadsheet."""
    from stewardry_evals.exchange.ledger_csv import ledger_csv

    async def work(client: "Client") -> list["LedgerRow"]:
        return await client.archive.ledger(await client.controls.known(agent), since=since)

    rows = with_client(work)
    text = ledger_csv(rows)
    _put(escaped(text) if to is None and sys.stdout.isatty() else text, to, f"Attempts: {len(rows):,}.")


def _put(text: str, to: Path | None, count: str) -> None:
    if to:
        write_text(to, text)
    else:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
    complain(count, "")
