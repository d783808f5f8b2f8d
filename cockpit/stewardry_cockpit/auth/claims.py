"""Who the claims of a valid OIDC token say that the caller is."""

from fastapi import HTTPException

from stewardry.records.ballots import REQUESTER
from stewardry.records.values import Json, JsonObject, as_text, clean
from stewardry_cockpit.auth.callers import Caller, unknown
from stewardry_cockpit.settings import Options

_EVERYONE = "*"
_VERIFIED_BY = {"email": ("email_verified", "xms_edov"), "phone_number": ("phone_number_verified",)}
"""The claims that say whether another claim's value is its user's own. `xms_edov` is Microsoft Entra's."""


def caller_of(claims: JsonObject, options: Options) -> Caller:
    name, groups = _name(claims, options.oidc_name_claim), _groups(claims, options)
    roles = list(dict.fromkeys(role for group, role in options.oidc_roles if group in (_EVERYONE, *groups)))
    if not roles:
        raise HTTPException(403, f"{name} is in no group that STEWARDRY_OIDC_ROLES gives a role.")
    return Caller(name=name, roles=[role for role in roles if role != REQUESTER] or roles)


def _name(claims: JsonObject, path: str) -> str:
    """The person's name, from the claim at `path`. An address or a number that is marked unverified is refused.

    There is no second choice of claim: a person with two names would have two votes.
    """
    name = _claim(claims, path)
    if not isinstance(name, str) or not name.strip():
        raise unknown(f"The OIDC token has no {path}; see STEWARDRY_OIDC_NAME_CLAIM.")
    # Some issuers copy the address into another claim, such as `preferred_username`.
    matching = [claim for claim in _VERIFIED_BY if as_text(claims.get(claim, "")).casefold() == name.casefold()]
    for claim in matching:
        for flag in _VERIFIED_BY[claim]:
            if flag in claims and not _is_true(claims[flag]):
                raise unknown(
                    f"The OIDC issuer has not verified this {claim} ({flag} is not true), so it cannot be a name. "
                    "Have it verified, or set STEWARDRY_OIDC_NAME_CLAIM to sub."
                )
    if "email" in matching and _is_entra_guest(claims) and "xms_edov" not in claims:
        raise unknown(
            "This is a guest of the Entra tenant, and nothing says that their email is verified. "
            "Add the optional claim xms_edov to the application, or set STEWARDRY_OIDC_NAME_CLAIM to oid."
        )
    return str(clean(name))


def _is_entra_guest(claims: JsonObject) -> bool:
    """Whether the person is a guest of a Microsoft Entra tenant.

    A guest's address was set in someone else's directory, where anyone could have chosen it.
    """
    tenant, home = claims.get("tid"), claims.get("idp")
    return isinstance(tenant, str) and (_is_true(claims.get("acct")) or (bool(home) and tenant not in as_text(home)))


def _groups(claims: JsonObject, options: Options) -> list[Json]:
    """The person's groups.

    It raises if the issuer has left them out, since staff would then get only the roles that everyone has.
    """
    path = options.oidc_groups_claim
    groups, elsewhere = _claim(claims, path), claims.get("_claim_names")
    elsewhere = elsewhere if isinstance(elsewhere, dict) else {}
    left_out = path in elsewhere or (not groups and ("groups" in elsewhere or _is_true(claims.get("hasgroups"))))
    if left_out and any(group != _EVERYONE for group, _ in options.oidc_roles):
        raise HTTPException(
            403,
            f"The OIDC token has {'_claim_names' if elsewhere else 'hasgroups'} in place of its groups (an overage), "
            "so this person's roles are not known. Have the issuer send only the groups that are assigned to this "
            "application, or use app roles, with STEWARDRY_OIDC_GROUPS_CLAIM=roles.",
        )
    return groups if isinstance(groups, list) else [groups]


def _is_true(value: Json) -> bool:
    """Whether a claim is true. Issuers also write a boolean as a string, or as a digit."""
    return str(value).lower() in ("true", "1")


def _claim(claims: Json, path: str) -> Json:
    """Look up a claim by its whole name, which may be a URL, or else by a path such as `realm_access.roles`."""
    if not isinstance(claims, dict):
        return None
    head, dot, rest = path.partition(".")
    return claims.get(path) if path in claims or not dot else _claim(claims.get(head), rest)
