"""Which keys and headers reach which address."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from stewardry.config.agent import AgentSettings
from stewardry.config.models import Model, ModelSettings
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
        ("http://api.openai.com/v1", None),
        ("https://api.openai.com.example/v1", None),
        ("https://api.openai.com@acme.example/v1", None),
        ("https://acme.example/api.openai.com/", None),
        ("https://shop.openai.azure.com/openai/v1", None),
    ],
)
def test_only_openais_own_hosts_get_its_key(url, key):
    assert Endpoints(AMBIENT).endpoint(Model(name="m", base_url=url)).key == key


@pytest.mark.parametrize("role", ["fallback", "routine"])
@pytest.mark.parametrize(
    ("other", "host", "key"),
    [
        ({}, "acme.example", "acme-key"),
        ({"base_url": "https://other.example"}, "other.example", None),
        ({"base_url": "https://proxy.example", "api_key_env": "OPENAI_API_KEY"}, "proxy.example", "ambient-key"),
        ({"api_key_env": "OPENAI_API_KEY"}, "api.openai.com", "ambient-key"),
        ({"base_url": None}, "api.openai.com", "ambient-key"),
    ],
)
def test_a_second_model_never_takes_one_providers_key_to_another(role, other, host, key):
    written = ModelSettings.model_validate(ACME | {role: {"name": "second"} | other})
    stored = ModelSettings.model_validate_json(written.model_dump_json())
    second, endpoints = stored.routine or stored.fallback[0], Endpoints(AMBIENT | {"ACME_KEY": "acme-key"})

    assert (endpoints.host(second), endpoints.endpoint(second).key) == (host, key)
    assert bool(second.headers) == (host == "acme.example")


@pytest.mark.parametrize(("today", "key"), [({}, None), ({"api_key_env": "OPENAI_API_KEY"}, "ambient-key")])
def test_a_version_of_format_1_sends_the_key_elsewhere_only_if_todays_file_says_so(today, key):
    proxy = {"name": "m", "base_url": "https://proxy.example"}
    agent = AgentSettings(name="refunds", instructions="Settle it.", model=proxy | today)

    assert Endpoints(AMBIENT, [agent]).endpoint(Model(**proxy, api_key_env="OPENAI_API_KEY")).key == key


CLAUDE = {"name": "claude-sonnet-5", "api": "anthropic"}
GATEWAY = ACME | CLAUDE | {"base_url": "https://acme.example"}
BEDROCK = {"name": "claude-sonnet-5", "platform": "bedrock", "region": "us-east-1", "api_key_env": "ACME_KEY"}


@pytest.mark.parametrize(
    ("first", "other", "host", "key"),
    [
        (ACME, CLAUDE, "api.anthropic.com", "claudes-key"),
        (GATEWAY, {"name": "second"}, "acme.example", "acme-key"),
        (GATEWAY, {"name": "gpt-5", "api": "responses"}, "api.openai.com", "ambient-key"),
        (CLAUDE | {"api_key_env": "ACME_KEY"}, {"name": "gpt-5", "api": "chat"}, "api.openai.com", "ambient-key"),
        (CLAUDE, {"name": "gpt-5", "api_key_env": "OPENAI_API_KEY"}, "api.openai.com", "ambient-key"),
        (CLAUDE, CLAUDE | {"base_url": "https://other.example"}, "other.example", None),
        (CLAUDE, BEDROCK | {"api_key_env": None}, "bedrock-runtime.us-east-1.amazonaws.com", None),
        (BEDROCK, {"name": "second"}, "bedrock-runtime.us-east-1.amazonaws.com", "acme-key"),
        (BEDROCK, {"name": "second", "platform": None}, "api.anthropic.com", "claudes-key"),
        (BEDROCK, {"name": "second", "api_key_env": "ANTHROPIC_API_KEY"}, "api.anthropic.com", "claudes-key"),
        (GATEWAY, {"name": "second", "base_url": None}, "api.anthropic.com", "claudes-key"),
        (ACME, {"name": "second", "api_key_env": "ANTHROPIC_API_KEY"}, "acme.example", "claudes-key"),
    ],
)
def test_no_key_crosses_between_anthropic_a_cloud_and_another_provider(first, other, host, key):
    written = ModelSettings.model_validate(first | {"fallback": other})
    stored = ModelSettings.model_validate_json(written.model_dump_json())
    endpoints = Endpoints(AMBIENT | {"ACME_KEY": "acme-key", "ANTHROPIC_API_KEY": "claudes-key"})

    for second in (written.fallback[0], stored.fallback[0]):
        assert (endpoints.host(second), endpoints.endpoint(second).key) == (host, key)


def test_a_fallback_of_openais_under_claude_must_name_its_api():
    with pytest.raises(ValueError, match=r"write \{name: gpt-5, api: chat\}"):
        ModelSettings.model_validate(CLAUDE | {"fallback": "gpt-5"})


def test_anthropics_key_is_never_sent_to_openai():
    with pytest.raises(ModelError, match=r"ANTHROPIC_API_KEY would be sent to api\.openai\.com"):
        Endpoints({"ANTHROPIC_API_KEY": "key"}).endpoint(Model(name="claude-opus-5", api_key_env="ANTHROPIC_API_KEY"))


def test_claude_has_room_to_think_by_default_wherever_it_stands():
    first = ModelSettings(name="gpt-5", fallback=[CLAUDE, BEDROCK, CLAUDE | {"max_output_tokens": 100}])

    assert [model.max_output_tokens for model in first.chain()] == [4096, 16_000, 16_000, 100]
