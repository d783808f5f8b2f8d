"""The MCP server that answers one request. It is made for that request, so any cockpit can answer any."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server import Server
from mcp.shared.exceptions import MCPError

from stewardry.errors import InvalidInput, StewardryError, TaskNotFound, Unavailable, cause
from stewardry.records.gateway import GatewayCall
from stewardry.records.values import Json, JsonObject, digest
from stewardry_cockpit.gateway import elicitation, listing, messages, tasks_extension
from stewardry_cockpit.gateway.callers import Calling
from stewardry_cockpit.gateway.tasks_extension import Context

KEY = "stewardry/idempotency-key"
_VERSION = version("stewardry")
_TO_ANSWER = 0.25
"""Seconds that are kept back from the wait, to note that a call is pending and to say so."""
_log = logging.getLogger("stewardry.cockpit")
Answer = types.CallToolResult | types.InputRequiredResult | JsonObject


@dataclass(frozen=True)
class Exchange:
    calling: Calling
    message: Json
    """The request, with every digit of its numbers. The SDK's own reading has floats."""
    deadline: float
    """On the monotonic clock."""
    session_id: str
    send_request: Callable[[JsonObject], Awaitable[None]]
    """Sends the client a request ahead of the answer, as a server did before 2026-07-28."""

    def server(self) -> Server[Any]:
        server: Server[Any] = Server(
            self.calling.gateway.session.agent,
            version=_VERSION,
            on_list_tools=self._list_tools,
            get_tool_input_schema=lambda name: None,  # No argument is repeated in a header.
        )
        server.add_request_handler("tools/call", types.CallToolRequestParams, self._call_tool)
        tasks_extension.add_to(server, self.calling)
        return server

    async def _list_tools(self, ctx: Context, params: object) -> types.ListToolsResult:
        try:
            offered = await listing.offered(self.calling)
        except StewardryError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        own = [] if await self._has_tool(messages.WAIT.name) else [messages.WAIT]
        return types.ListToolsResult(tools=list(map(messages.tool, [*offered, *own])))

    async def _has_tool(self, name: str) -> bool:
        version_id = self.calling.standing.version
        return version_id is not None and name in (await self.calling.client.browse.version(version_id)).tools

    async def _call_tool(self, ctx: Context, params: types.CallToolRequestParams) -> Answer:
        try:
            async with asyncio.timeout(self.deadline - time.monotonic()):
                call = await self._follow(ctx, params)
            if call.status != "pending":
                return await messages.result(self.calling.client, call)
        except (TimeoutError, Unavailable) as error:
            _log.warning("A call to %s was answered as pending: %s", self.calling.gateway.session.agent, cause(error))
            return messages.not_confirmed()
        except StewardryError as error:
            if params.request_state and isinstance(error, TaskNotFound):  # The client's fault, and not its model's.
                raise MCPError(types.INVALID_PARAMS, f"This requestState is not valid. {error}") from None
            return messages.refusal(str(error))
        if self._is_to_ask(ctx, params, call) and (
            requests := await elicitation.requests_for(self.calling.gateway, call)
        ):
            return types.InputRequiredResult(
                input_requests=dict(requests), request_state=_request_state(call.id, params)
            )
        if tasks_extension.is_declared(ctx):
            return tasks_extension.created(call)
        return await messages.result(self.calling.client, call)

    def _is_to_ask(self, ctx: Context, params: types.CallToolRequestParams, call: GatewayCall) -> bool:
        """Whether to answer with a question for the user. Not with one that they have just closed."""
        unanswered = call.asks is not None and call.asks.id not in (params.input_responses or {})
        return unanswered and elicitation.takes_forms(tasks_extension.capabilities(ctx))

    async def _follow(self, ctx: Context, params: types.CallToolRequestParams) -> GatewayCall:
        """Make or join the call, and wait until it is over, time is up, or the client has something to do."""
        gateway, as_task, shown = self.calling.gateway, tasks_extension.is_declared(ctx), None
        by_request = elicitation.session_takes_forms(self.session_id) and not tasks_extension.capabilities(ctx)

        def until(call: GatewayCall) -> bool:
            if by_request:
                return call.asks not in (None, shown)
            return self._is_to_ask(ctx, params, call) or (as_task and call.waits_for != "tool")

        if call_id := await self._call_meant(params):
            if responses := self.message["params"].get("inputResponses"):
                await elicitation.take(gateway, call_id, responses)
            call = await gateway.get(call_id, wait=self._time_left, until=until)
        else:
            arguments, key = self.message["params"].get("arguments"), ((ctx.params or {}).get("_meta") or {}).get(KEY)
            call = await gateway.call(params.name, arguments, key=key, wait=self._time_left, until=until)
        while by_request and until(call):
            if request := await elicitation.request_for(gateway, call, self.session_id):
                await self.send_request(request)
            shown = call.asks
            call = await gateway.get(call.id, wait=self._time_left, until=until)
        return call

    async def _call_meant(self, params: types.CallToolRequestParams) -> str | None:
        """The id of the earlier call that a request is about, if it names one."""
        if params.request_state:
            call_id = params.request_state.partition(" ")[0]
            if params.request_state != _request_state(call_id, params):
                raise MCPError(
                    types.INVALID_PARAMS, "This requestState was not given for this tool and these arguments."
                )
            return call_id
        if params.name != messages.WAIT.name or await self._has_tool(params.name):
            return None
        if not isinstance(given := (params.arguments or {}).get("call"), str) or not given:
            raise InvalidInput(f"{params.name} needs call, the id that a pending answer gave.")
        return given.strip()

    @property
    def _time_left(self) -> float:
        return max(0, self.deadline - _TO_ANSWER - time.monotonic())


def _request_state(call_id: str, params: types.CallToolRequestParams) -> str:
    """What a client sends back with its user's answer. It names the request, so that no other gets this call's result.

    It needs no signature, since a caller can reach only their own calls.
    """
    return f"{call_id} {digest(params.name, params.arguments or {})}"
