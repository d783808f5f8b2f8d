"""An agent with a model and a tool server of its own, either of which can be made to fail. Both count what they see."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mcp.server.mcpserver import MCPServer
from starlette.applications import Starlette
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse
from starlette.routing import Route

from benchmarks.chaos.port import Port
from stewardry.records.values import JsonObject
from stewardry.testing.model import HttpError, Request, ScriptedModel, Turn

ANSWER = "Done."
PRICE = {"input": 0.4, "output": 1.6}
_USAGE = {"prompt_tokens": 500, "completion_tokens": 20}
REPLY_COST = (_USAGE["prompt_tokens"] * PRICE["input"] + _USAGE["completion_tokens"] * PRICE["output"]) / 1e6
_ORDER = [{"name": "order", "in": "path", "required": True, "schema": {"type": "string"}}]
_OPERATIONS = {
    "get": {"operationId": "look", "parameters": _ORDER},
    "post": {"operationId": "pay", "parameters": _ORDER},
}
_DOCUMENT = {"openapi": "3.1.0", "info": {"title": "Shop", "version": "1"}, "paths": {"/orders/{order}": _OPERATIONS}}


@dataclass(frozen=True)
class Scenario:
    failing: Literal["model", "mcp", "openapi"]
    error: HttpError | None = None
    """What it answers. With none, its port is closed."""

    @property
    def keyed(self) -> bool:
        """An error status leaves a write in doubt, which only a key can settle. A closed port needs none."""
        return self.failing == "openapi" and self.error is not None


class Endpoints:
    """Each task, whose goal is a number, reads; is held at the model until the outage begins; then reads and writes.

    Those with an odd number write first.
    """

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.held: set[str] = set()
        self.requests: list[float] = []
        """When each came to the endpoint that is to fail."""
        self.replies = 0
        self.payments: Counter[str] = Counter()
        self._keys: set[str] = set()
        self._begun, self._down = asyncio.Event(), False

    @asynccontextmanager
    async def serving(self, folder: Path, agent: str) -> AsyncIterator[None]:
        """Start both, and write the agent's file. It sets no limit and no timeout."""
        async with AsyncExitStack() as stack:
            model = await stack.enter_async_context(ScriptedModel(self._play))
            source: JsonObject
            if self.scenario.failing == "mcp":
                mcp = self._mcp()
                self._port = await stack.enter_async_context(Port(mcp.streamable_http_app(json_response=True)))
                await stack.enter_async_context(mcp.session_manager.run())
                source = {"mcp": {"url": f"{self._port.url}/mcp"}}
            else:
                api = Starlette(routes=[Route("/orders/{order}", self._api, methods=["GET", "POST"])])
                self._port = await stack.enter_async_context(Port(api))
                (spec := folder / "specs" / "shop.json").parent.mkdir(exist_ok=True)
                spec.write_text(json.dumps(_DOCUMENT))
                source = {"openapi": {"spec": "specs/shop.json", "url": self._port.url}}
            pay = {"risk": "write", "recovery": "key" if self.scenario.keyed else "ask"}
            settings = {
                "name": agent,
                "instructions": "You settle orders.",
                "model": {"name": "played", "base_url": model.url, "price": PRICE},
                "tools": [source],
                "policy": {"tools": {"look": "read", "pay": pay}},
            }
            (folder / f"{agent}.yaml").write_text(json.dumps(settings))
            yield

    async def fail_for(self, seconds: float) -> None:
        """Begin the outage, let every task that is held run into it, and end it."""
        closes = self.scenario.error is None
        if closes:
            self._port.close()
        self._down = True
        self._begun.set()
        await asyncio.sleep(seconds)
        self._down = False
        if closes:
            await self._port.open()

    def _refusal(self, *, model: bool) -> HttpError | None:
        """Count a request that has come to the model or to a tool, and return the error that it gets, if any."""
        if model != (self.scenario.failing == "model"):
            return None
        self.requests.append(time.time())
        return self.scenario.error if self._down else None

    async def _play(self, request: Request) -> Turn:
        if error := self._refusal(model=True):
            return error
        if request.turn == 1:
            self.held.add(request.goal)
            await self._begun.wait()
        tools = ["look", "pay", "look"] if int(request.goal) % 2 else ["look", "look", "pay"]
        if request.turn < len(tools):
            order = request.goal if tools[request.turn] == "pay" else f"{request.goal}-{request.turn}"
            function = {"name": tools[request.turn], "arguments": json.dumps({"order": order})}
            message = {"content": None, "tool_calls": [{"id": "call", "type": "function", "function": function}]}
        else:
            message = {"content": ANSWER if all(each["status"] == "ok" for each in request.results) else "It failed."}
        self.replies += 1
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": "stop"}
        return {"object": "chat.completion", "model": "played", "choices": [choice], "usage": _USAGE}

    async def _api(self, request: HttpRequest) -> JSONResponse:
        if error := self._refusal(model=False):
            return JSONResponse({"error": error.message}, error.status, error.headers)
        key = request.headers["Idempotency-Key"]
        if request.method == "POST" and not (self.scenario.keyed and key in self._keys):
            self._keys.add(key)
            self.payments[request.path_params["order"]] += 1
        return JSONResponse(request.path_params)

    def _mcp(self) -> MCPServer:
        mcp = MCPServer("shop", log_level="CRITICAL")

        @mcp.tool()
        async def look(order: str) -> str:
            """Look an order up."""
            self._refusal(model=False)
            return order

        @mcp.tool()
        async def pay(order: str) -> str:
            """Pay for an order."""
            self._refusal(model=False)
            self.payments[order] += 1
            return order

        return mcp
