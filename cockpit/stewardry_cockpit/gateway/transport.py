"""One POST of streamable HTTP. The SDK checks and answers it, and this adds what lets a stateless server ask."""

import asyncio
import logging
from contextlib import suppress

from fastapi import Request, Response
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from sse_starlette import ServerSentEvent
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from stewardry.records.values import Json, JsonObject, as_text, read_json
from stewardry_cockpit.gateway import elicitation
from stewardry_cockpit.gateway.callers import Calling
from stewardry_cockpit.gateway.disconnects import while_connected
from stewardry_cockpit.gateway.server import Exchange

for _name in ("mcp.server.streamable_http", "mcp.server.streamable_http_manager"):
    logging.getLogger(_name).setLevel(logging.WARNING)  # They would say that they start and stop, for each request.


class McpResponse(Response):
    """It is JSON, unless a request to the client has to go ahead of it. It is then a stream of events."""

    def __init__(self, request: Request, calling: Calling, content: bytes, deadline: float) -> None:
        super().__init__()
        self._request, self._content, self._streaming = request, content, False
        self._message: Json = None
        with suppress(ValueError, RecursionError):  # The SDK says what is wrong with it.
            self._message = read_json(content)
        session_id = request.headers.get(MCP_SESSION_ID_HEADER, "")
        self._exchange = Exchange(calling, self._message, deadline, session_id, self._send_request)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        await elicitation.take_response(self._exchange.calling.gateway, self._message)
        with suppress(ClientDisconnect):
            await while_connected(self._request, self._serve(scope))

    async def _serve(self, scope: Scope) -> None:
        # The SDK reads on after the body, to notice a disconnect. That read must wait, or it spins the event loop.
        incoming: asyncio.Queue[Message] = asyncio.Queue()
        incoming.put_nowait({"type": "http.request", "body": self._content})
        manager = StreamableHTTPSessionManager(
            self._exchange.server(), json_response=True, stateless=True, max_request_body_size=len(self._content) + 1
        )
        async with manager.run():
            await manager.handle_request(scope, incoming.get, self._send_answer)

    async def _send_request(self, request: JsonObject) -> None:
        if not self._streaming:
            headers = [(b"content-type", b"text/event-stream"), (b"x-accel-buffering", b"no")]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
            self._streaming = True
        await self._send_event(as_text(request), more=True)

    async def _send_answer(self, message: Message) -> None:
        starts = message["type"] == "http.response.start"
        if starts and (session_id := elicitation.session_id_for(self._message)):
            MutableHeaders(scope=message)[MCP_SESSION_ID_HEADER] = session_id
        if not self._streaming:
            await self._send(message)
        elif not starts:
            await self._send_event(message["body"].decode(), more=False)

    async def _send_event(self, data: str, *, more: bool) -> None:
        event = ServerSentEvent(data, event="message").encode()
        await self._send({"type": "http.response.body", "body": event, "more_body": more})
