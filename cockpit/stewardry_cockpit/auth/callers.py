"""Who is calling, and the errors for a caller who cannot be told."""

from fastapi import HTTPException

from stewardry.config.roles import near_miss
from stewardry.errors import Refused
from stewardry.records.principals import Principal
from stewardry.records.tokens import Token


def holder(token: Token) -> Principal:
    """The principal who holds a token.

    A role that is a near miss of a built-in one is dropped, though an earlier release let the token have it.
    """
    if roles := [role for role in token.roles if not near_miss(role)]:
        return token.principal.model_copy(update={"roles": roles})
    role = token.roles[0]
    raise HTTPException(403, f"The token's role {role!r} gives nothing; did you mean {near_miss(role)}? Make another.")


class SignedInAsOther(Refused):
    """The request says whom it is sent as, and its credential is someone else's."""

    code = "signed_in_as_other"


def unknown(why: str) -> HTTPException:
    """The 401 error for a caller who cannot be identified."""
    return HTTPException(401, why, headers={"WWW-Authenticate": "Bearer"})
