"""The tools: an MCP server over HTTP, which writes down every raw request for a write."""

import asyncio
import json
import socket
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

from benchmarks.chaos.agent_files import WORKER_HEADER
from benchmarks.chaos.evidence import Evidence, Sent
from benchmarks.chaos.interventions import Interventions
from benchmarks.chaos.mishaps import HANG, LATENCY, Mishaps
from benchmarks.chaos.saboteur import HELD_FOR, Saboteur
from benchmarks.chaos.workload import RECOVERY

_ARGUMENTS = {
    "look": {"account": "string"},
    "find": {"ref": "string"},
    **{tool: {"ref": "string", "amount": "integer"} for tool in RECOVERY},
}


class _Failure(Exception):
    """The client gets an error that says nothing of whether the write landed."""


class _CutOff(_Failure):
    """The client's connection breaks."""


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


class ToolServer:
    def __init__(self, evidence: Evidence, saboteur: Saboteur, interventions: Interventions) -> None:
        self._interventions = interventions
        self._evidence, self._saboteur, self._mishaps = evidence, saboteur, Mishaps(evidence)
        self._jobs = {job.id: job for job in evidence.jobs}
        self._write_mishaps = {write.ref: write.mishap for job in evidence.jobs for write in job.writes}
        self._calls: set[asyncio.Task[object]] = set()
        mcp = Server("accounts", on_list_tools=self._list, on_call_tool=self._call)
        application = mcp.streamable_http_app(json_response=True)
        self._http = _Uvicorn(uvicorn.Config(application, log_config=None, timeout_graceful_shutdown=0))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[str]:
        """Yields its address."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            serving = asyncio.create_task(self._http.serve([listener]))
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            finally:
                self._http.should_exit = True
                await serving

    async def _list(self, context: Any, params: object) -> types.ListToolsResult:
        def tool(name: str, arguments: dict[str, str]) -> types.Tool:
            properties = {argument: {"type": kind} for argument, kind in arguments.items()}
            schema = {"type": "object", "properties": properties, "required": list(arguments)}
            return types.Tool(name=name, description=f"The {name} tool.", input_schema=schema)

        return types.ListToolsResult(tools=[tool(*each) for each in _ARGUMENTS.items()])

    async def _call(self, context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        # As at a real service, a call goes on when its client has gone.
        call = asyncio.create_task(self._answer(params, context.request.headers[WORKER_HEADER]))
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        await asyncio.wait([call])
        if isinstance(call.exception(), _CutOff):
            for connection in list(self._http.server_state.connections):
                if getattr(connection, "client", None) == tuple(context.request.client):
                    connection.transport.abort()
        if isinstance(call.exception(), _Failure):
            raise MCPError(types.INTERNAL_ERROR, "Something went wrong.")
        return types.CallToolResult(content=[types.TextContent(type="text", text=json.dumps(call.result()))])

    async def _answer(self, params: types.CallToolRequestParams, worker: str) -> object:
        arguments, meta = params.arguments or {}, dict(params.meta or {})
        with self._evidence.serving(worker):
            if params.name == "find":
                return any(sent.landed for sent in self._evidence.sent.get(arguments["ref"], []))
            if params.name == "look":
                return await self._look(arguments["account"])
            sent = Sent(params.name, arguments, str(meta["stewardry/idempotency-key"]), worker, open=True)
            try:
                return await self._write(arguments["ref"], sent)
            finally:
                sent.open = False

    async def _look(self, account: str) -> object:
        mishap = self._mishaps.now(self._jobs[account], "read")
        await asyncio.sleep(HANG if mishap == "hangs" else LATENCY)
        if mishap == "fails":
            raise _Failure
        return {"account": account, "balance": 10_000}

    async def _write(self, ref: str, sent: Sent) -> object:
        requests = self._evidence.sent.setdefault(ref, [])
        requests.append(sent)
        first = len(requests) == 1
        mishap = self._write_mishaps.get(ref) if first else None
        intervened = await self._interventions.passing("write", ref, patience=HELD_FOR)
        fair_game = first and not mishap and not intervened
        if fair_game and await self._saboteur.passing("unlanded write", sent.worker):
            raise _Failure
        await self._suffer(mishap, "before landing")
        sent.landed, sent.landed_at = True, time.monotonic()
        if fair_game:
            await self._saboteur.passing("landed write", sent.worker)
        await self._suffer(mishap, "after landing")
        if mishap == "write's key is forgotten":
            self._evidence.count(mishap)
            await asyncio.sleep(HANG)
            raise _Failure
        return {"receipt": ref}

    async def _suffer(self, mishap: str | None, moment: str) -> None:
        await asyncio.sleep(LATENCY / 2)
        if mishap and mishap.endswith(moment):
            self._evidence.count(mishap)
            if "hangs" not in mishap:
                raise _CutOff if "cut off" in mishap else _Failure
            await asyncio.sleep(HANG)
