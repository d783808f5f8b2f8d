"""Standard Webhooks, and Svix, which sends the same under its own headers' names."""

from urllib.parse import unquote

import standardwebhooks

from stewardry.config.triggers import WebhookSource
from stewardry.config.webhook_secrets import standard_secret
from stewardry.records.values import clean
from stewardry_cockpit.webhooks.sender import BadSignature, Received, Sender, Webhook, json_object


def _signed_headers(webhook: Webhook) -> dict[str, str]:
    prefix = "webhook" if "webhook-signature" in webhook.headers else "svix"
    return {f"webhook-{name}": webhook.header(f"{prefix}-{name}") for name in ("id", "timestamp", "signature")}


def _verify(webhook: Webhook, secret: str) -> None:
    try:
        standardwebhooks.Webhook(secret).verify(webhook.content, _signed_headers(webhook), json_parse=False)
    except standardwebhooks.WebhookVerificationError as error:
        raise BadSignature(str(error)) from None


def _read(webhook: Webhook, _: WebhookSource) -> Received:
    """Read a CloudEvent or any JSON object. Its id is never taken from the ce- headers, which are not signed."""
    body, headers, message_id = json_object(webhook.content), webhook.headers, _signed_headers(webhook)["webhook-id"]
    if "ce-specversion" in headers:
        attributes = {name[3:]: clean(unquote(value)) for name, value in headers.items() if name.startswith("ce-")}
        return Received(message_id, attributes | {"data": body})
    if all(body.get(attribute) for attribute in ("specversion", "source", "id")):
        return Received(f"{body['source']} {body['id']}", body)
    return Received(message_id, body)


SENDER = Sender("Standard Webhooks or Svix", ("webhook-signature", "svix-signature"), standard_secret, _verify, _read)
