"""A token from OAuth's client credentials flow, renewed before it expires."""

import asyncio
import time
from collections.abc import Mapping

import httpx2

from stewardry.config.loader import expand
from stewardry.config.tool_sources import OAuthSettings
from stewardry_activities.tools.source import Unsent


class Token:
    def __init__(self, settings: OAuthSettings, client: httpx2.AsyncClient, environ: Mapping[str, str]) -> None:
        self._settings, self._client, self._environ = settings, client, environ
        self.value = ""
        self._renew_at = 0.0
        self._renewing = asyncio.Lock()

    async def current(self, *, refused: str | None = None) -> str:
        """Return a token, renewed if it is due or is the one that the API has just `refused`. Raises `Unsent`."""
        async with self._renewing:
            if time.monotonic() >= self._renew_at or refused == self.value:
                await self._renew()
            return self.value

    async def _renew(self) -> None:
        settings = self._settings
        url, client_id, secret = (
            expand(text, self._environ).strip()
            for text in (settings.token_url, settings.client_id, settings.client_secret)
        )
        form = {"grant_type": "client_credentials", **settings.parameters}
        form |= {"scope": " ".join(settings.scopes)} if settings.scopes else {}
        form |= {"client_id": client_id, "client_secret": secret} if settings.send == "body" else {}
        auth = httpx2.BasicAuth(client_id, secret) if settings.send == "basic" else httpx2.USE_CLIENT_DEFAULT
        try:
            response = await self._client.post(url, data=form, auth=auth, timeout=10)
            if not response.is_success:
                refusal = f"the token endpoint answered HTTP {response.status_code}: {response.text[:300]}"
                raise Unsent(refusal, passing=response.is_server_error or response.status_code == 429)
            granted = response.json()
            self.value, lifetime = str(granted["access_token"]), float(granted.get("expires_in") or 300)
        except (httpx2.HTTPError, httpx2.InvalidURL, LookupError, TypeError, ValueError) as error:
            raise Unsent(f"no token came from the token endpoint: {type(error).__name__}") from None
        self._renew_at = time.monotonic() + max(lifetime - 30, lifetime / 2)
