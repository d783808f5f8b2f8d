"""The protocol's own reference servers, as npm has them, through real tasks."""

import asyncio
import os
import shutil

import pytest

from harness.commands import ROOT
from harness.files import PHOTO, RECEIPT, encoded, noise, saved
from stewardry.config.tool_sources import McpSettings
from stewardry.records.continuations import Continuation
from stewardry.testing import call
from stewardry.tools import ToolContext
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.tools.mcp.source import McpSource
from stewardry_activities.tools.source import Invocation, Lost

PACKAGES = ROOT / "tests/harness/typescript/node_modules/@modelcontextprotocol"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (shutil.which("node") and (PACKAGES / "server-everything").is_dir()),
        reason="needs Node.js, and `npm install --no-package-lock --prefix tests/harness/typescript`",
    ),
]


def server(name, *arguments, **settings):
    return {"command": ["node", str(PACKAGES / f"server-{name}/dist/index.js"), *map(str, arguments)], **settings}


async def with_everything(rig, script, tools):
    return await rig.run(script, tools=[{"mcp": server("everything")}], policy={"tools": tools})


async def test_files_and_memories_are_written_and_read_back(rig):
    note, ana = str(rig.folder / "note.txt"), {"name": "Ana", "entityType": "person", "observations": ["Likes tea"]}
    writes = [call("write_file", path=note, content="Refunded."), call("create_entities", entities=[ana])]
    reads = [
        call("read_text_file", path=note),
        call("search_nodes", query="tea"),
        call("read_text_file", path=str(rig.folder / "none")),
    ]
    sources = [server("filesystem", rig.folder), server("memory", env={"MEMORY_FILE_PATH": str(rig.folder / "graph")})]
    policy = {"tools": {"read_*": "read", "search_*": "read", "write_file": "write", "create_entities": "write"}}

    await (
        await rig.run([writes, reads, "Done."], tools=[{"mcp": each} for each in sources], policy=policy)
    ).completes()

    text, found, missing = rig.model.requests[2].results[2:]
    assert (text["data"], found["data"]["entities"]) == ({"content": "Refunded."}, [ana])
    assert "ENOENT" in missing["message"]


async def test_a_media_file_is_kept_once_though_its_server_sends_it_twice(rig):
    files = {"small.png": PHOTO, "large.png": saved(noise((600, 600)), "PNG"), "bill.pdf": RECEIPT}
    for name, content in files.items():
        (rig.folder / name).write_bytes(content)
    reads = [call("read_media_file", path=str(rig.folder / name)) for name in files]
    tools = [{"mcp": server("filesystem", rig.folder)}]

    await (task := await rig.run([reads, "Done."], tools=tools, policy={"tools": {"read_*": "read"}})).completes()

    for position, content in enumerate(files.values()):
        result = await task.call_result(1, position)
        (file,) = result.attachments
        assert (file.base64, file.kind is not None) == (encoded(content), True)
        assert file.id in str(result.data)
        assert len(str(result.data)) < 400


async def test_a_long_operation_outlasts_its_timeout_and_a_link_is_read(rig):
    def read_second_link(request):
        return call("read_link", uri=request.results[1]["data"].rsplit(" at ", 1)[1].rstrip("]"))

    first = [call("trigger-long-running-operation", duration=2, steps=10), call("get-resource-links", count=2)]
    tools = {"trigger-long-running-operation": {"risk": "write", "timeout": "1s"}, "get-resource-links": "read"}

    await (await with_everything(rig, [first, read_second_link, "Done."], tools)).completes()

    operation, _, resource = rig.model.requests[2].results
    assert operation["data"].startswith("Long running operation completed.")
    assert resource["data"].startswith("Resource 2: This is a plaintext resource")


async def test_a_form_and_an_address_are_put_to_the_user(rig):
    script = [
        call("trigger-elicitation-request"),
        call("trigger-url-elicitation", url="https://a.example/pay"),
        "Done.",
    ]
    task = await with_everything(rig, script, {"trigger-elicitation-request": "write", "trigger-url-*": "read"})
    form = await task.pending("question")

    await task.message("name: Ana; integer: 7; titledSingleSelectEnum: Wonder Woman")
    await task.until(lambda task: any("https://a.example/pay" in getattr(item, "text", "") for item in task.pending))
    await task.message("/decline")

    await task.completes()
    filled, visited = (result["data"] for result in rig.model.requests[2].results)
    assert "- name (required): Your full, legal name" in form.text
    assert all(part in filled for part in ("Name: Ana", "Favorite Integer: 7", "hero-3"))
    assert "User declined to open the URL" in visited


async def test_a_tool_that_needs_a_task_asks_on_the_way_and_gives_its_report(rig):
    script = [call("simulate-research-query", topic="python", ambiguous=True), "Done."]
    task = await with_everything(rig, script, {"simulate-research-query": "write"})

    await task.message("Python snake species", item=(await task.pending("question")).id)

    await task.completes()
    assert rig.model.requests[1].results[0]["data"].startswith("# Research Report: python (snake)")
    assert len(await task.events("write_claimed")) == 1


async def test_questions_that_cannot_be_told_apart_go_to_nobody_and_the_calls_are_then_kept_apart(tmp_path):
    source = McpSource(McpSettings(**server("everything")), tmp_path, os.environ)
    urls = ["https://a.example/ana", "https://a.example/bo"]

    def ask(url):
        context = ToolContext(idempotency_key=url, task_id=url, agent="refunds", user={}, approvers=())
        invocation = Invocation(
            tool="trigger-url-elicitation",
            arguments={"url": url},
            context=context,
            credentials=CallCredentials(),
            timeout=10,
            writes=False,
        )
        return source.call(invocation)

    try:
        await source.list_tools()
        first = await asyncio.gather(*map(ask, urls), return_exceptions=True)
        again = await asyncio.gather(*map(ask, urls))
    finally:
        await source.close()

    assert [type(outcome) for outcome in (*first, *again)] == [Lost, Lost, Continuation, Continuation]
    assert [outcome.questions[0].url for outcome in again] == urls
