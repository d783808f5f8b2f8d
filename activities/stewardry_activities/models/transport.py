"""Sending requests to models, whatever their API."""

import asyncio
import math
import re
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial

import aiohttp
import httpx2

from stewardry.config.agent import AgentSettings
from stewardry.config.models import Model
from stewardry.records.values import Json, JsonObject, as_text, clean, format_duration, in_strings, read_json
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.credentials.pool import PerCredential
from stewardry_activities.models.credentials import resolved
from stewardry_activities.models.endpoints import PROVIDERS, Endpoints
from stewardry_activities.models.errors import HttpFailure, ModelError, classify
from stewardry_activities.models.provider import Connection, Endpoint, Vendor
from stewardry_activities.models.reasoning import UntaggedReasoning
from stewardry_activities.models.replies import ModelReply, tools_in
from stewardry_activities.runtime import http
from stewardry_activities.tools.source import Unsent

_GATEWAY_TIMEOUTS = (504, 524)
_SHORTEST_GATEWAY_TIMEOUT = 9.0
"""Seconds. A gateway that gives up sooner has failed to reach the model, and has not tired of waiting for its reply."""
_STREAMS = ("text/event-stream", "application/vnd.amazon.eventstream")
_UNREADABLE = (AttributeError, LookupError, TypeError, ValueError, RecursionError)
_MOST_CONNECTIONS = 1000
OnText = Callable[[str], None] | None


@dataclass(frozen=True)
class Embedded:
    vectors: list[list[float]]
    tokens: int | None
    """As the provider counted them, if it did."""


@dataclass(frozen=True)
class _Connected:
    connection: Connection
    headers: dict[str, str]
    credentials: CallCredentials

    def redacted(self, value: Json) -> Json:
        """Part of a reply, without the credentials that its request was sent with."""
        redaction = self.credentials.used and self.credentials.redaction(as_text(value))
        return in_strings(value, redaction.out_of) if redaction else value


class Transport:
    """Sends model requests, with one connection for each address and key.

    Nothing here retries: each request is one recorded attempt.
    """

    def __init__(self, environ: Mapping[str, str], agents: Sequence[AgentSettings] | None = None) -> None:
        self.endpoints = Endpoints(environ, agents)
        self._connections: dict[tuple[Vendor, Endpoint], Connection] = {}
        self._connecting = asyncio.Lock()
        self._per_credential = PerCredential[Connection]("connections to models", _MOST_CONNECTIONS)
        self._untagged = UntaggedReasoning()

    async def ask(
        self,
        model: Model,
        request: JsonObject,
        labels: Mapping[str, str] | None = None,
        on_text: OnText = None,
        credentials: CallCredentials | None = None,
    ) -> ModelReply:
        """Send one request and return its reply. Raises `ModelError`.

        `labels` are headers that say what the request is for. `on_text` gets each piece of a streamed text.
        """
        async with self._connected(model, credentials) as connected:
            if on_text and self._untagged.expected(model):
                on_text("<think>")
            reply = await self._exchange(connected, model, request, labels or {}, on_text)
        if reply.text and reply.finish_reason in ("stop", "tool_calls"):
            self._untagged.learn(model, reply.text)
        parts = [part for part in reply.parts if part.type == "text"] if reply.refused else reply.parts
        return replace(reply, parts=parts, offered=tools_in(request))

    async def embed(self, model: Model, texts: Sequence[str], credentials: CallCredentials | None = None) -> Embedded:
        """Return one vector for each text. Raises `ModelError`."""
        request = {"model": model.name, "input": list(texts), "encoding_format": "float"}
        async with self._connected(model, credentials) as connected:
            response = await connected.connection.post("/embeddings", request, connected.headers)
            async with aclosing(response):
                await response.aread()
        try:
            body = response.json()
            rows = sorted(body["data"], key=lambda row: row.get("index") or 0)
            vectors = [[float(x) for x in row["embedding"]] for row in rows]
            tokens = int((body.get("usage") or {}).get("prompt_tokens") or 0)
        except _UNREADABLE:
            vectors, tokens = [], 0
        if len(vectors) != len(texts) or not all(vector and all(map(math.isfinite, vector)) for vector in vectors):
            raise ModelError("passing", "the reply does not have one vector for each text")
        return Embedded(vectors, tokens or None)

    async def try_key(self, model: Model, credentials: CallCredentials | None = None) -> int:
        """Return the status with which a model's server answers a request for its list of models.

        Raises `ModelError` if it does not answer.
        """
        async with self._connected(model, credentials) as connected:
            try:
                await connected.connection.list_models(connected.headers)
            except HttpFailure as failure:
                return failure.response.status_code
        return 200

    async def _open(self, stack: AsyncExitStack, model: Model, credentials: CallCredentials) -> _Connected:
        """Return a model's connection. One that carries a tenant's or a user's credential carries no other."""
        provider, found = PROVIDERS[model.api], await resolved(model, credentials)
        endpoints = self.endpoints.with_credentials(found)
        key, headers = (provider.VENDOR, endpoints.endpoint(model)), endpoints.headers(model)
        if found.found:
            place = (provider.VENDOR, self.endpoints.endpoint(model), tuple(model.credentials))
            lending = self._per_credential.use(found, partial(provider.connect, key[1]), (*place, model.api_key))
            try:
                return _Connected(await stack.enter_async_context(lending), headers, credentials)
            except Unsent as error:
                raise ModelError("passing", str(error)) from None
        if key not in self._connections:
            async with self._connecting:
                self._connections[key] = self._connections.get(key) or await provider.connect(key[1])
        return _Connected(self._connections[key], headers, credentials)

    @asynccontextmanager
    async def _connected(self, model: Model, credentials: CallCredentials | None) -> AsyncIterator[_Connected]:
        """Yield a model's connection for one request within its timeout. Any failure becomes a `ModelError`."""
        stack = AsyncExitStack()
        connected = await self._open(stack, model, credentials or CallCredentials())
        began, status = time.monotonic(), None
        try:
            async with stack, asyncio.timeout(model.timeout.total_seconds()):
                yield connected
            return
        except ModelError as error:
            failure = error
        except HttpFailure as error:
            failure, status = self._classified(error, model, time.monotonic() - began), error.response.status_code
        except TimeoutError:
            failure = ModelError("passing", f"no reply within {format_duration(model.timeout)}", billed=True)
        except (ConnectionError, httpx2.HTTPError, aiohttp.ClientError) as error:
            failure = ModelError("passing", f"the connection failed: {error}", billed=_sent(error))
        message = connected.redacted(self._described(failure, model))
        if status == 401 and (whose := connected.credentials.rejection()):
            message = f"{message.rstrip('.')}. {whose}"
        shown = ModelError(failure.cause, message, failure.retry_after, billed=failure.billed)
        shown.status = status
        if self.endpoints.learn(model, failure):  # Some servers answer 500 when their chat template refuses a request.
            shown.cause, shown.quirk = "request", True
        raise shown

    def _classified(self, error: HttpFailure, model: Model, seconds: float) -> ModelError:
        status, wait = error.response.status_code, http.retry_after(error.response.headers)
        failure = classify(status, error.body, host=self.endpoints.host(model), retry_after=wait)
        if status == 404:
            hint = "its region" if model.platform else f"that base_url {PROVIDERS[model.api].VENDOR.url_hint}"
            return ModelError(failure.cause, f"{failure} (check the model's name, and {hint})")
        failure.billed = status in _GATEWAY_TIMEOUTS and seconds > _SHORTEST_GATEWAY_TIMEOUT
        return failure

    def _described(self, error: ModelError, model: Model) -> str:
        message = self.endpoints.without_secrets(str(error), model)
        has_key = model.platform or model.has_credential_as_key or self.endpoints.key_variable(model)
        if not has_key and re.match(r"HTTP 40[13]", message):
            return f"it has a base_url of its own, and no api_key_env to name its key: {message}"
        return message

    async def _exchange(
        self, connected: _Connected, model: Model, request: JsonObject, labels: Mapping[str, str], on_text: OnText
    ) -> ModelReply:
        provider, connection = PROVIDERS[self.endpoints.api(model)], connected.connection
        response = await connection.post(provider.PATH, request, {**labels, **connected.headers})
        received: list[Json] = []
        try:
            if response.headers.get("content-type", "").startswith(_STREAMS):
                async for event in connection.events(response):
                    received.append(event)
                    if on_text and isinstance(event, dict):
                        on_text(connected.redacted(provider.text_in(event)))
                return provider.read(connected.redacted(clean(provider.join(received))))
            await response.aread()
            received.append(response.text)
            return provider.read(connected.redacted(clean(read_json(response.text))))
        except ModelError as error:
            error.billed |= len(received) > 1  # A stream that had begun, as against a body that is only an error.
            raise
        except _UNREADABLE as error:
            shown = " ".join(map(as_text, received)) or str(error)
            raise ModelError("passing", f"the reply cannot be read: {shown}", billed=True) from None
        finally:
            await response.aclose()

    async def close(self) -> None:
        await self._per_credential.close()
        await asyncio.gather(*(connection.close() for connection in self._connections.values()))


def _sent(error: BaseException | None) -> bool:
    """Whether a request may have left. False only if no connection was ever made."""
    return error is None or (not isinstance(error, aiohttp.ClientConnectorError) and _sent(error.__cause__))
