"""Sending a notification to one channel."""

import logging
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import httpx2
from pydantic_core import to_json

from stewardry.agent import Agent
from stewardry.config.triggers import Channel, WebhookTarget
from stewardry.config.variables import expand
from stewardry.config.webhook_secrets import signer
from stewardry.errors import InvalidInput, Unavailable
from stewardry.records.notifications import OutboxEntry
from stewardry_activities.runtime import http

if TYPE_CHECKING:
    from apprise import Apprise

TIMEOUT = 15.0


def mistakes(agent: Agent, environ: Mapping[str, str]) -> Iterator[str]:
    for index, channel in enumerate(agent.settings.notify):
        try:
            if channel.webhook:
                signer(channel.webhook.secret_env, environ)
                if not expand(channel.webhook.url, environ).startswith(("http://", "https://")):
                    raise InvalidInput("url should start with http:// or https://")
            elif not channel.chat:
                _apprise(channel, environ)
        except InvalidInput as error:
            yield f"notify[{index}]: {error}"


async def send(channel: Channel, entry: OutboxEntry, link: str, environ: Mapping[str, str]) -> None:
    """Send a notification. Raises `Unavailable`, in words that do not give the channel's address away."""
    text = f"{entry.agent} {entry.notice.summary.rstrip('.')}."
    if channel.webhook:
        await _post(channel.webhook, entry, text, link, environ)
        return
    title = f"Stewardry: {entry.notice.topic}"
    if not await _apprise(channel, environ).async_notify(f"{text}\n{link}", title, body_format="text", timeout=TIMEOUT):
        raise Unavailable("its service could not be reached, or refused the message")


def _apprise(channel: Channel, environ: Mapping[str, str]) -> "Apprise":
    from apprise import Apprise  # It takes half a second to import.

    logging.getLogger("apprise").setLevel(logging.CRITICAL)  # Its errors quote addresses, which are secrets.
    services = Apprise()
    if not services.add(expand(channel.apprise or "", environ)):
        raise InvalidInput("apprise is not a URL that Apprise knows, such as slack://… or mailtos://…")
    return services


async def _post(target: WebhookTarget, entry: OutboxEntry, text: str, link: str, environ: Mapping[str, str]) -> None:
    event = entry.event.model_dump(mode="json", exclude={"seq", "at", "version"})
    data = {"agent": entry.agent, "task": entry.task, "text": text, "link": link, "item": entry.item, "event": event}
    data |= {"tenant": entry.tenant} if entry.tenant else {}
    body = to_json({"type": f"stewardry.{entry.notice.topic}", "timestamp": entry.created_at, "data": data})
    now = datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "webhook-id": entry.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": signer(target.secret_env, environ).sign(entry.id, now, body),
    }
    try:
        async with (
            http.tool_client() as client,
            client.stream("POST", expand(target.url, environ), content=body, headers=headers, timeout=TIMEOUT) as reply,
        ):
            if not reply.is_success:
                raise Unavailable(f"it answered {reply.status_code}")
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise Unavailable(f"it could not be reached ({type(error).__name__})") from None
