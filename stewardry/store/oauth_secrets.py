"""The encrypted part of consents, of the requests for them and of registered clients."""

from dataclasses import dataclass, field
from typing import Literal

import asyncpg
from cryptography.exceptions import InvalidTag

from stewardry.keyring import Keyring
from stewardry.records.values import Record
from stewardry.store.credentials import Unreadable
from stewardry.store.session import Session

Kind = Literal["consent", "request", "client"]
_BATCH = 200


@dataclass(frozen=True)
class Encrypted:
    kind: Kind
    id: str
    key_id: str
    encrypted: bytes = field(repr=False)

    @classmethod
    def of(cls, kind: Kind, row: asyncpg.Record) -> "Encrypted":
        return cls(kind, row["id"], row["key_id"], row["encrypted"])

    def decrypt(self, keyring: Keyring | None) -> bytes:
        """Raises `Unreadable`."""
        what = f"OAuth {self.kind} {self.id}"
        if keyring is None or self.key_id not in keyring.ids:
            raise Unreadable(f"STEWARDRY_CREDENTIAL_KEYS lacks the key {self.key_id}, which the {what} needs.")
        try:
            return keyring.decrypt(self.key_id, self.encrypted, _place(self.kind, self.id))
        except (InvalidTag, ValueError):
            raise Unreadable(f"The {what} was changed in Postgres, or copied from another.") from None


def _place(kind: Kind, row_id: str) -> bytes:
    return f"oauth {kind} {row_id}".encode()


def columns(keyring: Keyring, kind: Kind, row_id: str, record: Record) -> tuple[str, bytes]:
    """A row's `key_id` and `encrypted`."""
    return keyring.ids[0], keyring.encrypt(record.model_dump_json().encode(), _place(kind, row_id))


async def by_key(sql: Session) -> dict[str, int]:
    """Return how many rows are encrypted under each key."""
    return {row["key_id"]: row["count"] for row in await sql.rows("oauth_secrets.by_key")}


async def under_other_keys(sql: Session, key_id: str, after: str) -> list[Encrypted]:
    """Return the next few rows, by id, that are not encrypted under this key."""
    rows = await sql.rows("oauth_secrets.under_other_keys", key_id, after, _BATCH)
    return [Encrypted.of(row["kind"], row) for row in rows]


async def reencrypt(sql: Session, keyring: Keyring, stored: Encrypted) -> bool:
    """Encrypt a row under the first key, unless it has changed since it was read. Raises `Unreadable`."""
    encrypted = keyring.encrypt(stored.decrypt(keyring), _place(stored.kind, stored.id))
    return bool(await sql.value("oauth_secrets.reencrypt", stored.id, stored.encrypted, keyring.ids[0], encrypted))
