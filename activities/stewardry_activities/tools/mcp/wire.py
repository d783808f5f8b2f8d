"""What is changed in messages on their way between the SDK and a server."""

from collections.abc import Container
from dataclasses import replace
from typing import Any

from mcp import ClientSession, types
from mcp.client import MCPMessage, SendNext
from mcp.shared.exceptions import MCPError
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from opentelemetry import trace

from stewardry.records.values import JsonObject
from stewardry_activities.credentials.seen import without_own
from stewardry_activities.tools.mcp import listing

_UNFINISHED = "stewardry/unfinished"


async def adapt(need_tasks: Container[str], message: MCPMessage[ClientSession], call_next: SendNext) -> dict[str, Any]:
    """`need_tasks` are the tools that a server of 2025 runs only if it is asked for a task."""
    try:
        return await _adapted(need_tasks, message, call_next)
    except MCPError as error:
        _keep_out_of_span(error)
        raise


def _keep_out_of_span(error: MCPError) -> None:
    """Take credentials out of an error. The SDK's span would quote it, unless that has the one status that is final."""
    if (redacted := without_own(error.message)) != error.message:
        error.error.message, error.args = redacted, (error.code, redacted)
        trace.get_current_span().set_status(trace.StatusCode.OK)


async def _adapted(
    need_tasks: Container[str], message: MCPMessage[ClientSession], call_next: SendNext
) -> dict[str, Any]:
    version = message.context.protocol_version or ""
    if message.method == "tools/list":
        return listing.mended(await call_next(message), version)
    if message.method != "tools/call":
        return await call_next(message)
    as_task = version in HANDSHAKE_PROTOCOL_VERSIONS and message.params["name"] in need_tasks
    result = await call_next(replace(message, params={**message.params, "task": {}}) if as_task else message)
    if result.get("resultType") in ("input_required", "task") or (as_task and "task" in result):
        # The SDK would see such a call through by itself, in memory. It is given a complete result with this inside.
        return {"content": [], "resultType": "complete", "_meta": {_UNFINISHED: result}}
    return result


def unfinished(result: types.CallToolResult) -> JsonObject | None:
    """The server's answer, if that was a question or a task."""
    found: JsonObject | None = (result.meta or {}).get(_UNFINISHED)
    return found
