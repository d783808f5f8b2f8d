"""Commands that keep a deployment well: `doctor`, `watchdog`, `upgrade`, `prune` and `erase`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stewardry.errors import InvalidInput
from stewardry.records.values import cut
from stewardry_cli import runtime
from stewardry_cli.options import AsJson, OnlyAgent
from stewardry_cli.render.terminal import print_json, print_table, say
from stewardry_cli.runtime import with_client, within_tenant

if TYPE_CHECKING:
    from stewardry.client.client import Client
    from stewardry.client.retention import Pruned

_DryRun = Annotated[bool, typer.Option("--dry-run", help="Only count.")]


def doctor(
    paths: Annotated[list[Path] | None, typer.Argument(metavar="[PATH]...", help="Agents to check too.")] = None,
    as_json: AsJson = False,
) -> None:
    """Try every connection, and say what to mend. Exits 1 if anything needs that."""
    from stewardry.agent import load_agents
    from stewardry_cockpit.chat_apps.doctor import checks
    from stewardry_workers.doctor import examine

    agents = load_agents(paths or ())
    with runtime.servers() as settings:
        findings = runtime.run(examine(settings, agents, checks(settings, agents, os.environ)))
    if as_json:
        print_json(findings)
    else:
        print_table(
            ["", "CHECK", "FINDING"],
            [("ok" if finding.well else "MEND", finding.subject, finding.detail) for finding in findings],
            whole=2,
        )
    if not all(finding.well for finding in findings):
        raise typer.Exit(1)


def watchdog(
    close_missing: Annotated[
        bool, typer.Option("--close-missing", help="Fail the tasks whose workflow Temporal does not know.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Hold every open task against Temporal, once. Workers and the cockpit do so all the time for likely ones."""
    findings = with_client(lambda client: client.watchdog.look(everywhere=True, close_missing=close_missing))
    if as_json:
        print_json(findings)
    elif findings:
        print_table(["TASK", "IS", "WHY"], [(finding.task, finding.what, finding.why) for finding in findings], whole=2)
    else:
        say("Nothing new. `stewardry inbox` has any stall that was reported before.")


@within_tenant
def upgrade(
    task_id: Annotated[str | None, typer.Argument(metavar="[TASK]", help="The task's id.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every open task.")] = False,
    agent: OnlyAgent = None,
) -> None:
    """Move open tasks to their agent's current version, each before its next step."""
    if (task_id is None) != everything or (agent and not everything):
        raise InvalidInput("Give a task, or else --all, with or without --agent.")
    moved = with_client(lambda client: client.upgrade(task_id) if task_id else client.controls.upgrade_all(agent))
    for moved_id in moved:
        say(moved_id)
    note = " Those that are handed over stay so until they are resumed." if moved else ""
    say(f"Tasks that move at their next step: {len(moved)}.{note}", "bold")


@within_tenant
def prune(
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Since they ended, such as 90d.")],
    agent: OnlyAgent = None,
    ledger: Annotated[
        bool, typer.Option("--ledger", help="Their writes too, which totals and once_per then forget.")
    ] = False,
    dry_run: _DryRun = False,
) -> None:
    """Delete the trajectories of tasks that ended long ago."""

    async def work(client: "Client") -> "Pruned":
        return await client.retention.prune(
            older_than, await client.controls.known(agent), ledger=ledger, dry_run=dry_run
        )

    pruned = with_client(work)
    if dry_run:
        say(f"Tasks that would be pruned: {pruned.tasks:,}.")
    else:
        say(f"Tasks pruned: {pruned.tasks:,}. Of those, {pruned.with_ledger:,} keep their row and their writes.")


def erase(
    user: Annotated[str | None, typer.Argument(metavar="[USER]", help="The id of their tasks' user.")] = None,
    tenant: Annotated[str | None, typer.Option(help="The user's tenant. With no user, the whole tenant.")] = None,
    dry_run: _DryRun = False,
) -> None:
    """Delete a user's or a tenant's tasks, writes and memories, and their histories in Temporal. For good."""
    erased = with_client(lambda client: client.retention.erase(user, tenant=tenant, dry_run=dry_run))
    counts = f"tasks: {erased.tasks:,}; memories: {erased.memories:,}; executions in Temporal: {erased.executions:,}"
    access = f"tokens: {erased.tokens:,}; credentials: {erased.credentials:,}; consents: {erased.consents:,}"
    say(f"{'Would erase' if dry_run else 'Erased'} {counts}; {access}.")
    for consent in erased.unrevoked:
        say(f"The consent for {consent.service} is deleted, but its issuer still has the grant: {consent.problem}")
    if erased.other_tenants:
        say(f"These tenants have a user with that id too, who is left: {cut(', '.join(erased.other_tenants), 1000)}.")
        say("Add --tenant to erase one of those.")
