"""The `memory` commands."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stewardry.config.files import read_text
from stewardry.errors import InvalidInput, Refused, Unavailable
from stewardry.records.memory import Kind, Recollection
from stewardry.records.values import cut
from stewardry_cli.options import AsJson, Limit
from stewardry_cli.render.terminal import complain, print_json, print_table, say
from stewardry_cli.runtime import with_client

if TYPE_CHECKING:
    from stewardry.client.client import Client
    from stewardry.client.memory import Embedder

AgentName = Annotated[str, typer.Argument(metavar="AGENT", help="The name in its agent file.")]
UserId = Annotated[str | None, typer.Option(help="The id of a task's user.")]
_MAX_BYTES = 2_000_000


@asynccontextmanager
async def _embedder(client: "Client", agent: str) -> AsyncIterator["Embedder | None"]:
    from stewardry_activities.memory.embedders import embedder
    from stewardry_activities.models.transport import Transport

    transport = Transport(os.environ)
    try:
        yield embedder(await client.memory.version(agent), transport)
    finally:
        await transport.close()


def add(
    agent: AgentName,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Text or Markdown, in UTF-8.")],
    user: Annotated[str | None, typer.Option(help="Only for the tasks of the user with this id.")] = None,
    source: Annotated[str | None, typer.Option(help="Its name. The default is the file's.")] = None,
    expires: Annotated[str | None, typer.Option(help="A duration, such as 90d. The default is never.")] = None,
    untrusted: Annotated[bool, typer.Option("--untrusted", help="It taints a task that recalls it.")] = False,
) -> None:
    """Load documents. The same file again, or the same --source, replaces the earlier one."""
    texts = {file: read_text(file, _MAX_BYTES) for file in files}
    if source and len(texts) > 1:
        raise InvalidInput("Two of these would have the same name. Add each by itself, with its own --source.")
    if empty := [file for file, text in texts.items() if not text.strip() or "\0" in text]:
        raise InvalidInput(f"{empty[0]} is empty, or is not text in UTF-8. Nothing was added.")

    async def work(client: "Client") -> None:
        earlier = await client.memory.list(agent, user=user, kind="document", limit=100_000)
        for file, text in texts.items():
            added = await client.memory.add(
                agent,
                text,
                source=source or file.name,
                file=None if source else file,
                user=user,
                expires=expires,
                untrusted=untrusted,
            )
            name = added[0].source
            replaces = any((memory.source, memory.user) == (name, user) for memory in earlier)
            say(f"{name}: {len(added)} passage{'s' * (len(added) > 1)}" + ", in place of the earlier one" * replaces)
        async with _embedder(client, agent) as embedder:
            try:
                if embedder:
                    await client.memory.embed_missing(agent, embedder)
            except Unavailable as error:
                complain(f"They are stored, and workers will embed them as they recall. {error}", "yellow")

    with_client(work)


def list_(
    agent: AgentName,
    user: UserId = None,
    kind: Annotated[Kind | None, typer.Option(help="Only these.")] = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List what an agent remembers, newest first."""
    _print(with_client(lambda client: client.memory.list(agent, user=user, kind=kind, limit=limit)), as_json)


def search(
    agent: AgentName,
    query: Annotated[str, typer.Argument(metavar="TEXT")],
    user: UserId = None,
    limit: Limit = 8,
    as_json: AsJson = False,
) -> None:
    """Show what a task with this goal and user would find."""

    async def work(client: "Client") -> list[Recollection]:
        async with _embedder(client, agent) as embedder:
            return await client.memory.search(agent, query, user=user, limit=limit, embedder=embedder)

    _print(with_client(work), as_json)
    if user is None and not as_json:
        say("That is for a task with no user. --user also searches one user's memories.", "dim")


def forget(
    agent: AgentName,
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="One memory's.")] = None,
    user: UserId = None,
    source: Annotated[str | None, typer.Option(help="A document's name, or a task's id.")] = None,
) -> None:
    """Delete one memory, a user's, or a source's."""

    async def work(client: "Client") -> int:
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
                "all" if memory.user is None else memory.user or "none",
                memory.source,
                f"{memory.expires_at.astimezone():%Y-%m-%d}" if memory.expires_at else "never",
                cut(" ".join(memory.text.split()), 300),
            )
            for memory in memories
        ]
        print_table(["ID", "KIND", "FROM", "USER", "SOURCE", "EXPIRES", "TEXT"], rows, whole=3)
