"""Finding a service's issuer: as MCP's authorization specification says, or from an OpenAPI document."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import httpx2
from mcp.client.auth import utils as sdk
from mcp.shared.auth_utils import check_resource_allowed, resource_url_from_server_url
from mcp.types import LATEST_PROTOCOL_VERSION
from pydantic import Field, ValidationError

from stewardry.config.consent import OpenApiConsentSettings
from stewardry.oauth import addresses
from stewardry.oauth.addresses import OAuthFailure, origin, reaching
from stewardry.records.consents import Issuer, is_scope, is_secure
from stewardry.records.values import Record, clean, cut
from stewardry_activities.consent.service import DocumentedFlow, Service

_MOST_SCOPES = 200
_PROBE = {
    "jsonrpc": "2.0",
    "id": 0,
    "method": "tools/list",
    "params": {
        "_meta": {
            "io.modelcontextprotocol/protocolVersion": LATEST_PROTOCOL_VERSION,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
    },
}
_PROBE_HEADERS = {
    "Accept": "application/json, text/event-stream",
    "MCP-Protocol-Version": LATEST_PROTOCOL_VERSION,
    "Mcp-Method": "tools/list",
}


# The SDK's models of these two normalise each address, and an issuer's must be compared as it is written.
class _ResourceMetadata(Record):
    resource: str
    authorization_servers: list[str] = Field(min_length=1)
    scopes_supported: list[str] | None = None


class IssuerMetadata(Record):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    registration_endpoint: str | None = None
    revocation_endpoint: str | None = None
    scopes_supported: list[str] | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None
    code_challenge_methods_supported: list[str] | None = None
    client_id_metadata_document_supported: bool | None = None
    authorization_response_iss_parameter_supported: bool | None = None


Document = TypeVar("Document", _ResourceMetadata, IssuerMetadata)


@dataclass(frozen=True)
class Discovered:
    issuer: Issuer
    metadata: IssuerMetadata | None
    resource: str | None
    scopes: Sequence[str] = ()
    """What an MCP server wants to be asked for at first."""


async def discover(http: httpx2.AsyncClient, service: Service) -> Discovered:
    """Raises `OAuthFailure`."""
    if isinstance(service.settings, OpenApiConsentSettings):
        found = await _of_api(http, service.settings, service.flow or DocumentedFlow())
    else:
        found = await _of_server(http, service)
    issuer = found.issuer
    for url in filter(None, (issuer.authorization_url, issuer.token_url, issuer.refresh_url, issuer.revocation_url)):
        ensure_secure(url)
    # So that the user is not sent off for a code that could never be redeemed.
    await addresses.ensure_allowed(httpx2.URL(issuer.token_url), service.trusted)
    return found


def ensure_secure(url: str) -> None:
    if not is_secure(url):
        raise OAuthFailure(f"the issuer's address {_quoted(url)} is not https://")


async def _of_api(http: httpx2.AsyncClient, settings: OpenApiConsentSettings, flow: DocumentedFlow) -> Discovered:
    name = settings.issuer or flow.issuer
    metadata = await _issuer_metadata(http, name) if name else None
    documented = Issuer(
        id=None,
        authorization_url=flow.authorization_url or "",
        token_url=flow.token_url or "",
        refresh_url=None if settings.token_url else flow.refresh_url,
    )
    given = settings.model_dump(include={"authorization_url", "token_url", "revocation_url"}, exclude_none=True)
    return Discovered(
        (_issuer(metadata) if metadata else documented).model_copy(update=given), metadata, settings.resource
    )


async def _of_server(http: httpx2.AsyncClient, service: Service) -> Discovered:
    url, pinned = service.urls[0], service.settings.issuer
    async with (
        reaching(url),
        http.stream("POST", url, json=_PROBE, headers={**service.headers, **_PROBE_HEADERS}) as probe,
    ):
        if addresses.is_passing(probe.status_code):
            raise OAuthFailure(f"{origin(url)} answered HTTP {probe.status_code}", passing=True)
    places = sdk.build_protected_resource_metadata_discovery_urls(
        sdk.extract_resource_metadata_from_www_auth(probe), url
    )
    described = await _first(http, places, _ResourceMetadata)
    if described and not _covers(described.resource, url):
        raise OAuthFailure(f"the server's metadata is that of another resource, {_quoted(described.resource)}")
    # A server of 2025-03-26 has no metadata, and is its own issuer.
    named = described.authorization_servers if described else [pinned or origin(url)]
    if (name := next((each for each in named if not pinned or sdk.issuers_match(each, pinned)), None)) is None:
        raise OAuthFailure(f"the server names the issuer {_quoted(named[0])}, and consent.issuer is {pinned}")
    metadata = await _issuer_metadata(http, name)
    if "S256" not in (metadata.code_challenge_methods_supported or ()):
        raise OAuthFailure(f"the issuer {name} does not say that it supports PKCE with S256")
    challenged = sdk.extract_scope_from_www_auth(probe)
    scopes = challenged.split() if challenged else (described and described.scopes_supported) or []
    resource = described.resource if described else resource_url_from_server_url(url.partition("?")[0])
    return Discovered(_issuer(metadata), metadata, resource, valid_scopes(scopes))


def _covers(resource: str, url: str) -> bool:
    try:
        return check_resource_allowed(str(httpx2.URL(url)), str(httpx2.URL(resource)))
    except (httpx2.InvalidURL, ValueError):
        return False


def valid_scopes(scopes: Sequence[str]) -> list[str]:
    if len(scopes) > _MOST_SCOPES or not all(map(is_scope, scopes)):
        raise OAuthFailure(f"the server names a scope that is not valid, or more than {_MOST_SCOPES}")
    return list(scopes)


async def _issuer_metadata(http: httpx2.AsyncClient, name: str) -> IssuerMetadata:
    ensure_secure(name)
    metadata = await _first(
        http, sdk.build_oauth_authorization_server_metadata_discovery_urls(name, name), IssuerMetadata
    )
    if metadata is None:
        raise OAuthFailure(f"{name} publishes no metadata of an OAuth issuer")
    if not (is_secure(metadata.issuer) and sdk.issuers_match(metadata.issuer, name)):
        raise OAuthFailure(f"the metadata of the issuer {name} is that of {_quoted(metadata.issuer)}")
    return metadata


def _issuer(metadata: IssuerMetadata) -> Issuer:
    return Issuer(
        id=metadata.issuer,
        sends_iss=bool(metadata.authorization_response_iss_parameter_supported),
        offline_access="offline_access" in (metadata.scopes_supported or ()),
        authorization_url=metadata.authorization_endpoint,
        token_url=metadata.token_endpoint,
        revocation_url=metadata.revocation_endpoint,
    )


async def _first(http: httpx2.AsyncClient, urls: Sequence[str], kind: type[Document]) -> Document | None:
    """The first of some addresses' documents. One that is failing for now ends the search, since it may have one."""
    for url in urls:
        async with reaching(url):
            response = await http.get(url, headers={"MCP-Protocol-Version": LATEST_PROTOCOL_VERSION})
        if addresses.is_passing(response.status_code):
            raise OAuthFailure(f"{origin(url)} answered HTTP {response.status_code}", passing=True)
        try:
            if response.status_code == 200:
                return kind.model_validate_json(response.content)
        except ValidationError:
            continue
    return None


def _quoted(text: str) -> str:
    return repr(cut(clean(text), 200))
