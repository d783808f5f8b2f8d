"""The authorization code flow with PKCE, refresh and revocation, which Authlib runs."""

import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import AsyncOAuth2Client

from stewardry.oauth import addresses
from stewardry.oauth.addresses import OAuthFailure, origin
from stewardry.records.consents import Grant, OAuthClient, is_scope

_LONGEST_LIFETIME = 10 * 365 * 86_400.0
_PASSING = ("server_error", "temporarily_unavailable", "slow_down")


def _session(client: OAuthClient) -> AsyncOAuth2Client:
    return AsyncOAuth2Client(
        client.id,
        client.secret,
        token_endpoint_auth_method=client.method,
        revocation_endpoint_auth_method=client.method,
        redirect_uri=client.redirect_uri,
        code_challenge_method="S256",
        **addresses.client_options(client.trusted),
    )


def _resource(client: OAuthClient) -> dict[str, Any]:
    return {"resource": client.resource} if client.resource else {}


async def authorization_url(client: OAuthClient, scopes: Sequence[str], state: str, verifier: str) -> str:
    """Where the user's browser goes."""
    if scopes and client.issuer.offline_access:
        scopes = list(dict.fromkeys([*scopes, "offline_access"]))
    # OpenID Connect has an issuer ignore offline_access without this.
    prompt = {"prompt": "consent"} if "offline_access" in scopes else {}
    more = prompt | client.parameters | _resource(client) | {"scope": " ".join(scopes) or None}
    async with _session(client) as session:
        return session.create_authorization_url(client.issuer.authorization_url, state, verifier, **more)[0]


def code_in(client: OAuthClient, response: Mapping[str, str]) -> str:
    """The code in an authorization response. Its `iss` is checked first, as RFC 9207 says, even for an error."""
    issuer = client.issuer
    if issuer.id and response.get("iss", None if issuer.sends_iss else issuer.id) != issuer.id:
        raise OAuthFailure(f"the answer does not say that it is from {issuer.id}, so it is not used")
    if "error" in response or not response.get("code"):
        raise _refusal(issuer.authorization_url, response.get("error"))
    return response["code"]


async def redeem(client: OAuthClient, code: str, verifier: str, scopes: Sequence[str]) -> Grant:
    """Trade a code for tokens. Raises `OAuthFailure`."""
    async with _asking(client, url := client.issuer.token_url) as session:
        answer = await session.fetch_token(
            url, grant_type="authorization_code", code=code, code_verifier=verifier, **_resource(client)
        )
        return _grant(client, answer, scopes)


async def refresh(grant: Grant) -> Grant:
    """Trade a refresh token for new tokens. Raises `OAuthFailure`."""
    client = grant.client
    async with _asking(client, url := client.issuer.refresh_url or client.issuer.token_url) as session:
        renewed = _grant(
            client, await session.refresh_token(url, grant.refresh_token, **_resource(client)), grant.scopes
        )
    return renewed.model_copy(update={"refresh_token": renewed.refresh_token or grant.refresh_token})


async def revoke(grant: Grant) -> None:
    """Have the issuer revoke the tokens, as RFC 7009 says. Raises `OAuthFailure`."""
    if (url := grant.client.issuer.revocation_url) is None:
        raise OAuthFailure("the issuer names no address for revoking tokens")
    held = [("refresh_token", grant.refresh_token), ("access_token", grant.access_token)]
    async with _asking(grant.client, url) as session:
        answers = [await session.revoke_token(url, token, hint) for hint, token in held if token]
        answers[0].raise_for_status()  # Many cannot revoke an access token, which then runs out by itself.


@asynccontextmanager
async def _asking(client: OAuthClient, url: str) -> AsyncIterator[AsyncOAuth2Client]:
    """A session whose errors quote nothing but OAuth's code, since an issuer may echo what it was sent."""
    try:
        async with addresses.reaching(url), _session(client) as session:
            session.event_hooks["response"].append(_raise_if_passing)
            yield session
    except AuthlibBaseError as error:
        raise _refusal(url, error.error) from None
    except httpx2.HTTPStatusError as error:
        status = error.response.status_code
        raise OAuthFailure(f"{origin(url)} answered HTTP {status}", passing=addresses.is_passing(status)) from None
    except (LookupError, TypeError, ValueError, OverflowError):
        raise OAuthFailure(f"{origin(url)} answered with no bearer token") from None


async def _raise_if_passing(response: httpx2.Response) -> None:
    """An issuer that is overloaded has not judged the grant, whatever its answer's body says."""
    if addresses.is_passing(response.status_code):
        response.raise_for_status()


def _refusal(url: str, error: object) -> OAuthFailure:
    code = error if isinstance(error, str) and re.fullmatch(r"[a-z_]{1,40}", error) else None
    return OAuthFailure(f"{origin(url)} refused" + (f": {code}" if code else ""), passing=code in _PASSING, code=code)


def _grant(client: OAuthClient, answer: Mapping[str, Any], asked: Sequence[str]) -> Grant:
    token, granted = answer["access_token"], answer.get("scope")
    if not re.fullmatch(r"[!-~]+", token) or str(answer.get("token_type") or "bearer").lower() == "dpop":
        raise ValueError("It is no bearer token.")
    lifetime = float(answer.get("expires_in") or 0)
    return Grant(
        client=client,
        access_token=token,
        refresh_token=answer.get("refresh_token") or None,
        lifetime=lifetime if 0 < lifetime < _LONGEST_LIFETIME else None,
        scopes=list(filter(is_scope, granted.split())) if isinstance(granted, str) and granted else list(asked),
    )
