"""Users' consents, with their tokens. Those are encrypted before they leave this process."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from uuid import uuid4

import asyncpg

from stewardry.keyring import Keyring
from stewardry.records.consents import Consent, Grant
from stewardry.store import oauth_clients, oauth_secrets
from stewardry.store.consent_requests import StoredRequest
from stewardry.store.oauth_secrets import Encrypted
from stewardry.store.session import Session


@dataclass(frozen=True)
class StoredConsent:
    consent: Consent
    asked: list[str]
    account: str
    version: int
    age: timedelta
    """Of its access token."""
    leased_for: timedelta | None
    """For how long a refresh has been under way."""
    encrypted: Encrypted

    @classmethod
    def of(cls, row: asyncpg.Record) -> "StoredConsent":
        own = {name: row[name] for name in ("asked", "account", "version", "age", "leased_for")}
        return cls(consent=Consent(**row), encrypted=Encrypted.of("consent", row), **own)

    @property
    def tokens_id(self) -> tuple[str, str, int]:
        """Changes whenever its tokens do."""
        return self.consent.id, self.account, self.version

    def grant(self, keyring: Keyring | None) -> Grant:
        """Raises `Unreadable`."""
        return Grant.model_validate_json(self.encrypted.decrypt(keyring))


async def save(sql: Session, keyring: Keyring, request: StoredRequest, grant: Grant) -> None:
    """Store the consent that a request has led to, in place of any earlier one."""
    owner = (request.consent, request.tenant, request.user, request.page is not None, request.item.service)
    encrypted = oauth_secrets.columns(keyring, "consent", request.consent, grant)
    await sql.run("consents.save", *owner, request.asked, grant.scopes, uuid4().hex, *encrypted)
    await oauth_clients.accepted(sql, grant.client)


async def find(sql: Session, consent_id: str) -> StoredConsent | None:
    row = await sql.row("consents.find", consent_id)
    return StoredConsent.of(row) if row else None


async def every(sql: Session, user: str | None) -> list[Consent]:
    """Return the consents within the session's reach, or only those of users with one id."""
    await sql.use_custom_plans()
    return [Consent(**row) for row in await sql.rows("consents.list", user)]


async def of_user(sql: Session, user: str, as_requester: Sequence[bool]) -> list[Consent]:
    """Return the consents of one user of the session's tenant, or of none."""
    return [Consent(**row) for row in await sql.rows("consents.of_user", user, as_requester)]


async def delete(sql: Session, consent_id: str) -> StoredConsent | None:
    """Delete a consent, and return it as it was."""
    row = await sql.row("consents.delete", consent_id)
    return StoredConsent.of(row) if row else None


async def lease(sql: Session, stored: StoredConsent, holder: str, lasts: timedelta) -> bool:
    """Take the right to refresh these tokens, unless they have changed or another has had it for less than `lasts`."""
    return bool(await sql.value("consents.lease", *stored.tokens_id, holder, lasts))


async def release(sql: Session, stored: StoredConsent, holder: str) -> None:
    await sql.run("consents.release", stored.consent.id, holder)


async def renew(sql: Session, keyring: Keyring, stored: StoredConsent, grant: Grant) -> None:
    """Store refreshed tokens, unless the consent has been revoked or replaced."""
    encrypted = oauth_secrets.columns(keyring, "consent", stored.consent.id, grant)
    await sql.run("consents.renew", *stored.tokens_id, grant.scopes, *encrypted)
    await oauth_clients.accepted(sql, grant.client)


async def drop(sql: Session, stored: StoredConsent) -> None:
    """Delete a consent whose tokens are of no more use, unless it has newer ones."""
    await sql.value("consents.drop", *stored.tokens_id)
