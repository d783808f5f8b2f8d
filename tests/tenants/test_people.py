"""Tokens, sign-ins and requesters that belong to a tenant."""

import hashlib

import pytest
from fastapi import HTTPException

from harness.cockpit import ok, refusal
from harness.files import PHOTO
from harness.issuer import Issuer
from harness.polling import eventually
from harness.rig import LOOK
from stewardry.records.principals import Maker
from stewardry_cockpit.auth.claims import caller_of
from stewardry_cockpit.settings import Options

OIDC = {"oidc_issuer": "https://id.example", "oidc_client_id": "c", "oidc_roles": "*=operator"}


async def test_a_tenants_admin_makes_and_revokes_tokens_only_within_it_and_a_name_is_one_tenants(rig):
    cockpit = await rig.cockpit()
    root = await cockpit.person("root", "admin")
    made = {tenant: await root.do("/tokens", name="ana", roles=["admin"], tenant=tenant) for tenant in ("a", "b", None)}
    of_a, of_b, of_platform = (cockpit.caller(each["token"]) for each in made.values())
    ids = {token.tenant: token.id for token in await rig.client.tokens.list() if token.name == "ana"}

    assert "belongs to the tenant a" in refusal(
        await of_a.post("/tokens", json={"name": "x", "roles": ["admin"], "tenant": "b"}), 403
    )
    bo = (await of_a.do("/tokens", name="bo", roles=["admin"], tenant=None))["token"]
    principal = (await rig.client.tokens.find(bo)).principal
    assert (principal.tenant, principal.via) == ("a", "token")
    assert principal.token_made_by == Maker(name="ana", tenant="a", token=ids["a"])
    unknown = refusal(await of_a.delete("/tokens/0123456789ab"), 409)
    assert [refusal(await of_a.delete(f"/tokens/{name}"), 409) for name in (ids["b"], ids[None], "root")] == [
        unknown
    ] * 3
    assert ok(await root.delete("/tokens/ana")) == {"revoked": 1}
    assert [(await each.get("/me")).status_code for each in (of_a, of_b, of_platform)] == [200, 200, 401]
    assert "in a, b, so name that tenant" in refusal(await root.delete("/tokens/ana"), 409)
    assert "no token with the role admin" in refusal(await of_b.delete("/tokens/ana"), 409)
    assert ok(await root.delete("/tokens/ana", params={"tenant": "a"})) == {"revoked": 1}


async def test_a_session_keeps_its_tokens_tenant_and_the_last_release_knows_neither(rig):
    cockpit = await rig.cockpit()
    ana, browser = cockpit.caller(await rig.client.tokens.create("ana", ["admin"], tenant="acme")), cockpit.caller(None)

    ok(await browser.post(f"{cockpit.url}/auth/session", headers=ana.headers))

    assert await browser.read("/me") == {"name": "ana", "roles": ["admin"], "tenant": "acme"}
    refusal(await browser.get("/me", headers={"Stewardry-As": "ana", "Stewardry-As-Tenant": "globex"}), 409)
    secrets = [ana.token, browser.cookies["stewardry_session"]]
    assert len({(await rig.client.tokens.find(secret)).principal.token for secret in secrets}) == 1
    hashes = [hashlib.sha256(secret.encode()).hexdigest() for secret in secrets]
    assert await rig.sql("select from stewardry.tokens where hash = any($1)", hashes) == []


async def test_requesters_of_one_name_share_no_task_upload_stream_or_rate_limit_and_attributes_reach_bind(rig):
    rig.model.script = lambda request: [LOOK, "Shipped."][request.turn]
    risks = {"get_order": {"risk": "read", "bind": {"order_id": "user.order"}}}
    await rig.worker(rig.agent(requesters=True, conversation=True, risks=risks))
    cockpit, name = await rig.cockpit(requester_max_streams=1, requester_rate_limit="12/hour"), rig.folder.name
    anas = [
        cockpit.caller(await rig.client.tokens.create("ana", ["requester"], tenant=tenant, attributes={"order": order}))
        for tenant, order in [("acme", "1"), ("globex", "2"), (None, "3")]
    ]
    upload = ok(await anas[0].post("/attachments", content=PHOTO))["id"]

    ids = [await ana.start(id=name, user={"order": "9"}) for ana in anas]
    for ana, task_id in zip(anas, ids, strict=True):
        await ana.follow(f"/tasks/{name}/replies").got("reply")
        assert [task["id"] for task in (await ana.read("/tasks"))["items"]] == [task_id]

    assert sorted(request.arguments["order_id"] for request in rig.shop.requests("get_order")) == ["1", "2", "3"]
    for other in anas[1:]:
        refusal(await other.get(f"/tasks/{ids[0]}"), 404)
        refusal(await other.post("/tasks", json={"agent": "refunds", "goal": "Hi", "tenant": "acme"}), 403)
        said = refusal(await other.post(f"/tasks/{name}/message", json={"text": "Hi", "attachments": [upload]}), 422)
        assert "No attachment has the id" in said
    refusal(await anas[2].post("/tasks", json={"agent": "refunds", "goal": "Hi", "id": ids[0]}), 422)
    await anas[0].do(f"/tasks/{name}/message", text="See this.", attachments=[upload])

    async def throttled():
        return (await anas[0].get("/me")).status_code == 429

    await eventually(throttled)
    assert (await anas[1].read("/me"))["attributes"] == {"order": "2"}


async def test_a_bearer_tokens_claim_confines_it_and_the_platforms_staff_can_narrow_to_a_tenant(rig):
    ids = [(await rig.start(tenant=tenant)).id for tenant in ("acme", "globex")]
    async with Issuer() as issuer:
        cockpit = await rig.cockpit(**issuer.options, oidc_tenant_claim="org", oidc_platform_tenant="hq")
        of_acme, staff = (cockpit.caller(issuer.token(org=org)) for org in ("acme", "hq"))

        assert [task["id"] for task in (await of_acme.read("/tasks"))["items"]] == ids[:1]
        assert [task["id"] for task in (await staff.read("/tasks", tenant="globex"))["items"]] == ids[1:]
        assert [await each.read("/tenants") for each in (of_acme, staff)] == [["acme"], ["acme", "globex"]]
        assert "has no tenant" in refusal(await cockpit.caller(issuer.token()).get("/tasks"), 403)


@pytest.mark.parametrize(
    ("claims", "tenant"),
    [
        ({"org": 7}, "7"),
        ({"org": ["acme"]}, "acme"),
        ({"org": "acme", "groups": ["staff"]}, "acme"),
        ({"groups": ["staff"]}, None),
    ],
)
def test_a_sign_ins_tenant_is_its_claims_and_only_the_platforms_group_may_lack_it(claims, tenant):
    options = Options(**OIDC, oidc_tenant_claim="org", oidc_platform_group="staff")
    assert caller_of({"email": "ana@example.com"} | claims, options).tenant == tenant


@pytest.mark.parametrize("org", [None, [], "", ["acme", "globex"], True, "a~b", {"id": "acme"}])
def test_a_sign_in_whose_claim_is_not_one_tenant_is_refused(org):
    with pytest.raises(HTTPException, match=r"403.*org"):
        caller_of({"email": "ana@example.com", "org": org}, Options(**OIDC, oidc_tenant_claim="org"))


def test_a_requesters_attributes_are_the_claims_that_are_listed():
    options = Options(**OIDC | {"oidc_roles": "*=requester"}, oidc_attribute_claims="plan,https://a.example/region,id")
    claims = {"email": "ana@example.com", "plan": "gold", "https://a.example/region": "eu", "id": "bo", "other": 1}
    assert caller_of(claims, options).attributes == {"plan": "gold", "region": "eu"}
