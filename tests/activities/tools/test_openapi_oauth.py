"""Client credentials with characters that issuers disagree about."""

from base64 import b64decode, b64encode

import httpx2
import pytest

from harness import node
from stewardry.config.tool_sources import OAuthSettings
from stewardry_activities.tools.openapi.oauth import Token
from stewardry_activities.tools.source import Unsent

CLIENT, SECRET = "urn:shop", "a+b/c=="


def token(client, url="http://issuer.example", **settings):
    written = {"token_url": f"{url}/token", "client_id": CLIENT, "client_secret": SECRET} | settings
    return Token(OAuthSettings(**written), client, {})


@pytest.fixture(scope="module")
async def issuer():
    async with node.server("issuer.js", CLIENT, SECRET) as port:
        yield f"http://127.0.0.1:{port}"


@pytest.mark.slow
@node.needs("oidc-provider")
@pytest.mark.parametrize("send", ["basic", "body"])
async def test_oidc_provider_gives_a_token_at_the_first_request(issuer, send):
    asked = []

    async def note(request):
        asked.append(request.url.path)

    async with httpx2.AsyncClient(trust_env=False, event_hooks={"request": [note]}) as client:
        form = {"token": await token(client, issuer, send=send).current(), "client_id": CLIENT, "client_secret": SECRET}
        known = (await client.post(f"{issuer}/token/introspection", data=form)).json()

    assert (known["active"], known["client_id"], asked) == (True, CLIENT, ["/token", "/token/introspection"])


@pytest.mark.slow
@node.needs("oidc-provider")
async def test_oidc_providers_refusal_of_a_wrong_secret_is_for_a_person_to_mend(issuer):
    async with httpx2.AsyncClient(trust_env=False) as client:
        with pytest.raises(Unsent, match="invalid_client") as refusal:
            await token(client, issuer, client_secret="a b/c==").current()

    assert not refusal.value.passing


def undecoding(asked, answer):
    """A client of an issuer that takes basic authentication as it comes."""

    def handle(request):
        asked.append(b64decode(request.headers["Authorization"].removeprefix("Basic ")).decode())
        return answer if asked[-1] == f"shop:{SECRET}" else httpx2.Response(401, json={"error": "invalid_client"})

    return httpx2.AsyncClient(transport=httpx2.MockTransport(handle))


async def test_an_issuer_that_decodes_nothing_is_asked_again_and_then_only_in_its_way():
    asked = []
    held = token(undecoding(asked, httpx2.Response(200, json={"access_token": "t"})), client_id="shop")

    await held.current(refused=await held.current())

    assert asked == ["shop:a%2Bb%2Fc%3D%3D", f"shop:{SECRET}", f"shop:{SECRET}"]


async def test_the_refusal_that_is_reported_is_the_one_that_got_furthest():
    held = token(undecoding([], httpx2.Response(400, json={"error": "invalid_scope"})), client_id="shop")

    with pytest.raises(Unsent, match="invalid_scope"):
        await held.current()


async def test_an_echo_of_the_basic_credentials_is_taken_out():
    held = token(undecoding([], httpx2.Response(200, json={"access_token": "t"})), client_id="shop")
    await held.current()

    assert held.taken_out_of(f"Basic {b64encode(f'shop:{SECRET}'.encode()).decode()}") == "Basic [token]"
