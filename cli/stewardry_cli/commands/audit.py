"""The `audit` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stewardry.config.files import ensure_writable
from stewardry.errors import InvalidInput, Refused, Unavailable
from stewardry.records.audit import AuditCheckpoint, AuditEntry, Verification
from stewardry.records.filters import AuditArguments
from stewardry.records.values import as_text, cut
from stewardry_cli.commands.export import To, output
from stewardry_cli.options import AsJson, By, From, Limit, OnlyAgent, Until, me
from stewardry_cli.render.terminal import complain, print_json, print_table, say
from stewardry_cli.runtime import with_client, within_tenant

if TYPE_CHECKING:
    from stewardry.client.client import Client


@within_tenant
def list_(
    action: Annotated[str | None, typer.Option(help="Only this kind, such as approved.")] = None,
    task: Annotated[str | None, typer.Option(metavar="ID", help="Only this task's.")] = None,
    agent: OnlyAgent = None,
    by: Annotated[str | None, typer.Option(help="Only what this person did, or a token that they made.")] = None,
    since: From = None,
    until: Until = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List the latest entries, the newest first."""
    filters = AuditArguments(action=action, task=task, agent=agent, by=by, since=since, until=until)
    page = with_client(lambda client: client.audit.list(limit=limit, **filters))
    if as_json:
        print_json(page.items)
    elif page.items:
        print_table(["ENTRY", "TIME", "ACTION", "BY", "TASK", "ABOUT"], map(_row, page.items), whole=3)
    else:
        say("No entries.")
    if page.next:
        complain("There are earlier entries. See --limit and --until.", "")


def _row(entry: AuditEntry) -> list[str]:
    at = f"{entry.at.astimezone():%Y-%m-%d %H:%M:%S}" if entry.at else ""
    about = {name: value for name, value in entry.about.items() if value not in (None, [], {}) and name != "votes"}
    outcome = entry.outcome != entry.action and entry.outcome
    told = [entry.tool, outcome, entry.problem, about and cut(as_text(about), 200)]
    told.append(entry.user and not entry.task and f"for {cut(entry.user, 60)}")
    told.append("detail" in entry.erased and "(erased)")
    subject = entry.task or entry.task_key or " ".join(filter(None, [entry.tenant, entry.agent]))
    return [str(entry.number), at, entry.action, _by(entry), subject, " ".join(map(str, filter(None, told)))]


def _by(entry: AuditEntry) -> str:
    if entry.via == "runtime":
        return "Stewardry"
    name = entry.who.name if entry.who else "someone erased" if "who" in entry.erased else "nobody named"
    how = {"claimed": "only claimed", "database": "a role of Postgres"}.get(entry.via, entry.via)
    token = f" {entry.who.token}" if entry.who and entry.who.token else ""
    maker = f", made by {entry.who.token_made_by.name}" if entry.who and entry.who.token_made_by else ""
    return f"{name} ({how}{token}{maker})"


def verify(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="An export, which needs no server. The default is Postgres.")
    ] = None,
    public_key: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY", envvar="STEWARDRY_AUDIT_PUBLIC_KEYS", help="A key that may have signed. May be repeated."
        ),
    ] = None,
    checkpoints: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Checkpoints that you kept, one on each line.")
    ] = None,
    without_temporal: Annotated[
        bool, typer.Option("--without-temporal", help="Do not compare with the checkpoint that Temporal holds.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check the log, and the ledger and decisions that it covers. Exits 1, naming the place, if any was changed."""
    from stewardry.audit import exports
    from stewardry.audit.keys import SigningKeys, read_public
    from stewardry.settings import Settings

    given = [key for keys in public_key or () for key in keys.split(",") if key.strip()]
    trusted = sorted(read_public(given))
    kept = [checkpoint for path in checkpoints or () for checkpoint in exports.read_checkpoints(path)]
    if file:
        trusted = trusted or SigningKeys(Settings.load().audit_keys).public
        found = exports.verify(file, trusted, kept)
    else:
        found = with_client(
            lambda client: client.audit.verify(public_keys=trusted, checkpoints=kept, temporal=not without_temporal)
        )
    if as_json:
        print_json(found)
    else:
        _show(found, unproven=bool(file) and not trusted)
    if found.problems:
        raise typer.Exit(1)


def _show(found: Verification, *, unproven: bool) -> None:
    for problem in found.problems:
        say(problem, "red")
    if found.problems:
        say("The audit log does not verify.", "bold red")
    elif unproven:
        say(f"The file is consistent, but nothing shows who made it. Entries: {found.entries:,}.", "bold yellow")
    else:
        say(f"The audit log verifies. Entries: {found.entries:,}. {_reach(found.checkpoint)}", "bold")
    for note in found.notes:
        say(note)


def _reach(checkpoint: AuditCheckpoint | None) -> str:
    if checkpoint is None:
        return "It has no checkpoint."
    whose = f" of the tenant {checkpoint.tenant}" if checkpoint.tenant else ""
    signed = f"signed by {checkpoint.key}" if checkpoint.key else "not signed"
    return f"The checkpoint of {checkpoint.at} reaches entry {checkpoint.number}{whose}, and is {signed}."


def export(
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="This tenant's log alone.")] = None, to: To = None
) -> None:
    """Write the log as JSON lines, which `audit verify FILE` checks with no server."""

    async def work(client: "Client") -> None:
        log = client.for_tenant(tenant).audit
        if not (await log.status()).entries:
            raise InvalidInput(f"The audit log has no entries{f' of the tenant {tenant}' if tenant else ''}.")
        try:
            if await client.audit.checkpointer.anchor():  # Without one, a log that was cut would be signed.
                await client.audit.checkpoint()
        except (Refused, Unavailable) as error:  # A damaged log is evidence, and an auditor's role may only read.
            complain(f"The export ends at an earlier checkpoint. {error}")
        status, pieces = await log.status(), await log.export()
        with output(to) as write:
            async for piece in pieces:
                write(piece)
        later = status.entries - (status.checkpoint.number if status.checkpoint else 0)
        complain(_reach(status.checkpoint) + f" Later entries, which are left out: {later:,}." * (later > 0), "")

    if to:
        ensure_writable(to)
    with_client(work)


def checkpoint() -> None:
    """Take a checkpoint and print it. Keep it out of Postgres's reach, for `audit verify --checkpoints`."""
    print(with_client(lambda client: client.audit.checkpoint()).model_dump_json())


def keys() -> None:
    """Print the public half of each key in STEWARDRY_AUDIT_KEYS, for auditors. The first signs."""
    from stewardry.audit.keys import SigningKeys
    from stewardry.settings import Settings

    if not (public := SigningKeys(Settings.load().audit_keys).public):
        raise InvalidInput("STEWARDRY_AUDIT_KEYS is not set. `openssl rand -base64 32` makes a key.")
    print(*public, sep="\n")


def accept(note: Annotated[str, typer.Option(help="What caused it.")], by: By = None) -> None:
    """Go on from the log as it is, after a restore or other damage that you can explain. It is entered in the log."""
    for problem in with_client(lambda client: client.audit.accept(by=me(by), note=note)):
        say(problem)
    say("Accepted. Checkpoints go on from here.", "bold")
