"""Who the claims of a valid OIDC token, and those of UserInfo, say that the caller is."""

import re
from collections.abc import Sequence

from fastapi import HTTPException

from stewardry.records.ballots import REQUESTER
from stewardry.records.principals import Principal
from stewardry.records.tenants import is_tenant
from stewardry.records.values import Json, JsonObject, as_text, clean
from stewardry_cockpit.auth.callers import unknown
from stewardry_cockpit.settings import Options

_EVERYONE = "*"
_VERIFIED_BY = {"email": ("email_verified", "xms_edov"), "phone_number": ("phone_number_verified",)}
"""The claims that say whether another claim's value is its user's own. `xms_edov` is Microsoft Entra's."""


def caller_of(claims: JsonObject, options: Options, userinfo: JsonObject | None = None) -> Principal:
    """The caller whom a token's claims name. `userinfo` supplies the claims that the token lacks."""
    sources = [claims, userinfo or {}]
    name, groups = _name(sources, options.oidc_name_claim), _groups(sources, options)
    roles = list(dict.fromkeys(role for group, role in options.oidc_roles if group in (_EVERYONE, *(groups or []))))
    if not roles:
        why = f" {_lacks(options.oidc_groups_claim, 'GROUPS')}" if groups is None else ""
        raise HTTPException(403, f"{name} is in no group that STEWARDRY_OIDC_ROLES gives a role.{why}")
    staff_roles, tenant = [role for role in roles if role != REQUESTER], _tenant(name, sources, groups or [], options)
    attributes = {} if staff_roles else _attributes(sources, options)
    return Principal(name=name, roles=staff_roles or roles, tenant=tenant, attributes=attributes, via="oidc")


def _tenant(name: str, sources: Sequence[JsonObject], groups: list[Json], options: Options) -> str | None:
    """The person's tenant, or None for the platform. A claim that is merely missing must not open every tenant."""
    if (path := options.oidc_tenant_claim) is None:
        return None
    found = _first(sources, path)
    if found is None or found == []:
        if options.oidc_platform_group and options.oidc_platform_group in (_EVERYONE, *groups):
            return None
        remedy = "The platform's own staff need STEWARDRY_OIDC_PLATFORM_TENANT or STEWARDRY_OIDC_PLATFORM_GROUP."
        raise HTTPException(403, f"{name} has no tenant. {_lacks(path, 'TENANT')} {remedy}")
    found = found[0] if isinstance(found, list) and len(found) == 1 else found
    if not is_tenant(tenant := str(found) if type(found) is int else found):
        raise HTTPException(403, f"The OIDC claim {path} should be one tenant's name, not {as_text(found)!r:.200}.")
    return None if tenant == options.oidc_platform_tenant else str(tenant)


def _attributes(sources: Sequence[JsonObject], options: Options) -> JsonObject:
    """Each is named by the last part of its claim's path or URL. `id` is always the name."""
    found = {re.split("[./]", path)[-1]: _first(sources, path) for path in options.oidc_attribute_claims}
    return {name: clean(value) for name, value in found.items() if value is not None and name != "id"}


def _first(sources: Sequence[JsonObject], path: str) -> Json:
    return next((value for claims in sources if (value := _claim(claims, path)) is not None), None)


def is_complete(claims: JsonObject, options: Options) -> bool:
    """Whether a token has the person's name, and their groups and their tenant if those matter."""
    if options.oidc_tenant_claim and _claim(claims, options.oidc_tenant_claim) is None:
        return False
    has_groups = _claim(claims, options.oidc_groups_claim) is not None
    return bool(_claim(claims, options.oidc_name_claim)) and (has_groups or not _groups_matter(options))


def _lacks(path: str, setting: str) -> str:
    return f"The OIDC issuer sent no {path}; see STEWARDRY_OIDC_{setting}_CLAIM and STEWARDRY_OIDC_SCOPES."


def _name(sources: Sequence[JsonObject], path: str) -> str:
    """The person's name, from the claim at `path`.

    There is no second choice of claim: a person with two names would have two votes.
    """
    name = next(filter(None, (_claim(claims, path) for claims in sources)), None)
    if not isinstance(name, str) or not name.strip():
        raise unknown(_lacks(path, "NAME"))
    for claim in _VERIFIED_BY:
        _ensure_verified(name, claim, sources)
    return str(clean(name))


def _ensure_verified(name: str, claim: str, sources: Sequence[JsonObject]) -> None:
    """Refuse a name that is also the person's `claim`, an address or a number, if that is marked unverified.

    The name may be from another claim, since some issuers copy the address into `preferred_username`. A mark vouches
    only for the address beside it. One that denies counts anywhere, except beside another address.
    """
    holding = [claims for claims in sources if as_text(claims.get(claim, "")).casefold() == name.casefold()]
    if not holding:
        return
    for claims in (*holding, *(claims for claims in sources if not claims.get(claim))):
        for flag in _VERIFIED_BY[claim]:
            if flag in claims and not _is_true(claims[flag]):
                raise unknown(
                    f"The OIDC issuer has not verified this {claim} ({flag} is not true), so it cannot be a name. "
                    "Have it verified, or set STEWARDRY_OIDC_NAME_CLAIM to sub."
                )
    if claim == "email" and any(map(_is_entra_guest, sources)) and not any("xms_edov" in each for each in holding):
        raise unknown(
            "This is a guest of the Entra tenant, and nothing says that their email is verified. "
            "Add the optional claim xms_edov to the application, or set STEWARDRY_OIDC_NAME_CLAIM to oid."
        )


def _is_entra_guest(claims: JsonObject) -> bool:
    """Whether the person is a guest of a Microsoft Entra tenant.

    A guest's address was set in someone else's directory, where anyone could have chosen it.
    """
    tenant, home = claims.get("tid"), claims.get("idp")
    return isinstance(tenant, str) and (_is_true(claims.get("acct")) or (bool(home) and tenant not in as_text(home)))


def _groups(sources: Sequence[JsonObject], options: Options) -> list[Json] | None:
    """The person's groups, from the first source that has the claim, or None if none has."""
    for claims in sources:
        groups = _claim(claims, options.oidc_groups_claim)
        if _groups_matter(options):
            _ensure_no_overage(claims, options.oidc_groups_claim, groups)
        if groups is not None:
            return groups if isinstance(groups, list) else [groups]
    return None


def _groups_matter(options: Options) -> bool:
    return any(group != _EVERYONE for group, _ in options.oidc_roles)


def _ensure_no_overage(claims: JsonObject, path: str, groups: Json) -> None:
    """Raise if the issuer has left the groups out, since staff would then get only the roles that everyone has."""
    elsewhere = claims.get("_claim_names")
    elsewhere = elsewhere if isinstance(elsewhere, dict) else {}
    if path in elsewhere or (not groups and ("groups" in elsewhere or _is_true(claims.get("hasgroups")))):
        raise HTTPException(
            403,
            f"The OIDC token has {'_claim_names' if elsewhere else 'hasgroups'} in place of its groups (an overage), "
            "so this person's roles are not known. Have the issuer send only the groups that are assigned to this "
            "application, or use app roles, with STEWARDRY_OIDC_GROUPS_CLAIM=roles.",
        )


def _is_true(value: Json) -> bool:
    """Whether a claim is true. Issuers also write a boolean as a string, or as a digit."""
    return str(value).lower() in ("true", "1")


def _claim(claims: Json, path: str) -> Json:
    """Look up a claim by its whole name, which may be a URL, or else by a path such as `realm_access.roles`."""
    if not isinstance(claims, dict):
        return None
    head, dot, rest = path.partition(".")
    return claims.get(path) if path in claims or not dot else _claim(claims.get(head), rest)
