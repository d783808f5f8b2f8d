"""What a server's metadata may make a worker do, and what an agent file must say."""

import socket
from contextlib import asynccontextmanager

import httpx2
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from harness.apis import Recorded, write_document
from stewardry import Agent
from stewardry.config.consent import McpConsentSettings
from stewardry.config.tool_sources import McpSettings
from stewardry.config.validation import read
from stewardry.errors import InvalidInput
from stewardry.oauth import addresses
from stewardry.oauth.addresses import OAuthFailure
from stewardry.records.credentials import Owner
from stewardry_activities.consent.discovery import discover
from stewardry_activities.consent.service import Service
from stewardry_activities.runtime.agents import AgentLoader
from stewardry_activities.tools.source_pool import Sources

RESOURCE, ISSUER = "/.well-known/oauth-protected-resource/mcp", "/.well-known/oauth-authorization-server"


@asynccontextmanager
async def serving(answers):
    """A server on loopback that answers by path. It yields its origin, and the paths that it was asked for."""
    asked = []

    async def answer(request):
        asked.append(request.path)
        found = answers.get(request.path, web.Response(status=404))
        return web.json_response(found) if isinstance(found, dict) else found

    async with RawTestServer(answer) as server:
        yield f"http://127.0.0.1:{server.port}", asked


def service_at(url, **settings):
    return Service(settings=McpConsentSettings(**settings), urls=(url,), client_secret=None)


@pytest.mark.parametrize(
    "address", ["http://127.0.0.1", "https://127.0.0.1", "https://localhost", "https://2130706433"]
)
async def test_a_private_address_that_the_agent_file_does_not_name_is_not_called(address):
    async with serving({}) as (origin, asked), httpx2.AsyncClient(**addresses.client_options([])) as http:
        with pytest.raises(OAuthFailure, match="is not called"):
            await http.get(f"{address}:{origin.rpartition(':')[2]}/")
    assert asked == []


@pytest.mark.parametrize(
    ("resource", "issuer", "why"),
    [
        ({"resource": "{origin}/other"}, {}, "that of another resource"),
        ({"scopes_supported": ['a"b']}, {}, "scope that is not valid"),
        ({"padding": "x" * 1_100_000}, {}, "over the limit"),
        ({}, {"issuer": "{origin}/other"}, "metadata of the issuer .* is that of"),
        ({}, {"code_challenge_methods_supported": ["plain"]}, "PKCE"),
        ({}, {"authorization_endpoint": "javascript:void(0)"}, "is not https://"),
        ({}, None, "publishes no metadata"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_metadata_that_does_not_hold_is_refused_with_the_cause(resource, issuer, why):
    async with serving(answers := {}) as (origin, asked):

        def filled(changes):
            return {
                key: value.format(origin=origin) if isinstance(value, str) else value for key, value in changes.items()
            }

        answers[RESOURCE] = {"resource": f"{origin}/mcp", "authorization_servers": [origin]} | filled(resource)
        sound = {"issuer": origin, "authorization_endpoint": f"{origin}/auth", "token_endpoint": f"{origin}/token"}
        answers["/moved"] = sound | {"code_challenge_methods_supported": ["S256"]}
        moved = web.Response(status=302, headers={"Location": "/moved"})
        answers[ISSUER] = moved if issuer is None else answers["/moved"] | filled(issuer)
        service = service_at(f"{origin}/mcp")
        async with httpx2.AsyncClient(**addresses.client_options(service.trusted)) as http:
            with pytest.raises(OAuthFailure, match=why):
                await discover(http, service)
    assert "/moved" not in asked


async def test_a_server_cannot_send_a_registered_client_to_another_issuer():
    async with serving({}) as (other, asked_of_other), serving(answers := {}) as (origin, _):
        answers[RESOURCE] = {"resource": f"{origin}/mcp", "authorization_servers": [other]}
        service = service_at(f"{origin}/mcp", issuer=origin, client_id="agent")
        async with httpx2.AsyncClient(**addresses.client_options(service.trusted)) as http:
            with pytest.raises(OAuthFailure, match=r"consent\.issuer is"):
                await discover(http, service)
    assert asked_of_other == []


def test_a_consent_is_for_one_address_one_tenant_and_one_kind_of_user():
    ana, url = Owner(tenant="acme", user="ana"), "http://localhost/mcp"
    ids = [
        service_at(url).consent_id(ana),
        service_at(url + "2").consent_id(ana),
        service_at(url).consent_id(Owner(user="ana")),
        service_at(url, page="http://localhost/connect").consent_id(ana),
    ]
    assert len(set(ids)) == 4
    assert service_at(url, scopes=["more"], expires="1h").consent_id(ana) == ids[0]


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"consent": {"client_id": "agent"}}, "needs issuer"),
        ({"consent": {"client_secret": "${SECRET}"}}, "needs client_id"),
        ({"consent": {"page": "http://localhost/#/connect"}}, "no password or #fragment"),
        ({"consent": {"scopes": "orders refunds"}}, r"list several as \[a, b\]"),
        ({"consent": {"parameters": {"redirect_uri": "x"}}}, "sets itself"),
        ({"consent": True, "headers": {"authorization": "Bearer x"}}, "Authorization"),
        ({"consent": True, "url": None, "command": ["server"]}, "is for a url"),
    ],
)
def test_a_mistake_under_consent_is_named(settings, why):
    with pytest.raises(InvalidInput, match=why):
        read(McpSettings, {"url": "http://localhost/mcp"} | settings, "mcp")


def test_an_api_whose_document_names_no_flow_needs_one_in_the_agent_file(tmp_path):
    write_document(tmp_path, {"/things": {"get": {"operationId": "act"}}})
    with pytest.raises(InvalidInput, match=r"needs consent\.issuer or consent\.authorization_url"):
        Recorded(tmp_path, consent={"client_id": "agent"})


def test_an_agent_for_requesters_needs_a_page_for_them_to_consent_on():
    tools = [{"mcp": {"url": "http://localhost/mcp", "consent": True}}]
    agent = Agent(name="refunds", instructions="Settle it.", model="gpt-5-mini", tools=tools, requesters=True)
    with pytest.raises(InvalidInput, match=r"tools\[0\]\.mcp\.consent needs page"):
        AgentLoader(agent, Sources({}))


async def test_a_name_that_is_not_found_is_not_left_to_a_proxy(monkeypatch):
    def not_found(*arguments):
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", not_found)

    with pytest.raises(OAuthFailure, match="its name is not found"):
        await addresses.ensure_allowed(httpx2.URL("https://issuer.invalid"), [])
