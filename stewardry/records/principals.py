"""Whoever acts: a person or a program, as their credential shows them."""

from pydantic import Field

from stewardry.records.ballots import REQUESTER
from stewardry.records.tenants import Tenant
from stewardry.records.values import JsonObject, Record, is_falsy, is_none

Identity = tuple[str | None, str, bool]


class Maker(Record):
    """Who made a token."""

    name: str
    tenant: Tenant = None
    token: str | None = None
    """The id of the token that they held, if they held one."""


class Principal(Record):
    name: str
    roles: list[str]
    tenant: Tenant = None
    """The same name in another tenant, or in none, is another person."""
    attributes: JsonObject = Field(default_factory=dict, exclude_if=is_falsy)
    """A requester's. They become part of the `user` of the tasks that they start."""
    via: str = "direct"
    """How they signed in: `token`, `oidc` or a chat app's name. `direct` is with the database's own credentials."""
    token: str | None = Field(default=None, exclude_if=is_none)
    """The id of their token. For a session, of the token that it was opened with."""
    token_made_by: Maker | None = Field(default=None, exclude_if=is_none)

    @property
    def is_requester(self) -> bool:
        return REQUESTER in self.roles

    @property
    def identity(self) -> Identity:
        """What tells one person from another. A requester is never the member of staff who has their name."""
        return self.tenant, self.name, self.is_requester

    @property
    def as_maker(self) -> Maker:
        return Maker(name=self.name, tenant=self.tenant, token=self.token)
