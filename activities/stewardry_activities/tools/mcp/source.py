"""Tools that an MCP server provides."""

import asyncio
import base64
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from pydantic import TypeAdapter

from stewardry.config.tool_sources import McpSettings
from stewardry.records import large_values
from stewardry.records.values import Json, JsonObject, as_text, clean, cut, read_json
from stewardry.tools import Pending
from stewardry_activities.runtime import http
from stewardry_activities.tools import schemas
from stewardry_activities.tools.large_results import Unparsed
from stewardry_activities.tools.mcp import large_messages
from stewardry_activities.tools.mcp.large_messages import MAX_MESSAGE, LargeMessage
from stewardry_activities.tools.mcp.session import CONNECT_TIMEOUT, McpSession, TurnedAway, requests_made
from stewardry_activities.tools.source import (
    MAX_RESULT,
    ErrorStatus,
    Invocation,
    Lost,
    Reported,
    Unsent,
    WithAttachments,
    attached,
)
from stewardry_policies.tool_policy import ToolSpec

_MAX_PAGES = 1000
_BLOCK: TypeAdapter[types.ContentBlock] = TypeAdapter(types.ContentBlock)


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
            raise Unsent(f"{self._name} cannot be reached: {error}", passing=error.passing) from None
        return session

    async def list_tools(self) -> list[ToolSpec]:
        session = await self._session()
        client = await session.client()
        listed: dict[str, ToolSpec] = {}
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

    def final_arguments(self, tool: ToolSpec, arguments: JsonObject) -> JsonObject:
        return schemas.final_arguments(tool.parameters, arguments)

    async def start(self) -> None:
        """Do nothing: sessions are opened when they are needed, and again when they break."""

    async def connect(self, *, writing: bool) -> None:
        await (self._tried_session() if writing and self._stdio else self._session())

    async def _tried_session(self) -> McpSession:
        """Return a session that has just been tried, or a new one.

        A server that has exited or restarted while idle is noticed only by a request. That must not be a write whose
        failure would prove nothing: one over stdio, or a resend.
        """
        session = await self._session()
        try:
            await asyncio.wait_for((await session.client()).list_tools(), 1)
        except ConnectionClosedError:
            session.retire()
        except (MCPError, TimeoutError):
            pass
        return await self._session()

    async def call(self, invocation: Invocation) -> Json:
        session = await (self._tried_session() if invocation.resend and not self._stdio else self._session())
        client = await session.client()
        # A server that lets a call run out of time may be hung, so the next call gets a new session.
        overdue = asyncio.get_running_loop().call_later(invocation.timeout * 0.99, session.retire)
        try:
            with session.in_use(), requests_made() as requests:
                invocation.ensure_in_time()
                result = await client.call_tool(invocation.tool, invocation.arguments, meta=_meta(invocation))
        except ConnectionClosedError as error:
            session.retire()
            raise self._connection_error(session.cause(error), error.__cause__, requests) from None
        except MCPError as error:
            # Servers refuse a call with these, but the official SDKs also use them once the tool has run.
            refusal = error.code in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
            if not (refusal or self._stdio):
                session.retire()  # The server may have come back with another version of the protocol.
            raise (Reported if refusal else Lost)(session.cause(error)) from None
        finally:
            overdue.cancel()
        large = large_messages.claim(getattr(result.content[0], "text", "")) if result.content else None

        def value() -> Json:
            try:
                return _large_value(large) if large else _value(result, invocation.may_pend)
            except Reported as error:
                raise Reported(session.cause(error), error.data) from None

        return Unparsed(value) if large else value()

    def _connection_error(self, message: str, cause: BaseException | None, requests: list[httpx2.Request]) -> Exception:
        """Return the error for a call whose connection failed.

        A failed request says what became of the call only if it was the call's one request. Otherwise the call is
        `Lost`.
        """
        if isinstance(cause, TurnedAway) and requests == [cause.request]:
            return ErrorStatus(
                f"{self._name} answered {message}", cause.status, passing=True, retry_after=cause.retry_after
            )
        if isinstance(cause, http.NEVER_ARRIVED) and requests == [cause.request]:
            return Unsent(f"{self._name} did not take the call: {message}")
        return Lost(f"the connection to {self._name} broke: {message}")

    async def close(self) -> None:
        await asyncio.gather(*(session.close() for session in self._sessions))


def _listed(tool: types.Tool) -> ToolSpec:
    return ToolSpec(name=tool.name, description=clean(tool.description or ""), parameters=clean(tool.input_schema))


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
    """Convert an MCP result to data with attachments, or to `Pending`. Raises `Reported` for a tool's error."""
    blocks = [_block(block) for block in result.content]
    text, structured = "\n".join(block.data for block in blocks), result.structured_content
    if result.is_error:
        raise Reported(text or "The tool reported an error.", structured)
    texts = [block.data for block in blocks if not block.attachments]
    data = _parsed(text) if structured is None else _structured(structured, texts)
    if may_pend and isinstance(data, dict) and data.get("status") == "pending":
        return Pending(cut(as_text(data), 500))
    attachments = tuple(attachment for block in blocks for attachment in block.attachments)
    if attachments and structured is not None:
        data = {"data": data, "attachments": [block.data for block in blocks if block.attachments]}
    return WithAttachments(data, attachments)


def _large_value(message: LargeMessage) -> Json:
    """As `_value`, with no more copies than it takes. What cannot be parsed in the memory allowed is kept as text."""
    whole = message.size <= MAX_MESSAGE
    text = message.read(-1 if whole else MAX_RESULT).decode(errors="replace")
    if not whole or large_values.is_too_dense(text):
        start = text.index("{", text.index('"result"'))
        if message.may_be_error:
            raise Reported(text[start : start + 4000])
        kept = MAX_RESULT - 100
        return text[start : start + kept] + ("" if whole and len(text) < kept else large_values.past(MAX_RESULT))
    result = large_values.parsed(text.lstrip().removeprefix("data:"))["result"]
    del text
    blocks = list(map(_raw_block, result.pop("content", [])))
    texts, structured = [block.data for block in blocks if not block.attachments], result.get("structuredContent")
    if result.get("isError"):
        raise Reported(cut("\n".join(texts), 4000) or "The tool reported an error.", structured)
    attachments = tuple(attachment for block in blocks for attachment in block.attachments)
    if structured is None:
        return WithAttachments(_parsed("\n".join(block.data for block in blocks)), attachments)
    value = _unwrapped(structured)
    data = _beside(value, _more_than(texts, value, structured))
    if attachments:
        data = {"data": data, "attachments": [block.data for block in blocks if block.attachments]}
    return WithAttachments(data, attachments)


def _raw_block(block: JsonObject) -> WithAttachments:
    return WithAttachments(block["text"], ()) if block["type"] == "text" else _block(_BLOCK.validate_python(block))


def _more_than(texts: list[str], value: Json, structured: Json) -> list[str]:
    """Return the texts that are neither a copy of a large value, nor one of the item at their own place."""
    items = value if isinstance(value, list) else []
    return [
        text
        for place, text in enumerate(texts)
        if text.strip() and text not in (copies := [value, structured, *items[place : place + 1]])
        if _parsed(text, scalars=True) not in copies
    ]


def _unwrapped(structured: Json) -> Json:
    """Undo the wrapping that SDKs give a value that is not an object, since structured content had to be one."""
    return structured["result"] if isinstance(structured, dict) and list(structured) == ["result"] else structured


def _structured(structured: Json, texts: list[str]) -> Json:
    """Return the structured content. Text blocks that are not just a copy of it are added as one more field."""
    known = {(name, leaf) for key, leaf in _keyed_leaves(structured) for name in (key, None)}
    value = _with_all_digits(_unwrapped(structured), texts)
    return _beside(value, [text for text in texts if text.strip() and not _is_copy(text, known)])


def _beside(value: Json, extra: list[str]) -> Json:
    if not extra:
        return value
    fields = value if isinstance(value, dict) else {"result": value}
    name = "text"
    while name in fields:
        name = f"_{name}"
    return fields | {name: "\n".join(extra)}


def _with_all_digits(value: Json, texts: list[str]) -> Json:
    """Restore the digits that the SDK lost when it read structured content into floats, from a copy of it in text."""
    for text in texts:
        with suppress(ValueError, RecursionError):
            if json.loads(text) == value and (exact := read_json(text)) != value:
                return exact
    return value


def _keyed_leaves(value: Json, key: str | None = None) -> Iterator[tuple[str | None, Json]]:
    """Yield each plain value in some JSON, with the key that it is under."""
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else ((key, element) for element in value):
            yield from _keyed_leaves(item, name)
    else:
        yield key, value


def _is_copy(text: str, known: set[tuple[str | None, Json]]) -> bool:
    """Whether a text block holds nothing but values that the structured content has too."""
    with suppress(ValueError, RecursionError):
        return (None, text) in known or known.issuperset(_keyed_leaves(json.loads(text)))
    return False


def _parsed(text: str, *, scalars: bool = False) -> Json:
    with suppress(ValueError, RecursionError):
        parsed = text if large_values.is_too_dense(text) else large_values.parsed(text)
        if scalars or isinstance(parsed, dict | list | bool):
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
