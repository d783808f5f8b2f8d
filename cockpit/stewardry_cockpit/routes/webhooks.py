"""Webhooks. The credential is the request's signature."""

import logging

from fastapi import APIRouter, HTTPException, Request, Response, Security
from fastapi.security import APIKeyHeader

from stewardry.config.triggers import Trigger, WebhookSource
from stewardry.errors import InvalidInput
from stewardry.records.trigger_events import Receipt
from stewardry_cockpit.dependencies import Content, Platform, Segment, Service
from stewardry_cockpit.webhooks.sender import BadSignature, Challenge, Webhook
from stewardry_cockpit.webhooks.verification import SENDERS, claimed_senders, verify
from stewardry_policies import triggers

_SIGNATURE = APIKeyHeader(
    name="webhook-signature",
    scheme_name="StandardWebhooks",
    description="A trigger that names another sender takes that sender's own headers.",
    auto_error=False,
)
_log = logging.getLogger("stewardry.cockpit")
router = APIRouter(tags=["hooks"], dependencies=[Security(_SIGNATURE)])


@router.post("/hooks/{agent}/{trigger}", responses={202: {"model": Receipt, "description": "It is accepted."}})
async def hook(
    agent: Segment, trigger: Segment, content: Content, request: Request, response: Response, service: Platform
) -> Receipt | Challenge:
    """Takes an event from the trigger's sender. Once this has answered 202, it is stored and will be delivered."""
    webhook = Webhook(content, dict(request.headers))
    try:
        settings, source = await _trigger(service, agent, trigger, webhook)
        verify(webhook, trigger, source, service.environ)
    except HTTPException:
        await service.count_stranger(request)
        raise
    except BadSignature as error:
        await service.count_stranger(request)
        _log.warning("Refused a webhook for %s/%s: %s.", agent, trigger, error)  # Not every sender shows the answer.
        raise HTTPException(401, f"The webhook's signature is not valid: {error}.") from None
    if settings.tenant is None:
        await service.throttle.count("hook", agent, trigger)
    try:
        received = SENDERS[source.sender].read(webhook, source)
        if isinstance(received, Challenge):
            return received
        event = received.event
        arrival = None if event is None else triggers.arrival(agent, trigger, settings, received.id, event)
    except InvalidInput as error:
        _log.warning("Refused a signed webhook for %s/%s: %s", agent, trigger, error)
        raise
    if arrival is None:
        return Receipt(id=received.id, outcome="filtered")
    if arrival.tenant:
        await service.throttle.count("hook", agent, trigger, arrival.tenant)
    receipt = await service.client.controls.receive(arrival, settings.batch, received.fingerprint)
    response.status_code = 202 if receipt.outcome == "accepted" else 200
    return receipt


async def _trigger(service: Service, agent: str, name: str, webhook: Webhook) -> tuple[Trigger, WebhookSource]:
    """Find a webhook trigger. A request with no signature is refused first, and so costs no query."""
    if not claimed_senders(webhook):
        raise HTTPException(
            401,
            "The webhook is not signed. Have its sender sign it, or send the headers webhook-id, webhook-timestamp "
            "and webhook-signature.",
        )
    trigger = next((registered.triggers.get(name) for registered in await service.client.browse.agents(agent)), None)
    if trigger is None or trigger.webhook is None:
        raise HTTPException(404, "No worker has registered an agent with a webhook trigger of that name.")
    return trigger, trigger.webhook
