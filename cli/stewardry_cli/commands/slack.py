"""Commands that set up the Slack app, and say who is who in it."""

import json
import re
from typing import TYPE_CHECKING, Annotated

import typer

from stewardry.errors import InvalidInput
from stewardry_cli import runtime
from stewardry_cli.options import AsJson
from stewardry_cli.render.terminal import print_json, print_table, say

if TYPE_CHECKING:
    from stewardry.client.client import Client

_APP = "slack"


def manifest(
    url: Annotated[
        str | None, typer.Option(help="The cockpit's public address, for clicks by HTTP. The default is Socket Mode.")
    ] = None,
) -> None:
    """Print a manifest to paste into Slack's "Create an app"."""
    from stewardry_cockpit.chat_apps import slack

    if url is not None and not re.fullmatch(r"https://[^/\s]+/?", url):
        raise InvalidInput("--url should be https:// and a host that Slack can reach. Leave it out for Socket Mode.")
    print(json.dumps(slack.manifest(url and f"{url.rstrip('/')}/api/v1/chat-apps/{_APP}"), indent=2))


@runtime.within_tenant
def link(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The person, as their tokens or sign-ins name them.")],
    account: Annotated[str, typer.Argument(metavar="WORKSPACE/MEMBER", help="Two ids, as T0123ABCD/U0456EFGH.")],
) -> None:
    """Have a Slack member's clicks count as a person's votes."""
    if not re.fullmatch(r"[TE][A-Z0-9]+/[UW][A-Z0-9]+", account):
        raise InvalidInput(
            f"{account!r} should be the ids of a workspace and a member, as T0123ABCD/U0456EFGH. "
            "Slack tells a member theirs when they click a button."
        )

    async def work(client: "Client") -> str:
        await client.chat_accounts.link(_APP, account, name)
        return await _roles(client, name)

    if roles := runtime.with_client(work):
        say(f"Linked {account} to {name}, who has {roles}.")
    else:
        say(f"Linked {account} to {name}, who cannot vote until a token or a sign-in has exactly that name.", "yellow")


@runtime.within_tenant
def unlink(name: Annotated[str, typer.Argument(metavar="NAME", help="A person, or one WORKSPACE/MEMBER.")]) -> None:
    """Stop one Slack account from voting, or all of a person's."""
    count = runtime.with_client(lambda client: client.chat_accounts.unlink(_APP, name))
    say(f"Unlinked {count} account{'s' * (count != 1)}.")


@runtime.within_tenant
def list_(as_json: AsJson = False) -> None:
    """List the linked accounts, with the roles that each person has now."""

    async def rows(client: "Client") -> list[tuple[str, str, str]]:
        accounts = await client.chat_accounts.list(_APP)
        return [
            (
                f"{each.name} of {each.tenant}" if each.tenant else each.name,
                each.account,
                await _roles(client.for_tenant(each.tenant), each.name) or "none now",
            )
            for each in accounts
        ]

    if as_json:
        print_json(runtime.with_client(lambda client: client.chat_accounts.list(_APP)))
    elif found := runtime.with_client(rows):
        print_table(["Name", "Account", "Roles"], found)
    else:
        say("No account is linked.")


async def _roles(client: "Client", name: str) -> str:
    return "; or ".join(dict.fromkeys(", ".join(token.roles) for token in await client.tokens.of_staff(name)))
