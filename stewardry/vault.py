"""`Vault`: what a store of credentials of one's own provides."""

from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable


@dataclass(frozen=True)
class Secret:
    """A credential's value, and whose account it opens."""

    value: str = field(repr=False)
    account: str
    """Stays the same for as long as the value acts as the same party, such as across the refreshes of a token.

    A write in doubt is sent again by itself only under the same account. It is stored, so it must be no secret.
    """


@runtime_checkable
class Vault(Protocol):
    """Where a worker reads credentials. It is asked each time that a call is sent."""

    async def get(self, name: str, *, tenant: str | None, user: str | None) -> str | Secret | None:
        """Return the credential of exactly this tenant and user, or None. An exception counts as an outage.

        It is asked for the user's first, and then with `user=None` for the tenant's.
        """
