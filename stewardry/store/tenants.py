"""Which statements a session may run when it is confined to a tenant. Any other is refused.

A statement is let through in one of four ways:

- It has `$own_tenant`, which the session fills in, with null for the platform. It filters by that, usually as
  `stewardry.in_tenant(task.tenant, $own_tenant)`.
- It is given tasks' keys, and the session finds that each is the tenant's.
- It only reads what all tenants share.
- It has a line `-- any tenant: REASON`.

This catches a statement that takes no notice of tenants. It does not prove that one filters every table that it reads.
"""

import re
from collections.abc import Iterable
from functools import cache
from uuid import UUID

OWN_TENANT = "$own_tenant"
SHARED = frozenset({"agents", "agent_versions", "prompt_heads", "upload_key", "halts"})
"""The tables that have no column for a tenant.

A version or a prompt head may still describe the tools that an MCP server showed to one tenant's credential.
"""

_COMMENT = re.compile(r"--.*")
_OBJECT = re.compile(r"\bstewardry\.(\w+)")
_CHANGE = re.compile(r"\b(insert|update|delete|merge|truncate)\b", re.IGNORECASE)


@cache
def is_scoped(text: str) -> bool:
    """Whether a statement's text names the tenant, reads only what is shared, or gives a reason not to."""
    code = _COMMENT.sub("", text)
    only_shared = SHARED.issuperset(_OBJECT.findall(code)) and not _CHANGE.search(code)
    return only_shared or OWN_TENANT in code or "\n-- any tenant: " in text


def keys_in(arguments: Iterable[object]) -> set[UUID]:
    given = (each for value in arguments for each in (value if isinstance(value, list | tuple) else [value]))
    return {each for each in given if isinstance(each, UUID)}


def bound(text: str, arguments: tuple[object, ...], tenant: str | None) -> tuple[str, tuple[object, ...]]:
    """A statement and its arguments, with `$own_tenant` filled in. The platform's filters then fold away."""
    if OWN_TENANT not in text:
        return text, arguments
    if tenant is None:
        return text.replace(OWN_TENANT, "null::text"), arguments
    return text.replace(OWN_TENANT, f"${len(arguments) + 1}::text"), (*arguments, tenant)
