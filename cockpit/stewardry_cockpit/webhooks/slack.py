"""Slack's Events API signs the time and the body, and tests an address with a challenge."""

import logging

from stewardry.config.triggers import WebhookSource
from stewardry_cockpit.webhooks.sender import (
    Challenge,
    Received,
    Sender,
    Webhook,
    ensure_among,
    ensure_recent,
    json_object,
    mac,
    secret_in,
    signed_id,
)

_SIGNATURE = "x-slack-signature"
_log = logging.getLogger("stewardry.cockpit")


def _verify(webhook: Webhook, secret: str) -> None:
    timestamp = webhook.header("x-slack-request-timestamp")
    ensure_among(f"v0={mac(secret, f'v0:{timestamp}:', webhook.content).hex()}", [webhook.header(_SIGNATURE)])
    ensure_recent(timestamp)


def _read(webhook: Webhook, _: WebhookSource) -> Received | Challenge:
    body = json_object(webhook.content)
    if body.get("type") == "url_verification":
        return Challenge(challenge=str(body.get("challenge", "")))
    if body.get("type") == "app_rate_limited":
        _log.warning("Slack is dropping events of the app %s, which is over its rate limit.", body.get("api_app_id"))
        return Received("app_rate_limited", None)
    body.pop("token", None)  # The app's verification token is a credential, and no model should read it.
    return Received(signed_id(body, "event_id"), body)


SENDER = Sender("Slack", (_SIGNATURE,), secret_in, _verify, _read)
