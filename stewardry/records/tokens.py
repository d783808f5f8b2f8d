"""The cockpit's tokens."""

from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from stewardry.config.roles import not_misspelt
from stewardry.config.validation import ConfigModel
from stewardry.records.signals import Person, Roles
from stewardry.records.values import Duration, Record


class Token(Record):
    """A token without its secret, which is not stored."""

    id: str
    name: str
    roles: list[str]
    session: bool
    created_at: datetime
    expires_at: datetime | None


def _spelt_right(roles: list[str]) -> list[str]:
    return [not_misspelt(role) for role in roles]


class NewToken(ConfigModel):
    name: Person
    """Whom its answers are recorded as. For a requester, also the id of their tasks' user."""
    roles: Annotated[Roles, Field(min_length=1), AfterValidator(_spelt_right)]
    expires: Duration | None = None
