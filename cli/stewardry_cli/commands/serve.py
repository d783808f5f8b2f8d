"""Commands that run the cockpit and make its tokens."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from socket import socket
from typing import TYPE_CHECKING, Annotated

import typer

from stewardry.errors import LastAdmin, StewardryError, Unavailable
from stewardry_cli import runtime, settle_in
from stewardry_cli.options import AsJson, Roles, me, parse_object, parse_roles
from stewardry_cli.render import items
from stewardry_cli.render.terminal import complain, log_to_terminal, print_json, print_table, say

if TYPE_CHECKING:
    from stewardry.client.client import Client
    from stewardry.settings import Settings
    from stewardry.store.agents import Registered

_LOOPBACK = "127.0.0.1"
_log = logging.getLogger("stewardry.cockpit")

Port = Annotated[int | None, typer.Option(min=0, max=65535, help="The cockpit's. The default is 8700; 0 is any.")]


def serve(
    port: Port = None,
    host: Annotated[str, typer.Option(help="The address to listen on. 0.0.0.0 is all of them.")] = _LOOPBACK,
    migrate: Annotated[bool, typer.Option(help="Bring the database up to date first.")] = True,
) -> None:
    """Serve the cockpit: its API, its page, webhooks and gateways. Any number may run."""
    from stewardry.settings import COCKPIT_PORT
    from stewardry_cockpit.server import address_of, listen, running_cockpit
    from stewardry_cockpit.settings import Options

    log_to_terminal(logging.INFO)
    options, listener = Options.load(), listen(host, COCKPIT_PORT if port is None else port)

    async def work(settings: "Settings") -> None:
        if migrate:
            await runtime.apply_migrations(settings.database_url or "")
        async with running_cockpit(listener, settings, options):
            settle_in()
            _log.info("Serving the cockpit at %s", address_of(listener))
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()

    with suppress(KeyboardInterrupt), runtime.servers() as settings:
        runtime.run(work(settings))


@dataclass(frozen=True)
class LocalCockpit:
    """A cockpit on loopback, for whoever runs the command."""

    listener: socket

    @classmethod
    def on(cls, port: int | None) -> "LocalCockpit":
        """Listen on a port. If none is asked for and the usual one is taken, any free one will do."""
        from stewardry.settings import COCKPIT_PORT
        from stewardry_cockpit.server import listen

        if port is None:
            with suppress(Unavailable):
                return cls(listen(_LOOPBACK, COCKPIT_PORT))
        return cls(listen(_LOOPBACK, port or 0))

    @property
    def address(self) -> str:
        from stewardry_cockpit.server import address_of

        return address_of(self.listener)

    @asynccontextmanager
    async def running(
        self, settings: "Settings", roles: Iterable[str], environ: Mapping[str, str] = os.environ
    ) -> AsyncIterator[str]:
        """Run the cockpit, and yield a token that has these roles and `admin`. The token ends with the cockpit."""
        from stewardry.client.client import Client
        from stewardry.records.ballots import REQUESTER
        from stewardry_cockpit.server import running_cockpit
        from stewardry_cockpit.settings import Options

        async with (
            running_cockpit(self.listener, settings, Options.load(), environ),
            await Client.connect(settings) as client,
        ):
            secret = await client.tokens.create(me(), sorted({"admin", *roles} - {REQUESTER}), expires="7d")
            try:
                yield secret
            finally:
                with suppress(StewardryError):
                    if token := await client.tokens.find(secret):
                        await client.tokens.revoke(token.id)

    def link(self, token: str, page: str = "inbox") -> str:
        """A link that signs in with the token. A browser does not send what follows the #, so no log has the token."""
        return f"{self.address}/#/{page}?token={token}"


@runtime.within_tenant
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Whom its answers are recorded as.")],
    role: Roles = None,
    expires: Annotated[str | None, typer.Option(help="A duration such as 30d. The default is never.")] = None,
    attributes: Annotated[
        str | None, typer.Option(metavar="JSON", help="For a requester: more fields of their tasks' user.")
    ] = None,
) -> None:
    """Print a new token. Roles: viewer, operator, admin, requester, and any that approvals name."""
    roles, more = parse_roles(role), parse_object(attributes, "--attributes")

    async def work(client: "Client") -> None:
        print(await client.tokens.create(name, roles, expires=expires, attributes=more))
        if client.tenant:
            complain(_reach(client.tenant, roles, await client.browse.agents()), "yellow")

    runtime.with_client(work)


def _reach(tenant: str, roles: Sequence[str], agents: Sequence["Registered"]) -> str:
    """Which agents a tenant's token can start."""
    if not {"operator", "admin", "requester"}.intersection(roles):
        return "This token can start no agent."
    names = ", ".join(agent.name for agent in agents if agent.requesters or "requester" not in roles)
    return f"This token can start: {names or 'no agent so far'}. An agent's `tenants` can close it to {tenant}."


@runtime.within_tenant
def list_(as_json: AsJson = False) -> None:
    """List the tokens. Their secrets are not kept."""
    tokens = runtime.with_client(lambda client: client.tokens.list())
    if as_json:
        print_json(tokens)
    elif not tokens:
        say("No tokens.")
    else:
        rows = [
            (
                token.id,
                f"{token.name} of {token.tenant}" if token.tenant else token.name,
                ", ".join(token.roles),
                items.local_time(token.expires_at) if token.expires_at else "",
            )
            for token in tokens
        ]
        print_table(["Id", "Name", "Roles", "Expires"], rows)


@runtime.within_tenant
def revoke(name: Annotated[str, typer.Argument(metavar="NAME", help="A name, or one token's id.")]) -> None:
    """End one token, or every token and sign-in of a name."""

    async def end(client: "Client") -> None:
        try:
            count = await client.tokens.revoke(name, keep_admin=True)
        except LastAdmin:  # Whoever can run this can make another, and a leaked token must end at once.
            count = await client.tokens.revoke(name)
            complain("No admin's token is left. `stewardry token create NAME --role admin` makes one.", "yellow")
        say(f"Revoked {count} token{'s' * (count != 1)}.")

    runtime.with_client(end)
