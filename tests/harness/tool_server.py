"""An MCP server over HTTP that keeps every raw request. It does not deduplicate, so a repeat always shows."""

import asyncio
import inspect
import json
import socket
from contextlib import nullcontext
from dataclasses import dataclass, field

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server

from harness.polling import eventually


@dataclass
class Received:
    tool: str
    arguments: dict
    meta: dict
    headers: dict = field(default_factory=dict, compare=False)

    @property
    def key(self):
        return self.meta["stewardry/idempotency-key"]


def schema(*required, **properties):
    typed = {name: {"type": kind} if isinstance(kind, str) else kind for name, kind in properties.items()}
    return {"type": "object", "properties": typed, "required": list(required), "additionalProperties": False}


def error(text):
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=True)


SHOP = {
    "get_order": schema("order_id", order_id="string"),
    "find_refund": schema(order_id="string", idempotency_key="string"),
    "add_note": schema("text", text="string"),
    "refund": schema("order_id", "amount", order_id="string", amount="number"),
    "close_account": schema(),
}


class _Uvicorn(uvicorn.Server):
    def capture_signals(self):
        return nullcontext()


class ToolServer:
    def __init__(self, schemas=SHOP):
        self.schemas = dict(schemas)
        self.received = []
        self.on = {"get_order": lambda request: {"id": request.arguments["order_id"], "total": 80}}
        """What each tool answers. The default is {"ok": true}."""
        self.hints = {}
        """The annotations of some tools."""
        self.status = None
        """An HTTP status with which every request is turned away."""
        self.headers = {}
        self.turned_away = 0
        self.older = False
        """Whether it answers 404 to the 2026 revision, as a server from before it may."""
        self.port = 0

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/mcp"

    def requests(self, tool):
        return [request for request in self.received if request.tool == tool]

    def arguments(self, tool):
        return [request.arguments for request in self.requests(tool)]

    def hold(self, tool, calls=1):
        """Leave a tool's next calls unanswered until the event that is returned is set."""
        release, before = asyncio.Event(), len(self.requests(tool))

        async def held(request):
            if len(self.requests(tool)) <= before + calls:
                await release.wait()
            return {"ok": True}

        self.on[tool] = held
        return release

    async def got(self, tool, count=1):
        await eventually(lambda: len(self.requests(tool)) >= count, f"{count} requests to {tool}")

    async def list_tools(self, context, params):
        self.headers = context.request.headers
        tools = [
            types.Tool(name=name, description=f"The {name} tool.", input_schema=each, annotations=self.hints.get(name))
            for name, each in self.schemas.items()
        ]
        return types.ListToolsResult(tools=tools)

    async def _call_tool(self, context, params):
        request = Received(
            params.name, params.arguments or {}, dict(params.meta or {}), dict(getattr(context.request, "headers", {}))
        )
        self.received.append(request)
        answer = self.on.get(params.name, lambda _: {"ok": True})(request)
        answer = await answer if inspect.isawaitable(answer) else answer
        if isinstance(answer, types.CallToolResult):
            return answer
        text = answer if isinstance(answer, str) else json.dumps(answer)
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)])

    def application(self):
        server = Server("tools", on_list_tools=self.list_tools, on_call_tool=self._call_tool)
        return server.streamable_http_app(json_response=True)

    async def start(self):
        mcp = self.application()

        async def application(scope, receive, send):
            newer = dict(scope.get("headers", [])).get(b"mcp-protocol-version", b"").startswith(b"2026")
            if scope["type"] == "http" and (self.status or (self.older and newer)):
                self.turned_away += 1
                headers = [(name.lower().encode(), value.encode()) for name, value in self.headers.items()]
                await send({"type": "http.response.start", "status": self.status or 404, "headers": headers})
                await send({"type": "http.response.body", "body": b""})
            else:
                await mcp(scope, receive, send)

        listener = socket.create_server(("127.0.0.1", self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        config = uvicorn.Config(application, log_config=None, log_level="critical", timeout_graceful_shutdown=0.01)
        self._server = _Uvicorn(config)
        self._serving = asyncio.create_task(self._server.serve([listener]))
        await eventually(lambda: self._server.started)

    async def stop(self):
        self._server.should_exit = True
        for connection in list(self._server.server_state.connections):
            connection.transport.abort()
        await self._serving

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *exception):
        await self.stop()


class Hosted(ToolServer):
    """Serves one of the SDK's own `MCPServer`s, with streams."""

    def __init__(self, server, *, older=False):
        super().__init__()
        self.server, self.older = server, older

    def application(self):
        return self.server.streamable_http_app()

    def agent(self, **terms):
        return {"tools": [{"mcp": {"url": self.url}}], "policy": {"tools": terms}}
