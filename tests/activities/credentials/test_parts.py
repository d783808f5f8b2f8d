"""The parts of sending credentials that need no task."""

import asyncio
import base64
import json
import os
import sys
from contextlib import AsyncExitStack, suppress
from dataclasses import asdict
from unittest.mock import AsyncMock

import pytest

from harness.polling import eventually
from stewardry import Agent, AgentFileError, InvalidInput, MissingCredential, Settings, ToolContext
from stewardry.config.models import Model
from stewardry.config.tool_sources import McpSettings
from stewardry.records.credentials import Owner
from stewardry.records.values import cut
from stewardry.testing import ScriptedModel
from stewardry_activities.credentials import pool, seen
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.credentials.reader import CredentialReader
from stewardry_activities.models.transport import Transport
from stewardry_activities.tools.mcp.per_credential import McpPerCredential
from stewardry_activities.tools.python.credentials import always_read, ever_read, needed_by_write
from stewardry_activities.tools.python.parameters import Parameters
from stewardry_activities.tools.source import Invocation, NoCredential, Unsent

ACME, GLOBEX = Owner(tenant="acme"), Owner(tenant="globex")
KEY = "sk_live_51Hq7ZrT0aa3Xv9Lm2Kd"


def given(owner=ACME, **values):
    return CallCredentials(CredentialReader(given=values), owner)


@pytest.fixture
def values(monkeypatch):
    monkeypatch.setattr(seen, "SEEN", fresh := seen.SeenValues())
    return fresh


@pytest.mark.parametrize("others", [0, 300])
def test_a_value_is_found_in_any_spelling_among_however_many(values, others):
    own, key = seen.OwnValues(ACME), "p@ss/" + KEY
    for _ in range(others):
        values.remember("other", GLOBEX, os.urandom(12).hex())
    values.remember("shop", ACME, key)

    for text in [key, json.dumps(key).replace("/", "\\/"), "p%40ss%2F" + KEY, base64.b64encode(f"id:{key}".encode())]:
        assert "${credential:shop}" in own.redaction(str(text)).out_of(str(text))
    own.add("shop", key)
    ending = cut(f"key {key}", 20)
    assert own.redaction(ending).out_of(ending).startswith("key ${credential:shop}…")


async def test_a_tenants_values_change_nothing_in_anothers_results_or_errors(values):
    text = "invalid_client DE89370400440532013000 hunter2"
    await given(word="invalid_client", iban="DE89370400440532013000").read(["word", "iban"])
    await (globex := given(GLOBEX, shop="hunter2")).read(["shop"])

    assert globex.out_of(text) == seen.without_own(text) == text.replace("hunter2", "${credential:shop}")


async def test_a_log_loses_the_running_calls_values_and_unmistakable_ones_and_names_none(values):
    words = "failed stewardry_activities.tools.python.calling"
    for value in (*words.split(), f"-----BEGIN KEY-----\n{KEY}\n-----END KEY-----"):
        values.remember("payroll", ACME, value)
    await given(GLOBEX, shop="hunter2").read(["shop"])

    assert values.out_of(f"{words} {KEY} hunter2") == words + " ${credential}" * 2


async def test_a_value_in_use_is_taken_out_however_many_others_are_read(values, monkeypatch):
    monkeypatch.setattr(seen, "_MOST", 3)
    values.remember("shop", GLOBEX, KEY)
    await (acme := given(shop="hunter2")).read(["shop"])

    for number in range(5):
        values.remember("other", ACME, f"value{number}")

    assert (acme.out_of("hunter2"), values.out_of(KEY)) == ("${credential:shop}", "${credential}")


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"tools": [{"mcp": {"url": "http://${credential:host}/mcp"}}]}, "only in its query"),
        ({"tools": [{"mcp": {"command": ["shop", "${credential:key}"]}}]}, r"command\[1\] cannot take a credential"),
        ({"tools": [{"mcp": {"command": ["shop"], "env": {"K": "${credential:key:-ours}"}}}]}, "takes no default"),
        ({"tools": [{"mcp": {"command": ["shop"], "env": {"K": "${credentials.key}"}}}]}, "is not written as"),
        ({"model": {"name": "m", "base_url": "${credential:url}"}}, "base_url cannot take a credential"),
        ({"model": {"name": "m", "api_key": KEY}}, "never the key itself"),
        ({"model": {"name": "m", "api_key": "${credential:k}", "api_key_env": "K"}}, "keep one"),
    ],
)
def test_a_credential_in_the_wrong_place_is_refused(keys, complaint):
    with pytest.raises(AgentFileError, match=complaint) as raised:
        Agent(**{"name": "refunds", "instructions": "Settle.", "model": "m"} | keys)
    assert KEY not in str(raised.value)


async def test_a_value_that_no_header_can_carry_is_not_sent():
    with pytest.raises(NoCredential, match="no header can carry it"):
        await given(shop="key\r\nHost: other").read(["shop"], ["Bearer ${credential:shop}"])


async def test_a_vault_that_is_down_is_an_outage_and_the_tenants_key_is_not_used_for_the_user():
    class Down:
        async def get(self, name, *, tenant, user):
            if user:
                raise ConnectionError(KEY)
            return "the tenant's"

    with pytest.raises(Unsent, match="the vault raised ConnectionError") as raised:
        await CallCredentials(CredentialReader(vault=Down()), Owner(tenant="acme", user="u1")).read(["shop"])
    assert (raised.value.passing, KEY in str(raised.value)) == (True, False)


async def test_a_vault_is_imported_by_the_name_in_the_settings(tmp_path, monkeypatch):
    code = "class Own:\n    async def get(self, name, *, tenant, user):\n        return name + tenant\nvault = Own()"
    (tmp_path / "own_vault.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)

    found = await CredentialReader.of(Settings(vault="own_vault:vault")).find("shop", ACME, [])

    assert found.secret.value == "shopacme"
    with pytest.raises(InvalidInput, match="is a class; name an instance"):
        CredentialReader.of(Settings(vault="own_vault:Own"))


def test_a_read_needs_what_every_call_asks_for_and_a_write_all_that_it_cannot_do_without():
    async def pay(ctx: ToolContext, card: bool):
        headers = {"Authorization": f"Bearer {await ctx.credential('always')}"}
        if card:
            return await ctx.credential("if_card")
        return headers, await ctx.credential("otherwise")

    async def copes(ctx: ToolContext):
        with suppress(MissingCredential):
            await ctx.credential("optional")
        try:
            await ctx.credential("preferred")
        except MissingCredential:
            await ctx.credential(name="otherwise")

    assert [always_read(Parameters.of(function)) for function in (pay, copes)] == [["always"], []]
    assert needed_by_write(Parameters.of(pay)) == ["always", "if_card", "otherwise"]
    assert needed_by_write(Parameters.of(copes)) == ["otherwise"]
    assert ever_read(Parameters.of(copes)) == ["optional", "preferred", "otherwise"]


async def test_a_context_made_by_a_test_gives_its_credentials_and_shows_none():
    context = ToolContext(idempotency_key="k", task_id="t", credentials={"shop": KEY})

    assert await context.credential("shop") == KEY
    assert KEY not in f"{context!r} {asdict(context)}"


@pytest.mark.parametrize("header", ["Authorization", "authorization", "api-key"])
async def test_a_model_with_a_credential_in_its_headers_gets_no_key_of_the_workers(header):
    async with ScriptedModel(["Hello."]) as played:
        transport = Transport({"OPENAI_BASE_URL": played.url, "OPENAI_API_KEY": "the-workers-key"})
        model = Model(name="played", headers={header: "${credential:llm}"})
        await transport.ask(model, {"model": "played", "messages": []}, credentials=given(llm=KEY))
        await transport.close()

    assert played.requests[0].headers.getall(header) == [KEY]
    assert "the-workers-key" not in str(list(played.requests[0].headers.values()))


async def test_a_pool_is_bounded_and_closes_what_is_rotated_or_idle():
    closed, connections = [], pool.PerCredential("sessions", 2, idle=0.05)

    class Opened:
        def __init__(self, value):
            self.value = value

        async def close(self):
            closed.append(self.value)

    async def use(tenant, value):
        async def open_one():
            return Opened(value)

        return connections.use(await given(Owner(tenant=tenant), shop=value).read(["shop"]), open_one)

    async with await use("acme", "acme-first"):
        pass
    async with await use("acme", "acme-second"), await use("globex", "globex-first"):
        await eventually(lambda: closed == ["acme-first"])
        with pytest.raises(Unsent, match="all 2 of this worker's sessions are in use"):
            await (await use("initech", "initech-first")).__aenter__()
    await eventually(lambda: len(closed) == 3 and not connections.opened)


async def test_a_tenant_gets_only_its_share_of_a_pool_even_of_what_it_has_left_idle():
    connections = pool.PerCredential("processes", 4)

    async def use(tenant, user):
        resolved = await given(Owner(tenant=tenant, user=user), shop=KEY).read(["shop"])
        return connections.use(resolved, lambda: asyncio.sleep(0, AsyncMock()))

    for user in "abcd":
        async with await use("acme", user):
            pass
    async with AsyncExitStack() as held:
        for user in "aba":
            await held.enter_async_context(await use("acme", user))
        with pytest.raises(Unsent, match="its whole share of this worker's processes"):
            await held.enter_async_context(await use("acme", "c"))
        for tenant in ("globex", "initech"):
            await held.enter_async_context(await use(tenant, "a"))
    await connections.close()


SERVER = """
import json, os, sys
print("starting with", os.environ["KEY"], file=sys.stderr, flush=True)
for line in sys.stdin:
    asked = json.loads(line)
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "", "version": ""}},
        "tools/list": {"tools": []},
        "tools/call": {"content": [{"type": "text", "text": f"{os.getpid()} {os.environ['KEY']}"}]},
    }
    known = asked.get("method") in results
    answer = {"result": results[asked["method"]]} if known else {"error": {"code": -32601, "message": "Unknown"}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""


async def test_each_credential_has_a_process_of_its_own_whose_stderr_has_no_value(tmp_path, capfd):
    settings = McpSettings(command=[sys.executable, "-c", SERVER], env={"KEY": "${credential:shop}"})
    source, answers = McpPerCredential(settings, tmp_path, os.environ), []
    sent = [(ACME, f"{KEY}-${{HOME}}"), (GLOBEX, f"globex-{KEY}"), (ACME, f"{KEY}-${{HOME}}")]

    for owner, value in sent:
        context, credentials = ToolContext(idempotency_key="k", task_id="t"), given(owner, shop=value)
        call = {"tool": "who", "arguments": {}, "timeout": 10, "writes": False}
        answers.append((await source.call(Invocation(**call, context=context, credentials=credentials))).data.split())
    await source.close()

    assert [key for _, key in answers] == [value for _, value in sent]
    assert answers[0][0] == answers[2][0] != answers[1][0]
    assert capfd.readouterr().err.splitlines() == ["starting with ${credential}"] * 2
