"""The list of senders, and the check of a request against the one that its trigger names.

A sender is never guessed from the headers. Several use the secret in the same way, so what one of them has signed
could be passed off as another's, whose rules for the time and the id are weaker.
"""

from collections.abc import Mapping
from contextlib import suppress

from stewardry.config.triggers import SenderName, WebhookSource
from stewardry.errors import InvalidInput, Unavailable
from stewardry_cockpit.webhooks import github, shopify, slack, standard, stripe, zendesk
from stewardry_cockpit.webhooks.sender import BadSignature, Sender, Webhook

SENDERS: Mapping[SenderName, Sender] = {
    "standard": standard.SENDER,
    "svix": standard.SENDER,
    "stripe": stripe.SENDER,
    "github": github.SENDER,
    "shopify": shopify.SENDER,
    "zendesk": zendesk.SENDER,
    "slack": slack.SENDER,
}


def claimed_senders(webhook: Webhook) -> list[SenderName]:
    """The senders whose signature header the request has."""
    return [name for name, sender in SENDERS.items() if webhook.header(*sender.signature_headers)]


def verify(webhook: Webhook, trigger: str, source: WebhookSource, environ: Mapping[str, str]) -> None:
    """Raise `BadSignature` unless the trigger's sender has signed the request, with its secret or the previous one."""
    sender, claimed = SENDERS[source.sender], claimed_senders(webhook)
    if claimed and source.sender not in claimed:
        raise BadSignature(
            f"It has the headers of {SENDERS[claimed[0]].name}, and the trigger expects {sender.name}. "
            f"In the agent file, set triggers.{trigger}.webhook.sender to {claimed[0]}"
        )
    try:
        secret, previous = sender.secret(source.secret_env, environ), source.previous_secret_env
        if previous and environ.get(previous, "").strip():
            with suppress(BadSignature):
                return sender.verify(webhook, sender.secret(previous, environ))
    except InvalidInput as error:
        raise Unavailable(f"Where `stewardry serve` runs, {error}") from None
    return sender.verify(webhook, secret)
