"""The client by which an issuer knows Stewardry: the agent file's, the cockpit's document, or one that it registers."""

from datetime import UTC, datetime
from typing import Literal

import httpx2
from pydantic import Field, ValidationError

from stewardry.keyring import Keyring
from stewardry.oauth import addresses
from stewardry.oauth.addresses import OAuthFailure, origin, reaching
from stewardry.records.consents import CALLBACK_PATH, CLIENT_METADATA_PATH, OAuthClient, client_metadata, is_secure
from stewardry.records.values import Record, clean, cut, digest
from stewardry.store import oauth_clients
from stewardry.store.database import Database
from stewardry_activities.consent.discovery import Discovered, ensure_secure
from stewardry_activities.consent.service import Service

Method = Literal["client_secret_basic", "client_secret_post", "none"]
_METHODS: tuple[Method, ...] = ("client_secret_basic", "client_secret_post", "none")
_SEND: dict[str, Method] = {"basic": "client_secret_basic", "body": "client_secret_post"}


class _Registered(Record):
    client_id: str = Field(min_length=1)
    client_secret: str | None = Field(default=None, repr=False)
    client_secret_expires_at: int | None = Field(default=None, ge=0, lt=2**36)
    token_endpoint_auth_method: Method | None = None


async def client_for(
    http: httpx2.AsyncClient, database: Database, keyring: Keyring, service: Service, found: Discovered, cockpit: str
) -> OAuthClient:
    """Return the client in the order that MCP's specification prefers. Raises `OAuthFailure`."""
    if not is_secure(cockpit):
        raise OAuthFailure("STEWARDRY_PUBLIC_URL is not https://, so no issuer may send a user back to it")
    settings, metadata = service.settings, found.metadata
    supported = (metadata and metadata.token_endpoint_auth_methods_supported) or _METHODS
    method = _SEND.get(settings.send or "") or next((each for each in _METHODS if each in supported), _METHODS[0])
    client = OAuthClient(
        id=settings.client_id or cockpit + CLIENT_METADATA_PATH,
        secret=service.client_secret,
        method=method if service.client_secret else "none",
        issuer=found.issuer,
        redirect_uri=cockpit + CALLBACK_PATH,
        resource=found.resource,
        parameters=settings.parameters,
        trusted=service.trusted,
    )
    takes_document = metadata and metadata.client_id_metadata_document_supported and cockpit.startswith("https:")
    if settings.client_id or settings.registration == "document" or (takes_document and not settings.registration):
        return client
    if not (metadata and metadata.registration_endpoint):
        raise OAuthFailure(
            f"the issuer registers no clients; register {client.redirect_uri} there, and set consent.client_id"
        )
    registration = digest(metadata.issuer, client.redirect_uri, length=32)
    if known := await database.read(oauth_clients.find, keyring, registration):
        return client.model_copy(update=known.model_dump(include={"id", "secret", "method", "registration"}))
    made = await _register(http, metadata.registration_endpoint, cockpit, method)
    method = (made.token_endpoint_auth_method or method) if made.client_secret else "none"
    own = {"id": made.client_id, "secret": made.client_secret, "method": method, "registration": registration}
    until = datetime.fromtimestamp(made.client_secret_expires_at, UTC) if made.client_secret_expires_at else None
    await database.write(oauth_clients.save, keyring, registration, client := client.model_copy(update=own), until)
    return client


async def _register(http: httpx2.AsyncClient, url: str, cockpit: str, method: Method) -> _Registered:
    ensure_secure(url)
    async with reaching(url):
        response = await http.post(url, json=client_metadata(cockpit) | {"token_endpoint_auth_method": method})
    if not response.is_success:
        why = f"HTTP {response.status_code}: {cut(clean(response.text), 300)}"
        raise OAuthFailure(
            f"{origin(url)} registered no client: {why}", passing=addresses.is_passing(response.status_code)
        )
    try:
        return _Registered.model_validate_json(response.content)
    except ValidationError as error:
        field = "".join(map(str, error.errors()[0]["loc"][:1])) or "answer"
        raise OAuthFailure(f"{origin(url)} registered a client whose {field} cannot be used") from None
