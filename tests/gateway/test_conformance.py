"""MCP's conformance suite judges a gateway whose tools are those that its server scenarios call."""

import json
import re
from contextlib import asynccontextmanager
from fnmatch import fnmatch

import pytest
from aiohttp import ClientSession, web

from harness import commands, node
from harness.files import PHOTO, RECEIPT
from harness.gateway import serve
from stewardry_cockpit.server import address_of, listen

pytestmark = [pytest.mark.slow, pytest.mark.release, node.needs("@modelcontextprotocol/conformance")]
SUITE = ("node", node.FOLDER / "node_modules/.bin/conformance")

NOT_PASSED = {
    "A gateway serves tools alone": [
        *("resources-*", "sep-2164-resource-not-found/*", "prompts-*", "completion-complete/*", "logging-set-level/*"),
        *("caching/sep-2549-prompts-*", "caching/sep-2549-resources-*", "input-required-result-non-tool-request/*"),
    ],
    "A tool's log and its progress are not passed on": ["tools-call-with-logging/*", "tools-call-with-progress/*"],
    "It asks for no sampling and no roots": [
        *("tools-call-sampling/*", "input-required-result-basic-sampling/*"),
        *("input-required-result-basic-list-roots/*", "input-required-result-capability-check/*"),
        "server-stateless/sep-2575-server-rejects-undeclared-capability",
        "server-stateless/sep-2575-missing-capability-http-400",
    ],
    "It asks one thing at a time, under its own key and in its own form, and these expect the fixture's": [
        *("elicitation-sep1034-defaults/*", "elicitation-sep1330-enums/*", "input-required-result-multi*"),
        *("input-required-result-basic-elicitation/*", "input-required-result-ignore-extra-params/*"),
        "tasks-mrtr-composition/*",
    ],
    "A client that takes forms is asked to confirm before a task is made": ["tasks-mrtr-input/*"],
    "No tool requires a task: a client without them is answered as pending": ["tasks-required-task-error/*"],
    "A tool that breaks has a result with isError, so no task is `failed`": ["*/sep-2663-tasks-get-status-failed"],
    "No argument is repeated in a header": ["http-custom-header-server-validation/*"],
}
"""The checks that fail or warn, as patterns of `scenario/check`. docs/reference/gateway.md gives the same reasons."""

CONFIRMED = ["confirm_delete", "test_tool_with_task", "test_streaming_elicitation", "test_elicitation"]
CONFIRMED += [f"test_input_required_result_{name}" for name in ("elicitation", "request_state", "tampered_state")]
TOOLS = f"""
import io, wave

def silence():
    with wave.open(content := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(1600))
    return content.getvalue()

def returning(name, value):
    def function():
        '''A fixture.'''
        return value
    function.__name__ = name
    globals()[name] = tool(risk="read")(function)

returning("test_simple_text", "This is a simple text response for testing.")
returning("test_image_content", File({PHOTO!r}, "photo.png"))
returning("test_audio_content", File(silence(), "silence.wav"))
returning("test_embedded_resource", File({RECEIPT!r}, "receipt.pdf"))
returning("test_multiple_content_types", [test_image_content(), test_embedded_resource()])
returning("test_logging_tool", "Done.")
returning("test_streaming_elicitation", "Done.")
returning("test_input_required_result_elicitation", "Hello!")
returning("test_input_required_result_request_state", "state-ok")
returning("test_input_required_result_tampered_state", "Done.")

@tool(risk="read")
def test_error_handling():
    '''Fails.'''
    raise ToolError("This tool intentionally returns an error for testing")

@tool(risk="read")
def greet(name: str):
    '''Answers at once.'''
    return f"Hello, {{name}}!"

@tool(risk="read")
def confirm_delete(filename: str):
    '''Is confirmed.'''
    return "Deleted."

@tool(risk="read")
def test_elicitation(message: str):
    '''Is confirmed.'''
    return "Accepted."

# A call that only runs becomes a task after 4 s.
@tool(risk="read")
async def slow_compute(seconds: int, label: str = ""):
    '''Takes its time.'''
    await asyncio.sleep(seconds and 4.5)
    return "Computed."

@tool(risk="read")
async def failing_job():
    '''Fails late.'''
    await asyncio.sleep(4.5)
    raise ToolError("It failed.")

@tool(risk="read")
async def test_tool_with_task():
    '''Is confirmed, and then takes its time.'''
    await asyncio.sleep(4.5)
    return "Done."
"""
RULES = [
    *({"tool": name, "then": "confirm"} for name in CONFIRMED),
    {"tool": "slow_compute", "when": "args.seconds >= 60", "then": "ask"},  # These are the ones that it cancels.
]
# No Python signature makes this schema, so the tool is an MCP server's.
SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"city": {"type": "string"}}}},
    "properties": {"address": {"$ref": "#/$defs/address"}}
    | {name: {"type": "string"} for name in ("name", "contactMethod", "phone", "email")},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}


@asynccontextmanager
async def adding_token(listener, cockpit, token):
    """A proxy in front of the cockpit, since the suite cannot send a token."""

    async def forward(request):
        headers = [*request.headers.items(), ("Authorization", f"Bearer {token}")]
        url, body = cockpit.url + request.path, await request.read()
        async with http.request(request.method, url, headers=headers, data=body) as answer:
            response = web.StreamResponse(status=answer.status, headers=answer.headers)
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
        return response

    runner = web.ServerRunner(web.Server(forward, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    try:
        async with ClientSession(skip_auto_headers=["Accept", "Content-Type"]) as http:
            await web.SockSite(runner, listener).start()
            yield
    finally:
        await runner.cleanup()


@pytest.fixture
async def gateway(rig):
    if int((await commands.execute("node", "--version")).ok().out[1:].split(".")[0]) < 22:
        pytest.skip("The conformance suite needs Node.js 22.")
    (rig.folder / "fixtures.py").write_text("import asyncio\nfrom stewardry import File, ToolError, tool\n" + TOOLS)
    rig.shop.schemas = {"json_schema_2020_12_tool": SCHEMA}
    tools = [{"python": "fixtures.py"}, {"mcp": {"url": rig.shop.url}}]
    await serve(rig, tools=tools, policy={"tools": {"json_*": "read"}, "rules": RULES})
    url = address_of(listener := listen("127.0.0.1", 0))
    cockpit = await rig.cockpit(settings={"public_url": url})
    async with adding_token(listener, cockpit, await rig.client.tokens.create("suite", ["operator"])):
        yield f"{url}/mcp/shop"


@pytest.mark.timeout(400)
async def test_every_check_passes_but_those_that_are_listed(rig, gateway):
    scenarios = re.findall(r"- (\S+) \[", (await commands.execute(*SUITE, "list", "--server")).ok().out)
    runs = {revision: ["--suite", "all", "--spec-version", revision] for revision in ("2025-11-25", "2026-07-28")}
    runs |= {name: ["--scenario", name] for name in scenarios if name.startswith("tasks-")}
    judged, not_passed = set(), {}
    for run, options in runs.items():
        await commands.execute(
            *SUITE, "server", "--url", gateway, "--timeout", "90000", *options, "-o", rig.folder / run
        )
        for file in (rig.folder / run).rglob("checks.json"):
            judged.add(scenario := re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.+", file.parent.name)[1])
            for check in json.loads(file.read_text()):
                if check["status"] in ("FAILURE", "WARNING"):
                    not_passed[f"{scenario}/{check['id']}"] = check.get("errorMessage")

    listed = [pattern for patterns in NOT_PASSED.values() for pattern in patterns]
    assert len(judged - {name.split("/")[0] for name in not_passed}) == 28  # Three of them check nothing here.
    assert judged == {name for name in scenarios if "skills" not in name}
    assert {name: why for name, why in not_passed.items() if not any(fnmatch(name, each) for each in listed)} == {}
    assert [pattern for pattern in listed if not any(fnmatch(name, pattern) for name in not_passed)] == []
