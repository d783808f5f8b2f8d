"""The cockpit's tokens, through `Client.tokens`."""

import builtins
import hashlib
import secrets
from collections.abc import Sequence
from datetime import timedelta

from stewardry.config.validation import read, suggest
from stewardry.errors import InvalidInput, UnknownToken
from stewardry.records.ballots import REQUESTER
from stewardry.records.tokens import NewToken, Token
from stewardry.records.values import JsonObject, clean, cut, format_duration
from stewardry.store import tokens
from stewardry.store.database import Database

PREFIX = "stw_"


class Tokens:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def create(
        self,
        name: str,
        roles: Sequence[str],
        *,
        expires: str | timedelta | None = None,
        tenant: str | None = None,
        attributes: JsonObject | None = None,
    ) -> str:
        """Create a token and return its secret, which cannot be read again.

        Args:
            name: The name that its answers are recorded under. For a requester, also the id of their tasks' user.
            roles: The roles that it holds.
            expires: How long it lasts, such as "30d". The default is until it is revoked.
            tenant: The tenant that it is confined to. A tenant's client makes only that tenant's.
            attributes: For a requester: more fields of their tasks' user.
        """
        lifetime = format_duration(expires) if isinstance(expires, timedelta) else expires
        given = {"name": name, "roles": roles, "expires": lifetime, "tenant": tenant, "attributes": attributes}
        new = read(NewToken, given, "The token")
        if new.attributes and REQUESTER not in new.roles:
            raise InvalidInput(f"Only a {REQUESTER} has attributes, since nobody else is their tasks' user.")
        if REQUESTER in new.roles and len(set(new.roles)) > 1:
            raise InvalidInput(f"A {REQUESTER} is an end user, and can have no other role.")
        return await self._issue(new, session=False, made_from=None)

    async def open_session(self, new: NewToken, made_from: Token | None) -> str:
        """Create a session, and return the secret for the browser's cookie. It cannot outlive the token `made_from`."""
        return await self._issue(new, session=True, made_from=made_from.id if made_from else None)

    async def _issue(self, new: NewToken, *, session: bool, made_from: str | None) -> str:
        secret = PREFIX + secrets.token_urlsafe(32)
        database = self._database.for_tenant(new.tenant)
        await database.write(tokens.create, secrets.token_hex(6), _hash(secret), new, session, made_from)
        return secret

    async def find(self, secret: str) -> Token | None:
        """Return the token that has this secret. None if it is unknown, revoked or expired."""
        return await self._database.read(tokens.find, _hash(secret))

    async def list(self) -> builtins.list[Token]:
        """Return the tokens that have not expired, by name. Sessions are left out."""
        return await self._database.read(tokens.every)

    async def of_staff(self, name: str) -> builtins.list[Token]:
        """Return a member of staff's valid tokens and their latest single sign-on, newest first."""
        return await self._database.read(tokens.of_staff, clean(name))

    async def revoke(self, name_or_id: str, *, keep_admin: bool = False) -> int:
        """Revoke one token by its id, or every token and session of a name. Returns how many there were.

        Args:
            name_or_id: One token's id, or a name. That is of this client's tenant, or else of the platform.
            keep_admin: Raise `LastAdmin`, and revoke nothing, if these are the last tokens with the role `admin`.
        """
        if count := await self._database.write(tokens.revoke, clean(name_or_id), keep_admin):
            return count
        listed = await self.list()
        remedy = suggest(name_or_id, [token.name for token in listed if token.tenant == self._database.tenant])
        if tenants := sorted({token.tenant for token in listed if token.name == name_or_id and token.tenant}):
            remedy = f"it is someone's in {cut(', '.join(tenants), 500)}, so name that tenant too."
        raise UnknownToken(f"No token has that name or id; {remedy or '`stewardry token list` shows them.'}")


def _hash(secret: str) -> str:
    """Hash a secret for storage. It has 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(clean(secret).encode()).hexdigest()
