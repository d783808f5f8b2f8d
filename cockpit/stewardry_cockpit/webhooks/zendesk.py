"""Zendesk signs the time and the body. Its secret looks like base64, but is the key as it stands."""

import re
from base64 import b64encode
from datetime import datetime
from urllib.parse import parse_qs

from stewardry.config.triggers import WebhookSource
from stewardry.records.values import JsonObject, clean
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
    with_unsigned_id,
)

_SIGNATURE = "x-zendesk-webhook-signature"
_TIMESTAMP = "x-zendesk-webhook-signature-timestamp"


def _verify(webhook: Webhook, secret: str) -> None:
    timestamp = webhook.header(_TIMESTAMP)
    ensure_among(b64encode(mac(secret, timestamp, webhook.content)).decode(), [webhook.header(_SIGNATURE)])
    ensure_recent(timestamp, lambda text: datetime.fromisoformat(text).timestamp())


def _read(webhook: Webhook, _: WebhookSource) -> Received:
    """Read one of Zendesk's own events, or the body that an admin wrote for one of its triggers or automations.

    Such a body may be the same for two events, and an `id` in it may be a ticket's. So it goes by the invocation's id.
    """
    body = _body(webhook.content)
    if "zendesk_event_version" in body:
        return Received(signed_id(body, "id"), body)
    signed = webhook.header(_TIMESTAMP).encode() + webhook.content
    return with_unsigned_id(webhook.header("x-zendesk-webhook-invocation-id"), body, signed=signed)


def _body(content: bytes) -> JsonObject:
    """Parse a form or JSON. The body itself says which, since Content-Type is not signed."""
    if not re.match(rb"[\w.%+\[\]-]+=", content):
        return json_object(content)
    fields = parse_qs(content.decode(errors="replace"), keep_blank_values=True)
    form: JsonObject = clean({name: values[0] if len(values) == 1 else values for name, values in fields.items()})
    return form


SENDER = Sender("Zendesk", (_SIGNATURE,), secret_in, _verify, _read)
