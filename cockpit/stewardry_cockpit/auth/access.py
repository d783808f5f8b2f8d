"""Who may do what. `refusal` decides, and every route, stream and click asks it."""

from collections.abc import Iterable
from enum import Enum
from typing import Literal

from stewardry.config.roles import STAFF
from stewardry.errors import Forbidden
from stewardry.records.principals import Principal

Action = Literal["take_part", "read", "read_all", "act", "operate", "administer"]
"""
- `take_part`: anyone. `Reader` says which tasks they see.
- `read`: any staff, within the agents that their roles read.
- `read_all`: staff with a built-in role.
- `act`: a requester, or an operator.
- `operate` and `administer`: those roles.
"""

_LOWEST_ROLE = {"read": "viewer", "read_all": "viewer", "act": "operator", "operate": "operator", "administer": "admin"}


class _Own(Enum):
    TENANT = 0


def refusal(
    principal: Principal, action: Action, *, tenant: str | _Own | None = _Own.TENANT, named: Iterable[str] = ()
) -> str | None:
    """Say why a principal may not do something, or return None if they may.

    Args:
        tenant: Whose the thing is: a tenant's, or with None the platform's. Only the platform's staff reach beyond
            their own.
        named: The roles that an approval names, which may answer it. `viewer` never entitles anyone to a change.
    """
    name, roles = principal.name, principal.roles
    if tenant not in (_Own.TENANT, principal.tenant) and (principal.tenant or principal.is_requester):
        own = f"the tenant {principal.tenant}" if principal.tenant else "no tenant"
        other = "the platform" if tenant is None else "another tenant" if principal.tenant else "a tenant"
        return f"{name} belongs to {own}, and so cannot act for {other}."
    if action == "take_part" or (action == "act" and principal.is_requester):
        return None
    lowest = _LOWEST_ROLE[action]
    entitling = {*STAFF[STAFF.index(lowest) :]} | ({*named} - {STAFF[0]})
    if not principal.is_requester and (action == "read" or entitling.intersection(roles)):
        return None
    wanted = "a built-in staff role" if action == "read_all" else f"the role {lowest}"
    return f"This takes {wanted}, and {name} has {', '.join(roles)}."


def ensure(
    principal: Principal, action: Action, *, tenant: str | _Own | None = _Own.TENANT, named: Iterable[str] = ()
) -> None:
    """Raise `Forbidden` if there is a `refusal`."""
    if why := refusal(principal, action, tenant=tenant, named=named):
        raise Forbidden(why)
