"""The credentials that one call to a tool or a model is sent with."""

import re
import shlex
from collections import ChainMap
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from stewardry.config.variables import CREDENTIAL, credentials_in
from stewardry.records.credentials import NAME, Owner
from stewardry.records.values import digest
from stewardry.store.credentials import Encrypted
from stewardry_activities.consent.user_tokens import UserTokens
from stewardry_activities.credentials.reader import CredentialReader, Found
from stewardry_activities.credentials.seen import RUNNING, SEEN, OwnValues
from stewardry_activities.runtime.secrets import Redaction
from stewardry_activities.tools.source import NoCredential

if TYPE_CHECKING:
    from stewardry.client.client import Client

_NOWHERE = CredentialReader()


@dataclass(frozen=True)
class Resolved:
    """The credentials that one source or model needs."""

    found: tuple[Found, ...] = ()
    owner: Owner = field(default_factory=Owner)
    """Whom the task is for."""

    @property
    def holder(self) -> Owner:
        """The user if any of them is the user's own, and otherwise the tenant."""
        return max((each.owner for each in self.found), key=lambda owner: bool(owner.user), default=Owner())

    @property
    def identity(self) -> str:
        """Changes with any of the values. It is never stored."""
        return digest([each.secret.value for each in self.found], length=64) if self.found else ""

    def over(self, environ: Mapping[str, str]) -> Mapping[str, str]:
        """An environment from which `expand` fills in `${credential:NAME}` too."""
        values = {CREDENTIAL + each.name: each.secret.value for each in self.found}
        return ChainMap(values, environ) if values else environ  # type: ignore[arg-type]


class CallCredentials:
    """Reads each credential once for an attempt, so that all of the attempt is sent with the same."""

    def __init__(
        self,
        reader: CredentialReader | None = None,
        owner: Owner | None = None,
        named: Sequence[str] = (),
        tokens: UserTokens | None = None,
    ) -> None:
        """`named` are all the credentials that the agent is known to use."""
        self._reader, self.owner, self._named = reader or _NOWHERE, owner or Owner(), named
        self.tokens = tokens or UserTokens(self._reader)
        self._stored: Sequence[Encrypted] | None = None
        self._own = OwnValues(self.owner)
        self.used: dict[str, Found] = {}
        """Those that this attempt has asked for, by name."""
        self.before_use: Callable[[Sequence[Found]], Awaitable[None]] | None = None
        """Is told of each further one before that is handed out."""

    @classmethod
    def beside(cls, client: "Client", owner: Owner) -> Self:
        """Those of a command that sends something itself."""
        return cls(CredentialReader.beside(client), owner)

    async def renew(self) -> None:
        """Begin an attempt. All of the owner's stored values are read, since any tool's result may echo one."""
        self._stored, self.used, self.before_use = None, {}, None
        RUNNING.set(self._own)
        if self._reader.keyring:
            self._stored = await self._reader.stored(self.owner)
            for found in self._reader.readable(self._stored):
                self._own.add(found.name, found.secret.value)
        if self._reader.vault is not None:
            await self._reader.learn(self._named, self.owner)

    async def read(self, names: Iterable[str], headers: Iterable[str] = ()) -> Resolved:
        """Return some credentials. `headers` are templates that they must fit. Raises `NoCredential`, or `Unsent`."""
        RUNNING.set(self._own)
        missing, names = [], list(dict.fromkeys(names))
        for name in (name for name in names if name not in self.used):
            if self._stored is None:
                self._stored = await self._reader.stored(self.owner)
            if found := await self._reader.find(name, self.owner, self._stored):
                await self.use(found)
            else:
                missing.append(name)
        if missing:
            raise NoCredential(_absence(missing, self.owner))
        for found in (self.used[name] for name in credentials_in(*headers) if name in names):
            if not (found.secret.value.isascii() and found.secret.value.isprintable()):
                raise NoCredential(
                    f"The credential {found.name} of {found.owner} has a line break or a character outside ASCII, so "
                    "no header can carry it. Set it again, and resume."
                )
        return Resolved(tuple(self.used[name] for name in names), self.owner)

    async def use(self, found: Found) -> None:
        """Count a credential as one that this attempt is sent with."""
        self.hide(found.name, found.secret.value)
        if self.before_use:
            await self.before_use([found])
        self.used[found.name] = found

    def hide(self, name: str, *values: str) -> None:
        """Have values taken out of results and logs, such as a token that a credential was exchanged for."""
        for value in filter(None, values):
            self._own.add(name, value)

    @property
    def holder(self) -> Owner:
        """Whose trouble a failure of this attempt is: the user's if it was sent as them, and otherwise the tenant's."""
        return self.owner if Resolved(tuple(self.used.values())).holder.user else Owner(tenant=self.owner.tenant)

    def rejection(self) -> str:
        """What to tell a person once a service has answered 401. Empty unless the attempt had a stored credential."""
        if not (sent := [each for each in self.used.values() if re.fullmatch(NAME, each.name) and each.owner.chain]):
            return ""
        whose = " and ".join(f"the credential {each.name} of {each.owner}" for each in sent)
        vault = " If it is from the vault, replace it there." if self._reader.vault is not None else ""
        return f"It was sent with {whose}. {_how_to_set(sent[0].name, sent[0].owner)}{vault}"

    def redaction(self, text: str) -> Redaction:
        """What takes credentials out of the strings that make up a text."""
        return self._own.redaction(text)

    def out_of(self, text: str) -> str:
        return self.redaction(text).out_of(text) if SEEN else text


def _absence(names: Sequence[str], owner: Owner) -> str:
    what = f"credential {' and no '.join(names)}"
    if not owner.chain:
        return f"There is no {what}, since the task has neither a tenant nor a user with an id. Start it with one."
    holders = f"{owner}, nor for that tenant" if len(owner.chain) > 1 else str(owner)
    return f"There is no {what} for {holders}. {_how_to_set(names[0], owner.chain[-1])}"


def _how_to_set(name: str, owner: Owner) -> str:
    options = (("--tenant", owner.tenant), ("--user", owner.user))
    whose = shlex.join(word for option in options if option[1] for word in map(str, option))
    return f"Set it under Credentials in the cockpit, or with `stewardry credential set {name} {whose}`, and resume."
