import base64
import json
import time

import pytest

from harness.cockpit import refusal
from harness.issuer import Issuer, new_key
from stewardry.errors import InvalidInput
from stewardry_cockpit.auth import oidc
from stewardry_cockpit.settings import Options


@pytest.fixture
async def issuer():
    async with Issuer() as made:
        yield made


async def test_a_bearer_token_has_the_roles_of_its_groups(rig, issuer):
    cockpit = await rig.cockpit(**issuer.options)

    async def roles(*groups):
        return (await cockpit.caller(issuer.token(groups=groups)).read("/me"))["roles"]

    assert await roles("money", "support", "chess") == ["operator", "finance"]
    assert await roles("customers") == ["requester"]
    assert await roles("customers", "support") == ["operator"]
    assert "no group" in refusal(await cockpit.caller(issuer.token(groups=["admin"])).get("/me"), 403)


async def test_a_token_that_the_issuer_did_not_make_for_this_service_is_refused(rig, issuer):
    cockpit = await rig.cockpit(**issuer.options)
    _, claims, _ = issuer.token().split(".")

    def headed(header):
        return f"{base64.urlsafe_b64encode(json.dumps(header).encode()).decode().rstrip('=')}.{claims}."

    bad = [
        issuer.token(key=new_key()),
        issuer.token(aud="another"),
        issuer.token(aud=None),
        issuer.token(iss="https://other.example"),
        issuer.token(exp=int(time.time()) - 600),
        issuer.token(exp=None),
        issuer.token(nbf=int(time.time()) + 600),
        issuer.token(email=None),
        issuer.token(email_verified=False),
        *map(headed, [{"alg": "none"}, {"alg": "HS256", "kid": issuer.key.kid}, {"alg": ["ES256"]}, [], 7, {}]),
        "a.b.c",
        "nonsense",
    ]

    assert [(await cockpit.caller(token).get("/me")).status_code for token in bad] == [401] * len(bad)


async def test_a_new_key_is_fetched_and_the_known_ones_outlast_the_issuer(rig, issuer, monkeypatch):
    monkeypatch.setattr(oidc, "_REFETCH_INTERVAL", 0)
    cockpit, later = await rig.cockpit(**issuer.options), await rig.cockpit(**issuer.options)
    old = cockpit.caller(issuer.token())
    await old.read("/me")

    issuer.key = new_key()
    new = cockpit.caller(issuer.token())
    await new.read("/me")
    await issuer.__aexit__()

    refusal(await old.get("/me"), 401)
    assert (await new.read("/me"))["name"] == "ana@example.com"
    assert "STEWARDRY_OIDC_ISSUER" in refusal(await later.caller(issuer.token()).get("/me"), 503)


async def test_claims_may_be_nested_or_named_by_a_url(rig, issuer):
    claims = {"oidc_name_claim": "https://example.com/login", "oidc_groups_claim": "realm_access.roles"}
    cockpit = await rig.cockpit(**issuer.options, **claims)
    token = issuer.token(**{"https://example.com/login": "fay", "realm_access": {"roles": ["money"]}})

    assert await cockpit.caller(token).read("/me") == {"name": "fay", "roles": ["finance"]}


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("OIDC_ISSUER", "https://id.example", "STEWARDRY_OIDC_CLIENT_ID"),
        ("OIDC_ROLES", "support", "GROUP=ROLE"),
        ("OIDC_ROLES", "money=finance,support=opertor", "STEWARDRY_OIDC_ROLES.*did you mean operator"),
        ("RATE_LIMIT", "fast", "such as 600/minute"),
        ("MAX_BODY", "huge", "STEWARDRY_MAX_BODY"),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, name, value, said):
    monkeypatch.setenv(f"STEWARDRY_{name}", value)

    with pytest.raises(InvalidInput, match=said):
        Options.load()
