"""Slack: its settings, its messages, and its clicks, over signed HTTP or Socket Mode."""

import asyncio
import html
import json
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import parse_qs
from uuid import UUID

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.signature import SignatureVerifier
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.async_client import AsyncBaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from stewardry.errors import InvalidInput, Refused, Unavailable
from stewardry.records.chat_apps import Click
from stewardry.records.values import JsonObject, clean, digest
from stewardry.settings import web_address
from stewardry_activities.runtime.http import retry_after
from stewardry_cockpit.chat_apps.cards import Card
from stewardry_cockpit.chat_apps.interface import ChatApp, MessageGone, RateLimited

_SCOPES = ("chat:write", "channels:history", "groups:history")
"""A channel's history is read only to find a message whose posting went unanswered."""
_TIMEOUT = 10
_HISTORY_PAGES = 5
_CLOCK_SKEW = 60
_GONE = ("message_not_found", "edit_window_closed")
_UNFIT = ("msg_blocks_too_long", "msg_too_long", "invalid_blocks")
"""Slack does not publish its limit on the size of all blocks together."""
_REMEDIES = {
    "not_in_channel": "invite the app to the channel",
    "channel_not_found": "check the channel's id, and invite the app to it",
    "missing_scope": "give the app the scopes in `stewardry slack manifest`, and install it again",
    "invalid_auth": "check its token",
}
_log = logging.getLogger("stewardry.cockpit")
_SILENT = logging.Logger("slack_sdk", logging.CRITICAL)
"""The SDK's own lines quote whole payloads, and a socket's address, which is a secret."""


class _SlackError(Unavailable):
    def __init__(self, code: str) -> None:
        super().__init__(f"Slack answered {code}" + (f"; {_REMEDIES[code]}" if code in _REMEDIES else ""))
        self.code = code


def manifest(request_url: str | None) -> JsonObject:
    """The app's manifest. Without a `request_url` for its clicks, it uses Socket Mode."""
    return {
        "display_information": {"name": "Stewardry", "description": "Approve what your agents are about to do."},
        "features": {"bot_user": {"display_name": "Stewardry"}},
        "oauth_config": {"scopes": {"bot": list(_SCOPES)}},
        "settings": {
            "interactivity": {"is_enabled": True} | ({"request_url": request_url} if request_url else {}),
            "socket_mode_enabled": not request_url,
            "token_rotation_enabled": False,
        },
    }


def from_environment(environ: Mapping[str, str]) -> ChatApp:
    bot_token, app_token, secret, url = (
        environ.get(f"STEWARDRY_SLACK_{name}", "").strip()
        for name in ("BOT_TOKEN", "APP_TOKEN", "SIGNING_SECRET", "API_URL")
    )
    if not bot_token.startswith("xoxb-"):
        raise InvalidInput("STEWARDRY_SLACK_BOT_TOKEN should be the app's Bot User OAuth Token, which starts xoxb-.")
    if app_token and not app_token.startswith("xapp-"):
        raise InvalidInput("STEWARDRY_SLACK_APP_TOKEN should be an app-level token, which starts xapp-.")
    if not (app_token or secret):
        raise InvalidInput(
            "No click in Slack could arrive. Set STEWARDRY_SLACK_APP_TOKEN for Socket Mode, "
            "or STEWARDRY_SLACK_SIGNING_SECRET for HTTP."
        )
    try:
        url = web_address(url or AsyncWebClient.BASE_URL)
    except ValueError as error:
        raise InvalidInput(f"STEWARDRY_SLACK_API_URL {error}") from None
    # By default the SDK sends a request again when its connection is lost, which could post a message twice.
    web = AsyncWebClient(bot_token, url, _TIMEOUT, logger=_SILENT, retry_handlers=[])
    return Slack(web, app_token, SignatureVerifier(secret) if secret else None)


class Slack:
    name = "slack"
    capacity = 3000

    def __init__(self, web: AsyncWebClient, app_token: str, verifier: SignatureVerifier | None) -> None:
        self._web, self._app_token, self._verifier = web, app_token, verifier

    async def post(self, channel: str, card: Card) -> str:
        post = partial(
            self._web.chat_postMessage, channel=channel, mrkdwn=False, unfurl_links=False, unfurl_media=False
        )
        return str((await _send(post, card))["ts"])

    async def find(self, channel: str, card: UUID, since: datetime) -> str | None:
        cursor, oldest = None, f"{since.timestamp() - _CLOCK_SKEW:.6f}"
        for _ in range(_HISTORY_PAGES):
            try:
                page = await _call(
                    self._web.conversations_history(channel=channel, oldest=oldest, limit=200, cursor=cursor)
                )
            except _SlackError as error:
                if error.code == "missing_scope":  # A second message is better than none.
                    return None
                raise
            for message in page["messages"] or ():
                if any(block.get("block_id", "").startswith(card.hex) for block in message.get("blocks", ())):
                    return str(message["ts"])
            if not (cursor := (page["response_metadata"] or {}).get("next_cursor")):
                break
        return None

    async def update(self, channel: str, posted_as: str, card: Card) -> None:
        await _send(partial(self._web.chat_update, channel=channel, ts=posted_as), card)

    async def delete(self, channel: str, posted_as: str) -> None:
        await _call(self._web.chat_delete(channel=channel, ts=posted_as))

    async def tell(self, click: Click, text: str, link: str) -> None:
        blocks = [_rich_text(_line(_text(text))), {"type": "actions", "elements": [_link(link)]}]
        user = click.account.partition("/")[2]
        await _call(self._web.chat_postEphemeral(channel=click.channel, user=user, text="Your click", blocks=blocks))

    def read_request(self, body: bytes, headers: Mapping[str, str]) -> Click | None:
        if not (self._verifier and self._verifier.is_valid_request(body, headers)):
            raise Refused("This is not signed with STEWARDRY_SLACK_SIGNING_SECRET, or is over five minutes old.")
        if not body.startswith(b"payload="):  # Slack signs events too, and anyone can write "&payload=" in a message.
            return None
        try:
            return _click(json.loads(parse_qs(body.decode()).get("payload", ["{}"])[0]))
        except ValueError:
            raise InvalidInput("The payload is not JSON.") from None

    async def listen(self, store: Callable[[Click], Awaitable[None]]) -> None:
        async def take(socket: AsyncBaseSocketModeClient, request: SocketModeRequest) -> None:
            try:
                if click := _click(request.payload):
                    await store(click)
            except (InvalidInput, Unavailable) as error:
                _log.warning("A click in Slack was not stored, and so not acknowledged. %s", error)
            else:
                await socket.send_socket_mode_response(SocketModeResponse(request.envelope_id))

        failures = 0
        while self._app_token:
            # The SDK's own reconnection keeps trying an address whose ticket has run out, so each try starts afresh.
            socket = SocketModeClient(self._app_token, _SILENT, self._web, auto_reconnect_enabled=False)
            socket.socket_mode_request_listeners.append(take)
            try:
                socket.wss_uri = await self._socket_address()
                await asyncio.wait_for(socket.connect(), _TIMEOUT)  # type: ignore[no-untyped-call]
                failures, pause = 0, 0.0
                while await socket.is_connected():  # noqa: ASYNC110 The SDK has no event for this.
                    await asyncio.sleep(0.5)
            except Exception as error:  # Nothing may end the listening, or clicks would be lost unseen.
                failures += 1
                pause = error.seconds if isinstance(error, RateLimited) else min(2**failures, 60)
                why = error if isinstance(error, Unavailable) else type(error).__name__  # Others may quote the address.
                _log.warning("Socket Mode is not connected: %s. It will be tried again.", why)
            finally:
                await socket.close()  # type: ignore[no-untyped-call]
            await asyncio.sleep(pause or 0.5)

    async def _socket_address(self) -> str:
        return str((await _call(self._web.apps_connections_open(app_token=self._app_token)))["url"])

    async def diagnose(self, channels: Sequence[str]) -> str:
        subject = "STEWARDRY_SLACK_BOT_TOKEN"
        try:
            identity = await _call(self._web.auth_test())
            granted = [scope.strip() for scope in identity.headers.get("x-oauth-scopes", "").split(",")]
            if "chat:write" not in granted:
                raise _SlackError("missing_scope")
            if self._app_token:
                subject = "STEWARDRY_SLACK_APP_TOKEN"
                await self._socket_address()
            for channel in channels:
                subject = f"The channel {channel}"
                await _call(self._web.conversations_history(channel=channel, limit=1))
        except Unavailable as error:
            raise Unavailable(f"{subject}: {error}.") from None
        clicks = "Socket Mode" if self._app_token else "HTTP, whose secret only a click can try"
        return f"The app is in {identity['team']} ({identity['team_id']}). Clicks come by {clicks}."


async def _call(request: Awaitable[AsyncSlackResponse]) -> AsyncSlackResponse:
    try:
        return await request
    except SlackApiError as error:
        response = error.response
        if not isinstance(response, AsyncSlackResponse):
            raise Unavailable("Slack's answer is not JSON") from None
        if response.status_code == 429:
            raise RateLimited(max(retry_after(response.headers) or 1, 0)) from None
        code = str((isinstance(response.data, dict) and response.data.get("error")) or response.status_code)
        raise (MessageGone(code) if code in _GONE else _SlackError(code)) from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Unavailable(f"Slack could not be reached ({type(error).__name__})") from None


async def _send(method: Callable[..., Awaitable[AsyncSlackResponse]], card: Card) -> AsyncSlackResponse:
    """Post or update a card's message. If Slack cannot take its fields, it gets only the link."""
    method = partial(method, text=html.escape(card.summary, quote=False), parse="none", link_names=False)
    try:
        return await _call(method(blocks=_blocks(card)))
    except _SlackError as error:
        if error.code not in _UNFIT:
            raise
        _log.warning("%s to an approval, so its message has only a link.", error)
        return await _call(method(blocks=_blocks(card.link_only())))


def _blocks(card: Card) -> list[JsonObject]:
    """A card in Block Kit. Its texts are rich text's `text` elements, in which Slack looks for no markup or address."""
    lines = [_line(_text(card.summary))]
    for label, text in card.fields:
        bold = _text(f"{label}: ", style={"bold": True})
        # Several lines go in a box, so that none can pass for a field.
        boxed = [_line(bold), {"type": "rich_text_preformatted", "elements": [_text(text)]}]
        lines += boxed if "\n" in text else [_line(bold, _text(text))]
    if card.why_no_buttons:
        lines.append(_line(_text(card.why_no_buttons, style={"italic": True})))
    blocks: list[JsonObject] = [{"type": "header", "text": _plain(card.heading)}] if card.heading else []
    blocks.append(_rich_text(*lines) | {"block_id": f"{card.id.hex}-{digest(card)}"})
    buttons = [_link(card.link)]
    if card.seen is not None:
        field = {"type": "plain_text_input", "action_id": "note", "max_length": 500}
        hint = _plain("The agent reads the note on a rejection.")
        note = {"type": "input", "block_id": "note", "optional": True, "label": _plain("Note"), "hint": hint}
        blocks.append(note | {"element": field})
        value = f"{card.id.hex} {card.seen}"
        buttons[:0] = [
            _button("Approve", "approve", value=value, style="primary"),
            _button("Reject", "reject", value=value, style="danger"),
        ]
    return [*blocks, {"type": "actions", "elements": buttons}]


def _plain(text: str) -> JsonObject:
    return {"type": "plain_text", "text": text, "emoji": False}


def _text(text: str, **more: Any) -> JsonObject:
    return {"type": "text", "text": text, **more}


def _line(*elements: JsonObject) -> JsonObject:
    return {"type": "rich_text_section", "elements": list(elements)}


def _rich_text(*lines: JsonObject) -> JsonObject:
    return {"type": "rich_text", "elements": list(lines)}


def _button(label: str, action: str, **more: str) -> JsonObject:
    return {"type": "button", "text": _plain(label), "action_id": action, **more}


def _link(url: str) -> JsonObject:
    return _button("Open in the cockpit", "open", url=url)


def _click(payload: Any) -> Click | None:
    """The click in an interaction. None for any other, such as the one that a link's button also sends."""
    try:
        if payload.get("type") != "block_actions" or payload["actions"][0]["action_id"] not in ("approve", "reject"):
            return None
        (action,), user, channel = payload["actions"], payload["user"], payload["container"]["channel_id"]
        message, seen = action["value"].split()
        note = payload.get("state", {}).get("values", {}).get("note", {}).get("note", {}).get("value")
        # In a shared channel `team` is the app's workspace, and only `user` has the clicker's own.
        account = f"{user['team_id']}/{user['id']}"
        return Click(
            id=digest(account, message, action["action_id"], action["action_ts"], length=32),
            account=account,
            channel=channel,
            message=UUID(message),
            signal=action["action_id"],
            seen=int(seen),
            note=clean(note or "").strip() or None,
        )
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise InvalidInput(f"The payload is not a click as Slack describes one ({type(error).__name__}).") from None
