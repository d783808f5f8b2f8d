"""Keeping a user's access token fresh, on any number of workers.

An issuer that rotates refresh tokens revokes the whole grant if one is used twice. So a worker takes a lease on the
consent's row, asks the issuer with no connection held, and stores the answer even if its activity is cancelled.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any
from uuid import uuid4

from stewardry.errors import StewardryError
from stewardry.keyring import Keyring
from stewardry.oauth import addresses
from stewardry.oauth.addresses import OAuthFailure
from stewardry.records.consents import Grant
from stewardry.store import consents, oauth_clients
from stewardry.store.consents import StoredConsent
from stewardry.store.database import Database

LEASE = timedelta(seconds=2 * addresses.TIMEOUT)
_SEND_WITHIN = 10.0
"""Seconds from asking for a lease. A worker that was frozen for longer may have lost it."""
_LATE_WRITE = 3.0
"""Seconds given to a holder whose lease ran out while Postgres was down, and who may have new tokens to store."""
_MARGIN = 60.0
Detach = Callable[[Coroutine[Any, Any, bool]], Awaitable[bool]]


@dataclass(frozen=True)
class Held:
    """A consent, with its tokens."""

    stored: StoredConsent
    grant: Grant

    @property
    def due(self) -> bool:
        lifetime = self.grant.lifetime
        return lifetime is not None and self.stored.age.total_seconds() > max(lifetime - _MARGIN, lifetime / 2)

    @property
    def expired(self) -> bool:
        return self.grant.lifetime is not None and self.stored.age.total_seconds() >= self.grant.lifetime


@dataclass(frozen=True)
class Refresher:
    database: Database
    keyring: Keyring
    detach: Detach = field(default=asyncio.create_task)
    """Starts work that goes on though its caller is cancelled."""

    async def current(self, consent_id: str, client_secret: str | None, rejected: Held | None = None) -> Held | None:
        """Return a consent with a token to send, or None if there is none. Raises `OAuthFailure` or `Unreadable`.

        `client_secret` is today's. The `rejected` token is returned only if there is no way to refresh it.
        """
        refreshed = False
        while stored := await self.database.read(consents.find, consent_id):
            held = Held(stored, stored.grant(self.keyring))
            is_rejected = rejected is not None and rejected.stored.tokens_id == stored.tokens_id
            usable = not (is_rejected or held.expired)
            if refreshed or not (is_rejected or held.due) or not (held.grant.refresh_token or held.expired):
                return held
            if not held.grant.refresh_token:
                await self.database.write(consents.drop, stored)
            elif stored.leased_for is not None and stored.leased_for < LEASE:
                if usable:
                    return held
                await asyncio.sleep(0.1)
            else:
                try:
                    refreshed = await asyncio.shield(self.detach(self._refresh(held, client_secret)))
                except OAuthFailure:
                    if not usable:
                        raise
                    return held
        return None

    async def _refresh(self, held: Held, client_secret: str | None) -> bool:
        """Refresh these tokens if nobody else does, and return whether new ones have come."""
        from stewardry.oauth import code_flow  # Most workers never need Authlib.

        database, stored, grant, holder = self.database, held.stored, held.grant, uuid4().hex
        if stored.leased_for is not None:
            await asyncio.sleep(_LATE_WRITE)
        asked_at = time.monotonic()
        if not await database.change(consents.lease, stored, holder, LEASE):
            return False
        if time.monotonic() - asked_at > _SEND_WITHIN:
            await database.change(consents.release, stored, holder)
            return False
        if client_secret:
            grant = grant.model_copy(update={"client": grant.client.model_copy(update={"secret": client_secret})})
        try:
            renewed = await code_flow.refresh(grant)
        except OAuthFailure as failure:
            forgotten = failure.code == "invalid_client" and grant.client.registration
            if forgotten:
                await database.change(oauth_clients.forget, grant.client)
            if forgotten or failure.code in ("invalid_grant", "bad_refresh_token"):  # The second is GitHub's.
                await database.write(consents.drop, stored)
                return False
            await database.change(consents.release, stored, holder)
            raise
        await database.write(consents.renew, self.keyring, stored, renewed)
        if await database.read(consents.find, stored.consent.id) is None:  # It was revoked while these were on the way.
            with suppress(StewardryError):
                await code_flow.revoke(renewed)
        return True
