"""A cockpit on a port of its own, and the people and services that call it."""

import asyncio
import base64
import json
import os
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from uuid import uuid4

import httpx2
from standardwebhooks import Webhook

from harness.polling import eventually
from stewardry.temporal import commands
from stewardry_activities.runtime.http import tls
from stewardry_cockpit.server import address_of, listen, running_cockpit
from stewardry_cockpit.settings import Options

SECRET = "whsec_" + base64.b64encode(b"a secret that only tests know...").decode()
SECRETS = {"HOOK_SECRET": SECRET}


class Cockpit:
    def __init__(self, rig, settings=None, env=SECRETS, at_own_address=False, **options):
        self._at_own_address = at_own_address
        self._rig, self._settings, self._env, self._options = rig, settings or {}, env, Options(**options)
        self._serving, self._exit = AsyncExitStack(), AsyncExitStack()

    async def __aenter__(self):
        listener = listen("127.0.0.1", 0)
        self.url = address_of(listener)
        own = {"public_url": self.url} if self._at_own_address else {}
        settings = self._rig.settings.model_copy(update=self._settings | own)
        await self._serving.enter_async_context(
            running_cockpit(listener, settings, self._options, os.environ | self._env)
        )
        self.stranger = self.caller(None)
        return self

    async def __aexit__(self, *exception):
        await self._exit.aclose()
        await self.stop()

    async def stop(self):
        await self._serving.aclose()

    def caller(self, token):
        made = Caller(self.url, token, self._exit)
        self._exit.push_async_callback(made.aclose)
        return made

    async def person(self, name, *roles):
        return self.caller(await self._rig.client.tokens.create(name, roles))

    async def hook(self, event, *, id=None, path="refunds/carrier", secret=SECRET, at=None, headers=None):
        body = event if isinstance(event, bytes) else json.dumps(event).encode()
        name, at = id or uuid4().hex, at or datetime.now(UTC)
        signed = {"webhook-id": name, "webhook-timestamp": str(int(at.timestamp()))}
        signed["webhook-signature"] = Webhook(secret).sign(name, at, body)
        return await self.stranger.post(f"/hooks/{path}", content=body, headers=signed | (headers or {}))


class Caller(httpx2.AsyncClient):
    """Paths are under /api/v1."""

    def __init__(self, url, token, exit):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        super().__init__(base_url=f"{url}/api/v1", headers=headers, timeout=60, verify=tls(), trust_env=False)
        self.token, self._exit = token, exit

    async def read(self, path, **query):
        return ok(await self.get(path, params=query))

    async def do(self, path, **body):
        return ok(await self.post(path, json=body))

    async def start(self, goal="Order 7 came broken", agent="refunds", **more):
        return (await self.do("/tasks", agent=agent, goal=goal, **more))["id"]

    def follow(self, path, last=None):
        stream = Frames(self, path, {} if last is None else {"Last-Event-ID": str(last)})
        self._exit.callback(stream.reading.cancel)
        return stream


class Frames(list):
    """The data of each frame so far, with its id under `_id`."""

    def __init__(self, caller, path, headers):
        self.reading = asyncio.create_task(self._read(caller, path, headers))

    async def _read(self, caller, path, headers):
        async with caller.stream("GET", path, headers=headers) as response:
            self.status, name = response.status_code, None
            async for line in response.aiter_lines():
                field, _, value = line.partition(": ")
                if field == "id":
                    name = int(value)
                elif field == "data":
                    self.append(json.loads(value) | {"_id": name})
                    name = None

    def of(self, kind):
        return [frame for frame in self if frame["type"] == kind]

    async def got(self, kind, count=1):
        await eventually(lambda: len(self.of(kind)) >= count, f"{count} of {kind} in {self}")
        return self.of(kind)[count - 1]

    async def ended(self):
        await self.reading
        return self


async def routes(cockpit, task, item):
    """A well-formed request for each route of the OpenAPI document."""
    document = ok(await cockpit.stranger.get(f"{cockpit.url}/openapi.json"))
    places = {"id": task, "step": 1, "position": 0, "tool": "refund", "aside": "summary-1", "agent": "refunds"}
    places |= {"request": item, "consent": item, "call": item}
    places |= {"name": "ana", "trigger": "carrier", "item": item, "attachment": "file_" + "a" * 20}
    values = {"id": item, "text": "Hello", "landed": True, "tool": "refund", "good": True, "right": True, "today": 1}
    values |= {"response": "state=1&code=2", "prompt": item}
    values |= {"agent": "refunds", "goal": "Another", "name": "eve", "roles": ["admin"], "value": "sk-eve"}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            body = None
            with suppress(KeyError):
                required = operation["requestBody"]["content"]["application/json"]["schema"]["required"]
                body = {name: values[name] for name in required}
            yield path, {"method": method.upper(), "url": cockpit.url + path.format(**places), "json": body}


def queue_at_once(monkeypatch):
    """Spares a cockpit its wait for a worker, before it leaves an answer as a signal."""
    answer = commands.answer
    monkeypatch.setattr(commands, "answer", lambda *given: answer(*given[:5], 0.2, *given[6:]))


def ok(response):
    assert response.is_success, (response.status_code, response.text)
    return response.json()


def refusal(response, status):
    assert response.status_code == status, (response.status_code, response.text)
    return response.json()["detail"]
