"""Who may vote from a chat app such as Slack, through `Client.chat_accounts`."""

import builtins

from stewardry.config.validation import read, suggest
from stewardry.errors import Refused
from stewardry.records.chat_apps import ChatAccount
from stewardry.records.signals import Signed
from stewardry.records.values import clean
from stewardry.store import chat_accounts
from stewardry.store.database import Database


class ChatAccounts:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def link(self, app: str, account: str, name: str) -> None:
        """Have an account's clicks count as a person's votes. An account has one person, who may have several.

        Args:
            app: The chat app, such as "slack".
            account: For Slack, the ids of the member's own workspace and of the member, as "T0123ABCD/U0456EFGH".
            name: The person, exactly as their tokens or their sign-ins name them, in this client's tenant.
        """
        name = read(Signed, {"by": name}, "The name").by
        owner = await self._database.write(chat_accounts.link, clean(app), clean(account), name)
        if owner != name:
            raise Refused(f"{account} is linked to {owner or 'someone else'}. Unlink it first.")

    async def unlink(self, app: str, name_or_account: str) -> int:
        """Unlink one account, or all of a person's. Returns how many there were."""
        if count := await self._database.write(chat_accounts.unlink, clean(app), clean(name_or_account)):
            return count
        remedy = suggest(name_or_account, [linked.name for linked in await self.list(app)])
        raise Refused(f"No link has that name or account; {remedy or f'`stewardry {app} list` shows them.'}")

    async def list(self, app: str) -> builtins.list[ChatAccount]:
        """Return an app's linked accounts, by name."""
        return await self._database.read(chat_accounts.every, clean(app))
