"""An MCP server that is reached with each user's own OAuth token. A session outlives the refreshes of its token."""

from collections.abc import Awaitable, Callable, Generator, Mapping
from contextlib import suppress
from pathlib import Path

import httpx2

from stewardry.config.tool_sources import McpSettings
from stewardry.config.variables import credentials_in, expand
from stewardry.oauth.addresses import origin
from stewardry.records.values import Json
from stewardry.vault import Secret
from stewardry_activities.consent.service import Service
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.tools.mcp.per_credential import Connection, McpPerCredential, Tools, Value
from stewardry_activities.tools.source import Invocation, Unsent


class _Bearer(httpx2.Auth):
    """Puts a session's latest token on its requests to the server, and on none that a redirect takes elsewhere."""

    def __init__(self, url: str, token: Secret) -> None:
        self._origin, self.token = origin(url), token

    def auth_flow(self, request: httpx2.Request) -> Generator[httpx2.Request, httpx2.Response, None]:
        if origin(request.url) == self._origin:
            request.headers["Authorization"] = f"Bearer {self.token.value}"
        yield request


class McpForUser(McpPerCredential):
    def __init__(self, settings: McpSettings, folder: Path, environ: Mapping[str, str]) -> None:
        """Raises `InvalidInput`."""
        super().__init__(settings, folder, environ)
        assert settings.consent is not None
        assert settings.url is not None
        headers = {
            name: expand(text, environ).strip() for name, text in settings.headers.items() if not credentials_in(text)
        }
        url = settings.url.partition("?")[0] if credentials_in(settings.url) else settings.url
        self._service = Service.of(settings.consent, [expand(url, environ)], environ, headers=headers)
        self._scopes = settings.consent.scopes or []

    async def _on_connection(
        self, credentials: CallCredentials, work: Callable[[Connection], Awaitable[Value]], *, resend: bool = False
    ) -> Value:
        async def with_token(token: Secret) -> Value:
            bearer = _Bearer(self._service.urls[0], token)
            async with await self._lent(credentials, bearer, (credentials.owner, token.account)) as connection:
                _renew(connection, token)
                return await work(connection)

        return await credentials.tokens.send(credentials, self._service, self._scopes, with_token, resend=resend)

    async def list_for_anyone(self, credentials: CallCredentials) -> Tools | None:
        try:
            async with await self._lent(credentials) as connection:
                listed = await self._listed(credentials, False, connection)
        except Unsent as error:
            if error.challenge or not error.passing:
                return None
            raise
        return listed if listed[0] else None

    async def call(self, invocation: Invocation) -> Json:
        if invocation.continuation and invocation.continuation.held:
            with suppress(Unsent):
                token = await invocation.credentials.tokens.get(invocation.credentials, self._service, ())
                for connection in self._connections.opened:
                    _renew(connection, token)
        return await super().call(invocation)


def _renew(connection: Connection, token: Secret) -> None:
    if isinstance(connection.auth, _Bearer) and connection.auth.token.account == token.account:
        connection.auth.token = token
