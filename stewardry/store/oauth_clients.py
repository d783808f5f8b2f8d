"""The clients that issuers have registered dynamically."""

from datetime import datetime, timedelta

from stewardry.keyring import Keyring
from stewardry.records.consents import OAuthClient
from stewardry.store import oauth_secrets
from stewardry.store.oauth_secrets import Encrypted
from stewardry.store.session import Session

_TRUSTED_FOR = timedelta(days=7)
"""How long after an issuer last took a client it is used for new requests. One that forgets it tells only the user."""


async def find(sql: Session, keyring: Keyring, registration: str) -> OAuthClient | None:
    """Return a client, unless it has long been unused, its secret is about to expire, or its key is gone."""
    row = await sql.row("oauth_clients.find", registration, _TRUSTED_FOR)
    if row is None or row["key_id"] not in keyring.ids:
        return None
    return OAuthClient.model_validate_json(Encrypted.of("client", row).decrypt(keyring))


async def save(sql: Session, keyring: Keyring, registration: str, client: OAuthClient, until: datetime | None) -> None:
    encrypted = oauth_secrets.columns(keyring, "client", registration, client)
    await sql.run("oauth_clients.save", registration, *encrypted, until)


async def accepted(sql: Session, client: OAuthClient) -> None:
    """Note that the issuer still knows a client."""
    if client.registration:
        await sql.run("oauth_clients.accepted", client.registration)


async def forget(sql: Session, client: OAuthClient) -> None:
    """Have the next request register anew. Consents keep their own copy of their client."""
    if client.registration:
        await sql.run("oauth_clients.forget", client.registration)
