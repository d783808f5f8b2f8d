"""Webhooks. The credential is the request's signature."""

from urllib.parse import unquote

from fastapi import APIRouter, HTTPException, Request, Response, Security
from fastapi.security import APIKeyHeader
from standardwebhooks import WebhookVerificationError

from stewardry.config.triggers import Trigger
from stewardry.config.webhook_secrets import signer
from stewardry.errors import InvalidInput, Unavailable
from stewardry.records.trigger_events import Receipt
from stewardry.records.values import JsonObject, clean
from stewardry_cockpit.dependencies import Cockpit, Content, Segment, Service, parsed
from stewardry_policies import triggers

_SIGNATURE = APIKeyHeader(name="webhook-signature", scheme_name="StandardWebhooks", auto_error=False)
router = APIRouter(tags=["hooks"], dependencies=[Security(_SIGNATURE)])


@router.post("/hooks/{agent}/{trigger}", responses={202: {"model": Receipt, "description": "It is accepted."}})
async def hook(
    agent: Segment, trigger: Segment, content: Content, request: Request, response: Response, service: Cockpit
) -> Receipt:
    """Takes a CloudEvent or any JSON object. Once this has answered 202, the event is stored and will be delivered."""
    try:
        settings = await _verified(service, agent, trigger, content, request)
    except HTTPException:
        await service.count_stranger(request)
        raise
    await service.throttle.count("hook", agent, trigger)
    event_id, event = _event(content, request)
    if (arrival := triggers.arrival(agent, trigger, settings, event_id, event)) is None:
        return Receipt(id=event_id, outcome="filtered")
    receipt = await service.client.controls.receive(arrival, settings.batch)
    response.status_code = 202 if receipt.outcome == "accepted" else 200
    return receipt


async def _verified(service: Service, agent: str, name: str, content: bytes, request: Request) -> Trigger:
    if "webhook-signature" not in request.headers:
        raise HTTPException(401, "A webhook needs the headers webhook-id, webhook-timestamp and webhook-signature.")
    trigger = next((registered.triggers.get(name) for registered in await service.client.browse.agents(agent)), None)
    if trigger is None or trigger.webhook is None:
        raise HTTPException(404, "No worker has registered an agent with a webhook trigger of that name.")
    try:
        signer(trigger.webhook.secret_env, service.environ).verify(content, dict(request.headers), json_parse=False)
    except InvalidInput as error:
        raise Unavailable(f"Where `stewardry serve` runs, {error}") from None
    except WebhookVerificationError as error:
        raise HTTPException(401, f"The webhook's signature is not valid: {error}.") from None
    return trigger


def _event(content: bytes, request: Request) -> tuple[str, JsonObject]:
    """A webhook's id, by which it is deduplicated, and its event.

    The id is always one that the signature covers, so it is never taken from the ce- headers.
    """
    try:
        body, headers = clean(parsed(content)), request.headers
    except ValueError as error:
        raise InvalidInput(f"The event {error}.") from None
    if "ce-specversion" in headers:
        attributes = {name[3:]: clean(unquote(value)) for name, value in headers.items() if name.startswith("ce-")}
        return headers["webhook-id"], attributes | {"data": body}
    if all(body.get(attribute) for attribute in ("specversion", "source", "id")):
        return f"{body['source']} {body['id']}", body
    return headers["webhook-id"], body
