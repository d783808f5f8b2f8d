"""A gateway as other real clients meet it: the TypeScript SDKs, the OpenAI Agents SDK, Stewardry's own, and OAuth."""

import asyncio
import json
import re
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest
from joserfc import jws
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

from harness import node
from harness.cockpit import refusal
from harness.gateway import CONFIRM, ORDER, REFUND, answer_soon, final, serve
from harness.oidc_provider import Provider, log_in
from harness.polling import eventually
from stewardry.testing import ScriptedModel, Stack, call
from stewardry_activities.runtime.http import tls


async def gateway(rig, **agent):
    """Its address, and a token for it."""
    await serve(rig, requesters=True, **agent)
    return f"{(await rig.cockpit()).url}/mcp/shop", await rig.client.tokens.create("ana", ["requester"])


async def approve(rig):
    async def cards():
        return [entry for entry in await rig.client.inbox() if entry.item.kind == "approval"]

    (entry,) = await eventually(cards)
    await rig.client.approve(entry.task, entry.item.id, by="ben")


@pytest.mark.slow
@node.needs("@modelcontextprotocol/sdk", "@modelcontextprotocol/client", "@modelcontextprotocol/ext-tasks")
@pytest.mark.parametrize(
    ("kind", "revision"),
    [
        ("1.x", "2025-11-25"),
        ("2.x", "2026-07-28"),
        pytest.param("tasks", "2026-07-28", marks=pytest.mark.slow),
    ],
)
async def test_a_typescript_client_reads_waits_for_an_approval_and_confirms(rig, monkeypatch, kind, revision):
    answer_soon(monkeypatch)
    script, address = node.FOLDER / "gateway-client.js", await gateway(rig, policy=CONFIRM)
    client = await asyncio.create_subprocess_exec("node", script, kind, *address, stdout=asyncio.subprocess.PIPE)
    try:
        assert await client.stdout.readline() == b"approve\n"
        assert rig.shop.requests("refund") == []
        await approve(rig)
        seen = json.loads(await client.stdout.read())
        assert await client.wait() == 0
    finally:
        if client.returncode is None:
            client.kill()

    assert seen == {
        "revision": revision,
        "tools": ["get_order", "find_refund", "add_note", "refund", "wait_for_call"],
        "results": [{"id": "7", "total": 80}, {"ok": True}, {"ok": True}],
        "waited": ["refund"],
        "asked": ['Do you confirm this call?\n\nadd_note {\n  "text": "Sorry."\n}'],
        "errors": [],
    }
    assert [request.tool for request in rig.shop.received] == ["get_order", "refund", "add_note"]


@pytest.mark.slow
async def test_a_stewardry_agent_follows_a_gateways_task_and_passes_its_confirmation_on(rig, servers):
    url, token = await gateway(rig, policy=CONFIRM)
    tools = [{"mcp": {"url": url, "headers": {"Authorization": f"Bearer {token}"}}}]
    model = ScriptedModel([call("refund", **REFUND), call("add_note", text="Sorry."), "Done."])
    async with Stack(rig.agent(tools=tools, risks={"refund": "write"}), model=model, servers=servers) as caller:
        task = await caller.client.start("refunds", "Order 7 came broken")

        async def pending(kind):
            return [item for item in (await caller.client.get(task)).pending if item.kind == kind]

        await eventually(lambda: pending("callback"))
        await approve(rig)
        (question,) = await eventually(lambda: pending("question"))
        await caller.client.message(task, "yes")
        await caller.client.result(task)

    assert "Do you confirm this call?" in question.text
    assert [result["data"] for result in model.requests[-1].results] == [{"ok": True}] * 2
    assert [request.tool for request in rig.shop.received] == ["refund", "add_note"]


@pytest.mark.slow
async def test_an_openai_agent_is_told_pending_within_its_default_timeout_and_waits_for_the_result(rig):
    from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner
    from agents.mcp import MCPServerStreamableHttp
    from openai import AsyncOpenAI

    async def wait(request):
        pending = request.messages[-1]["content"][0]["text"]
        await approve(rig)
        return call("wait_for_call", **json.loads(re.search(r"call wait_for_call with (\{.*?\})", pending)[1]))

    rig.model.script = [call("refund", **REFUND), wait, lambda request: request.messages[-1]["content"][0]["text"]]
    url, token = await gateway(rig)
    async with (
        AsyncOpenAI(base_url=rig.model.url, api_key="played") as openai,
        MCPServerStreamableHttp({"url": url, "headers": {"Authorization": f"Bearer {token}"}}) as shop,
    ):
        agent = Agent("support", model=OpenAIChatCompletionsModel("played", openai), mcp_servers=[shop])
        run = await Runner.run(agent, "Refund order 7.", run_config=RunConfig(tracing_disabled=True))

    assert shop.client_session_timeout_seconds == 5
    assert (run.final_output, rig.shop.arguments("refund")) == ('{"ok": true}', [REFUND])


async def test_a_subscription_and_a_request_state_that_is_no_calls_are_errors_of_the_protocol(rig):
    url, token = await gateway(rig)
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    headers = {"Authorization": f"Bearer {token}", "Mcp-Protocol-Version": "2026-07-28"}

    async def code(method, more_headers, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"_meta": meta, **params}}
        async with httpx2.AsyncClient(headers=headers, verify=tls(), trust_env=False) as http:
            answer = await http.post(url, json=message, headers={"Mcp-Method": method} | more_headers)
        return answer.json()["error"]["code"]

    assert await code("subscriptions/listen", {}, notifications={"toolsListChanged": True}) == -32601
    assert await code("tools/call", {"Mcp-Name": "refund"}, name="refund", requestState="call_0") == -32602


class Storage:
    """Where the SDK's OAuth client keeps what it has been given."""

    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


@node.needs("oidc-provider")
async def test_a_client_with_only_the_address_signs_its_user_in_for_this_gateway_alone(rig):
    async with node.server("sign-in-issuer.js") as port:
        issuer, storage, callback = Provider(port), Storage(), {}
        await serve(rig)
        cockpit = await rig.cockpit(at_own_address=True, **issuer.options)
        await issuer.set_up(cockpit, resources=True)
        url = f"{cockpit.url}/mcp/shop"

        async def open_browser(address):
            callback.update(parse_qsl(urlsplit(await log_in(cockpit.caller(None), address)).query))

        async def called_back():
            return AuthorizationCodeResult(**callback)

        metadata = OAuthClientMetadata(redirect_uris=[f"{cockpit.url}/unvisited/callback"])
        oauth = OAuthClientProvider(url, metadata, storage, open_browser, called_back)
        async with (
            httpx2.AsyncClient(auth=oauth, verify=tls(), trust_env=False, timeout=30) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            order = await final(client, "get_order", ORDER)

        ana = cockpit.caller(storage.tokens.access_token)
        assert json.loads(jws.extract_compact(ana.token.encode()).payload)["aud"] == url
        assert order.structured_content == {"id": "7", "total": 80}
        assert rig.shop.received[0].meta["stewardry/user"] == {"id": "ana@example.com"}
        assert "aud" in refusal(await ana.get("/gateways/shop/tools"), 401)
        assert "aud" in refusal(await ana.post(f"{cockpit.url}/mcp/bank", json={}), 401)
