"""The `memory` commands."""

import logging
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stewardry.documents.files import FORMATS, Document, list_folder, read_document
from stewardry.errors import InvalidInput, Refused, Unavailable
from stewardry.records.costs import format_total
from stewardry.records.memory import Kind, Recollection
from stewardry.records.values import cut
from stewardry_cli.options import AsJson, Limit
from stewardry_cli.render.terminal import complain, print_json, print_table, say
from stewardry_cli.runtime import with_client

if TYPE_CHECKING:
    from stewardry.client.client import Client
    from stewardry.client.memory import Embedder

AgentName = Annotated[str, typer.Argument(metavar="AGENT", help="The name in its agent file.")]
Tenant = Annotated[str | None, typer.Option(help="This tenant's memory. The default is the platform's.")]
UserId = Annotated[str | None, typer.Option(help="The id of a task's user.")]


@asynccontextmanager
async def _embedder(client: "Client", agent: str, *, report: bool = False) -> AsyncIterator["Embedder | None"]:
    """Yield an agent's embedder. With `report`, say at the end what its requests have cost, even if one has failed."""
    from stewardry.records.credentials import Owner
    from stewardry_activities.credentials.call import CallCredentials
    from stewardry_activities.memory.embedders import embedder
    from stewardry_activities.memory.embedding_costs import EmbeddingBill
    from stewardry_activities.models.transport import Transport

    credentials = CallCredentials.beside(client, Owner(tenant=client.credentials.database.tenant))
    bill, version = EmbeddingBill(Transport(os.environ), credentials), await client.memory.version(agent)
    try:
        yield embedder(version, bill.send)
    finally:
        await bill.transport.close()
        if report and (sent := bill.requests):
            tokens = "about " * any(each.estimated for each in sent) + f"{sum(each.input_tokens for each in sent):,}"
            say(f"Embedded by {sent[0].model}: {tokens} tokens, cost {format_total([each.cost for each in sent])}.")


def add(
    agent: AgentName,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help=f"{FORMATS}; or a folder of them.")],
    user: Annotated[str | None, typer.Option(help="Only for the tasks of the user with this id.")] = None,
    tenant: Annotated[str | None, typer.Option(help="Only for this tenant's tasks. The default is all.")] = None,
    source: Annotated[str | None, typer.Option(help="Its name. The default is the file's.")] = None,
    expires: Annotated[str | None, typer.Option(help="A duration, such as 90d. The default is never.")] = None,
    untrusted: Annotated[bool, typer.Option("--untrusted", help="It taints a task that recalls it.")] = False,
    encoding: Annotated[str | None, typer.Option(help="Such as cp1252, if not UTF-8 or UTF-16.")] = None,
) -> None:
    """Load documents. The same file again, or the same --source, replaces the earlier one."""
    files = _expand_folders(files)
    if source and len(files) > 1:
        raise InvalidInput("Two of these would have the same name. Add each by itself, with its own --source.")
    documents = _read_all(files, encoding)

    async def work(client: "Client") -> None:
        client = client.for_tenant(tenant)
        earlier = await client.memory.list(agent, user=user, kind="document", limit=100_000)
        for file, document in documents.items():
            added = await client.memory.add(
                agent,
                document.text,
                source=source or file.name,
                file=None if source else file,
                user=user,
                expires=expires,
                untrusted=untrusted,
            )
            name = added[0].source
            replaces = any((memory.source, memory.user) == (name, user) for memory in earlier)
            say(f"{name}: {len(added)} passage{'s' * (len(added) > 1)}" + ", in place of the earlier one" * replaces)
            if document.warning:
                complain(f"{file}: {document.warning}", "yellow")
        async with _embedder(client, agent, report=True) as embedder:
            try:
                if embedder:
                    await client.memory.embed_missing(agent, embedder)
            except Unavailable as error:
                complain(f"They are stored, and workers will embed them as they recall. {error}", "yellow")

    with_client(work)


def _expand_folders(paths: Sequence[Path]) -> list[Path]:
    """Return each file once, with a folder's documents in its place. Names the other files of a folder."""
    files: dict[Path, Path] = {}
    for path in paths:
        documents, skipped = list_folder(path) if path.is_dir() else ([path], [])
        for line in skipped:
            complain(f"Skipped {line}", "yellow")
        if not documents:
            raise InvalidInput(f"{path}: has no file of {FORMATS}. Nothing was added.")
        files |= {file.absolute(): file for file in documents}
    return list(files.values())


def _read_all(files: Sequence[Path], encoding: str | None) -> dict[Path, Document]:
    """Read every file before any is stored, and name all that cannot be read."""
    logging.getLogger("pdfminer").setLevel(logging.ERROR)  # It warns of fonts and colours, which change no text.
    documents, problems = {}, []
    for file in files:
        try:
            documents[file] = read_document(file, encoding)
        except InvalidInput as error:
            problems.append(str(error))
    if problems:
        raise InvalidInput("\n".join([*problems, "Nothing was added."]))
    return documents


def list_(
    agent: AgentName,
    user: UserId = None,
    tenant: Tenant = None,
    kind: Annotated[Kind | None, typer.Option(help="Only these.")] = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List what an agent remembers, newest first."""
    _print(
        with_client(lambda client: client.for_tenant(tenant).memory.list(agent, user=user, kind=kind, limit=limit)),
        as_json,
    )


def search(
    agent: AgentName,
    query: Annotated[str, typer.Argument(metavar="TEXT")],
    user: UserId = None,
    tenant: Tenant = None,
    limit: Limit = 8,
    as_json: AsJson = False,
) -> None:
    """Show what a task with this goal and user would find."""

    async def work(client: "Client") -> list[Recollection]:
        async with _embedder(client, agent) as embedder:
            return await client.for_tenant(tenant).memory.search(
                agent, query, user=user, limit=limit, embedder=embedder
            )

    _print(with_client(work), as_json)
    if user is None and not as_json:
        say("That is for a task with no user. --user also searches one user's memories.", "dim")


def forget(
    agent: AgentName,
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="One memory's.")] = None,
    user: UserId = None,
    tenant: Tenant = None,
    source: Annotated[str | None, typer.Option(help="A document's name, or a task's id.")] = None,
) -> None:
    """Delete one memory, a user's, or a source's."""

    async def work(client: "Client") -> int:
        client = client.for_tenant(tenant)
        names = await client.memory.names_of(agent, Path(source)) if source and id is None else []
        if names and source not in names:
            raise InvalidInput(
                f"The file {source} was added as {names[0]}. Give that name; or, for another document that is named "
                f"{source}, run this in a folder that has no such file."
            )
        return await client.memory.forget(agent, id=id, user=user, source=source)

    if not (count := with_client(work)):
        raise Refused("No memory fits that. `stewardry memory list` shows each one's id, user and source.")
    say(f"Forgot {count}.")


def _print(memories: Sequence[Recollection], as_json: bool) -> None:
    if as_json:
        print_json(memories)
    elif not memories:
        say("Nothing.")
    else:
        rows = [
            (
                memory.id,
                memory.kind + " (untrusted)" * memory.untrusted,
                f"{memory.at.astimezone():%Y-%m-%d}",
                ("all" if memory.user is None else memory.user or "none")
                + f" of {memory.tenant}" * bool(memory.tenant),
                memory.source,
                f"{memory.expires_at.astimezone():%Y-%m-%d}" if memory.expires_at else "never",
                cut(" ".join(memory.text.split()), 300),
            )
            for memory in memories
        ]
        print_table(["ID", "KIND", "FROM", "USER", "SOURCE", "EXPIRES", "TEXT"], rows, whole=3)
