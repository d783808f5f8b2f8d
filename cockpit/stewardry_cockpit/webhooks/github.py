"""GitHub signs the body alone. The event's type and id are in headers, and no time is sent."""

import re
from collections.abc import Mapping
from urllib.parse import parse_qs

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

_SIGNATURE = "x-hub-signature-256"
_SHORTEST_SECRET = 16


def _secret(variable: str, environ: Mapping[str, str]) -> str:
    """A person chooses this secret, and a short one could be guessed from a single delivery."""
    if len(secret := secret_in(variable, environ)) < _SHORTEST_SECRET:
        raise InvalidInput(
            f"{variable} has fewer than {_SHORTEST_SECRET} characters; make one with `openssl rand -hex 32`, "
            "and give it to GitHub too."
        )
    return secret


def _verify(webhook: Webhook, secret: str) -> None:
    ensure_among(f"sha256={mac(secret, webhook.content).hex()}", [webhook.header(_SIGNATURE)])


def _read(webhook: Webhook, _: WebhookSource) -> Received:
    kind, content = webhook.header("x-github-event"), webhook.content
    if not re.fullmatch(r"[a-z0-9_]{1,64}", kind):
        raise InvalidInput("The header X-GitHub-Event should name the event's type, such as issues.")
    # Content-Type is not signed. Going by it, a replay could have an issue's title read as a form's `payload`.
    if content.startswith(b"payload="):
        content = parse_qs(content.decode(errors="replace"), keep_blank_values=True)["payload"][0].encode()
    event = {"type": kind, "data": json_object(content)}
    received = with_unsigned_id(webhook.header("x-github-delivery"), event, signed=webhook.content)
    return Received(received.id, None) if kind == "ping" else received


SENDER = Sender("GitHub", (_SIGNATURE,), _secret, _verify, _read)
