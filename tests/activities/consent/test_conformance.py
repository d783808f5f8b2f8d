"""MCP's conformance suite judges a whole stack: a task, its worker, the cockpit, and a user who agrees to anything."""

import asyncio
import json
import subprocess
import sys

import pytest

from harness import commands, node
from harness.cockpit import ok
from harness.consent import KEY, PAGE, passed_on, start
from harness.polling import eventually
from stewardry.testing import call

pytestmark = [pytest.mark.slow, pytest.mark.release, node.needs("@modelcontextprotocol/conformance")]
PUBLIC_URL = "https://conformance-test.local"
"""The suite expects this in a client's id. Nothing is sent there."""
CONNECTS = [
    *("metadata-default", "metadata-var1", "metadata-var2", "metadata-var3", "basic-cimd", "pre-registration"),
    *("scope-from-www-authenticate", "scope-from-scopes-supported", "scope-omitted-when-undefined", "scope-step-up"),
    *("token-endpoint-auth-basic", "token-endpoint-auth-post", "token-endpoint-auth-none"),
    *("offline-access-scope", "offline-access-not-supported", "authorization-server-migration"),
    *("iss-supported", "iss-not-advertised"),
]
REFUSES = [
    *("scope-retry-limit", "resource-mismatch", "metadata-issuer-mismatch"),
    *("iss-supported-missing", "iss-wrong-issuer", "iss-unexpected", "iss-normalized"),
]
SCENARIOS = [
    *((name, "2026-07-28") for name in CONNECTS + REFUSES),
    *((name, "2025-11-25") for name in ("metadata-default", "scope-step-up", "scope-retry-limit")),
    ("2025-03-26-oauth-metadata-backcompat", "2025-03-26"),
]
# The suite runs its client as a command. This one hands the work to the test, and exits as that says.
BRIDGE = """
import json, os, socket, sys
test = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
test.sendall(json.dumps([sys.argv[2], json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))]).encode() + b"\\n")
sys.exit(int(test.recv(1)))
"""


async def call_the_tool(rig, scenario, url, context):
    """Run a task that calls the server's one tool, and return whether that worked."""
    rig.settings = rig.settings.model_copy(update={"credential_keys": KEY, "public_url": PUBLIC_URL})
    cockpit = await rig.cockpit()
    ana, consent = await cockpit.person("ana", "requester"), {"page": PAGE}
    if "client_id" in context:
        described = ok(await cockpit.stranger.get(url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp")))
        consent |= {key: context[key] for key in ("client_id", "client_secret")}
        consent["issuer"] = described["authorization_servers"][0]
    if scenario == "offline-access-scope":  # Given a document's address, the suite would try to fetch it.
        consent["registration"] = "dynamic"
    rig.model.script = [call("test-tool"), "Done."]
    tools = [{"mcp": {"url": url, "consent": consent}}]
    await rig.worker(rig.agent(tools=tools, policy={"tools": {"test-tool": "read"}}, requesters=True))
    task, answered = rig.task(await ana.start()), set()
    while True:
        now = await task.until(lambda now: now.closed or {item.id for item in now.pending} - answered)
        if now.closed or (item := now.pending[0]).kind != "consent":
            print(now.reason, now.pending)
            return [event.result.status for event in await task.events("result")] == ["ok"]
        answered.add(item.id)
        agreed = await cockpit.stranger.get(await start(ana, item))
        _, response = await passed_on(cockpit, agreed.headers["location"])
        if not (await ana.post("/consents", json={"response": response})).is_success:
            return False


@pytest.mark.parametrize(("scenario", "revision"), SCENARIOS)
async def test_an_authorization_scenario_passes(rig, scenario, revision):
    if int((await commands.execute("node", "--version")).ok().out[1:].split(".")[0]) < 22:
        pytest.skip("The conformance suite needs Node.js 22.")
    (bridge := rig.folder / "bridge.py").write_text(BRIDGE)
    connections = []
    async with await asyncio.start_server(lambda *ends: connections.append(ends), "127.0.0.1") as server:
        suite = await asyncio.create_subprocess_exec(
            *("node", node.FOLDER / "node_modules/.bin/conformance", "client", "--output-dir", rig.folder / "results"),
            *("--scenario", f"auth/{scenario}", "--spec-version", revision),
            *("--command", f"{sys.executable} -S {bridge} {server.sockets[0].getsockname()[1]}"),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        ((reader, writer),) = await eventually(lambda: connections)
        try:
            worked = await call_the_tool(rig, scenario, *json.loads(await reader.readline()))
            await rig.stop_worker()
            writer.write(b"0" if worked else b"1")
        finally:
            writer.close()
            output, _ = await suite.communicate()

    (checks,) = [json.loads(file.read_text()) for file in (rig.folder / "results").rglob("checks.json")]
    assert [check["description"] for check in checks if check["status"] in ("FAILURE", "WARNING")] == []
    assert (suite.returncode, worked) == (0, scenario not in REFUSES), output.decode()[-3000:]
