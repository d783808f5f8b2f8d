"""Tools that an MCP server provides."""

import asyncio
import base64
import json
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from mcp import SessionNotFoundError, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from stewardry.sources import McpSettings
from stewardry.tools import Pending, ToolError
from stewardry.values import Json, JsonObject, as_text, clean, cut
from stewardry_activities import http
from stewardry_activities.tools import schemas
from stewardry_activities.tools.mcp_session import CONNECT_TIMEOUT, McpSession, TurnedAway
from stewardry_activities.tools.source import Invocation, Lost, Reported, Unsent, WithAttachments, attached
from stewardry_policies.risk import Listed

_MAX_PAGES = 1000
_NEVER_ARRIVED = (*http.NEVER_ARRIVED, TurnedAway)


class McpSource:
    def __init__(self, settings: McpSettings, folder: Path, environ: Mapping[str, str]) -> None:
        self._open = partial(McpSession, settings, folder, environ)
        self._name = f"the MCP server {settings.url or ' '.join(settings.command or [])}"
        self._sessions: list[McpSession] = []
        self._stdio = settings.command is not None

    async def _session(self) -> McpSession:
        if not self._sessions or self._sessions[-1].retired:
            self._sessions = [*(session for session in self._sessions if not session.task.done()), self._open()]
        session = self._sessions[-1]
        try:
            await session.client()
        except Unsent as error:
            raise Unsent(f"{self._name} cannot be reached: {error}") from None
        return session

    async def list_tools(self) -> list[Listed]:
        session = await self._session()
        client = await session.client()
        listed: dict[str, Listed] = {}
        cursors: list[str | None] = [None]
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                for cursor in cursors:
                    page = await client.list_tools(cursor=cursor)
                    listed |= {tool.name: _listed(tool) for tool in page.tools}
                    if page.next_cursor and page.next_cursor not in cursors and len(cursors) < _MAX_PAGES:
                        cursors.append(page.next_cursor)
        except (MCPError, TimeoutError, ValueError) as error:
            session.retire()
            raise Unsent(f"{self._name} does not list its tools: {session.cause(error)}") from None
        return list(listed.values())

    def final_arguments(self, tool: Listed, arguments: JsonObject) -> JsonObject:
        return schemas.final_arguments(tool.parameters, arguments)

    async def start(self) -> None:
        """Sessions are opened when they are needed, and again when they break."""

    async def connect(self, *, writing: bool) -> None:
        session = await self._session()
        if writing and self._stdio:
            # A server that has exited while idle is noticed only by a request, and that must not be the write.
            try:
                await asyncio.wait_for((await session.client()).list_tools(), 1)
            except ConnectionClosedError:
                session.retire()
                await self._session()
            except (MCPError, TimeoutError):
                pass

    async def call(self, invocation: Invocation) -> Json:
        session = await self._session()
        client = await session.client()
        # A server that lets a call run out of time may be hung, so the next call gets a new session.
        overdue = asyncio.get_running_loop().call_later(invocation.timeout * 0.99, session.retire)
        try:
            with session.in_use():
                invocation.ensure_in_time()
                result = await client.call_tool(invocation.tool, invocation.arguments, meta=_meta(invocation))
        except (ConnectionClosedError, SessionNotFoundError) as error:
            session.retire()
            if isinstance(error, SessionNotFoundError) or isinstance(error.__cause__, _NEVER_ARRIVED):
                raise Unsent(
                    f"{self._name} did not take the call: {session.cause(error)}",
                    getattr(error.__cause__, "retry_after", None),
                ) from None
            raise Lost(f"the connection to {self._name} broke: {session.cause(error)}") from None
        except MCPError as error:
            if error.code in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND):
                raise ToolError(session.cause(error)) from None
            raise RuntimeError(session.cause(error)) from None
        finally:
            overdue.cancel()
        try:
            return _value(result, invocation.may_pend)
        except Reported as error:
            raise Reported(session.cause(error), error.data) from None

    async def close(self) -> None:
        await asyncio.gather(*(session.close() for session in self._sessions))


def _listed(tool: types.Tool) -> Listed:
    return Listed(name=tool.name, description=clean(tool.description or ""), parameters=clean(tool.input_schema))


def _meta(invocation: Invocation) -> Any:
    context = invocation.context
    return {
        "stewardry/idempotency-key": context.idempotency_key,
        "stewardry/task": context.task_id,
        "stewardry/agent": context.agent,
        "stewardry/user": context.user,
        "stewardry/approvers": list(context.approvers),
    }


def _value(result: types.CallToolResult, may_pend: bool) -> Json:
    blocks = [_block(block) for block in result.content]
    text, structured = "\n".join(block.data for block in blocks), result.structured_content
    if result.is_error:
        raise Reported(text or "The tool reported an error.", structured)
    data = _data(text, structured)
    if may_pend and isinstance(data, dict) and data.get("status") == "pending":
        return Pending(cut(as_text(data), 500))
    attachments = tuple(attachment for block in blocks for attachment in block.attachments)
    if attachments and structured is not None:
        data = {"data": data, "attachments": [block.data for block in blocks if block.attachments]}
    return WithAttachments(data, attachments)


def _data(text: str, structured: Json) -> Json:
    if structured is not None:
        # SDKs wrap a value that is not an object, since structured content had to be one.
        return structured["result"] if isinstance(structured, dict) and list(structured) == ["result"] else structured
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(text), dict | list | bool):
            return parsed
    return text


def _block(block: types.ContentBlock) -> WithAttachments:
    content = block.resource if isinstance(block, types.EmbeddedResource) else block
    if isinstance(content, types.TextContent | types.TextResourceContents):
        return WithAttachments(content.text, ())
    if isinstance(content, types.ResourceLink):
        return WithAttachments(f"[{content.name} at {content.uri}]", ())
    try:
        encoded = content.blob if isinstance(content, types.BlobResourceContents) else content.data
        return attached(clean(content.mime_type or "application/octet-stream"), base64.b64decode(encoded))
    except ValueError:
        return WithAttachments(f"[{content.mime_type}, which is not valid base64]", ())
