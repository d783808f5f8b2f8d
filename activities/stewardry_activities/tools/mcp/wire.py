"""What is changed in messages on their way between the SDK and a server."""

from typing import Any

from mcp import ClientSession
from mcp.client import MCPMessage, SendNext

from stewardry_activities.tools.mcp import listing


async def adapt(message: MCPMessage[ClientSession], call_next: SendNext) -> dict[str, Any]:
    result = await call_next(message)
    if message.method == "tools/list":
        return listing.mended(result, message.context.protocol_version or "")
    return result
