"""The tools: an MCP server over HTTP, which writes down every raw request for a write."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

from benchmarks.chaos.agent_files import WORKER_HEADER
from benchmarks.chaos.evidence import Evidence, Sent
from benchmarks.chaos.interventions import Interventions
from benchmarks.chaos.mishaps import HANG, LATENCY, Mishaps
from benchmarks.chaos.port import Port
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


class ToolServer:
    def __init__(self, evidence: Evidence, saboteur: Saboteur, interventions: Interventions) -> None:
        self._interventions = interventions
        self._evidence, self._saboteur, self._mishaps = evidence, saboteur, Mishaps(evidence)
        self._jobs = {job.id: job for job in evidence.jobs}
        self._write_mishaps = {write.ref: write.mishap for job in evidence.jobs for write in job.writes}
        self._calls: set[asyncio.Task[object]] = set()
        self._mcp = Server("accounts", on_list_tools=self._list, on_call_tool=self._call)
        self._port = saboteur.tools = Port(self._mcp.streamable_http_app(json_response=True))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[str]:
        """Yields its address."""
        async with self._mcp.session_manager.run(), self._port:
            yield f"{self._port.url}/mcp"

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
            self._port.cut_off(tuple(context.request.client))
        if isinstance(call.exception(), _Failure):
            raise MCPError(types.INTERNAL_ERROR, "Something went wrong.")
        return types.CallToolResult(content=[types.TextContent(type="text", text=json.dumps(call.result()))])

    async def _answer(self, params: types.CallToolRequestParams, worker: str) -> object:
        arguments, meta = params.arguments or {}, dict(params.meta or {})
        with self._evidence.serving(worker):
            if params.name == "find":
                return self._find(arguments["ref"])
            if params.name == "look":
                return await self._look(arguments["account"])
            sent = Sent(params.name, arguments, str(meta["stewardry/idempotency-key"]), worker, open=True)
            try:
                return await self._write(arguments["ref"], sent)
            except _Failure:
                sent.failed = True
                raise
            finally:
                sent.open, sent.answered_at = False, time.monotonic()

    def _find(self, ref: str) -> bool:
        if not (found := any(sent.landed for sent in self._evidence.sent.get(ref, []))):
            self._evidence.not_found.setdefault(ref, time.monotonic())
        return found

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
