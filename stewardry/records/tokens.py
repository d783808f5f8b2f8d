"""The cockpit's tokens."""

from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from stewardry.config.roles import not_misspelt
from stewardry.config.validation import ConfigModel
from stewardry.records.principals import Maker, Principal
from stewardry.records.signals import Person, Roles
from stewardry.records.tenants import Tenant
from stewardry.records.values import Duration, JsonObject, Record, as_text, is_falsy, is_none

_MAX_ATTRIBUTES = 10_000


class Token(Record):
    """A token without its secret, which is not stored."""

    id: str
    name: str
    roles: list[str]
    session: bool
    created_at: datetime
    expires_at: datetime | None
    tenant: Tenant = None
    attributes: JsonObject = Field(default_factory=dict, exclude_if=is_falsy)
    made_by: Maker | None = Field(default=None, exclude_if=is_none)
    made_from: str | None = Field(default=None, exclude=True)
    """For a session: the id of the token that it was opened with. None after single sign-on."""

    @property
    def principal(self) -> Principal:
        token = self.made_from if self.session else self.id
        held = {"name": self.name, "roles": self.roles, "tenant": self.tenant, "attributes": self.attributes}
        return Principal(**held, via="token" if token else "oidc", token=token, token_made_by=self.made_by)


def _spelt_right(roles: list[str]) -> list[str]:
    return [not_misspelt(role) for role in roles]


def _usable(attributes: JsonObject) -> JsonObject:
    if "id" in attributes:
        raise ValueError("cannot have an id, since that is the token's name")
    if (size := len(as_text(attributes))) > _MAX_ATTRIBUTES:
        raise ValueError(f"has {size:,} characters, and the limit is {_MAX_ATTRIBUTES:,}")
    return attributes


class NewToken(ConfigModel):
    name: Person
    """Whom its answers are recorded as. For a requester, also the id of their tasks' user."""
    roles: Annotated[Roles, Field(min_length=1), AfterValidator(_spelt_right)]
    expires: Duration | None = None
    tenant: Tenant = None
    """Its holder sees and does nothing outside this tenant."""
    attributes: Annotated[JsonObject, AfterValidator(_usable)] | None = None
    """For a requester: more fields of their tasks' user, which `bind`, rules and tools read."""
