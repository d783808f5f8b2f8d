"""A gateway as the Python SDK's client meets it, in both revisions of the protocol."""

import asyncio
import base64

import pytest
from mcp import Client, StdioServerParameters, types
from mcp.shared.exceptions import MCPError

from harness import commands
from harness.cockpit import ok, refusal
from harness.files import PHOTO
from harness.gateway import CONFIRM, ORDER, REFUND, answer_soon, connected, final, serve, status, text
from harness.polling import eventually

both_revisions = pytest.mark.parametrize("mode", ["auto", "legacy"])
TASKS = "io.modelcontextprotocol/tasks"


@pytest.fixture
async def token(rig):
    return await rig.client.tokens.create("ana", ["requester"], attributes={"order": "7"})


async def gateway(rig, **agent):
    await serve(rig, requesters=True, **agent)
    return await rig.cockpit()


async def approve(rig):
    (entry,) = await eventually(rig.client.inbox)
    await rig.client.approve(entry.task, entry.item.id, by="ben")


@both_revisions
async def test_a_call_that_waits_is_pending_and_a_tool_waits_for_it(rig, token, mode, monkeypatch):
    answer_soon(monkeypatch)
    async with connected(await gateway(rig), token, mode=mode) as client:
        order = await final(client, "get_order", ORDER)
        assert (order.is_error, order.structured_content) == (False, {"id": "7", "total": 80})

        async def asked():
            result = await client.call_tool("refund", REFUND)
            return result if result.meta.get("stewardry/waits-for") == "approval" else None

        pending = await eventually(asked)
        assert (pending.is_error, status(pending)) == (True, "pending")
        assert "has not run yet" in text(pending)
        assert "Do not work around it" in text(pending)
        await approve(rig)

        paid = await final(client, "wait_for_call", {"call": pending.meta["stewardry/call"]})
        again = await final(client, "refund", REFUND)
    assert (paid.is_error, text(paid), again.structured_content) == (False, '{"ok": true}', {"ok": True})
    assert "was not made again" in text(again)
    assert rig.shop.arguments("refund") == [REFUND]


async def test_only_what_the_policy_offers_this_caller_now_is_listed(rig, token):
    risks = {"refund": {"risk": "high", "bind": {"order_id": "user.order"}}, "close_account": "write"}
    risks |= {"add_note": {"risk": "write", "withheld": True}}
    phases = {"look": {"tools": ["get_order"], "next": ["act"]}, "act": {"tools": ["*"]}}
    rules = [{"tool": "close_account", "when": "user.id != 'ben'", "then": "deny"}]
    cockpit = await gateway(rig, risks=risks, policy={"phases": phases, "rules": rules})

    async def listed(token):
        async with connected(cockpit, token) as client:
            before = [tool.name for tool in (await client.list_tools()).tools]
            await final(client, "set_phase", {"phase": "act"})
            return before, {tool.name: tool for tool in (await client.list_tools()).tools}

    before, anas = await listed(token)
    _, bens = await listed(await rig.client.tokens.create("ben", ["operator"]))

    assert before == ["get_order", "set_phase", "wait_for_call"]
    assert list(anas) == ["get_order", "find_refund", "refund", "wait_for_call"]
    assert list(bens) == ["get_order", "find_refund", "close_account", "wait_for_call"]
    assert list(anas["refund"].input_schema["properties"]) == ["amount", "reason_for_approver"]
    assert [anas[name].annotations.read_only_hint for name in ("get_order", "refund")] == [True, False]


@both_revisions
async def test_a_confirmation_is_asked_of_the_clients_user(rig, token, mode):
    shown, answers = [], iter(["decline", "accept"])

    async def user(context, params):
        shown.append(params.message)
        return types.ElicitResult(action=next(answers))

    async with connected(await gateway(rig, policy=CONFIRM), token, mode=mode, elicitation_callback=user) as client:
        results = [await final(client, "add_note", {"text": "Sorry."}) for _ in range(2)]

    assert [status(result) for result in results] == ["not_run", "ok"]
    assert shown == ['Do you confirm this call?\n\nadd_note {\n  "text": "Sorry."\n}'] * 2
    assert len(rig.shop.requests("add_note")) == 1


async def test_a_confirmation_that_comes_with_another_request_confirms_nothing(rig, token):
    async def user(context, params):
        raise AssertionError("The test answers.")

    async with connected(await gateway(rig, policy=CONFIRM), token, elicitation_callback=user) as client:
        asked = await client.session.call_tool("add_note", {"text": "Sorry."}, allow_input_required=True)
        accepted = dict.fromkeys(asked.input_requests, types.ElicitResult(action="accept"))
        answer = {"input_responses": accepted, "request_state": asked.request_state}

        for tool, arguments in [("refund", REFUND), ("add_note", {"text": "Not sorry."})]:
            with pytest.raises(MCPError, match="not given for this tool and these arguments"):
                await client.call_tool(tool, arguments, **answer)
        assert rig.shop.received == []

        await client.call_tool("add_note", {"text": "Sorry."}, **answer)
        await eventually(lambda: rig.shop.arguments("add_note") == [{"text": "Sorry."}])


async def test_an_older_clients_user_is_asked_once_and_may_confirm_after_the_call_was_pending(rig, token, monkeypatch):
    shown, decided = [], asyncio.Event()

    async def user(context, params):
        shown.append(params.message)
        await decided.wait()
        return types.ElicitResult(action="accept")

    answer_soon(monkeypatch)
    async with connected(await gateway(rig, policy=CONFIRM), token, mode="legacy", elicitation_callback=user) as client:
        while not shown:
            await client.call_tool("add_note", {"text": "Sorry."})
        assert status(await client.call_tool("add_note", {"text": "Sorry."})) == "pending"
        decided.set()
        await rig.shop.got("add_note")
    assert len(shown) == 1


async def post(caller, cockpit, method, capabilities, **params):
    """A request of 2026-07-28, written from the specification, since the SDK's client has no tasks extension."""
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
    meta["io.modelcontextprotocol/clientCapabilities"] = capabilities
    headers = {"Mcp-Protocol-Version": "2026-07-28", "Mcp-Method": method}
    headers["Mcp-Name"] = params.get("name") or params["taskId"]
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"_meta": meta, **params}}
    answer = (await caller.post(f"{cockpit.url}/mcp/shop", json=message, headers=headers)).json()
    return answer.get("result") or answer["error"]


async def test_a_client_that_declares_tasks_gets_one_for_a_call_that_waits(rig, token):
    cockpit = await gateway(rig, policy=CONFIRM)
    ana, eve = cockpit.caller(token), await cockpit.person("eve", "requester")
    tasks, with_forms = {"extensions": {TASKS: {}}}, {"extensions": {TASKS: {}}, "elicitation": {}}

    async def reaches(task, wanted, capabilities=tasks):
        async def look():
            found = await post(ana, cockpit, "tasks/get", capabilities, taskId=task["taskId"])
            return found if found["status"] == wanted else None

        return await eventually(look)

    refund = await post(ana, cockpit, "tools/call", tasks, name="refund", arguments=REFUND)
    assert (refund["resultType"], refund["status"], refund["ttlMs"]) == ("task", "working", None)
    assert (await post(eve, cockpit, "tasks/get", tasks, taskId=refund["taskId"]))["code"] == -32602
    assert (await post(ana, cockpit, "tasks/get", {}, taskId=refund["taskId"]))["code"] == -32021
    await approve(rig)
    assert (await reaches(refund, "completed"))["result"]["structuredContent"] == {"ok": True}

    note = await post(ana, cockpit, "tools/call", tasks, name="add_note", arguments={"text": "Sorry."})
    (prompt,) = (await reaches(note, "input_required", with_forms))["inputRequests"]
    await post(
        ana, cockpit, "tasks/update", tasks, taskId=note["taskId"], inputResponses={prompt: {"action": "accept"}}
    )
    await reaches(note, "completed")

    unwanted = await post(ana, cockpit, "tools/call", tasks, name="refund", arguments=REFUND | {"amount": 1})
    await post(ana, cockpit, "tasks/cancel", tasks, taskId=unwanted["taskId"])
    await reaches(unwanted, "cancelled")
    assert [request.tool for request in rig.shop.received] == ["refund", "add_note"]


@both_revisions
async def test_a_dropped_connection_abandons_no_write_and_its_repeat_is_no_second_one(rig, token, mode):
    cockpit = await gateway(rig, risks={"add_note": {"risk": "write", "repeatable": True}})
    release = rig.shop.hold("add_note")
    async with connected(cockpit, token, mode=mode) as client:
        calling = asyncio.create_task(client.call_tool("add_note", {"text": "Sorry."}))
        await rig.shop.got("add_note")
        calling.cancel()
    release.set()
    await eventually(lambda: rig.sql("select from stewardry.gateway_calls where done"))

    async with connected(cockpit, token, mode=mode) as client:
        assert status(await final(client, "add_note", {"text": "Sorry."})) == "ok"
    assert len(rig.shop.requests("add_note")) == 1


async def test_a_header_names_a_session_and_files_and_long_numbers_pass_whole(rig, token):
    python = f"""
    @tool(risk="read")
    def photo() -> File:
        return File({PHOTO!r}, "teapot.png")

    @tool(risk="read")
    def echo(amount: Decimal) -> str:
        return str(amount)
    """
    cockpit = await gateway(rig, python=python)
    async with connected(cockpit, token, session="ticket 1") as client:
        photo = await final(client, "photo", {})
    params = '{"name": "echo", "arguments": {"amount": 1.234567890123456789}}'
    body = f'{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {params}}}'
    headers = {"Content-Type": "application/json"}
    echo = ok(await cockpit.caller(token).post(f"{cockpit.url}/mcp/shop", content=body, headers=headers))["result"]

    assert [base64.b64decode(block.data) for block in photo.content if block.type == "image"] == [PHOTO]
    assert echo["content"][0]["text"] == "1.234567890123456789"
    assert [task.goal for task in await rig.client.list()] == [
        "Calls from ana",
        "Calls from ana, in the session ticket 1",
    ]


async def test_a_gateway_is_closed_to_all_but_operators_unless_it_says_otherwise(rig, token):
    await serve(rig, tenants=False, approval={"roles": ["finance"]})
    cockpit = await rig.cockpit()
    url, ping = f"{cockpit.url}/mcp/shop", {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    operator = await cockpit.person("ben", "operator")

    assert ok(await operator.post(url, json=ping))["result"] == {}
    assert "`requesters: true`" in refusal(await cockpit.caller(token).post(url, json=ping), 403)
    for role in ("viewer", "finance"):
        refusal(await (await cockpit.person(role, role)).post(url, json=ping), 403)
    refusal(
        await cockpit.caller(await rig.client.tokens.create("cy", ["admin"], tenant="acme")).post(url, json=ping), 404
    )
    refusal(await operator.post(url, json=ping, headers={"Origin": "https://example.com"}), 403)
    assert (await operator.get(url)).status_code == 405

    cookie = {"Cookie": f"stewardry_session={operator.token}", "X-Stewardry-Page": "1"}
    stranger = await cockpit.stranger.post(url, json=ping, headers=cookie)
    metadata = f"{cockpit.url}/.well-known/oauth-protected-resource/mcp/shop"
    assert (stranger.status_code, stranger.headers["WWW-Authenticate"]) == (
        401,
        f'Bearer resource_metadata="{metadata}"',
    )
    assert ok(await cockpit.stranger.get(metadata))["resource"] == url


async def test_the_same_by_plain_http(rig, token):
    cockpit = await gateway(rig, policy=CONFIRM)
    ana, calls = cockpit.caller(token), "/gateways/shop/calls"
    note, keyed = {"tool": "add_note", "arguments": {"text": "Sorry."}}, {"Idempotency-Key": "note-1"}

    assert "refund" in [tool["name"] for tool in await ana.read("/gateways/shop/tools")]
    pending = await ana.post(calls, json=note, headers=keyed, params={"wait": 30})
    call = pending.json()
    assert (pending.status_code, call["waits_for"]) == (202, "confirmation")
    assert "another call" in refusal(await ana.post(calls, json=note | {"arguments": {}}, headers=keyed), 409)
    assert (await ana.post(f"{calls}/{call['id']}/confirm", json={"prompt": call["asks"]["id"]})).status_code == 204

    assert (await ana.read(f"{calls}/{call['id']}", wait=30))["data"] == {"ok": True}
    again = await ana.post(calls, json=note, headers=keyed)
    assert (again.status_code, again.json()["id"], again.json()["repeat"]) == (200, call["id"], True)
    assert "tool is required" in refusal(await ana.post(calls, json={}), 422)
    refusal(await ana.post(f"{calls}/{call['id']}/withdraw"), 409)


@pytest.mark.slow
@both_revisions
async def test_connect_bridges_a_client_that_speaks_only_stdio(rig, token, mode):
    async def user(context, params):
        return types.ElicitResult(action="accept")

    url = f"{(await gateway(rig, policy=CONFIRM)).url}/mcp/shop"
    bridge = StdioServerParameters(
        command=str(commands.STEWARDRY), args=["connect", url, "--session", "desk"], env={"STEWARDRY_TOKEN": token}
    )
    async with Client(bridge, mode=mode, elicitation_callback=user) as client:
        assert "refund" in [tool.name for tool in (await client.list_tools()).tools]
        note = await final(client, "add_note", {"text": "Désolé."})

    assert (status(note), rig.shop.arguments("add_note")) == ("ok", [{"text": "Désolé."}])
    assert (await rig.client.get(note.meta["stewardry/task"])).goal.endswith("desk")


async def test_a_requester_cannot_end_their_session_to_be_rid_of_what_holds_it(rig, token):
    ana = (await gateway(rig)).caller(token)
    task = (await ana.post("/gateways/shop/calls", json={"tool": "get_order", "arguments": ORDER})).json()["task"]

    assert (await ana.post(f"/tasks/{task}/cancel")).status_code == 403
