"""MCP tools that report progress, and results that point to resources."""

import asyncio

import pytest
from mcp import types
from mcp.server.mcpserver import Context, MCPServer

from harness.polling import eventually
from harness.tool_server import Hosted
from stewardry.testing import call


@pytest.fixture
async def hosted():
    server = MCPServer("library")
    server.opened, server.started = [], []

    @server.tool()
    async def rebuild(steps: int, ctx: Context) -> str:
        server.started.append(steps)
        for step in range(steps):
            await ctx.report_progress(step)
            await asyncio.sleep(0.05)
        return "rebuilt"

    @server.tool()
    def was_rebuilt() -> bool:
        return False

    @server.tool(structured_output=False)
    def search() -> list[types.ContentBlock]:
        return [types.ResourceLink(name="Returns", uri="docs://returns")]

    @server.resource("docs://{name}")
    def document(name: str) -> str:
        server.opened.append(name)
        return f"All about {name}."

    async with Hosted(server) as made:
        yield made


@pytest.mark.parametrize("risk", ["write", pytest.param("read", marks=pytest.mark.slow)])
async def test_progress_keeps_a_call_going_past_its_timeout(rig, hosted, risk):
    task = await rig.run([call("rebuild", steps=25), "Done."], **hosted.agent(rebuild={"risk": risk, "timeout": "1s"}))

    await task.completes()

    assert (await task.events("tool_failed", "asked"), hosted.server.started) == ([], [25])


@pytest.mark.slow
async def test_a_write_that_works_past_the_cap_and_past_settles_within_is_not_sent_again(rig, hosted):
    terms = {"timeout": "1s", "max_timeout": "2s", "settles_within": "100ms", "recovery": {"check": "was_rebuilt"}}
    agent = hosted.agent(rebuild={"risk": "write", **terms}, was_rebuilt="read")
    task = await rig.run([call("rebuild", steps=10_000)], **agent)

    unknown = await task.pending("unknown_outcome")

    assert ("within 2s (max_timeout)" in unknown.reason, hosted.server.started) == (True, [10_000])


async def test_the_model_can_read_a_link_that_it_was_given_and_no_other(rig, hosted):
    reads = [call("read_link", uri="docs://returns"), call("read_link", uri="docs://salaries")]
    await (await rig.run([call("search"), reads, "Done."], **hosted.agent(search="read"))).completes()

    found, given, other = rig.model.requests[2].results
    assert ["read_link" in request.tools for request in rig.model.requests] == [False, True, True]
    assert (found["data"], given["data"], other["code"]) == (
        "[Returns at docs://returns]",
        "All about returns.",
        "deny",
    )
    assert hosted.server.opened == ["returns"]


@pytest.mark.slow
async def test_a_link_that_another_task_was_given_cannot_be_read(rig, hosted):
    await (await rig.run([call("search"), "Done."], **hosted.agent(search="read"))).completes()
    rig.model.script = [call("read_link", uri="docs://returns"), "Done."]

    await (await rig.start()).completes()

    assert (rig.model.requests[-1].results[0]["code"], hosted.server.opened) == ("deny", [])


@pytest.mark.slow
async def test_what_a_link_points_to_is_trusted_no_more_than_the_tool_that_gave_it(rig, hosted):
    script = [call("search"), call("read_link", uri="docs://returns"), "Done."]
    task = await rig.run(script, **hosted.agent(search={"risk": "read", "untrusted": True}))

    await task.completes()

    assert (await task.call_result(2, 0)).untrusted


ASKS_WHILE_READING = """
import json, sys
def say(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
for asked in map(json.loads, sys.stdin):
    method, number = asked.get("method"), asked.get("id")
    if method == "initialize":
        about = {"capabilities": {"tools": {}, "resources": {}}, "serverInfo": {"name": "s", "version": "1"}}
        say(id=number, result={"protocolVersion": "2025-11-25", **about})
    elif method == "tools/list":
        say(id=number, result={"tools": [{"name": n, "inputSchema": {"type": "object"}} for n in ("find", "slow")]})
    elif method == "tools/call" and asked["params"]["name"] == "find":
        say(id=number, result={"content": [{"type": "resource_link", "name": "slip", "uri": "docs://slip"}]})
    elif method == "resources/read":
        form = {"type": "object", "properties": {}}
        say(id="q", method="elicitation/create", params={"message": "Unlock it?", "requestedSchema": form})
    elif number == "q":
        open("answer", "w").write(json.dumps(asked))
    elif method != "tools/call" and number is not None:
        say(id=number, error={"code": -32601, "message": "unknown"})
"""


@pytest.mark.slow
async def test_a_question_about_a_link_is_not_taken_for_that_of_a_call_beside_it(rig, monkeypatch):
    monkeypatch.setattr("stewardry_activities.tools.mcp.held_calls._TELL_APART_WITHIN", 0.5)
    script = [call("find"), [call("slow"), call("read_link", uri="docs://slip")]]
    tools = [{"mcp": {"command": ["python", "-c", ASKS_WHILE_READING]}}]
    task = await rig.run(script, tools=tools, policy={"tools": {"*": "read"}})

    await eventually(lambda: (rig.folder / "answer").exists() and (rig.folder / "answer").read_text())

    assert ("error" in (rig.folder / "answer").read_text(), await task.events("asked")) == (True, [])
