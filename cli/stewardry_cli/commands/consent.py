"""Commands for users' consents. Only the user can give one."""

from typing import Annotated

import typer

from stewardry_cli.options import AsJson
from stewardry_cli.render import items
from stewardry_cli.render.terminal import complain, print_json, print_table, say
from stewardry_cli.runtime import with_client


def list_(
    tenant: Annotated[str | None, typer.Option(help="Only this tenant's.")] = None,
    user: Annotated[str | None, typer.Option(help="Only those of the user with this id.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the consents that users have given, without their tokens."""
    found = with_client(lambda client: client.consents.list(tenant=tenant, user=user))
    if as_json:
        print_json(found)
    elif not found:
        say("No consents.")
    else:
        rows = [
            (
                each.id,
                each.tenant or "",
                each.user,
                each.service,
                " ".join(each.scopes),
                items.local_time(each.given_at),
            )
            for each in found
        ]
        print_table(["Id", "Tenant", "User", "Service", "Scopes", "Given"], rows)


def revoke(consent_id: Annotated[str, typer.Argument(metavar="ID", help="As `consent list` shows it.")]) -> None:
    """Delete a consent, and have its issuer revoke the tokens. Exits 1 if the issuer has not."""
    revoked = with_client(lambda client: client.consents.revoke(consent_id))
    say(f"Revoked the consent for {revoked.service}.")
    if not revoked.at_issuer:
        complain(f"Its issuer still has the grant, which the user can remove there: {revoked.problem}")
        raise typer.Exit(1)
