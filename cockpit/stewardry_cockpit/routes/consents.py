"""A caller's own consents, and the two addresses that issuers use."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import Field

from stewardry.config.validation import ConfigModel, read
from stewardry.records.consents import (
    CALLBACK_PATH,
    CLIENT_METADATA_PATH,
    Consent,
    Consented,
    RevokedConsent,
    client_metadata,
)
from stewardry.records.values import JsonObject, Record
from stewardry_cockpit.dependencies import Body, Platform, Reading, Segment, taking
from stewardry_cockpit.requester_view import OpenConsent

router = APIRouter(tags=["consents"])
for_issuers = APIRouter(include_in_schema=False)


class Visit(Record):
    url: str
    """Send the user's browser here at once, and show it to nobody else."""


class IssuerResponse(ConfigModel):
    response: str = Field(max_length=20_000)
    """The `consent_response` with which the browser has come back."""


@router.get("/consent-requests")
async def consent_requests(reader: Reading) -> list[OpenConsent]:
    """What the caller's tasks wait for, oldest first."""
    return [OpenConsent.of(request) for request in await reader.client.consents.requests()]


@router.post("/consent-requests/{request}/start")
async def start_consent(request: Segment, reader: Reading) -> Visit:
    return Visit(url=await reader.client.consents.start(request))


@router.post("/consent-requests/{request}/decline")
async def decline_consent(request: Segment, reader: Reading) -> Consented:
    return await reader.client.consents.decline(request)


@router.post("/consents", openapi_extra=taking(IssuerResponse))
async def finish_consent(body: Body, reader: Reading) -> Consented:
    """Only the user who started it can finish it. Their waiting tasks then go on."""
    return await reader.client.consents.finish(read(IssuerResponse, body, "The body").response)


@router.get("/consents")
async def consents(reader: Reading) -> list[Consent]:
    return await reader.client.consents.own()


@router.post("/consents/{consent}/revoke")
async def revoke_consent(consent: Segment, reader: Reading) -> RevokedConsent:
    return await reader.client.consents.revoke_own(consent)


@for_issuers.get(CALLBACK_PATH)
async def consent_callback(request: Request, service: Platform) -> Response:
    """Pass an issuer's response on to the page where its user is signed in. Nothing is bound here."""
    await service.count_stranger(request)
    return RedirectResponse(await service.client.consents.return_url(request.url.query), 303)


@for_issuers.get(CLIENT_METADATA_PATH)
async def client_document(service: Platform) -> JsonObject:
    url = service.settings.cockpit_url
    return {"client_id": url + CLIENT_METADATA_PATH, **client_metadata(url)}
