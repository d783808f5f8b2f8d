"""Who is calling, and what each role may do."""

from collections.abc import Iterable

from fastapi import HTTPException

from stewardry.config.roles import STAFF, near_miss
from stewardry.errors import Refused
from stewardry.records.ballots import REQUESTER
from stewardry.records.tokens import Token
from stewardry.records.values import Record


class Caller(Record):
    name: str
    roles: list[str]

    @classmethod
    def holding(cls, token: Token) -> "Caller":
        """The caller who holds a token.

        A role that is a near miss of a built-in one is dropped, though an earlier release let the token have it.
        """
        if roles := [role for role in token.roles if not near_miss(role)]:
            return cls(name=token.name, roles=roles)
        role = token.roles[0]
        raise HTTPException(
            403, f"The token's role {role!r} gives nothing; did you mean {near_miss(role)}? Make another."
        )

    @property
    def reads_everything(self) -> bool:
        return not self.is_requester and any(role in STAFF for role in self.roles)

    @property
    def is_requester(self) -> bool:
        return REQUESTER in self.roles

    def ranks_as(self, role: str) -> bool:
        """Whether the caller has this staff role or a higher one.

        Whoever holds only roles of their own ranks as a viewer. Their `Reader` limits what they see.
        """
        if self.is_requester:
            return False
        return role == STAFF[0] or any(held in self.roles for held in STAFF[STAFF.index(role) :])

    def holds_any(self, roles: Iterable[str]) -> bool:
        """Whether the caller holds one of the roles that an approval names.

        `viewer` does not count, since it never entitles anyone to change something.
        """
        return bool({*roles} & {*self.roles} - {STAFF[0]})

    def lacks(self, role: str) -> HTTPException:
        return HTTPException(403, f"This takes the role {role}, and {self.name} has {', '.join(self.roles)}.")


class SignedInAsOther(Refused):
    """The request says whom it is sent as, and its credential is someone else's."""

    code = "signed_in_as_other"


def unknown(why: str) -> HTTPException:
    """The 401 error for a caller who cannot be identified."""
    return HTTPException(401, why, headers={"WWW-Authenticate": "Bearer"})
