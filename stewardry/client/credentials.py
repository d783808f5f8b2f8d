"""The credentials of tenants and users, through `Client.credentials`. No method returns a value."""

import base64
import builtins

from pydantic import TypeAdapter

from stewardry.client.pages import Page
from stewardry.config.validation import suggest
from stewardry.errors import InvalidInput, Refused, Unavailable
from stewardry.keyring import Keyring
from stewardry.records.credentials import Credential, Owner, valid_name, valid_owner, valid_value
from stewardry.records.values import Record, clean
from stewardry.settings import Settings
from stewardry.store import credentials, oauth_secrets
from stewardry.store.database import Database

_POSITION = TypeAdapter(tuple[str, str, str])


class Reencrypted(Record):
    count: int
    unreadable: list[str]
    """Why each credential that is left under another key could not be read."""


class Credentials:
    """These arguments mean the same in every method:

    tenant: Whose it is. For a client that is confined to a tenant, that is the default.
    user: The id of the user whose it is: one of that tenant's, or without `tenant` one who has none.
    by: Who makes the change.
    """

    def __init__(self, database: Database, settings: Settings) -> None:
        self.database, self.settings = database, settings

    async def set(
        self, name: str, value: str, *, tenant: str | None = None, user: str | None = None, by: str | None = None
    ) -> Credential:
        """Store a credential, or replace its value. Every call that is sent from now on carries this one."""
        place = (valid_name(name), self._owner(tenant, user))
        return await self.database.write(credentials.save, self._keyring(), *place, valid_value(value), by=clean(by))

    async def list(self, *, tenant: str | None = None, user: str | None = None) -> builtins.list[Credential]:
        """Return the credentials, or only a tenant's and its users', or only a user's."""
        return await self.database.for_tenant(tenant).read(credentials.every, clean(user))

    async def page(self, *, user: str | None = None, limit: int = 50, cursor: str | None = None) -> Page[Credential]:
        """As `list`, a few at a time."""
        try:
            after = _POSITION.validate_json(base64.urlsafe_b64decode(cursor)) if cursor else ("", "", "")
        except ValueError:
            raise InvalidInput("cursor should be the `next` of an earlier page.") from None
        rows = await self.database.read(credentials.every, clean(user), clean(after), limit + 1)
        if len(rows) <= limit:
            return Page(items=rows, next=None)
        last = _POSITION.dump_json((rows[limit - 1].tenant or "", rows[limit - 1].user or "", rows[limit - 1].name))
        return Page(items=rows[:limit], next=base64.urlsafe_b64encode(last).decode())

    async def delete(
        self, name: str, *, tenant: str | None = None, user: str | None = None, by: str | None = None
    ) -> None:
        """Delete a credential. Raises `Refused` if there is none."""
        owner = self._owner(tenant, user)
        if not await self.database.claimed_by(clean(by)).write(credentials.delete, valid_name(name), owner):
            own = [each for each in await self.list(tenant=tenant, user=user) if each.user == user]
            remedy = suggest(name, [each.name for each in own if each.tenant == owner.tenant])
            raise Refused(f"There is no credential {name} of {owner}" + (f"; {remedy}" if remedy else "."))

    async def reencrypt(self, *, by: str | None = None) -> Reencrypted:
        """Encrypt every credential and consent under the first key, so that the others can go. It is safe to repeat."""
        keyring, count, unreadable = self._keyring(), 0, []
        old = [key_id for key_id in await self.database.read(credentials.by_key) if key_id != keyring.ids[0]]
        batch = await self.database.read(credentials.under_keys, old, None)
        while batch:
            for stored in batch:
                try:
                    count += await self.database.claimed_by(clean(by)).write(credentials.reencrypt, keyring, stored)
                except credentials.Unreadable as error:
                    unreadable.append(str(error))
            batch = await self.database.read(credentials.under_keys, old, batch[-1])
        of_oauth = await self.database.read(oauth_secrets.under_other_keys, keyring.ids[0], "")
        while of_oauth:
            for row in of_oauth:
                try:
                    count += await self.database.write(oauth_secrets.reencrypt, keyring, row)
                except credentials.Unreadable as error:
                    unreadable.append(str(error))
            of_oauth = await self.database.read(oauth_secrets.under_other_keys, keyring.ids[0], of_oauth[-1].id)
        return Reencrypted(count=count, unreadable=unreadable)

    def _owner(self, tenant: str | None, user: str | None) -> Owner:
        return valid_owner(self.database.for_tenant(tenant).tenant, user)

    def _keyring(self) -> Keyring:
        if keyring := self.settings.credential_keyring():
            return keyring
        raise Unavailable(
            "STEWARDRY_CREDENTIAL_KEYS is not set, so no credential can be encrypted. "
            "`openssl rand -base64 32` makes a key; give the same one to the workers and the cockpit."
        )
