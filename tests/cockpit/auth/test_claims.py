import pytest
from fastapi import HTTPException

from stewardry_cockpit.auth.claims import caller_of
from stewardry_cockpit.settings import Options

TENANT = "aaaabbbb-0000-cccc-1111-dddd2222eeee"
ANA = {"email": "ana@example.com", "groups": ["support"]}
OVERAGE = {"_claim_names": {"groups": "src1"}, "_claim_sources": {"src1": {"endpoint": "https://graph.example"}}}


def roles(claims, userinfo=None, **options):
    usual = {"oidc_issuer": "https://id.example", "oidc_client_id": "c", "oidc_roles": "support=operator,*=requester"}
    return caller_of(claims, Options(**usual | options), userinfo).roles


@pytest.mark.parametrize("claim", ["xms_edov", "email_verified"])
@pytest.mark.parametrize("value", [False, "false", "False", "0", 0, "", None])
def test_an_address_that_is_not_marked_verified_is_refused_by_the_claims_name(claim, value):
    with pytest.raises(HTTPException, match=f"401.*{claim}"):
        roles(ANA | {"email_verified": True, claim: value})


@pytest.mark.parametrize("marks", [{}, {"email_verified": "true"}, {"xms_edov": True}, {"xms_edov": "1"}])
def test_an_address_that_is_verified_or_is_the_issuers_own_word_is_taken(marks):
    assert roles(ANA | marks) == ["operator"]


@pytest.mark.parametrize("guest", [{"idp": "live.com"}, {"idp": "https://sts.windows.net/other/"}, {"acct": 1}])
def test_the_address_of_an_entra_guest_needs_xms_edov(guest):
    with pytest.raises(HTTPException, match=r"guest.*xms_edov"):
        roles(ANA | guest | {"tid": TENANT})
    assert roles(ANA | guest | {"tid": TENANT, "xms_edov": True}) == ["operator"]


def test_a_member_of_the_entra_tenant_is_no_guest():
    assert roles(ANA | {"tid": TENANT, "idp": f"https://sts.windows.net/{TENANT}/", "acct": 0}) == ["operator"]


def test_an_unverified_address_matters_under_any_claim_but_only_if_it_is_the_name():
    claims = ANA | {"xms_edov": False, "preferred_username": "Ana@example.com", "sub": "1"}

    with pytest.raises(HTTPException, match="xms_edov"):
        roles(claims, oidc_name_claim="preferred_username")
    assert roles(claims, oidc_name_claim="sub") == ["operator"]


def test_an_unverified_telephone_number_is_no_name():
    with pytest.raises(HTTPException, match="phone_number_verified"):
        roles({"phone_number": "+15550100", "phone_number_verified": False}, oidc_name_claim="phone_number")


@pytest.mark.parametrize("overage", [OVERAGE, OVERAGE | {"groups": "src1"}, {"hasgroups": True}])
def test_a_token_whose_groups_were_left_out_is_refused(overage):
    with pytest.raises(HTTPException, match=r"403.*overage"):
        roles({"email": "ana@example.com"} | overage)


def test_an_overage_is_no_obstacle_if_roles_do_not_come_from_those_groups():
    claims = {"email": "ana@example.com", "roles": ["support"]} | OVERAGE

    assert roles(claims, oidc_groups_claim="roles") == ["operator"]
    assert roles(claims, oidc_roles="*=requester") == ["requester"]


@pytest.mark.parametrize(
    ("token", "userinfo", "said"),
    [
        ({}, ANA | {"email_verified": False}, "email_verified"),
        ({"email_verified": True}, ANA | {"email_verified": False}, "email_verified"),
        ({"email_verified": False}, ANA, "email_verified"),
        (ANA, ANA | {"email_verified": False}, "email_verified"),
        (ANA | {"email_verified": False}, {"email": "bo@example.com", "email_verified": True}, "email_verified"),
        ({"tid": TENANT, "acct": 1}, ANA, "guest"),
        ({"tid": TENANT, "acct": 1, "xms_edov": True}, ANA, "guest"),
        (ANA | {"tid": TENANT, "acct": 1}, {"email": "bo@example.com", "xms_edov": True}, "guest"),
        (OVERAGE, {"email": "ana@example.com"}, "overage"),
        ({"_claim_names": {"address": "src1"}}, {"email": "ana@example.com"} | OVERAGE, "overage"),
    ],
)
def test_each_refusal_holds_across_the_token_and_userinfo(token, userinfo, said):
    with pytest.raises(HTTPException, match=said):
        roles(token, userinfo)


def test_userinfo_supplies_only_what_the_token_lacks():
    other = {"email": "bo@example.com", "email_verified": False, "groups": ["support"]}

    assert roles({"email": "ana@example.com"}, other) == ["operator"]
    assert roles(ANA | {"groups": []}, other) == ["requester"]
