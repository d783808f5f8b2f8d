"""MCP servers of every quality."""

import base64
import sys

import psutil
import pytest
from mcp import types

from harness.polling import eventually
from harness.rig import LOOK, NOTE
from harness.tool_server import ToolServer, schema
from stewardry.testing import call
from stewardry_activities.tools.mcp.results import _structured

# A server of the 2025-11-25 revision, written out since the SDK's own also speaks the newer one.
OLDER = """
import json, os, sys
for line in sys.stdin:
    request = json.loads(line)
    method, params = request["method"], request.get("params", {})
    if method == "initialize":
        about = {"name": "older", "version": "1"}
        result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}
    elif method == "tools/list":
        result = {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("pid", "write", "die")]}
    elif method == "tools/call" and params["name"] != "die":
        result = {"content": [{"type": "text", "text": str(os.getpid())}]}
    elif "id" in request:
        sys.exit(1)
    else:
        continue
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


async def older_over_stdio(rig, script):
    (rig.folder / "older.py").write_text(OLDER)
    source = {"mcp": {"command": [sys.executable, "older.py"]}}
    return await rig.run(script, tools=[source], policy={"tools": {"pid": "read", "write": "write", "die": "write"}})


async def test_an_older_server_that_exits_at_the_newer_handshake_gets_the_older_one_and_one_session(rig):
    await (await older_over_stdio(rig, [call("pid"), call("write"), "Done."])).completes()

    first, second = rig.model.requests[2].results
    assert first["data"] == second["data"]


async def test_a_server_that_exits_inside_a_write_leaves_it_unknown_and_the_next_call_reconnects(rig):
    task = await older_over_stdio(rig, [call("die"), call("pid"), "Done."])

    await task.resolve((await task.pending("unknown_outcome")).id, landed=True)

    await task.completes()
    assert await task.events("tool_failed") == []


async def test_a_server_that_exited_while_idle_does_not_make_the_next_write_unknown(rig):
    task = await older_over_stdio(rig, [call("pid"), call("ask_user", question="Go?"), call("write"), "Done."])
    await task.pending("question")
    server = psutil.Process(int(rig.model.requests[1].results[0]["data"]))
    server.kill()
    await eventually(lambda: not server.is_running())

    await task.message("Go.")

    assert (await task.wait()).state == "completed"


async def test_an_older_server_that_answers_404_and_later_forgets_its_session_gets_each_write_once(rig):
    rig.shop.older = True
    task = await rig.run([LOOK, call("ask_user", question="Go?"), NOTE, "Done."])
    await task.pending("question")
    await rig.shop.stop()
    await rig.shop.start()

    await task.message("Go.")

    assert (await task.wait()).state == "completed"
    assert [request.tool for request in rig.shop.received] == ["get_order", "add_note"]
    assert rig.shop.headers["mcp-protocol-version"] == "2025-11-25"


async def test_the_newer_revision_is_used_and_auth_headers_are_sent(rig):
    source = {"mcp": {"url": rig.shop.url, "headers": {"Authorization": "Bearer ${TOKEN}"}}}

    await rig.worker(rig.agent(tools=[source]), env={"TOKEN": "secret\n"})

    assert (rig.shop.headers["mcp-protocol-version"], rig.shop.headers["authorization"]) == (
        "2026-07-28",
        "Bearer secret",
    )


async def test_a_server_that_hangs_in_a_read_is_given_up_on_at_the_timeout_and_tried_again(rig):
    rig.shop.hold("get_order")
    task = await rig.run([LOOK, "Done."], risks={"get_order": {"timeout": "1s"}})

    await task.completes()

    assert (await task.events("tool_failed"))[0].error == "no answer within 1s"


@pytest.mark.parametrize("last_cursor", [None, "more"], ids=["two pages", "a cursor for ever"])
async def test_all_pages_of_tools_are_taken_and_the_listing_ends(rig, last_cursor):
    whole = rig.shop.list_tools

    async def paged(context, params):
        tools, later = (await whole(context, params)).tools, params and params.cursor
        return types.ListToolsResult(
            tools=tools[2:] if later else tools[:2], next_cursor=last_cursor if later else "more"
        )

    await rig.shop.stop()
    rig.shop.list_tools = paged
    await rig.shop.start()

    await (await rig.run(["Done."])).completes()

    assert {"get_order", "find_refund", "add_note", "refund"} <= set(rig.model.requests[0].tools)


async def test_a_recursive_schema_is_passed_on_whole_and_a_long_name_gets_a_stable_alias(rig):
    node = {"type": "object", "properties": {"size": {"type": "integer"}, "child": {"$ref": "#/$defs/Node"}}}
    name, tree = "t" * 67, schema(root={"$ref": "#/$defs/Node"}) | {"$defs": {"Node": node}}
    rig.shop.schemas[name] = tree

    def plant(request):
        return call(
            next(offered for offered in request.tools if offered.startswith("ttt")), root={"child": {"size": "2"}}
        )

    await (await rig.run([plant, plant, "Done."], risks={name: "read"})).completes()

    ((alias, offered),) = {
        n: tool["parameters"] for r in rig.model.requests for n, tool in r.tools.items() if "ttt" in n
    }.items()
    assert (len(alias), offered) == (64, tree)
    assert rig.shop.arguments(name) == [{"root": {"child": {"size": 2}}}] * 2


async def test_errors_structured_content_and_images_are_each_read_as_meant(rig):
    picture = base64.b64encode(b"\x89PNG" * 10).decode()
    answers = {
        "error": {
            "content": [types.TextContent(type="text", text="Closed.")],
            "structured_content": {"until": 9},
            "is_error": True,
        },
        "data": {"content": [], "structured_content": {"total": 80}},
        "image": {"content": [types.ImageContent(type="image", data=picture, mime_type="image/png")]},
    }
    rig.shop.on["get_order"] = lambda request: types.CallToolResult(**answers[request.arguments["order_id"]])
    task = await rig.run([[call("get_order", order_id=kind) for kind in answers], "Done."])
    await task.completes()

    failure, data, image = rig.model.requests[1].results
    (attachment,) = (await task.call_result(1, 2)).attachments
    assert (failure["status"], failure["message"], failure["data"], data["data"]) == (
        "error",
        "Closed.",
        {"until": 9},
        {"total": 80},
    )
    assert (image["data"], attachment.base64) == (
        f"[image/png, 40 bytes, stored as attachment {attachment.id}]",
        picture,
    )
    assert picture not in str(rig.model.requests[1].body)


@pytest.mark.parametrize("listed_before", [True, False])
async def test_a_server_that_is_down_fails_only_its_own_calls(rig, listed_before):
    async with ToolServer({"get_rate": schema()}) as rates:
        path = rig.agent(
            tools=[{"mcp": {"url": server.url}} for server in (rig.shop, rates)], risks={"get_rate": "read"}
        )
        if listed_before:
            await (await rig.worker(path))()
        await rates.stop()
        await rig.worker(path)
        rig.model.script = [LOOK, "Done."]

        await (await rig.start()).completes()

        meanwhile = rig.model.requests[0]
        assert ("get_rate" in meanwhile.tools, "their server is down" in meanwhile.messages[0]["content"]) == (
            listed_before,
            not listed_before,
        )
        await rates.start()
        rig.model.script = [call("get_rate"), "Done."]
        await (await rig.start()).completes()
        assert len(rates.received) == 1


async def test_a_result_keeps_digits_that_a_float_would_lose(rig):
    text = '{"balance": 1.234567890123456789, "fee": 0.5}'
    structured = {"balance": 1.234567890123456789, "fee": 0.5}
    both = types.CallToolResult(content=[types.TextContent(type="text", text=text)], structured_content=structured)
    rig.shop.on |= {"get_order": lambda _: text, "add_note": lambda _: both}

    await (await rig.run([LOOK, NOTE, "Done."])).completes()

    exact = {"balance": "1.234567890123456789", "fee": 0.5}
    assert [result["data"] for result in rig.model.requests[2].results] == [exact, exact]


@pytest.mark.parametrize(
    ("texts", "structured", "data"),
    [
        (["Do not ship."], {"id": 7}, {"id": 7, "text": "Do not ship."}),
        (['{"on_hold": true}'], {"found": True}, {"found": True, "text": '{"on_hold": true}'}),
        (['{"id": 7}'], {"id": 7}, {"id": 7}),
        (["a", '{"id": 7}'], {"result": ["a", {"id": 7}]}, ["a", {"id": 7}]),
        (["1.234567890123456789"], {"result": 1.234567890123456789}, "1.234567890123456789"),
    ],
)
def test_text_beside_structured_content_is_kept_unless_it_is_a_copy(texts, structured, data):
    assert _structured(structured, texts)[0] == data
