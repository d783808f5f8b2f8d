import base64
import html
import json
import sys
from urllib.parse import quote

import pytest

from stewardry.config.agent import AgentSettings
from stewardry.config.tool_sources import McpSettings
from stewardry.records.values import cut
from stewardry_activities.runtime.secrets import Secrets
from stewardry_activities.tools.mcp.session import McpSession

VALUE = "Zq81mPx0vT4wLk7Rb2Ys"


def secrets(environ, **agent):
    return Secrets(AgentSettings(name="a", instructions="Pay.", model="m", **agent), environ)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, VALUE) for name in ("PGPASSWORD", "MYSQL_PWD", "GITHUB_PAT", "SECRET_KEY_BASE", "OPENAI_API_KEY_2")),
        *((name, VALUE) for name in ("NGROK_AUTHTOKEN", "GPG_PASSPHRASE", "stripeSecretKey", "SHOP_CREDENTIALS")),
        ("STEWARDRY_PAYLOAD_KEYS", f"an0ther/Key+of/the+list=,{VALUE}"),
        ("SHOP_AUTHORIZATION", f"Bearer {VALUE}"),
        ("DATABASE_URL", f"jdbc:postgresql://db/shop?user=app&password={VALUE}"),
        ("DATABASE", f"host=db password='{VALUE}' user=app"),
        ("STORAGE", f"AccountName=shop;AccountKey={VALUE};EndpointSuffix=example"),
        ("BROKERS", f"amqp://app:an0therPassword1@one,amqp://app:{VALUE}@two"),
        ("SENTRY_DSN", f"https://{VALUE}@errors.example/7"),
        ("SLACK_WEBHOOK_URL", f"https://hooks.example/services/T1/B2/{VALUE}"),
        ("OTEL_EXPORTER_OTLP_HEADERS", f"team=shop,authorization=Bearer%20{VALUE}"),
        ("SERVICE_ACCOUNT", json.dumps({"project_id": "shop", "private_key": VALUE})),
    ],
)
def test_a_secret_is_found_in_the_environment(name, value):
    assert secrets({name: value}).out_of(f"401 for {VALUE}.") == f"401 for ${{{name}}}."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PWD", "/srv/Agents2/refunds"),
        ("TOKEN_URL", "https://id.example/oauth2/token"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/shop2/account.json"),
        ("AWS_ACCESS_KEY_ID", VALUE),
        ("SECRET_NAME", "payments-prod-2"),
        ("AUTH_METHOD", "client_credentials"),
        ("DATABASE_URL", "postgresql://postgres:postgres@db/shop"),
        ("REPORT_URL", "https://shop.example/?sort_key=delivery_address"),
        ("TOKENIZER", "Xenova/all-MiniLM-L6-v2"),
        ("WEBHOOK_URL", "https://shop.example/notifications"),
    ],
)
def test_what_is_no_secret_stays_in_results(name, value):
    assert secrets({name: value}).out_of(value) == value


@pytest.mark.parametrize(
    "mcp",
    [
        {"url": "https://shop.example/mcp?api_key=${SHOP}"},
        {"url": "https://app:${SHOP}@shop.example/mcp"},
        {"command": ["shop", "--token", "${SHOP}"]},
        {"command": ["shop", "--api-key=${SHOP}"]},
        {"command": ["proxy", "--header", "Authorization: Bearer ${SHOP}"]},
    ],
)
def test_a_variable_that_the_agent_file_uses_as_a_credential_is_a_secret(mcp):
    assert secrets({"SHOP": "hunter22"}, tools=[{"mcp": mcp}]).out_of("hunter22") == "${SHOP}"


@pytest.mark.parametrize("option", ["--author", "--keyspace", "--key-file", "--auth-mode"])
def test_another_option_of_a_command_is_no_secret(option):
    mcp = {"command": ["shop", option, "${SHOP}"]}

    assert secrets({"SHOP": VALUE}, tools=[{"mcp": mcp}]).out_of(VALUE) == VALUE


def test_a_credential_that_is_written_in_the_agent_file_is_a_secret():
    mcp = {"url": "https://shop.example", "headers": {"Authorization": f"Bearer {VALUE}"}}

    assert secrets({}, tools=[{"mcp": mcp}]).out_of(VALUE) == "${Authorization}"


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("user", ["", "a:", "ab:", "abc:"])
def test_a_secret_in_base64_is_taken_out_wherever_it_begins(user, encode):
    secret = f"{VALUE}???>>>"

    left = secrets({"SHOP_KEY": secret}).out_of(encode(f"{user}{secret}:".encode()).decode())

    assert "${SHOP_KEY}" in left
    assert len(left.replace("${SHOP_KEY}", "")) <= 12


@pytest.mark.parametrize("encode", [html.escape, quote, lambda text: quote(quote(text)), lambda t: json.dumps(t)[1:-1]])
def test_an_escaped_secret_is_taken_out(encode):
    secret = f"{VALUE}<'\" é&"

    assert secrets({"SHOP_KEY": secret}).out_of(encode(secret)) == "${SHOP_KEY}"


def test_the_start_of_a_secret_is_taken_out_where_a_text_was_cut():
    left = secrets({"SHOP_KEY": VALUE}).out_of(cut(f"401 for {VALUE}", 27))

    assert left == "401 for ${SHOP_KEY}… [cut: 1 more characters]"


def test_a_secret_that_holds_another_is_taken_out_whole():
    assert secrets({"A_KEY": VALUE, "B_KEY": f"{VALUE}-more"}).out_of(f"{VALUE}-more") == "${B_KEY}"


async def test_what_an_mcp_server_writes_to_its_standard_error_is_shown_without_its_secrets(tmp_path, capfd):
    program = "import os, sys; sys.exit('bad key ' + os.environ['KEY'])"
    settings = McpSettings(command=[sys.executable, "-c", program], env={"KEY": "${SHOP}"})

    await McpSession(settings, tmp_path, {"SHOP": VALUE}, set(), set()).task

    said = capfd.readouterr().err
    assert ("bad key ${SHOP}" in said, VALUE in said) == (True, False)
