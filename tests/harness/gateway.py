"""A gateway in front of the rig's shop, and MCP clients of it."""

from contextlib import asynccontextmanager

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from stewardry_activities.runtime.http import tls
from stewardry_cockpit.routes import mcp as mcp_route

REFUND = {"order_id": "7", "amount": 80}
ORDER = {"order_id": "7"}
CONFIRM = {"rules": [{"tool": "add_note", "then": "confirm"}]}


async def serve(rig, **agent):
    """Start a worker for the gateway `shop`."""
    return await rig.worker(rig.agent(name="shop", gateway=True, **agent))


def waiting_for(what):
    return lambda call: call.waits_for == what


class Caller:
    """Makes calls that wait for their end, or with `held` for something."""

    def __init__(self, rig, user="ana", session=None, tenant=None, agent="shop"):
        self.rig, self.gateway = rig, rig.client.for_tenant(tenant).gateway(agent, user=user, session=session)

    async def __call__(self, tool, arguments=None, **options):
        return await self.gateway.call(tool, arguments, wait=30, **options)

    async def held(self, tool, arguments, by="approval", **options):
        call = await self(tool, arguments, until=waiting_for(by), **options)
        assert call.waits_for == by, call
        return call

    async def result(self, call):
        return await self.gateway.get(call.id, wait=30, until=lambda call: False)


def answer_soon(monkeypatch, seconds=0.8):
    """Spares a test most of the four seconds for which a call that waits is held."""
    monkeypatch.setattr(mcp_route, "ANSWER_WITHIN", seconds)


@asynccontextmanager
async def connected(cockpit, token, *, session=None, agent="shop", **options):
    """The Python SDK's client. `mode="legacy"` is the revision with `initialize`."""
    headers = {"Authorization": f"Bearer {token}"} | ({"Stewardry-Session": session} if session else {})
    async with (
        httpx2.AsyncClient(headers=headers, verify=tls(), trust_env=False, timeout=30) as http,
        Client(streamable_http_client(f"{cockpit.url}/mcp/{agent}", http_client=http), **options) as client,
    ):
        yield client


def status(result):
    return result.meta["stewardry/status"]


def text(result):
    return "\n".join(block.text for block in result.content if block.type == "text")


async def final(client, tool, arguments, **options):
    """Make the same call again for as long as it is pending."""
    while status(result := await client.call_tool(tool, arguments, **options)) == "pending":
        pass
    return result
