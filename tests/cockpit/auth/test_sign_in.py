"""Single sign-on against the real oidc-provider, which by default gives a person's claims in UserInfo alone."""

import re

import httpx2
import pytest
from playwright.async_api import expect

from harness import node
from harness.browser import button
from harness.cockpit import refusal
from harness.oidc_provider import CLIENT, SECRET, Provider, error_at, log_in, sign_in, to_issuer

pytestmark = node.needs("oidc-provider")
ANA = {"name": "ana@example.com", "roles": ["operator"]}


@pytest.fixture(scope="module")
async def provider():
    async with node.server("sign-in-issuer.js") as port:
        yield Provider(port)


@pytest.fixture
async def cockpit(rig, provider):
    made = await rig.cockpit(**provider.options)
    await provider.set_up(made)
    return made


@pytest.mark.slow
async def test_a_person_signs_in_through_the_issuers_pages_and_comes_back_to_their_place(cockpit, visitors):
    page = await visitors.stranger(cockpit, "tasks")
    await page.route(re.compile("^https:"), lambda route: route.abort())  # The issuer's pages ask for a web font.

    await page.get_by_role("link", name="Continue with single sign-on").click()
    await page.get_by_placeholder("Enter any login").fill("ana")
    await page.get_by_placeholder("and password").fill("any")
    await button(page, "Sign-in").click()
    await button(page, "Continue").click()

    await expect(page.get_by_text("ana@example.com")).to_be_visible()
    await expect(page).to_have_url(f"{cockpit.url}/#/tasks")


async def test_the_name_its_mark_and_the_groups_are_read_from_userinfo(cockpit):
    assert await sign_in(cockpit, "ana") == ANA
    assert "email_verified is not true" in await sign_in(cockpit, "eve")
    assert "sent no groups; see STEWARDRY_OIDC_GROUPS_CLAIM" in await sign_in(cockpit, "nobody")


@pytest.mark.slow
async def test_an_issuer_that_knows_only_subjects_works_once_people_are_named_by_them(rig, provider, cockpit):
    await provider.set_up(cockpit, accounts=None)
    assert "sent no email; see STEWARDRY_OIDC_NAME_CLAIM" in await sign_in(cockpit)

    by_subject = {"oidc_name_claim": "sub", "oidc_roles": "*=viewer", "oidc_client_secret": None}
    cockpit = await rig.cockpit(**provider.options | by_subject)
    await provider.set_up(cockpit, accounts=None, public=True)

    assert await sign_in(cockpit) == {"name": "ana", "roles": ["viewer"]}


@pytest.mark.slow
async def test_userinfo_is_read_when_it_is_signed_and_when_the_access_token_is_short_lived(provider, cockpit):
    signed = {
        "features": {"jwtUserinfo": {"enabled": True}},
        "clientDefaults": {"userinfo_signed_response_alg": "RS256"},
    }
    for settings in (signed, {"ttl": {"AccessToken": 30}}):
        await provider.set_up(cockpit, **settings)
        assert await sign_in(cockpit) == ANA


async def test_userinfo_about_someone_else_is_refused_even_if_the_id_token_is_complete(provider, cockpit):
    for subject in ({"sub": "bo"}, {}):
        body = {"email": "bo@example.com", "groups": ["support"]} | subject
        await provider.set_up(cockpit, userinfo={"body": body}, conformIdTokenClaims=False)
        assert "sub does not match" in await sign_in(cockpit)


async def test_only_a_complete_id_token_does_without_userinfo(provider, cockpit):
    await provider.set_up(cockpit, userinfo={"status": 503}, conformIdTokenClaims=False)

    assert await sign_in(cockpit, "ana") == ANA
    assert "UserInfo cannot be read" in await sign_in(cockpit, "nobody")


async def test_the_code_flow_may_begin_on_one_server_and_end_on_another(rig, provider, cockpit):
    first, browser = await rig.cockpit(**provider.options, settings={"public_url": cockpit.url}), cockpit.caller(None)

    await browser.get(await log_in(browser, await to_issuer(browser, first)))

    assert await browser.read("/me") == ANA


async def test_a_code_signs_in_only_the_browser_that_asked_for_it(cockpit):
    asker, other = cockpit.caller(None), cockpit.caller(None)
    theirs = httpx2.URL(await log_in(asker, await to_issuer(asker, cockpit)))
    assert "not started in this browser" in await error_at(other, theirs)

    own = httpx2.URL(await to_issuer(other, cockpit))
    assert "invalid_grant" in await error_at(other, theirs.copy_set_param("state", own.params["state"]))

    own = httpx2.URL(await to_issuer(other, cockpit))
    assert "nonce" in await error_at(other, await log_in(other, own.copy_set_param("nonce", "of another sign-in")))
    refusal(await other.get("/me"), 401)


@pytest.mark.slow
async def test_the_api_takes_the_issuers_jwt_and_says_why_it_refuses_an_opaque_token(provider, cockpit):
    await provider.set_up(cockpit, conformIdTokenClaims=False)
    program, asked = cockpit.caller(None), {"client_id": CLIENT, "redirect_uri": f"{cockpit.url}/auth/callback"}
    url = httpx2.URL(f"{provider.url}/auth", params=asked | {"response_type": "code", "scope": "openid email profile"})
    form = asked | {"grant_type": "authorization_code", "code": httpx2.URL(await log_in(program, url)).params["code"]}
    tokens = (await program.post(f"{provider.url}/token", data=form | {"client_secret": SECRET})).json()

    assert await cockpit.caller(tokens["id_token"]).read("/me") == ANA
    assert "opaque" in refusal(await cockpit.caller(tokens["access_token"]).get("/me"), 401)
