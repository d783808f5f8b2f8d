"""Stripe signs the time and the body. While a secret is rolled, it sends a signature for each."""

from collections.abc import Mapping

from stewardry.config.triggers import WebhookSource
from stewardry.errors import InvalidInput
from stewardry_cockpit.webhooks.sender import (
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

_SIGNATURE = "stripe-signature"


def _secret(variable: str, environ: Mapping[str, str]) -> str:
    """The key is the whole secret, with its prefix. Unlike one of Standard Webhooks, it is not decoded."""
    if not (secret := secret_in(variable, environ)).startswith("whsec_"):
        raise InvalidInput(f"{variable} should be the Stripe endpoint's signing secret, which starts with whsec_.")
    return secret


def _verify(webhook: Webhook, secret: str) -> None:
    fields = [field.strip().partition("=") for field in webhook.header(_SIGNATURE).split(",")]
    timestamp = next((value for name, _, value in fields if name == "t"), "")
    signatures = [value for name, _, value in fields if name == "v1"]
    ensure_among(mac(secret, f"{timestamp}.", webhook.content).hex(), signatures)
    ensure_recent(timestamp)


def _read(webhook: Webhook, _: WebhookSource) -> Received:
    body = json_object(webhook.content)
    return Received(signed_id(body, "id"), body)


SENDER = Sender("Stripe", (_SIGNATURE,), _secret, _verify, _read)
