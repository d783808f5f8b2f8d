"""Commands for the credentials of tenants and users."""

import getpass
import sys
from typing import Annotated

import typer

from stewardry.records.credentials import MAX_VALUE, valid_name, valid_owner, valid_value
from stewardry_cli.options import AsJson, me
from stewardry_cli.render import items
from stewardry_cli.render.terminal import complain, print_json, print_table, say
from stewardry_cli.runtime import with_client

_Name = Annotated[str, typer.Argument(metavar="NAME", help="As agent files and tools name it.")]
_Tenant = Annotated[str | None, typer.Option(help="Whose it is.")]
_User = Annotated[str | None, typer.Option(help="The id of a user: the tenant's, or else one who has no tenant.")]
_By = Annotated[str | None, typer.Option(help="Who makes the change. The default is your login name.")]


def set_(name: _Name, tenant: _Tenant = None, user: _User = None, by: _By = None) -> None:
    """Store a credential, or replace its value. The value comes on standard input."""
    name, owner = valid_name(name), valid_owner(tenant, user)
    value = valid_value(getpass.getpass("Value: ") if sys.stdin.isatty() else _piped())
    with_client(lambda client: client.credentials.set(name, value, tenant=tenant, user=user, by=me(by)))
    say(f"Set {name} for {owner}.")


def _piped() -> str:
    """Standard input, as far as is needed to tell that it is too long."""
    return sys.stdin.buffer.read(5 * MAX_VALUE).decode("utf-8-sig", "surrogateescape")


def list_(tenant: _Tenant = None, user: _User = None, as_json: AsJson = False) -> None:
    """List the credentials, without their values."""
    found = with_client(lambda client: client.credentials.list(tenant=tenant, user=user))
    if as_json:
        print_json(found)
    elif not found:
        say("No credentials.")
    else:
        rows = [
            (each.name, each.tenant or "", each.user or "", items.local_time(each.set_at), each.set_by or "")
            for each in found
        ]
        print_table(["Name", "Tenant", "User", "Set", "By"], rows)


def delete(name: _Name, tenant: _Tenant = None, user: _User = None, by: _By = None) -> None:
    """Delete a credential."""
    with_client(lambda client: client.credentials.delete(name, tenant=tenant, user=user, by=me(by)))
    say(f"Deleted {name} of {valid_owner(tenant, user)}.")


def reencrypt(by: _By = None) -> None:
    """Encrypt every credential under the first of STEWARDRY_CREDENTIAL_KEYS. Exits 1 if one cannot be read."""
    done = with_client(lambda client: client.credentials.reencrypt(by=me(by)))
    say(f"Credentials encrypted again: {done.count:,}.")
    for reason in done.unreadable:
        complain(reason)
    if done.unreadable:
        raise typer.Exit(1)
