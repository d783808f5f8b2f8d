"""Finding a credential: the user's, or else the tenant's; in a vault of one's own, or else in Postgres."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from stewardry.config import references
from stewardry.errors import InvalidInput
from stewardry.keyring import Keyring
from stewardry.records.credentials import Owner, valid_value
from stewardry.settings import Settings
from stewardry.store import credentials
from stewardry.store.credentials import Encrypted, Unreadable
from stewardry.store.database import Database
from stewardry.vault import Secret, Vault
from stewardry_activities.credentials.recent import Recent
from stewardry_activities.credentials.seen import SEEN
from stewardry_activities.tools.source import NoCredential, Unsent

if TYPE_CHECKING:
    from stewardry.client.client import Client

_VAULT_TIMEOUT = 10.0
_LEARNT_FOR = 60.0
_log = logging.getLogger("stewardry.credentials")


@dataclass(frozen=True)
class Found:
    name: str
    owner: Owner
    """Whose it is."""
    secret: Secret


@dataclass(frozen=True, kw_only=True)
class CredentialReader:
    """Where a worker's credentials come from. It keeps none."""

    database: Database | None = None
    keyring: Keyring | None = None
    vault: Vault | None = None
    given: Mapping[str, str] = field(default_factory=dict, repr=False)
    """A test's or an evaluation's, for any task that has none of its own."""
    _learnt_at: Recent[tuple[Owner, str], float] = field(default_factory=lambda: Recent(10_000))

    @classmethod
    def of(cls, settings: Settings, database: Database | None = None, vault: Vault | None = None) -> "CredentialReader":
        """Raises `InvalidInput` if the keys or the vault that the settings name cannot be used."""
        if vault is None and settings.vault:
            vault = _imported(settings.vault)
        if vault is not None and not asyncio.iscoroutinefunction(getattr(vault, "get", None)):
            raise InvalidInput("A vault needs the method `async def get(self, name, *, tenant, user)`.")
        return cls(database=database, keyring=settings.credential_keyring(), vault=vault)

    @classmethod
    def beside(cls, client: "Client") -> "CredentialReader":
        """The reader for a command that sends something itself, with a client's settings and connections."""
        return cls.of(client.credentials.settings, client.credentials.database)

    async def stored(self, owner: Owner) -> list[Encrypted]:
        """What Postgres has for a task of this owner's, as of now."""
        return await self.database.read(credentials.usable, owner) if self.database and owner.chain else []

    def readable(self, stored: Sequence[Encrypted]) -> list[Found]:
        found = []
        for each in stored:
            with suppress(Unreadable):
                found.append(_seen(each.name, each.owner, each.decrypt(self.keyring)))
        return found

    async def learn(self, names: Sequence[str], owner: Owner) -> None:
        """Have the vault's values seen, for results that echo what another worker has sent. It asks once a minute."""
        now = time.monotonic()
        if due := [name for name in names if self._learnt_at.get((owner, name), 0.0) + _LEARNT_FOR < now]:
            self._learnt_at.update(((owner, name), now) for name in due)
            await asyncio.gather(*(self.find(name, owner, ()) for name in due), return_exceptions=True)

    async def find(self, name: str, owner: Owner, stored: Sequence[Encrypted]) -> Found | None:
        """Raises `Unsent` if one cannot be read, and then does not go on to the next, who is someone else."""
        for holder in owner.chain:
            if self.vault is not None and (secret := await _ask(self.vault, name, holder)):
                return _seen(name, holder, secret)
            if row := next((row for row in stored if (row.name, row.owner) == (name, holder)), None):
                try:
                    return _seen(name, holder, row.decrypt(self.keyring))
                except Unreadable as error:
                    raise NoCredential(str(error)) from None
        return _seen(name, owner, Secret(self.given[name], "given")) if name in self.given else None


def _seen(name: str, owner: Owner, secret: Secret) -> Found:
    SEEN.remember(name, owner, secret.value)
    return Found(name, owner, secret)


def _imported(reference: str) -> Vault:
    if not references.is_reference(Path(reference)):
        raise InvalidInput(f"A vault is named as package.module:attribute, and not as {reference}.")
    vault = references.imported(Path(reference), Vault)  # type: ignore[type-abstract]
    if isinstance(vault, type):
        raise InvalidInput(f"The vault {reference} is a class; name an instance of it.")
    return vault


async def _ask(vault: Vault, name: str, owner: Owner) -> Secret | None:
    try:
        async with asyncio.timeout(_VAULT_TIMEOUT):
            answer = await vault.get(name, tenant=owner.tenant, user=owner.user)
    except Exception as error:
        # Its words may quote a value that nothing here has seen, and so could not take out.
        _log.warning("The vault raised %s when it was asked for the credential %s", type(error).__name__, name)
        raise Unsent(f"the vault raised {type(error).__name__} when it was asked for the credential {name}") from None
    if answer is None:
        return None
    try:
        value = valid_value(answer.value if isinstance(answer, Secret) else answer)
    except InvalidInput as error:
        raise NoCredential(f"The vault's credential {name} of {owner} cannot be used. {error}") from None
    if isinstance(answer, Secret):
        return Secret(value, str(answer.account))
    return Secret(value, await asyncio.to_thread(_account_of, value, f"{name} {owner}"))


@lru_cache(maxsize=10_000)
def _account_of(value: str, salt: str) -> str:
    """Tells one value from the next. It is stored, so it is slow and short, in case the value is a weak password."""
    return hashlib.scrypt(value.encode(), salt=salt.encode(), n=2**14, r=8, p=1, dklen=4).hex()
