"""Tenants' names, and the ids of their tasks.

A task has one id, which is also its workflow's. A tenant's begin with `tenant~NAME~`, so that what one tenant chooses
can neither collide with another's nor reveal it. The SQL function `stewardry.task_id` makes the same ids.
"""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from stewardry.errors import InvalidInput
from stewardry.records.values import is_none

_NAME = r"[A-Za-z0-9][A-Za-z0-9._:@-]{0,99}"
_PREFIX = re.compile(f"tenant~({_NAME})~")
_RULE = "should be 1 to 100 ASCII letters, digits and . _ : @ -, starting with a letter or a digit"


def is_tenant(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(_NAME, name))


def checked_tenant(name: str) -> str:
    """As `valid_tenant`, for a field of a record."""
    if not is_tenant(name):
        raise ValueError(f"{_RULE}, not {name!r:.120}")
    return name


Tenant = Annotated[Annotated[str, AfterValidator(checked_tenant)] | None, Field(exclude_if=is_none)]
"""A tenant's name. None is the platform, and is not written."""


def valid_tenant(name: str) -> str:
    if not is_tenant(name):
        raise InvalidInput(f"A tenant's name {_RULE}, not {name!r:.120}.")
    return name


def closed_to(agent: str, tenant: str) -> str:
    """Why a tenant's task does not start."""
    return f"No agent named {agent} takes tasks of the tenant {tenant}. An agent's file says whose it takes: `tenants`."


def tenant_in(task_id: str) -> str | None:
    """The tenant that an id names. A task that was started through Temporal may have one that its id does not name."""
    return prefix[1] if (prefix := _PREFIX.match(task_id)) else None


def short_id(tenant: str | None, task_id: str) -> str:
    """An id as a tenant chose it."""
    return task_id if tenant is None else task_id.removeprefix(f"tenant~{tenant}~")


def full_id(tenant: str | None, task_id: str) -> str:
    """The id that a tenant's choice stands for. One that is full already stays as it is."""
    return task_id if tenant is None else f"tenant~{tenant}~{short_id(tenant, task_id)}"


def agent_in(tenant: str | None, agent: str) -> str:
    """The name of a tenant's share of an agent, as the SQL function `stewardry.agent_in` makes it."""
    return agent if tenant is None else f"{tenant}/{agent}"
