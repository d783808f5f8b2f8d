"""An MCP server that is reached with the credentials of tenants or users. No two of them share a session."""

import time
from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import httpx2

from stewardry.config.tool_sources import McpSettings
from stewardry.records import schemas
from stewardry.records.continuations import Continuation
from stewardry.records.values import Json, JsonObject, as_text, in_strings
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.credentials.pool import PerCredential
from stewardry_activities.tools.mcp.source import FORGOTTEN_AFTER, McpSource
from stewardry_activities.tools.source import Invocation, NoCredential, Unsent
from stewardry_policies.tool_policy import ToolSpec

MOST_PROCESSES = 32
MOST_SESSIONS = 256
Tools = tuple[list[ToolSpec], dict[str, str]]
"""A server's tools, and why others are left out."""
Value = TypeVar("Value")


@dataclass
class Connection:
    source: McpSource
    auth: httpx2.Auth | None = None
    held: dict[str, float] = field(default_factory=dict)
    """The calls that live on it, and when each was last looked at."""

    def holds_calls(self) -> bool:
        return any(time.monotonic() - looked_at < FORGOTTEN_AFTER for looked_at in self.held.values())

    async def call(self, invocation: Invocation) -> Json:
        known = invocation.continuation
        try:
            value = await self.source.call(invocation)
        except Exception as error:
            if known and not isinstance(error, Unsent):
                self.held.pop(known.id, None)
            raise
        if known:
            self.held.pop(known.id, None)
        if isinstance(value, Continuation) and value.held:
            self.held[value.id] = time.monotonic()
        return value

    async def close(self) -> None:
        await self.source.close()


class McpPerCredential:
    def __init__(self, settings: McpSettings, folder: Path, environ: Mapping[str, str]) -> None:
        self._settings, self._folder, self._environ = settings, folder, environ
        what, most = ("processes", MOST_PROCESSES) if settings.command else ("sessions", MOST_SESSIONS)
        self._connections = PerCredential[Connection](f"{what} for this MCP server", most, busy=Connection.holds_calls)

    async def _lent(
        self, credentials: CallCredentials, auth: httpx2.Auth | None = None, place: Hashable = None
    ) -> AbstractAsyncContextManager[Connection]:
        resolved = await credentials.read(self._settings.credentials, self._settings.headers.values())

        async def open_one() -> Connection:
            return Connection(McpSource(self._settings, self._folder, resolved.over(self._environ), auth), auth)

        return self._connections.use(resolved, open_one, place)

    async def _on_connection(
        self, credentials: CallCredentials, work: Callable[[Connection], Awaitable[Value]], *, resend: bool = False
    ) -> Value:
        async with await self._lent(credentials) as connection:
            return await work(connection)

    async def list_tools(self) -> list[ToolSpec]:
        raise NoCredential("This server lists its tools only for a tenant or a user.")

    async def list_for(self, credentials: CallCredentials, *, afresh: bool) -> Tools:
        """Return the tools that the server shows to some credentials. Raises `Unsent`."""
        return await self._on_connection(credentials, partial(self._listed, credentials, afresh))

    async def list_for_anyone(self, credentials: CallCredentials) -> Tools | None:
        """Return the tools that the server shows with no user's token, if it takes one and shows any without."""
        return None

    async def _listed(self, credentials: CallCredentials, afresh: bool, connection: Connection) -> Tools:
        if afresh or connection.source.outdated:
            await connection.source.list_tools()
        listed = connection.source.listed
        tools = list(listed.tools.values())
        said = as_text([listed.left_out, *([tool.description, tool.parameters] for tool in tools)])
        out_of = credentials.redaction(said).out_of
        if out_of(said) != said:
            tools = [
                replace(tool, description=out_of(tool.description), parameters=in_strings(tool.parameters, out_of))
                for tool in tools
            ]
        return tools, in_strings(listed.left_out, out_of)

    def final_arguments(self, tool: ToolSpec, arguments: JsonObject) -> JsonObject:
        return schemas.final_arguments(tool.parameters, arguments)

    async def start(self) -> None:
        """Do nothing: a session is opened by the first task that needs it."""

    async def connect(self, tool: str, credentials: CallCredentials, *, writing: bool) -> None:
        await self._on_connection(credentials, lambda each: each.source.connect(tool, credentials, writing=writing))

    async def call(self, invocation: Invocation) -> Json:
        """A call that lives on a connection stays there, also once its credential has changed."""
        if (known := invocation.continuation) and known.held:
            for connection in self._connections.opened:
                if known.id in connection.held:
                    connection.held[known.id] = time.monotonic()
                    return await connection.call(invocation)
        return await self._on_connection(
            invocation.credentials, lambda each: each.call(invocation), resend=invocation.resend
        )

    async def close(self) -> None:
        await self._connections.close()
