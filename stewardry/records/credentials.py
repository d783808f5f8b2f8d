"""The credentials of tenants and users, without their values."""

import re
from datetime import datetime

from stewardry.errors import InvalidInput
from stewardry.records.tenants import valid_tenant
from stewardry.records.values import Record, clean

NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}"
MAX_VALUE = 65_536
"""Characters in a credential's value."""
NO_CREDENTIAL = "no_credential"
"""The code of a result that says that a credential is missing, or cannot be used."""
REJECTED_CREDENTIAL = "rejected_credential"
"""The code of a result that says that a service has answered 401 to a tenant's or a user's credential."""
_MAX_USER = 200


class Owner(Record):
    """Whose a credential is, or whom a task is for: a tenant, a user of a tenant, or a user who has no tenant."""

    tenant: str | None = None
    user: str | None = None

    @property
    def chain(self) -> list["Owner"]:
        """Those whose credentials a task of this owner's may use, in the order that they are tried."""
        return [*([self] if self.user else []), *([Owner(tenant=self.tenant)] if self.tenant else [])]

    def __str__(self) -> str:
        named = [f"the {kind} {name}" for kind, name in (("user", self.user), ("tenant", self.tenant)) if name]
        return " of ".join(named) or "nobody"


class Credential(Record):
    """A stored credential, without its value."""

    name: str
    tenant: str | None
    user: str | None
    key_id: str
    """That of the key in STEWARDRY_CREDENTIAL_KEYS that it is encrypted under."""
    set_at: datetime
    set_by: str | None


def valid_name(name: object) -> str:
    """Raises `InvalidInput`, which does not quote the name, since a value may have been given in its place."""
    if not (isinstance(name, str) and re.fullmatch(NAME, name)):
        raise InvalidInput(
            "A credential's name should be 1 to 100 letters, digits, _, . and -, starting with a letter or a digit."
        )
    return name


def valid_owner(tenant: str | None, user: str | None) -> Owner:
    if tenant is None and user is None:
        raise InvalidInput("A credential needs a tenant, a user or both. A key for all tasks goes in the environment.")
    if user is not None and not (isinstance(user, str) and user.strip() and user == clean(user)[:_MAX_USER]):
        raise InvalidInput(f"A credential's user should be an id, as text of 1 to {_MAX_USER} characters.")
    return Owner(tenant=None if tenant is None else valid_tenant(tenant), user=user)


def valid_value(value: object) -> str:
    """The value without the white space around it. Raises `InvalidInput`, which never quotes it."""
    if not isinstance(value, str) or value != clean(value):
        raise InvalidInput("A credential's value should be text in UTF-8, with no NUL. Write other bytes in base64.")
    if not (value := value.strip()):
        raise InvalidInput("The credential's value is empty.")
    if len(value) > MAX_VALUE:
        raise InvalidInput(f"The credential's value is too long: the limit is {MAX_VALUE:,} characters.")
    return value
