"""MCP's tasks extension: a call that waits is a task, whose id is the call's."""

from contextlib import suppress
from typing import Any

from mcp import Method, types
from mcp.server import Server, ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, ConfigDict

from stewardry.errors import Refused, StewardryError, TaskNotFound
from stewardry.records.gateway import GatewayCall
from stewardry.records.values import JsonObject
from stewardry_cockpit.gateway import elicitation, messages
from stewardry_cockpit.gateway.callers import Calling

NAME = "io.modelcontextprotocol/tasks"
Context = ServerRequestContext[Any]


class _Params(types.RequestParams):
    task_id: str
    input_responses: JsonObject | None = None


class _Fields(BaseModel):
    model_config = ConfigDict(extra="allow")


def capabilities(ctx: Context) -> JsonObject:
    """What the client has declared with this request. One from before 2026-07-28 declares nothing there."""
    meta = (ctx.params or {}).get("_meta") or {}
    return meta.get(types.CLIENT_CAPABILITIES_META_KEY, {}) if ctx.protocol_version in MODERN_PROTOCOL_VERSIONS else {}


def is_declared(ctx: Context) -> bool:
    return NAME in (capabilities(ctx).get("extensions") or {})


def created(call: GatewayCall) -> JsonObject:
    return {"resultType": "task", **_task(call), "status": "working"}


def _task(call: GatewayCall) -> JsonObject:
    """It has no time to live, since it is kept until its session is pruned."""
    return {
        "taskId": call.id,
        "createdAt": call.created_at.isoformat(),
        "lastUpdatedAt": call.updated_at.isoformat(),
        "ttlMs": None,
        "pollIntervalMs": 500 if call.waits_for == "tool" else 2000,
    } | ({"statusMessage": call.message} if call.status == "pending" else {})


def add_to(server: Server[Any], calling: Calling) -> None:
    gateway = calling.gateway

    async def get(ctx: Context, params: _Params) -> JsonObject:
        call = await gateway.get(params.task_id)
        if call.withdrawn:
            return _task(call) | {"status": "cancelled"}
        if call.status != "pending":
            result = messages.on_the_wire(await messages.result(calling.client, call))
            return _task(call) | {"status": "completed", "result": result}
        if elicitation.takes_forms(capabilities(ctx)) and (asked := await elicitation.requests_for(gateway, call)):
            requests = {prompt: messages.on_the_wire(request) for prompt, request in asked.items()}
            return _task(call) | {"status": "input_required", "inputRequests": requests}
        return _task(call) | {"status": "working"}

    async def update(ctx: Context, params: _Params) -> JsonObject:
        await elicitation.take(gateway, params.task_id, params.input_responses or {})
        return {}

    async def cancel(ctx: Context, params: _Params) -> JsonObject:
        with suppress(Refused):  # It is past that, and runs to its end.
            await gateway.withdraw(params.task_id)
        return {}

    verbs = {"tasks/get": get, "tasks/update": update, "tasks/cancel": cancel}

    async def handle(ctx: Context, params: _Params) -> _Fields:
        if ctx.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            raise MCPError(types.METHOD_NOT_FOUND, "Tasks are served from 2026-07-28 on.")
        if not is_declared(ctx):
            required: JsonObject = {"requiredCapabilities": {"extensions": {NAME: {}}}}
            raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, f"This takes the extension {NAME}.", required)
        try:
            return _Fields(**await verbs[ctx.method](ctx, params))
        except StewardryError as error:
            code = types.INVALID_PARAMS if isinstance(error, TaskNotFound) else types.INTERNAL_ERROR
            raise MCPError(code, str(error)) from None

    server.extensions[NAME] = {}
    for name in verbs:
        server.add_method(Method(name, _Params, _Fields, name_param="taskId"), handle)
