"""Which keys and headers reach which address."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from stewardry.config.agent import AgentSettings, Model, ModelSettings
from stewardry_activities.models.endpoints import Endpoints
from stewardry_activities.models.errors import ModelError
from stewardry_activities.models.transport import Transport

AMBIENT = {
    "OPENAI_API_KEY": "ambient-key",
    "OPENAI_ADMIN_KEY": "ambient-admin",
    "OPENAI_ORG_ID": "ambient-organization",
    "OPENAI_PROJECT_ID": "ambient-project",
    "OPENAI_CUSTOM_HEADERS": "X-Team: ambient-team\nUser-Agent: ambient-agent",
}
ACME = {"name": "m", "base_url": "https://acme.example/v1", "api_key_env": "ACME_KEY", "headers": {"X-Key": "acme"}}


@pytest.fixture(params=["ask", "embed"])
async def sent(request, monkeypatch):
    """Sends a request through the SDK to a path of a server that answers 401. Gives its headers and the error."""
    received = []

    async def refuse(http):
        received.append(http.headers)
        return web.json_response({"error": {"message": "Who is it?"}}, status=401)

    application = web.Application()
    application.router.add_post("/{path:.*}", refuse)
    for name, value in AMBIENT.items():
        monkeypatch.setenv(name, value)
    async with TestServer(application) as server:
        transport = Transport(AMBIENT | {"OPENAI_BASE_URL": str(server.make_url("/openai")), "ACME_KEY": "acme-key"})

        async def send(path, **settings):
            model = Model(name="m", base_url=path and str(server.make_url(path)), **settings)
            with pytest.raises(ModelError) as failure:
                await (transport.ask(model, {}) if request.param == "ask" else transport.embed(model, ["a"]))
            return received[-1], str(failure.value)

        yield send
        await transport.close()


async def test_another_address_gets_nothing_of_openais(sent):
    headers, _ = await sent("/acme")

    assert "ambient" not in str(headers)


async def test_a_refusal_for_want_of_a_key_names_the_setting(sent):
    _, error = await sent("/acme")

    assert "no api_key_env" in error


async def test_an_authorization_header_meant_for_openai_does_not_replace_another_providers_key(sent, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer ambient-proxy")

    headers, _ = await sent("/acme", api_key_env="ACME_KEY", headers={"X-Title": "Shop"})

    assert (headers.getall("Authorization"), headers["X-Title"]) == (["Bearer acme-key"], "Shop")


@pytest.mark.parametrize("path", [None, "/openai/"])
async def test_openai_base_url_gets_openais_settings(sent, path):
    headers, _ = await sent(path)

    assert [headers[name] for name in ("Authorization", "OpenAI-Project", "X-Team")] == [
        "Bearer ambient-key",
        "ambient-project",
        "ambient-team",
    ]


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://api.openai.com/v1/", "ambient-key"),
        ("https://eu.api.openai.com/v1", "ambient-key"),
        ("http://api.openai.com/v1", "none"),
        ("https://api.openai.com.example/v1", "none"),
        ("https://api.openai.com@acme.example/v1", "none"),
        ("https://acme.example/api.openai.com/", "none"),
        ("https://shop.openai.azure.com/openai/v1", "none"),
    ],
)
def test_only_openais_own_hosts_get_its_key(url, key):
    assert Endpoints(AMBIENT).credentials(Model(name="m", base_url=url)) == (url, key)


@pytest.mark.parametrize("role", ["fallback", "routine"])
@pytest.mark.parametrize(
    ("other", "host", "key"),
    [
        ({}, "acme.example", "acme-key"),
        ({"base_url": "https://other.example"}, "other.example", "none"),
        ({"base_url": "https://proxy.example", "api_key_env": "OPENAI_API_KEY"}, "proxy.example", "ambient-key"),
        ({"api_key_env": "OPENAI_API_KEY"}, "api.openai.com", "ambient-key"),
        ({"base_url": None}, "api.openai.com", "ambient-key"),
    ],
)
def test_a_second_model_never_takes_one_providers_key_to_another(role, other, host, key):
    written = ModelSettings.model_validate(ACME | {role: {"name": "second"} | other})
    stored = ModelSettings.model_validate_json(written.model_dump_json())
    second, endpoints = stored.routine or stored.fallback[0], Endpoints(AMBIENT | {"ACME_KEY": "acme-key"})

    assert (endpoints.host(second), endpoints.credentials(second)[1]) == (host, key)
    assert bool(second.headers) == (host == "acme.example")


@pytest.mark.parametrize(("today", "key"), [({}, "none"), ({"api_key_env": "OPENAI_API_KEY"}, "ambient-key")])
def test_a_version_of_format_1_sends_the_key_elsewhere_only_if_todays_file_says_so(today, key):
    proxy = {"name": "m", "base_url": "https://proxy.example"}
    agent = AgentSettings(name="refunds", instructions="Settle it.", model=proxy | today)

    assert Endpoints(AMBIENT, [agent]).credentials(Model(**proxy, api_key_env="OPENAI_API_KEY"))[1] == key
