"""Which of an MCP server's tools an agent has, and when that changes."""

import json
import os
import sys

import pytest
from mcp.server.mcpserver import Context, MCPServer

from harness.polling import eventually
from harness.tool_server import Hosted, schema
from stewardry.config.tool_sources import McpSettings
from stewardry.testing import call
from stewardry_activities.tools.mcp.listing import ServerTools
from stewardry_activities.tools.mcp.source import McpSource

# Written out, since the SDK's own server refuses to send a malformed list.
PAGED = """
import json, sys
pages = json.loads(sys.argv[1])
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "initialize":
        about = {"name": "paged", "version": "1"}
        answer = {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}}
    elif request["method"] == "tools/list":
        answer = {"result": pages[request.get("params", {}).get("cursor", "first")]}
    else:
        answer = {"error": {"code": -32601, "message": "No such method."}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""
GOOD = {"name": "good", "inputSchema": schema(id="string")}


def paged(folder, pages):
    (folder / "paged.py").write_text(PAGED)
    return {"command": [sys.executable, "paged.py", json.dumps(pages)]}


async def listed(folder, pages):
    source = McpSource(McpSettings(**paged(folder, pages)), folder, os.environ)
    try:
        await source.list_tools()
        return source.listed
    finally:
        await source.close()


async def test_malformed_tools_are_mended_or_left_out_with_the_reason(tmp_path):
    tools = [
        {"name": "empty", "inputSchema": {}},
        {"name": "bare", "description": 7, "outputSchema": [], "annotations": "safe"},
        {"name": "untyped", "inputSchema": {"properties": {"id": {"type": "string"}}, "required": None}},
        {"name": "text", "inputSchema": {"type": "string"}},
        {"name": "listy", "inputSchema": {"type": "object", "properties": ["id"]}},
        None,
        GOOD,
    ]

    found = await listed(tmp_path, {"first": {"tools": tools}})

    assert {name: tool.parameters for name, tool in found.tools.items()} == {
        "empty": {"type": "object"},
        "bare": {"type": "object"},
        "untyped": {"type": "object", "properties": {"id": {"type": "string"}}},
        "good": GOOD["inputSchema"],
    }
    assert found.left_out == {
        "text": "its inputSchema does not describe an object",
        "listy": 'its inputSchema has ["id"] as properties',
        "the tool at place 6": "it has no name",
    }


async def test_an_empty_cursor_does_not_end_the_listing(tmp_path):
    pages = {"first": {"tools": [], "nextCursor": ""}, "": {"tools": [GOOD], "nextCursor": ""}}

    assert list((await listed(tmp_path, pages)).tools) == ["good"]


@pytest.mark.slow
async def test_check_names_a_tool_that_is_left_out_and_accepts_terms_for_it(rig):
    source = paged(rig.folder, {"first": {"tools": [GOOD, {"name": "text", "inputSchema": {"type": "string"}}]}})
    path = rig.agent(tools=[{"mcp": source}], policy={"tools": {"good": "read", "text": "read"}})

    checked = await rig.stewardry("check", path)

    assert "text is left out, since its inputSchema" in checked.out + checked.err
    assert checked.status == 0


@pytest.mark.parametrize(
    ("ttl", "announced", "lifetime"),
    [(300, True, 300), (300, False, 300), (0.001, False, 1), (float("inf"), False, 60)],
)
def test_a_list_is_kept_for_its_ttl_or_else_a_minute(ttl, announced, lifetime):
    assert ServerTools(ttl=ttl).lifetime(announced=announced) == lifetime


@pytest.mark.parametrize("older", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["2026", "2025"])
async def test_new_tasks_get_the_tools_that_a_server_announces(rig, older):
    server = MCPServer("changing")
    server.add_tool(lambda: "old", name="get_old")

    @server.tool()
    async def get_upgrade(ctx: Context) -> str:
        server.remove_tool("get_old")
        server.add_tool(lambda: "new", name="get_new")
        await (ctx.session.send_tool_list_changed() if older else ctx.notify_tools_changed())
        return "upgraded"

    async with Hosted(server, older=older) as hosted:
        first = await rig.run([call("get_upgrade"), "Done."], **hosted.agent(**{"get_*": "read", "get_old": "read"}))
        await first.completes()
        rig.model.script = [call("get_new"), "Done."]

        second = await rig.start()
        await second.completes()

        async def is_published():
            return (await rig.sql("select version from stewardry.agents"))[0][0] == (await second.get()).version

        await eventually(is_published)

    offered = [{name for name in request.tools if name.startswith("get_")} for request in rig.model.requests]
    assert offered == [{"get_old", "get_upgrade"}] * 2 + [{"get_new", "get_upgrade"}] * 2
    assert rig.model.requests[-1].results[0]["data"] == "new"


@pytest.mark.slow
async def test_a_worker_lists_again_for_a_tool_that_another_worker_has_seen_first(rig):
    rig.model.script = [call("ask_user", question="Go?"), call("get_new"), "Done."]
    path = rig.agent(risks={"get_new": None, "get_*": {"risk": "read", "task_queue": "reads"}})
    await rig.worker(path, queues=["reads"])
    rig.shop.schemas["get_new"] = schema()
    await rig.worker(path, queues=[rig.settings.task_queue])
    task = await rig.start()
    await task.pending("question")

    await task.message("Go.")

    await task.completes()
    assert len(rig.shop.requests("get_new")) == 1
