"""OpenID Connect: the issuer's keys, the check of a bearer token, and the page's code flow, which Authlib runs."""

import asyncio
import logging
import math
import time
from dataclasses import dataclass

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client.errors import InvalidIDTokenError, InvalidUserInfoError
from authlib.integrations.starlette_client import OAuthError, StarletteIntegration, StarletteOAuth2App
from joserfc import jwt
from joserfc.errors import InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet

from stewardry.errors import Unavailable, cause
from stewardry.records.principals import Principal
from stewardry.records.values import Json, JsonObject, Record, clean, cut, digest
from stewardry_cockpit.auth.callers import unknown
from stewardry_cockpit.auth.claims import caller_of, is_complete
from stewardry_cockpit.settings import Options

_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA", "Ed25519"]
_KEYS_MAX_AGE = 300.0
_REFETCH_INTERVAL = 5.0
"""Seconds between two fetches, so that made-up tokens cannot flood the issuer."""
_CLOCK_SKEW = 30
_NO_ANSWER = (httpx2.HTTPError, httpx2.InvalidURL, JoseError, ValueError, KeyError, TypeError)
"""What is raised when the issuer does not answer, or its answer cannot be read."""
_log = logging.getLogger("stewardry.cockpit")


class _Discovery(Record):
    issuer: str
    jwks_uri: str
    authorization_endpoint: str = ""
    token_endpoint: str = ""
    userinfo_endpoint: str | None = None


@dataclass(frozen=True)
class Login:
    """One run of the code flow. All of it follows from a secret that only the browser's cookie holds."""

    secret: str
    redirect_uri: str

    def derived(self, purpose: str) -> str:
        return digest(purpose, self.secret, length=64)


class Issuer:
    def __init__(self, options: Options, http: httpx2.AsyncClient) -> None:
        self._options, self._http, self._tls = options, http, httpx2.create_ssl_context()
        self._cached: tuple[_Discovery, KeySet] | None = None
        self._tried_at = -math.inf
        self._last_error = ""
        self._lock = asyncio.Lock()

    async def name(self) -> str:
        """The issuer's identifier, exactly as it spells it."""
        return (await self._published(_KEYS_MAX_AGE))[0].issuer

    async def bearer(self, token: str, also_for: str | None = None) -> Principal:
        """The caller whom a JWT names. It must be for the cockpit, or for the audience `also_for`.

        An opaque token is refused. UserInfo would say whose it is, but not for which service it was made.
        """
        if token.count(".") != 2:
            raise unknown(
                "The token is neither a JWT nor one from `stewardry token create`. An opaque access token does not "
                "show whom it is for: have the issuer give a JWT whose aud is STEWARDRY_OIDC_AUDIENCE."
            )
        audience = self._options.oidc_audience or self._options.oidc_client_id
        try:
            try:
                claims = await self._decoded(token, _KEYS_MAX_AGE)
            except InvalidKeyIdError:
                claims = await self._decoded(token, _REFETCH_INTERVAL)
            jwt.JWTClaimsRegistry(
                leeway=_CLOCK_SKEW,
                iss={"essential": True, "value": await self.name()},
                aud={"essential": True, "values": list(filter(None, [audience, also_for]))},
                exp={"essential": True},
            ).validate(claims)
        except (JoseError, ValueError, TypeError) as error:
            raise unknown(f"The OIDC token is not valid: {_brief(error)}") from None
        return caller_of(claims, self._options)

    async def login_url(self, login: Login) -> str:
        client = await self._client()
        if not client.server_metadata["authorization_endpoint"]:
            raise Unavailable("The OIDC issuer has no authorization_endpoint, so nobody can sign in at it.")
        state, nonce, verifier = map(login.derived, ("state", "nonce", "verifier"))
        made = await client.create_authorization_url(
            login.redirect_uri, state=state, nonce=nonce, code_verifier=verifier
        )
        return str(made["url"])

    async def redeem(self, login: Login, code: str) -> Principal:
        """The caller who has signed in, by the ID token and UserInfo that a code is good for."""
        client, verifier = await self._client(), login.derived("verifier")
        try:
            tokens = await client.fetch_access_token(
                login.redirect_uri, grant_type="authorization_code", code=code, code_verifier=verifier
            )
            claims = await client.parse_id_token(tokens, login.derived("nonce"), leeway=_CLOCK_SKEW)
        except InvalidIDTokenError as error:
            raise unknown(f"The ID token is not valid: {_brief(error)}") from None
        except AuthlibBaseError as error:
            raise unknown(f"The OIDC issuer gave no ID token: {_brief(error)}") from None
        except _NO_ANSWER as error:
            raise Unavailable(f"The OIDC issuer did not redeem the code: {_brief(error)}") from None
        if claims is None:
            raise unknown("The OIDC issuer gave no ID token. STEWARDRY_OIDC_SCOPES must include openid.")
        return caller_of(claims, self._options, await self._userinfo(client, tokens, claims))

    async def _userinfo(self, client: StarletteOAuth2App, tokens: JsonObject, claims: JsonObject) -> JsonObject:
        """What UserInfo says of the person whom the ID token's `claims` name.

        A sign-in can do without it if the ID token is complete. Some issuers refuse UserInfo to a token that is for
        another API, and some serve it from a host that a firewall leaves out.
        """
        if not client.server_metadata["userinfo_endpoint"]:
            return {}
        try:
            # Authlib compares the answer's `sub` with the one under this key.
            return await client.userinfo(token={**tokens, "userinfo": claims})
        except InvalidUserInfoError as error:
            raise unknown(f"The OIDC issuer's UserInfo is not valid: {_brief(error)}") from None
        except (OAuthError, *_NO_ANSWER) as error:
            problem = f"The OIDC issuer's UserInfo cannot be read: {_brief(error)}"
        if not is_complete(claims, self._options):
            raise Unavailable(problem)
        _log.warning("A sign-in goes by its ID token alone. %s", problem)
        return {}

    async def _client(self) -> StarletteOAuth2App:
        """Authlib's client, given the current keys. Left to fetch them itself, it would keep a withdrawn one."""
        discovery, keys = await self._published(_KEYS_MAX_AGE)
        flow: JsonObject = {"scope": self._options.oidc_scopes, "code_challenge_method": "S256"}
        flow |= {"leeway": 0}  # Otherwise an access token that lasts a minute counts as expired at once.
        client = StarletteOAuth2App(
            StarletteIntegration("issuer"),
            client_id=self._options.oidc_client_id,
            client_secret=self._options.oidc_client_secret or None,
            client_kwargs=flow | {"timeout": self._http.timeout, "verify": self._tls},
        )
        client.server_metadata.update(
            discovery.model_dump(),
            jwks=keys.as_dict(),
            id_token_signing_alg_values_supported=_ALGORITHMS,
            userinfo_signing_alg_values_supported=_ALGORITHMS,
        )
        return client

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
                except _NO_ANSWER as error:
                    self._last_error = _brief(error)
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


def _brief(error: Exception) -> str:
    return cut(clean(cause(error)), 200)
