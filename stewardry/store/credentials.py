"""The credentials of tenants and users. A value is encrypted before it leaves this process."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from uuid import UUID

import asyncpg
from cryptography.exceptions import InvalidTag

from stewardry.errors import Refused, StewardryError
from stewardry.keyring import Keyring
from stewardry.records.calls import Call
from stewardry.records.credentials import Credential, Owner
from stewardry.store.session import Session
from stewardry.vault import Secret

MOST_PER_OWNER = 100
"""Each call reads all of its owner's."""
_BATCH = 200


class Unreadable(StewardryError):
    """A credential is stored, and this process cannot decrypt it."""


@dataclass(frozen=True)
class Encrypted:
    name: str
    owner: Owner
    key_id: str
    encrypted: bytes = field(repr=False)
    account: str

    @classmethod
    def of(cls, row: asyncpg.Record) -> "Encrypted":
        owner = Owner(tenant=row["tenant"], user=row["user"])
        return cls(row["name"], owner, row["key_id"], row["encrypted"], row["account"])

    def decrypt(self, keyring: Keyring | None) -> Secret:
        """Raises `Unreadable`."""
        what = f"credential {self.name} of {self.owner}"
        if keyring is None or self.key_id not in keyring.ids:
            raise Unreadable(f"STEWARDRY_CREDENTIAL_KEYS lacks the key {self.key_id}, which the {what} needs.")
        try:
            plain = keyring.decrypt(self.key_id, self.encrypted, _place(self.name, self.owner))
        except (InvalidTag, ValueError):
            raise Unreadable(f"The {what} was changed in Postgres, or copied from another. Set it again.") from None
        return Secret(plain.decode(), self.account)


def _place(name: str, owner: Owner) -> bytes:
    return json.dumps(["credential", name, owner.tenant, owner.user]).encode()


async def save(sql: Session, keyring: Keyring, name: str, owner: Owner, value: str, *, by: str | None) -> Credential:
    """Store a credential, in place of any that the owner has of that name. It needs a transaction."""
    place, plain = _place(name, owner), value.encode()
    stored = (keyring.ids[0], keyring.encrypt(plain, place), keyring.digest(place + plain))
    (row,) = await sql.rows("credentials.save", owner.tenant, owner.user, name, *stored, by)
    if await sql.value("credentials.count", owner.tenant, owner.user) > MOST_PER_OWNER:
        raise Refused(f"There are {MOST_PER_OWNER} credentials of {owner} already, which is the limit.")
    return Credential(**row)


async def usable(sql: Session, owner: Owner) -> list[Encrypted]:
    """Return the credentials that a task of this owner's may use: its user's, and its tenant's."""
    return [Encrypted.of(row) for row in await sql.rows("credentials.usable", owner.tenant, owner.user)]


async def every(
    sql: Session, user: str | None, after: Sequence[str] = ("", "", ""), limit: int | None = None
) -> list[Credential]:
    """Return the credentials, or only a user's, without their values. `after` is a tenant, a user and a name."""
    await sql.use_custom_plans()
    rows = await sql.rows("credentials.list", sql.tenant, user, *after, limit)
    return [Credential(**row) for row in rows]


async def delete(sql: Session, name: str, owner: Owner) -> bool:
    """Delete a credential, and return whether there was one."""
    return bool(await sql.value("credentials.delete", owner.tenant, owner.user, name))


async def by_key(sql: Session) -> dict[str, int]:
    """Return how many credentials are encrypted under each key."""
    return {row["key_id"]: row["count"] for row in await sql.rows("credentials.by_key")}


async def under_keys(sql: Session, key_ids: Sequence[str], after: Encrypted | None) -> list[Encrypted]:
    """Return the next few credentials that are encrypted under one of these keys."""
    place = (after.owner.tenant or "", after.owner.user or "", after.name) if after else ("", "", "")
    return [Encrypted.of(row) for row in await sql.rows("credentials.under_keys", key_ids, *place, _BATCH)]


async def reencrypt(sql: Session, keyring: Keyring, stored: Encrypted) -> bool:
    """Encrypt a credential under the first key, unless it has changed since it was read. Raises `Unreadable`."""
    encrypted = keyring.encrypt(stored.decrypt(keyring).value.encode(), _place(stored.name, stored.owner))
    place = (stored.owner.tenant, stored.owner.user, stored.name)
    return bool(await sql.value("credentials.reencrypt", *place, stored.encrypted, keyring.ids[0], encrypted))


async def note_accounts(sql: Session, task: UUID, call: Call, attempt: int, by_name: Mapping[str, str]) -> None:
    """Record under which accounts an attempt at a write is about to be sent."""
    place = (task, call.step, call.position, attempt)
    await sql.run("credentials.note_accounts", *place, list(by_name), list(by_name.values()))


async def accounts(sql: Session, task: UUID, call: Call, attempts: Sequence[int]) -> list[tuple[str, str]]:
    """Return the name and the account of each credential that some attempts at a write may have been sent with."""
    rows = await sql.rows("credentials.accounts", task, call.step, call.position, attempts)
    return [(row["name"], row["account"]) for row in rows]
