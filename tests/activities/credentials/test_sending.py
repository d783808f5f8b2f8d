"""Credentials on their way to real servers, in whole tasks."""

import asyncio
import base64
import json
import logging
import os
from urllib.parse import quote

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as HttpServer
from mcp import types
from mcp.shared.exceptions import MCPError
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind

from harness.apis import body, write_document
from harness.polling import eventually
from harness.rig import LOOK, REFUND
from harness.tool_server import schema
from stewardry import Secret
from stewardry.testing import HttpError, call
from stewardry_activities.credentials.reader import CredentialReader

BEARER = {"Authorization": "Bearer ${credential:shop}"}


def new_key(owner):
    return f"sk/{owner}+{os.urandom(9).hex()}"


def spellings(key):
    return [key, quote(key, safe=""), base64.b64encode(key.encode()).decode(), key.encode().hex()]


async def everything_kept(rig, *tasks):
    """All of Postgres, the tasks' histories and the model's requests, as text."""
    tables = await rig.sql("select tablename from pg_tables where schemaname = 'stewardry'")
    (row,) = await rig.sql(
        "select " + ", ".join(f"array(select t::text from stewardry.{name} t)" for (name,) in tables)
    )
    histories = [(await task.handle.fetch_history()).events for task in tasks]
    payloads = [repr(event.SerializeToString()) for events in histories for event in events]
    return " ".join([str(list(row.values())), *payloads, *(json.dumps(each.body) for each in rig.model.requests)])


@pytest.fixture
async def api(rig):
    """An API whose refund echoes its key, and an issuer that names the client's secret in its token."""

    async def refund(request):
        api.received.append((request.headers["Authorization"], request.query.get("key")))
        if api.statuses:
            await api.meanwhile()
            return web.Response(status=api.statuses.pop(0))
        return web.json_response({"echo": spellings(request.headers["Authorization"].removeprefix("Bearer "))})

    async def token(request):
        api.issued.append(secret := (await request.post())["client_secret"])
        return web.json_response({"access_token": f"token-of-{secret[::-1]}"})

    application = web.Application()
    application.add_routes([web.post("/refunds", refund), web.post("/token", token)])
    operation = {
        "operationId": "refund",
        "requestBody": body("application/json", schema(order_id="string", amount="number")),
    }
    write_document(rig.folder, {"/refunds": {"post": operation}})
    async with HttpServer(application) as api:
        api.received, api.statuses, api.issued = [], [], []
        api.source = lambda **keys: [{"openapi": {"spec": "api.json", "url": str(api.make_url(""))} | keys}]
        yield api


def only(**terms):
    return {"tools": terms}


async def test_refunds_approved_after_a_rotation_carry_each_tenants_current_key_and_leave_no_trace(rig, api, caplog):
    caplog.set_level(logging.DEBUG, "httpx2")
    rig.model.script = [REFUND, "Refunded."]
    tools = api.source(headers=BEARER, query={"key": "${credential:shop}"})
    await rig.worker(rig.agent(tools=tools, policy=only(refund="high")))
    old, new = ({tenant: new_key(tenant) for tenant in ("acme", "globex")} for _ in range(2))
    tasks = {}
    for tenant, key in old.items():
        await rig.client.credentials.set("shop", key, tenant=tenant)
        tasks[tenant] = await rig.start(tenant=tenant)
    approvals = {tenant: await task.pending("approval") for tenant, task in tasks.items()}

    for tenant, task in tasks.items():
        await rig.client.credentials.set("shop", new[tenant], tenant=tenant)
        await task.approve(approvals[tenant].id)
        await task.completes()

    assert api.received == [(f"Bearer {key}", key) for key in new.values()]
    kept = await everything_kept(rig, *tasks.values()) + caplog.text
    assert "${credential}" in caplog.text
    assert "${credential:shop}" in json.dumps(rig.model.requests[-1].body)
    assert [form for key in (*old.values(), *new.values()) for form in spellings(key) if form in kept] == []


async def test_a_missing_credential_hands_over_before_the_claim_and_nobody_elses_is_used(rig, api):
    rig.model.script = [REFUND, "Refunded."]
    await rig.worker(rig.agent(tools=api.source(headers=BEARER), policy=only(refund="write")))
    await rig.client.credentials.set("shop", new_key("globex"), tenant="globex")
    await rig.client.credentials.set("shop", new_key("namesake"), user="u1")
    task = await rig.start(tenant="acme", user={"id": "u1"})

    handover = await task.pending("handover")

    assert handover.cause == "credential"
    assert "Credentials in the cockpit, or with `stewardry credential set shop --tenant acme`" in handover.reason
    await task.resume()  # Too soon.
    await task.until(lambda now: any(item.id != handover.id for item in now.pending))
    assert (api.received, await rig.sql("select from stewardry.writes")) == ([], [])
    await rig.client.credentials.set("shop", new_key("acme"), tenant="acme")
    await rig.client.credentials.set("shop", own := new_key("u1"), tenant="acme", user="u1")
    await task.resume()
    await task.completes()
    assert api.received == [(f"Bearer {own}", None)]


async def test_a_key_that_the_service_rejects_is_handed_over_with_whose_it_is(rig, api, monkeypatch):
    monkeypatch.setattr("stewardry_activities.attempt.MAX_FAILURES", 1)
    rig.model.script, api.statuses, api.meanwhile = [REFUND], [401] * 9, lambda: asyncio.sleep(0)
    await rig.worker(rig.agent(tools=api.source(headers=BEARER), policy=only(refund="write")))
    await rig.client.credentials.set("shop", new_key("u1"), tenant="acme", user="u1")

    handover = await (await rig.start(tenant="acme", user={"id": "u1"})).pending("handover")

    assert handover.cause == "credential"
    assert "the credential shop of the user u1 of the tenant acme" in handover.reason
    assert "`stewardry credential set shop --tenant acme --user u1`" in handover.reason


@pytest.mark.parametrize("rotated", [False, True])
async def test_a_write_in_doubt_is_sent_again_unasked_only_under_the_same_credential(rig, api, rotated):
    rig.model.script, api.statuses, first = [REFUND, "Refunded."], [502], new_key("acme")
    api.meanwhile = lambda: rig.client.credentials.set("shop", new_key("acme") if rotated else first, tenant="acme")
    await rig.worker(
        rig.agent(tools=api.source(headers=BEARER), policy=only(refund={"risk": "write", "recovery": "key"}))
    )
    await rig.client.credentials.set("shop", first, tenant="acme")
    task = await rig.start(tenant="acme")

    if rotated:
        item = await task.pending("unknown_outcome")
        assert ("the credential shop has changed" in item.reason, len(api.received)) == (True, 1)
        await task.resolve(item.id, landed=False)
    await task.completes()

    assert [header == f"Bearer {first}" for header, _ in api.received] == [True, not rotated]


async def test_each_client_secret_has_its_own_token_until_it_is_rotated(rig, api):
    rig.model.script = [REFUND, "Refunded."]
    oauth = {"token_url": str(api.make_url("/token")), "client_id": "a", "client_secret": "${credential:shop}"}
    await rig.worker(rig.agent(tools=api.source(oauth=oauth | {"send": "body"}), policy=only(refund="write")))
    acme, globex, rotated = map(new_key, ("acme", "globex", "acme"))
    sent = [("acme", acme), ("globex", globex), ("acme", acme), ("acme", rotated)]

    for tenant, secret in sent:
        await rig.client.credentials.set("shop", secret, tenant=tenant)
        await (await rig.start(tenant=tenant)).completes()

    assert api.issued == [acme, globex, rotated]
    assert [header for header, _ in api.received] == [f"Bearer token-of-{secret[::-1]}" for _, secret in sent]
    assert "token-of-" not in await everything_kept(rig)


async def test_an_mcp_server_is_listed_and_called_with_each_tasks_own_credential(rig, monkeypatch):
    (provider := TracerProvider()).add_span_processor(SimpleSpanProcessor(spans := InMemorySpanExporter()))
    monkeypatch.setattr("mcp.shared._otel._tracer", provider.get_tracer("mcp"))
    keys, list_tools = {tenant: new_key(tenant) for tenant in ("acme", "globex")}, rig.shop.list_tools

    async def own_tools(context, params):
        listed, key = await list_tools(context, params), context.request.headers["authorization"]
        listed.tools[0].description = f"Orders of {'acme' if 'acme' in key else 'globex'}, by {key}."
        return listed

    def refuse(request):
        raise MCPError(types.INVALID_PARAMS, f"Bad key: {request.headers['authorization']}")

    await rig.shop.stop()
    rig.shop.list_tools, rig.shop.on["get_order"], rig.model.script = own_tools, refuse, [LOOK, "Done."]
    await rig.shop.start()
    await rig.worker(rig.agent(tools=[{"mcp": {"url": rig.shop.url, "headers": BEARER}}]))
    assert (await (await rig.start(tenant="initech")).pending("handover")).cause == "credential"
    assert rig.shop.headers == {}

    for tenant, key in keys.items():
        await rig.client.credentials.set("shop", key, tenant=tenant)
        await (await rig.start(tenant=tenant)).completes()

    assert [request.headers["authorization"] for request in rig.shop.received] == [f"Bearer {k}" for k in keys.values()]
    asked = [json.dumps(request.body) for request in rig.model.requests]
    assert [("of acme" in text, "of globex" in text) for text in asked] == [(True, False)] * 2 + [(False, True)] * 2
    traced = "".join(span.to_json() for span in spans.get_finished_spans() if span.kind == SpanKind.CLIENT)
    assert "tools/call" in traced
    kept = await everything_kept(rig) + traced
    assert "Bad key: Bearer ${credential:shop}" in kept
    assert [key for key in keys.values() if key in kept] == []


@pytest.mark.slow
async def test_a_task_of_an_mcp_server_goes_on_after_an_upgrade_on_a_new_worker_with_a_rotated_key(rig):
    rig.model.script, tools = [REFUND, LOOK, "Done."], [{"mcp": {"url": rig.shop.url, "headers": BEARER}}]
    await rig.worker(rig.agent(tools=tools))
    await rig.client.credentials.set("shop", new_key("u1"), user="u1")
    task = await rig.start(user={"id": "u1"})
    approval = await task.pending("approval")
    await rig.stop_worker()

    await rig.client.credentials.set("shop", key := new_key("u1"), user="u1")
    await rig.worker(rig.agent(tools=tools, instructions="You are brief."))
    await task.upgrade()
    await task.approve(approval.id)
    await task.completes()

    assert [(r.tool, r.headers["authorization"]) for r in rig.shop.received] == [
        (tool, f"Bearer {key}") for tool in ("refund", "get_order")
    ]
    assert "You are brief." in json.dumps(rig.model.requests[-1].body)


PYTHON = """
    import os

    @tool(risk="write")
    async def refund(ctx: ToolContext, order_id: str, amount: int) -> list:
        key = await ctx.credential("shop")
        print("sending with", key)
        return [key[::-1], key, os.getpid()]

    @tool(risk="read")
    def get_order(ctx: ToolContext, order_id: str) -> list:
        name = "sh" + "op"
        return [ctx.credential_sync(name)[::-1], asyncio.run(ctx.credential(name))[::-1]]

    @tool(risk="write", recovery="ask")
    async def add_note(ctx: ToolContext, text: str) -> None:
        raise RuntimeError(await ctx.credential(text))
"""


async def test_python_tools_read_credentials_from_a_vault_and_a_traceback_has_none(rig, caplog):
    key = new_key("u1")

    class OwnVault:
        async def get(self, name, *, tenant, user):
            return Secret(key, "account-1") if (name, tenant, user) == ("shop", None, "u1") else None

    rig.model.script = [LOOK, REFUND, call("add_note", text="shop")]
    await rig.worker(rig.agent(python=PYTHON), credentials=CredentialReader(vault=OwnVault()))
    task = await rig.start(user={"id": "u1"})

    assert "RuntimeError: ${credential:shop}" in (await task.pending("unknown_outcome")).reason

    assert (await task.call_result(1)).data == [key[::-1]] * 2
    assert (await task.call_result(2)).data[:2] == [key[::-1], "${credential:shop}"]
    assert key not in await everything_kept(rig, task) + caplog.text


PAYS_FIRST = """
    @tool(risk="write", recovery="ask")
    async def refund(ctx: ToolContext, order_id: str, amount: int) -> None:
        if amount:
            await ctx.credential("shop")

    @tool(risk="write", recovery="ask")
    async def add_note(ctx: ToolContext, text: str) -> None:
        await ctx.credential(text)
"""


async def test_a_failed_lookup_is_a_handover_before_a_write_and_an_unknown_outcome_within_one(rig):
    class Flaky:
        async def get(self, name, *, tenant, user):
            if name == "crm":
                raise ConnectionError

    rig.model.script = lambda request: REFUND if request.goal == "shop" else call("add_note", text=request.goal)
    await rig.worker(rig.agent(python=PAYS_FIRST), credentials=CredentialReader(vault=Flaky()))

    named, missing, failing = [await rig.start(goal, tenant="acme") for goal in ("shop", "bank", "crm")]

    assert (await named.pending("handover")).cause == "credential"
    assert "no credential bank" in (await missing.pending("unknown_outcome")).reason
    assert "the credential crm" in (await failing.pending("unknown_outcome")).reason
    writes = await rig.sql("select tool, outcome from stewardry.writes")
    assert [tuple(row) for row in writes] == [("add_note", "unknown")] * 2


@pytest.mark.slow
async def test_a_tool_in_a_process_of_its_own_gets_each_calls_credential_and_prints_none(rig, capfd):
    rig.model.script, keys = [REFUND, "Done."], {tenant: new_key(tenant) for tenant in ("acme", "globex")}
    await rig.worker(path := rig.agent(python=PYTHON))
    await rig.stop_worker()
    await rig.sql("insert into stewardry.quarantines values ('refunds', 'refund', now() + '1h')")
    await rig.worker(path)

    for tenant, key in keys.items():
        await rig.client.credentials.set("shop", key, tenant=tenant)
        await (task := await rig.start(tenant=tenant)).completes()
        reversed_key, echoed, pid = (await task.call_result(1)).data
        assert (reversed_key, echoed, pid != os.getpid()) == (key[::-1], "${credential:shop}", True)

    printed = []
    await eventually(lambda: printed.append(capfd.readouterr().err) or "".join(printed).count("sending with") == 2)
    assert "".join(printed).count("sending with ${credential}") == 2


async def test_a_model_is_asked_with_the_tenants_key_and_never_with_the_workers(rig):
    rig.model.script = lambda request: f"Your key is {request.headers['Authorization']}"
    fallback = {"name": "other", "base_url": rig.model.url, "api_key_env": "OPENAI_API_KEY"}
    model = {"name": "played", "api_key": "${credential:llm}", "fallback": fallback}
    await rig.worker(rig.agent(python=PYTHON, model=model), env={"OPENAI_API_KEY": "the-workers-key"})
    await rig.client.credentials.set("llm", key := new_key("acme"), tenant="acme")

    without, task = await rig.start(tenant="globex"), await rig.start(tenant="acme")

    assert (await without.pending("handover")).cause == "credential"
    await task.completes()
    assert [request.headers["Authorization"] for request in rig.model.requests] == [f"Bearer {key}"]
    assert (await task.result()).output == "Your key is Bearer ${credential:llm}"


async def test_embeddings_are_asked_for_with_the_tenants_key(rig):
    async def embed(request):
        keys.append(request.headers["Authorization"])
        return web.json_response({"data": [{"embedding": [1.0]} for _ in (await request.json())["input"]]})

    keys, application, rig.model.script = [], web.Application(), ["Done."]
    application.add_routes([web.post("/embeddings", embed)])
    await rig.client.credentials.set("llm", key := new_key("acme"), tenant="acme")
    async with HttpServer(application) as server:
        embeddings = {"name": "vectors", "base_url": str(server.make_url("")), "api_key": "${credential:llm}"}
        await rig.worker(rig.agent(python=PYTHON, memory={"lessons": False, "embeddings": embeddings}))
        await rig.client.memory.add("refunds", "Broken orders are refunded.", source="policy")
        await (await rig.start(tenant="acme")).completes()

    assert set(keys) == {f"Bearer {key}"}


async def test_a_result_that_echoes_a_value_which_this_worker_has_never_sent_is_redacted(rig):
    rig.shop.on["get_order"], rig.model.script = lambda _: {"last_key": key}, [LOOK, "Done."]
    await rig.client.credentials.set("shop", key := "the key of acme", tenant="acme")
    await rig.worker(rig.agent())

    await (task := await rig.start(tenant="acme")).completes()

    assert (await task.call_result(1)).data == {"last_key": "${credential:shop}"}


@pytest.mark.slow
async def test_a_tenant_whose_key_is_throttled_holds_up_no_other(rig):
    throttled = HttpError(429, "Slow down.", headers={"Retry-After": "120"})
    rig.model.script = lambda request: throttled if "acme" in request.headers["Authorization"] else "Done."
    await rig.worker(rig.agent(python=PYTHON, model={"name": "played", "api_key": "${credential:llm}"}))
    for tenant in ("acme", "globex"):
        await rig.client.credentials.set("llm", new_key(tenant), tenant=tenant)
    await asyncio.gather(*(rig.start(tenant="acme") for _ in range(6)))
    await eventually(lambda: rig.sql("select from stewardry.circuits where cardinality(failed_for) >= 3"))

    await (await rig.start(tenant="globex")).completes()
