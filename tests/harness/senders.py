"""Webhooks as each sender makes them: by its Python SDK if it has one that signs, or else by its documentation."""

import base64
import hmac
import time
from datetime import UTC, datetime

import standardwebhooks
from slack_sdk.signature import SignatureVerifier
from stripe import WebhookSignature

from harness.cockpit import SECRET

SECRETS = {
    "stripe": "whsec_" + "0nlyTestsKnow" * 3,
    "github": "It's a Secret to Everybody",
    "shopify": "0123456789abcdef" * 2,
    "zendesk": base64.b64encode(b"only tests know this one either.").decode(),
    "slack": "fedcba9876543210" * 2,
    "svix": SECRET,
}


def signed(sender, body, *, id="1", age=0, secret=None, topic=None):
    """The headers for a body that was sent `age` seconds ago. `id` and `topic` count where they are headers."""
    secret, now = secret or SECRETS[sender], int(time.time()) - age
    moment = datetime.fromtimestamp(now, UTC)

    def mac(text):
        return hmac.digest(secret.encode(), text.encode(), "sha256")

    match sender:
        case "stripe":
            return {"Stripe-Signature": WebhookSignature.generate_signature_header(body, secret, now)}
        case "slack":
            signature = SignatureVerifier(secret).generate_signature(timestamp=str(now), body=body)
            return {"X-Slack-Signature": signature, "X-Slack-Request-Timestamp": str(now)}
        case "svix":
            signature = standardwebhooks.Webhook(secret).sign(id, moment, body)
            return {"svix-id": id, "svix-timestamp": str(now), "svix-signature": signature}
        case "github":
            signature = f"sha256={mac(body).hex()}"
            return {"X-Hub-Signature-256": signature, "X-GitHub-Delivery": id, "X-GitHub-Event": topic or "issues"}
        case "shopify":
            return {
                "X-Shopify-Hmac-Sha256": base64.b64encode(mac(body)).decode(),
                "X-Shopify-Webhook-Id": id,
                "X-Shopify-Topic": topic or "orders/paid",
                "X-Shopify-Shop-Domain": "shop.example",
                "X-Shopify-API-Version": "2026-01",
            }
        case "zendesk":
            timestamp = moment.strftime("%Y-%m-%dT%H:%M:%SZ")
            return {
                "X-Zendesk-Webhook-Signature": base64.b64encode(mac(timestamp + body)).decode(),
                "X-Zendesk-Webhook-Signature-Timestamp": timestamp,
                "X-Zendesk-Webhook-Invocation-Id": id,
            }


def source(sender):
    """What a trigger says under `webhook`. The secret's variable is the sender's name."""
    topics = {"topics": ["orders/create", "orders/paid"]} if sender == "shopify" else {}
    return {"sender": sender, "secret_env": sender} | topics
