"""An MCP server's list of tools, read so that one malformed tool costs no other."""

import asyncio
import math
from dataclasses import dataclass, field
from typing import Any

from mcp import Client, types
from mcp_types.methods import validate_server_result

from stewardry.records.values import Json, JsonObject, as_text, clean, cut
from stewardry_policies.tool_policy import ToolSpec

_MAX_PAGES = 1000
_TIMEOUT = 30.0
_LEFT_OUT = "stewardry/left-out"
_STRUCTURE = {"type": str, "properties": dict, "required": list}
_SHORTEST_LIFE = 1.0
_UNANNOUNCED_LIFE = 60.0
"""Seconds for which a list is kept if its server says neither for how long it holds nor when it changes."""


@dataclass
class ServerTools:
    tools: dict[str, ToolSpec] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """Why each tool that cannot be used cannot."""
    need_tasks: set[str] = field(default_factory=set)
    """The tools that a server of 2025 runs only as a task."""
    ttl: float = math.inf
    """Seconds for which the server says that the list holds."""

    def lifetime(self, *, announced: bool) -> float:
        """Seconds for which the list is used. `announced`: the server tells this worker of changes."""
        if self.ttl == math.inf and not announced:
            return _UNANNOUNCED_LIFE
        return max(self.ttl, _SHORTEST_LIFE)


async def read(client: Client) -> ServerTools:
    """Read all the pages. Only a missing cursor ends the list: an empty one is a cursor like any other."""
    found = ServerTools()
    cursors: list[str | None] = [None]
    async with asyncio.timeout(_TIMEOUT):
        for cursor in cursors:
            page = await client.list_tools(cursor=cursor)
            found.tools |= {tool.name: _listed(tool) for tool in page.tools}
            found.left_out |= (page.meta or {}).get(_LEFT_OUT, {})
            found.need_tasks |= {
                tool.name for tool in page.tools if tool.execution and tool.execution.task_support == "required"
            }
            found.ttl = min(found.ttl, (page.ttl_ms or math.inf) / 1000)  # SDKs send 0 unless they are told otherwise.
            if page.next_cursor not in cursors and len(cursors) < _MAX_PAGES:
                cursors.append(page.next_cursor)
    return found


def _listed(tool: types.Tool) -> ToolSpec:
    return ToolSpec(
        name=tool.name,
        description=clean(tool.description or ""),
        parameters=clean(tool.input_schema),
        open_world=bool(tool.annotations and tool.annotations.open_world_hint),
    )


def mended(page: dict[str, Any], version: str) -> dict[str, Any]:
    """Return a page as it came, but with only such tools as the SDK accepts. It refuses a page for any other."""
    if not isinstance(page.get("tools"), list):
        return page
    kept, left_out = [], {}
    for place, listed in enumerate(page["tools"]):
        tool = _essentials(listed)
        try:
            _check(tool, version)
            kept.append(tool)
        except ValueError as error:
            name = tool["name"] if isinstance(tool["name"], str) else f"the tool at place {place + 1}"
            left_out[cut(clean(name), 200)] = str(error)
    return page | {"tools": kept, "_meta": (page.get("_meta") or {}) | {_LEFT_OUT: left_out}}


def _essentials(listed: Json) -> JsonObject:
    """Return the parts of a tool that are used. Arguments are always an object, whether or not its schema says so."""
    tool = listed if isinstance(listed, dict) else {}
    schema, description = tool.get("inputSchema") or {}, tool.get("description")
    if isinstance(schema, dict):
        schema = {key: value for key, value in schema.items() if value is not None or key not in _STRUCTURE}
        schema.setdefault("type", "object")
    execution, hints = tool.get("execution"), tool.get("annotations")
    needs_task = isinstance(execution, dict) and execution.get("taskSupport") == "required"
    return {
        "name": tool.get("name"),
        "description": description if isinstance(description, str) else "",
        "inputSchema": schema,
        "annotations": {"openWorldHint": isinstance(hints, dict) and hints.get("openWorldHint") is True},
    } | ({"execution": {"taskSupport": "required"}} if needs_task else {})


def _check(tool: JsonObject, version: str) -> None:
    """Raise `ValueError`, with the reason, for a tool that cannot be offered to a model."""
    schema = tool["inputSchema"]
    if not (tool["name"] and isinstance(tool["name"], str)):
        raise ValueError("it has no name")
    if not isinstance(schema, dict) or schema["type"] != "object":
        raise ValueError("its inputSchema does not describe an object")
    for key, kind in _STRUCTURE.items():
        if not isinstance(schema.get(key, kind()), kind):
            raise ValueError(f"its inputSchema has {cut(as_text(clean(schema[key])), 100)} as {key}")
    page = {"tools": [tool], "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    try:
        validate_server_result("tools/list", version, page)
    except ValueError:
        raise ValueError("its inputSchema is not one that the protocol allows") from None
