"""Tools that an MCP server provides."""

import asyncio
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from stewardry.config.tool_sources import McpSettings
from stewardry.records.values import Json, JsonObject
from stewardry_activities.runtime import http
from stewardry_activities.tools import schemas
from stewardry_activities.tools.call_timer import CallTimer
from stewardry_activities.tools.large_results import Unparsed
from stewardry_activities.tools.mcp import large_messages, listing, results
from stewardry_activities.tools.mcp.session import McpSession, TurnedAway, requests_made
from stewardry_activities.tools.source import (
    ErrorStatus,
    Invocation,
    Lost,
    Reported,
    Unsent,
)
from stewardry_policies.tool_policy import ToolSpec


class McpSource:
    def __init__(self, settings: McpSettings, folder: Path, environ: Mapping[str, str]) -> None:
        self._open = partial(McpSession, settings, folder, environ)
        self._name = f"the MCP server {settings.url or ' '.join(settings.command or [])}"
        self._sessions: list[McpSession] = []
        self._stdio = settings.command is not None
        self.listed = listing.ServerTools()
        self._listed_on: McpSession | None = None
        self._listed_at, self._changes_seen = 0.0, 0

    @property
    def outdated(self) -> bool:
        """Whether the server's tools may have changed since they were listed."""
        if (session := self._listed_on) is None:
            return True
        if session.retired:  # A server that has restarted tells nobody what is new.
            return any(other.is_open for other in self._sessions) or self._age > self.listed.lifetime(announced=False)
        return session.changes > self._changes_seen or self._age > self.listed.lifetime(announced=session.announces)

    def forget_listing(self) -> None:
        self._listed_on = None

    @property
    def _age(self) -> float:
        return time.monotonic() - self._listed_at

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
        changes = session.changes
        try:
            self.listed = await listing.read(await session.client())
        except (MCPError, TimeoutError, ValueError) as error:
            session.retire()
            raise Unsent(f"{self._name} does not list its tools: {session.cause(error)}") from None
        self._listed_on, self._listed_at, self._changes_seen = session, time.monotonic(), changes
        return list(self.listed.tools.values())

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
        (timer := CallTimer.current()).on_expiry = session.retire

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            timer.restart()

        try:
            with session.in_use(), requests_made() as requests:
                invocation.ensure_in_time()
                if invocation.link:
                    return results.contents_of(await client.read_resource(invocation.link, meta=_meta(invocation)))
                result = await client.call_tool(
                    invocation.tool, invocation.arguments, progress_callback=on_progress, meta=_meta(invocation)
                )
        except ConnectionClosedError as error:
            session.retire()
            raise self._connection_error(session.cause(error), error.__cause__, requests) from None
        except MCPError as error:
            # Servers refuse a call with these, but the official SDKs also use them once the tool has run.
            refusal = error.code in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND) or bool(invocation.link)
            if not (refusal or self._stdio):
                session.retire()  # The server may have come back with another version of the protocol.
            raise (Reported if refusal else Lost)(session.cause(error)) from None
        large = large_messages.claim(getattr(result.content[0], "text", "")) if result.content else None

        def value() -> Json:
            try:
                return results.large_value_of(large) if large else results.value_of(result, invocation.may_pend)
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


def _meta(invocation: Invocation) -> Any:
    context = invocation.context
    return {
        "stewardry/idempotency-key": context.idempotency_key,
        "stewardry/task": context.task_id,
        "stewardry/agent": context.agent,
        "stewardry/user": context.user,
        "stewardry/approvers": list(context.approvers),
    }
