"""A token from OAuth's client credentials flow, renewed before it expires."""

import asyncio
import time
from base64 import b64encode
from collections.abc import Mapping
from urllib.parse import quote

import httpx2

from stewardry.config.tool_sources import OAuthSettings
from stewardry.config.variables import expand
from stewardry.records.values import cut
from stewardry_activities.consent.challenge import Challenge
from stewardry_activities.credentials.seen import without_own
from stewardry_activities.tools.source import Unsent

_TIMEOUT = 10


class Token:
    def __init__(self, settings: OAuthSettings, client: httpx2.AsyncClient, environ: Mapping[str, str]) -> None:
        self._settings, self._client, self._environ = settings, client, environ
        self.value = ""
        self._renew_at = 0.0
        self._renewing = asyncio.Lock()
        self._basic: list[str] = []
        """The ways to write the id and the secret for basic authentication, with the one that last worked first."""

    async def current(self, *, refused: str | None = None) -> str:
        """Return a token, renewed if it is due or is the one that the API has just `refused`. Raises `Unsent`."""
        async with self._renewing:
            if time.monotonic() >= self._renew_at or refused == self.value:
                await self._renew()
            return self.value

    @property
    def secrets(self) -> list[str]:
        """The token, and the encoded secret that it was asked for with."""
        return [self.value, *self._basic]

    async def close(self) -> None:
        await self._client.aclose()

    def taken_out_of(self, text: str) -> str:
        """Return text without the token, and without the encoded secret that it was asked for with."""
        for secret in self.secrets:
            text = text.replace(secret, "[token]") if len(secret) >= 6 else text
        return text

    async def _renew(self) -> None:
        settings = self._settings
        url, client_id, secret = (
            expand(text, self._environ).strip()
            for text in (settings.token_url, settings.client_id, settings.client_secret)
        )
        form = {"grant_type": "client_credentials", **settings.parameters}
        form |= {"scope": " ".join(settings.scopes)} if settings.scopes else {}
        try:
            if settings.send == "basic":
                response = await self._ask_with_basic(url, form, client_id, secret)
            else:
                form |= {"client_id": client_id, "client_secret": secret}
                response = await self._client.post(url, data=form, timeout=_TIMEOUT)
            if not response.is_success:
                said = self.taken_out_of(without_own(response.text))
                refusal = f"the token endpoint answered HTTP {response.status_code}: {cut(said, 300)}"
                passing = response.is_server_error or response.status_code == 429
                raise Unsent(refusal, passing=passing, challenge=Challenge.of(response))
            granted = response.json()
            self.value, lifetime = str(granted["access_token"]), float(granted.get("expires_in") or 300)
        except (httpx2.HTTPError, httpx2.InvalidURL, LookupError, TypeError, ValueError) as error:
            raise Unsent(f"no token came from the token endpoint: {type(error).__name__}") from None
        self._renew_at = time.monotonic() + max(lifetime - 30, lifetime / 2)

    async def _ask_with_basic(self, url: str, form: dict[str, str], client_id: str, secret: str) -> httpx2.Response:
        """Ask with the id and the secret percent-encoded, as RFC 6749 2.3.1 says, and if that is refused, as they are.

        Issuers that follow the RFC read a bare `+` as a space, and many others decode nothing.
        """
        written = (f"{quote(client_id, safe='')}:{quote(secret, safe='')}", f"{client_id}:{secret}")
        self._basic = self._basic or [b64encode(pair.encode()).decode() for pair in dict.fromkeys(written)]
        refusals = []
        for credentials in self._basic:
            headers = {"Authorization": f"Basic {credentials}"}
            response = await self._client.post(url, data=form, headers=headers, timeout=_TIMEOUT)
            if response.is_success:
                self._basic = list(dict.fromkeys([credentials, *self._basic]))
            if response.status_code not in (400, 401, 403):
                return response
            refusals.append(response)
        # One that complains of something else, such as a scope, has accepted the client.
        return next((refusal for refusal in refusals if "invalid_client" not in refusal.text), refusals[0])
