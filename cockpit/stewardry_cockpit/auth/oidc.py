"""OpenID Connect: checking an issuer's tokens, and the code flow by which the page gets one."""

import asyncio
import base64
import hashlib
import math
import time
from dataclasses import dataclass
from urllib.parse import quote_plus

import httpx2
from joserfc import jwt
from joserfc.errors import InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet

from stewardry.errors import Unavailable, cause
from stewardry.records.values import Json, JsonObject, Record, clean, cut, digest
from stewardry_cockpit.auth.callers import Caller, unknown
from stewardry_cockpit.auth.claims import caller_of
from stewardry_cockpit.settings import Options

_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA", "Ed25519"]
_KEYS_MAX_AGE = 300.0
_REFETCH_INTERVAL = 5.0
"""Seconds between two fetches, so that made-up tokens cannot flood the issuer."""
_CLOCK_SKEW = 30


class _Discovery(Record):
    issuer: str
    jwks_uri: str
    authorization_endpoint: str = ""
    token_endpoint: str = ""


@dataclass(frozen=True)
class Login:
    """One run of the code flow. All of it follows from a secret that only the browser's cookie holds."""

    secret: str
    redirect_uri: str

    def derived(self, purpose: str) -> str:
        return digest(purpose, self.secret, length=64)


class Issuer:
    def __init__(self, options: Options, http: httpx2.AsyncClient) -> None:
        self._options, self._http = options, http
        self._cached: tuple[_Discovery, KeySet] | None = None
        self._tried_at = -math.inf
        self._last_error = ""
        self._lock = asyncio.Lock()

    async def bearer(self, token: str) -> Caller:
        claims = await self._claims(token, self._options.oidc_audience or self._options.oidc_client_id)
        return caller_of(claims, self._options)

    async def login_url(self, login: Login) -> str:
        challenge = hashlib.sha256(login.derived("verifier").encode()).digest()
        query = {
            "response_type": "code",
            "client_id": self._options.oidc_client_id,
            "redirect_uri": login.redirect_uri,
            "scope": self._options.oidc_scopes,
            "state": login.derived("state"),
            "nonce": login.derived("nonce"),
            "code_challenge": base64.urlsafe_b64encode(challenge).decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        discovery, _ = await self._published(_KEYS_MAX_AGE)
        return str(httpx2.URL(discovery.authorization_endpoint).copy_merge_params(query))

    async def redeem(self, login: Login, code: str) -> Caller:
        client, secret = self._options.oidc_client_id or "", self._options.oidc_client_secret
        form = {"grant_type": "authorization_code", "code": code, "redirect_uri": login.redirect_uri}
        form |= {"client_id": client, "code_verifier": login.derived("verifier")}
        discovery, _ = await self._published(_KEYS_MAX_AGE)
        try:
            auth = (quote_plus(client), quote_plus(secret)) if secret else httpx2.USE_CLIENT_DEFAULT
            answer = dict((await self._http.post(discovery.token_endpoint, data=form, auth=auth)).json())
        except (httpx2.HTTPError, ValueError, TypeError) as error:
            raise Unavailable(f"The OIDC issuer did not redeem the code: {error!r}") from None
        if "id_token" not in answer:
            raise unknown(f"The OIDC issuer gave no ID token: {answer.get('error_description', answer.get('error'))}.")
        claims = await self._claims(str(answer["id_token"]), client)
        if claims.get("nonce") != login.derived("nonce"):
            raise unknown("The ID token is from another sign-in.")
        return caller_of(claims, self._options)

    async def _claims(self, token: str, audience: str | None) -> JsonObject:
        try:
            try:
                claims = await self._decoded(token, _KEYS_MAX_AGE)
            except InvalidKeyIdError:
                claims = await self._decoded(token, _REFETCH_INTERVAL)
            jwt.JWTClaimsRegistry(
                leeway=_CLOCK_SKEW,
                iss={"essential": True, "value": (await self._published(_KEYS_MAX_AGE))[0].issuer},
                aud={"essential": True, "value": audience or ""},
                exp={"essential": True},
            ).validate(claims)
        except (JoseError, ValueError, TypeError) as error:
            raise unknown(f"The OIDC token is not valid: {cut(clean(str(error)), 200)}") from None
        return claims

    async def _decoded(self, token: str, fresher_than: float) -> JsonObject:
        _, keys = await self._published(fresher_than)
        return jwt.decode(token, keys, _ALGORITHMS).claims

    async def _published(self, fresher_than: float) -> tuple[_Discovery, KeySet]:
        """The issuer's discovery document and keys, fetched again if the last try is older than `fresher_than` seconds.

        While the issuer is down, the keys that it published last still hold.
        """
        async with self._lock:
            if time.monotonic() - self._tried_at > (fresher_than if self._cached else _REFETCH_INTERVAL):
                try:
                    self._cached = await self._fetch()
                except (httpx2.HTTPError, JoseError, ValueError, KeyError, TypeError) as error:
                    self._last_error = cut(cause(error), 300)
                self._tried_at = time.monotonic()
        if self._cached is None:
            raise Unavailable(f"The OIDC issuer's keys cannot be read; check STEWARDRY_OIDC_ISSUER. {self._last_error}")
        return self._cached

    async def _fetch(self) -> tuple[_Discovery, KeySet]:
        issuer = self._options.oidc_issuer
        discovery = _Discovery.model_validate(await self._get(f"{issuer}/.well-known/openid-configuration"))
        if discovery.issuer.rstrip("/") != issuer:
            raise ValueError(f"It calls itself {discovery.issuer}.")
        return discovery, KeySet.import_key_set(await self._get(discovery.jwks_uri))

    async def _get(self, url: str) -> Json:
        return (await self._http.get(url)).raise_for_status().json()
