"""Passing MCP messages between standard input and output and a gateway, in either revision of the protocol.

Each line is posted as it came, so a number keeps its digits. A gateway that is down costs a request, and not the
connection: the SDK's own client would end with it, and an assistant starts its servers only once.
"""

import asyncio
import json
import logging
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress

import httpx2
from mcp.shared.inbound import NAME_BEARING_METHODS, encode_header_value
from mcp_types import INTERNAL_ERROR, PARSE_ERROR, PROTOCOL_VERSION_META_KEY

from stewardry.errors import cause
from stewardry.records.values import Json, JsonObject, cut

_ACCEPTS = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
_SESSION, _VERSION = "Mcp-Session-Id", "Mcp-Protocol-Version"
_log = logging.getLogger("stewardry.connect")


async def bridge(url: str, headers: Mapping[str, str]) -> None:
    """Run until standard input ends, and the requests under way have their answers."""
    lines: asyncio.Queue[bytes] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def read() -> None:
        with suppress(RuntimeError), open(sys.stdin.fileno(), "rb", closefd=False) as stdin:
            for line in stdin:
                loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, b"")

    threading.Thread(target=read, daemon=True).start()
    async with httpx2.AsyncClient(headers={**_ACCEPTS, **headers}, timeout=30) as http, asyncio.TaskGroup() as posts:
        connection = _Connection(http, url)
        while line := await lines.get():
            if line.strip():
                posts.create_task(connection.pass_on(line))


class _Connection:
    def __init__(self, http: httpx2.AsyncClient, url: str) -> None:
        self._http, self._url = http, url
        self._agreed: dict[str, str] = {}
        """The headers that follow from `initialize`."""
        self._under_way: dict[str, asyncio.Task[object] | None] = {}

    async def pass_on(self, line: bytes) -> None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError) as error:
            _fail(None, f"This line is not JSON: {error}", PARSE_ERROR)
            return
        match message:
            case {"method": "notifications/cancelled", "params": {"requestId": request_id}}:
                if posting := self._under_way.get(repr(request_id)):
                    posting.cancel()  # Over HTTP, hanging up says it.
            case {"method": str(), "id": request_id}:
                self._under_way[repr(request_id)] = asyncio.current_task()
                try:
                    if problem := await self._post(line, message):
                        _fail(request_id, problem)
                finally:
                    self._under_way.pop(repr(request_id), None)
            case dict():
                await self._post(line, message)
            case _:
                _fail(None, "A line should hold one JSON-RPC message.", PARSE_ERROR)

    async def _post(self, line: bytes, message: JsonObject) -> str | None:
        """Post a message, and write out what comes back. Returns what is wrong, if that is no MCP."""
        try:
            async with self._http.stream("POST", self._url, content=line, headers=self._headers(message)) as response:
                if response.headers.get("content-type", "").startswith("text/event-stream"):
                    async for event in httpx2.EventSource(response, max_event_size=None):
                        _write(event.data)
                    return None
                await response.aread()
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            return _logged(f"{self._url} did not answer: {cause(error)}. If this was a call, make the same one again.")
        answer: Json = None
        with suppress(ValueError):
            answer = response.json()
        match answer:
            case {"jsonrpc": _, "id": str() | int()}:
                if message.get("method") == "initialize" and "result" in answer:
                    agreed = {_VERSION: answer["result"]["protocolVersion"], _SESSION: response.headers.get(_SESSION)}
                    self._agreed = {name: value for name, value in agreed.items() if value}
                _write(response.text)
                return None
            case {"detail": why} | {"error": {"message": why}}:
                return _logged(f"{self._url} answered {response.status_code}: {why}")
        if response.status_code == 202:
            return None
        return _logged(f"{self._url} answered {response.status_code}, and not in MCP: {cut(response.text, 200)}")

    def _headers(self, message: JsonObject) -> dict[str, str]:
        """Since 2026-07-28 each message has its version, and headers repeat what it is about."""
        match message:
            case {"method": str() as method, "params": {"_meta": dict() as meta} as params} if (
                PROTOCOL_VERSION_META_KEY in meta
            ):
                name = params.get("taskId" if method.startswith("tasks/") else NAME_BEARING_METHODS.get(method))
                repeated = {_VERSION: meta[PROTOCOL_VERSION_META_KEY], "Mcp-Method": method, "Mcp-Name": name}
                return {header: encode_header_value(text) for header, text in repeated.items() if isinstance(text, str)}
        return self._agreed


def _logged(problem: str) -> str:
    _log.warning("%s", problem)
    return problem


def _fail(request_id: Json, problem: str, code: int = INTERNAL_ERROR) -> None:
    _write(json.dumps({"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": problem}}))


def _write(text: str) -> None:
    sys.stdout.buffer.write(text.replace("\n", " ").encode() + b"\n")
    sys.stdout.buffer.flush()
