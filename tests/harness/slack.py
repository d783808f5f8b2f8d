"""Slack on loopback, for the real SDK to talk to: its Web API, Socket Mode, and members who click."""

import asyncio
import hashlib
import hmac
import itertools
import json
import time
from dataclasses import dataclass, field
from urllib.parse import urlencode
from uuid import uuid4

from aiohttp import web
from slack_sdk.models.blocks import Block

from harness.polling import eventually

BOT_TOKEN, APP_TOKEN, SIGNING_SECRET = "xoxb-only-for-tests", "xapp-only-for-tests", "a signing secret for tests"
WORKSPACE, CHANNEL = "T0HOME", "C0APPROVALS"


def parts(value, kind):
    """Every object of a type, at any depth of some blocks."""
    if isinstance(value, dict) and value.get("type") == kind:
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from parts(inner, kind)


@dataclass
class Message:
    ts: str
    request: dict
    """The latest post or update."""

    @property
    def text(self):
        headers = [block["text"]["text"] + "\n" for block in parts(self.request["blocks"], "header")]
        return "".join(headers + [part["text"] for part in parts(self.request["blocks"], "text")])

    @property
    def buttons(self):
        return {button["action_id"]: button for button in parts(self.request["blocks"], "button")}

    async def shows(self, words):
        await eventually(lambda: words in self.text, f"{words!r} in a message", within=20)


@dataclass
class Slack:
    messages: list = field(default_factory=list)
    whispers: list = field(default_factory=list)
    """Ephemeral messages."""
    faults: dict = field(default_factory=dict)
    """By method, what happens to its next requests: `lost` (done, but not answered), `busy` (429), or an error."""
    sockets: list = field(default_factory=list)
    acknowledged: list = field(default_factory=list)

    async def __aenter__(self):
        self._clock = itertools.count(1)
        application = web.Application()
        application.router.add_route("*", "/api/{method}", self._api)
        application.router.add_get("/socket", self._socket)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self._host = f"127.0.0.1:{self._runner.addresses[0][1]}"
        common = {"STEWARDRY_SLACK_API_URL": f"http://{self._host}/api/", "STEWARDRY_SLACK_BOT_TOKEN": BOT_TOKEN}
        self.by_http = common | {"STEWARDRY_SLACK_SIGNING_SECRET": SIGNING_SECRET}
        self.by_socket = common | {"STEWARDRY_SLACK_APP_TOKEN": APP_TOKEN}
        return self

    async def __aexit__(self, *exception):
        await self._runner.cleanup()

    async def message(self, words=""):
        """The latest message that has these words, once there is one."""
        found = await eventually(lambda: [each for each in self.messages if words in each.text], words, within=20)
        return found[-1]

    def press(self, message, action, member, *, workspace=WORKSPACE, note=None):
        """What Slack sends when a member presses a button of a message as it is now."""
        button = {key: value for key, value in message.buttons[action].items() if key != "url"}
        return {
            "type": "block_actions",
            "user": {"id": member, "username": "ana", "name": "ana", "team_id": workspace},
            "api_app_id": "A0APP",
            "token": "the-verification-token",
            "container": {"type": "message", "message_ts": message.ts, "channel_id": CHANNEL, "is_ephemeral": False},
            "trigger_id": uuid4().hex,
            "team": {"id": WORKSPACE, "domain": "home"},
            "channel": {"id": CHANNEL, "name": "approvals"},
            "message": {"ts": message.ts, "blocks": message.request["blocks"]},
            "state": {"values": {"note": {"note": {"type": "plain_text_input", "value": note}}}},
            "response_url": f"http://{self._host}/actions/a-secret-response-url",
            "actions": [button | {"block_id": "Xy1", "action_ts": self._now()}],
        }

    async def deliver(self, cockpit, press, *, secret=SIGNING_SECRET, age=0, signed=None):
        """Send a press over HTTP, and return the status. `signed` is another press, whose signature it gets."""
        body, other = (each and urlencode({"payload": json.dumps(each)}) for each in (press, signed))
        return await self.post_signed(cockpit, body, secret=secret, age=age, signed=other)

    async def post_signed(self, cockpit, body, *, secret=SIGNING_SECRET, age=0, signed=None):
        at = str(int(time.time()) - age)
        text = f"v0:{at}:{signed or body}"
        signature = "v0=" + hmac.new(secret.encode(), text.encode(), hashlib.sha256).hexdigest()
        headers = {"X-Slack-Request-Timestamp": at, "X-Slack-Signature": signature}
        headers["Content-Type"] = "application/x-www-form-urlencoded"
        return (await cockpit.stranger.post("/chat-apps/slack", content=body, headers=headers)).status_code

    async def click(self, cockpit, press):
        """Send a press over HTTP, and return what its member is then told."""
        before = len(self.whispers)
        assert await self.deliver(cockpit, press) == 200
        return await self.whisper(before, press["user"]["id"])

    async def whisper(self, index, member):
        await eventually(lambda: len(self.whispers) > index, "an ephemeral message", within=20)
        assert self.whispers[index].request["user"] == member
        return self.whispers[index].text

    async def push(self, press):
        """Send a press over Socket Mode, and wait until it is acknowledged."""
        envelope = {"envelope_id": str(uuid4()), "type": "interactive", "accepts_response_payload": False}
        await (await eventually(lambda: self.sockets, "a socket"))[-1].send_json(envelope | {"payload": press})
        await eventually(lambda: envelope["envelope_id"] in self.acknowledged, "an acknowledgement", within=20)

    def _now(self):
        return f"{int(time.time())}.{next(self._clock):06d}"

    async def _socket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello"})
        self.sockets.append(socket)
        async for frame in socket:
            self.acknowledged.append(frame.json()["envelope_id"])
        return socket

    async def _api(self, request):
        method, is_json = request.match_info["method"], request.content_type == "application/json"
        given = {**request.query, **(await request.json() if is_json else await request.post())}
        token = APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN
        fault = next(iter(self.faults.get(method, [])), None) and self.faults[method].pop(0)
        if fault == "busy":
            return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers={"Retry-After": "1"})
        if request.headers.get("Authorization") != f"Bearer {token}":
            fault = "invalid_auth"
        answer = self._answer(method, given) if fault in (None, "lost") else {"error": fault}
        if fault == "lost":
            request.transport.abort()
            await asyncio.sleep(0)
        scopes = {"X-OAuth-Scopes": "chat:write,channels:history,groups:history"}
        return web.json_response({"ok": "error" not in answer, **answer}, headers=scopes)

    def _answer(self, method, given):
        if given.get("channel", CHANNEL) != CHANNEL:
            return {"error": "channel_not_found"}
        if "blocks" in given and not _valid(given["blocks"]):
            return {"error": "invalid_blocks"}
        named = next((each for each in self.messages if each.ts == given.get("ts")), None)
        match method:
            case "auth.test":
                return {"team": "Home", "team_id": WORKSPACE}
            case "apps.connections.open":
                return {"url": f"ws://{self._host}/socket?ticket={uuid4().hex}"}
            case "conversations.history":
                later = [each for each in self.messages[::-1] if float(each.ts) > float(given.get("oldest", 0))]
                return {"messages": [{"ts": each.ts, "blocks": each.request["blocks"]} for each in later]}
            case "chat.postMessage" | "chat.postEphemeral":
                (self.messages if method == "chat.postMessage" else self.whispers).append(Message(self._now(), given))
                return {"channel": CHANNEL, "ts": self.messages[-1].ts} if method == "chat.postMessage" else {}
            case "chat.update" | "chat.delete" if named is None:
                return {"error": "message_not_found"}
            case "chat.update":
                named.request = given
                return {"ts": named.ts}
            case "chat.delete":
                self.messages.remove(named)
                return {}
        return {"error": "unknown_method"}


def _valid(blocks):
    """Block Kit's limits, as the SDK's own models check them, and those on a whole message."""
    for block in blocks:
        Block.parse(block).to_dict()
    texts = [part["text"] for part in parts(blocks, "text")]
    return len(blocks) <= 50 and all(0 < len(text) <= 3000 for text in texts)
