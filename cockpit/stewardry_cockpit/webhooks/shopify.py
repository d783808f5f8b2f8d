"""Shopify signs the body alone. The topic, the shop and the id are in headers, with or without `x-` before them."""

import re
from base64 import b64encode

from stewardry.config.triggers import WebhookSource
from stewardry.errors import InvalidInput
from stewardry_cockpit.webhooks.sender import (
    Received,
    Sender,
    Webhook,
    ensure_among,
    json_object,
    mac,
    secret_in,
    with_unsigned_id,
)


def _named(name: str) -> tuple[str, str]:
    return f"x-shopify-{name}", f"shopify-{name}"


def _verify(webhook: Webhook, secret: str) -> None:
    ensure_among(b64encode(mac(secret, webhook.content)).decode(), [webhook.header(*_named("hmac-sha256"))])


def _read(webhook: Webhook, source: WebhookSource) -> Received:
    """Read an event, if the trigger lists its topic.

    Two topics can have one body, as when an order is created and paid at once, so the topic is part of the
    fingerprint. The list keeps a replay from inventing topics.
    """
    topic, shop, event_id = (webhook.header(*_named(name)) for name in ("topic", "shop-domain", "webhook-id"))
    if not topic or not re.fullmatch(r"[A-Za-z0-9.-]{0,100}", shop):
        raise InvalidInput("The headers X-Shopify-Topic and X-Shopify-Shop-Domain should be a topic and a domain.")
    event = {"type": topic, "shop": shop, "data": json_object(webhook.content)}
    received = with_unsigned_id(event_id, event, signed=f"{topic}\n".encode() + webhook.content)
    return received if topic in source.topics else Received(received.id, None)


SENDER = Sender("Shopify", _named("hmac-sha256"), secret_in, _verify, _read)
