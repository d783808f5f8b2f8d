"""Who is calling, and what each role may do."""

from collections.abc import Iterable

from fastapi import HTTPException

from stewardry.tokens import STAFF
from stewardry.values import Record
from stewardry.votes import REQUESTER


class Caller(Record):
    name: str
    roles: list[str]

    @property
    def is_requester(self) -> bool:
        return REQUESTER in self.roles

    def ranks_as(self, role: str) -> bool:
        """Whoever holds only a role that approvals name reads like a viewer, since they must see what they judge."""
        if self.is_requester:
            return False
        return role == STAFF[0] or any(held in self.roles for held in STAFF[STAFF.index(role) :])

    def holds_any(self, roles: Iterable[str]) -> bool:
        """Of the roles that an approval names. `viewer` never entitles anyone to change something."""
        return bool({*roles} & {*self.roles} - {STAFF[0]})

    def lacks(self, role: str) -> HTTPException:
        return HTTPException(403, f"This takes the role {role}, and {self.name} has {', '.join(self.roles)}.")


def unknown(why: str) -> HTTPException:
    return HTTPException(401, why, headers={"WWW-Authenticate": "Bearer"})
