"""Users' consents: OAuth grants by which tasks act in their accounts at other services."""

import re
from datetime import datetime
from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field

from stewardry.records.values import Record

CALLBACK_PATH = "/oauth/callback"
CLIENT_METADATA_PATH = "/client-metadata.json"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Consent(Record):
    """A consent that a user has given, without its tokens."""

    id: str
    tenant: str | None
    user: str
    service: str
    """The host of the server or API that it is for."""
    scopes: list[str]
    given_at: datetime


class RevokedConsent(Record):
    """A consent that no task can use any more."""

    id: str
    service: str
    at_issuer: bool
    """Whether the issuer has revoked its tokens too."""
    problem: str | None = None
    """Why it has not."""


class Consented(Record):
    """How a user's visit to an issuer has ended."""

    outcome: Literal["given", "declined"]
    service: str


class Issuer(Record):
    """An authorization server's endpoints."""

    id: str | None
    """None if it has no metadata, so that an answer's `iss` cannot be checked."""
    sends_iss: bool = False
    offline_access: bool = False
    """Whether it has that scope, by which a refresh token is asked for."""
    authorization_url: str
    token_url: str
    refresh_url: str | None = None
    revocation_url: str | None = None


class OAuthClient(Record):
    """Stewardry as one issuer knows it, for one service. It is stored only encrypted."""

    id: str
    secret: str | None = Field(default=None, repr=False)
    method: Literal["none", "client_secret_basic", "client_secret_post"]
    registration: str | None = None
    """The id of its row, if it was registered dynamically."""
    issuer: Issuer
    redirect_uri: str
    resource: str | None
    parameters: dict[str, str]
    trusted: list[str]
    """The origins that the agent file names. Any other must be public."""


class Grant(Record):
    """A consent's tokens, and the client that they were issued to. It is stored only encrypted."""

    client: OAuthClient
    access_token: str = Field(repr=False)
    refresh_token: str | None = Field(repr=False)
    lifetime: float | None
    """Of the access token, in seconds."""
    scopes: list[str]
    """Those that the issuer has granted."""


def is_scope(text: str) -> bool:
    return bool(re.fullmatch(r"[!#-\[\]-~]{1,300}", text))


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in _LOOPBACK


def is_secure(url: str) -> bool:
    """Whether OAuth may use an address: HTTPS, or HTTP on this machine."""
    if not re.fullmatch(r"https?://[\w.:\[\]-]+([/?][^\s#\\]*)?", url) or len(url) > 2000:
        return False
    try:
        return urlsplit(url).port != 0 and (url.startswith("https:") or is_loopback(url))
    except ValueError:
        return False


def client_metadata(cockpit_url: str) -> dict[str, object]:
    """What an issuer is told of Stewardry, in its client id metadata document or on registering."""
    return {
        "client_name": "Stewardry",
        "application_type": "native" if is_loopback(cockpit_url) else "web",
        "redirect_uris": [cockpit_url + CALLBACK_PATH],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }
