"""Sending requests to OpenAI-compatible endpoints."""

import asyncio
import json
import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import aiohttp
import httpx2
import openai
from pydantic_core import to_json

from stewardry.config.agent import AgentSettings, Model
from stewardry.records.values import Json, JsonObject, clean, format_duration
from stewardry_activities.models import openai_chat, openai_responses
from stewardry_activities.models.endpoints import Endpoints
from stewardry_activities.models.errors import ModelError, classify
from stewardry_activities.models.reasoning import UntaggedReasoning
from stewardry_activities.models.replies import ModelReply, tools_in
from stewardry_activities.runtime import http

_GATEWAY_TIMEOUTS = (504, 524)
_SHORTEST_GATEWAY_TIMEOUT = 9.0
"""Seconds. A gateway that gives up sooner has failed to reach the model, and has not tired of waiting for its reply."""
OnText = Callable[[str], None] | None


class _ThirdPartyClient(openai.AsyncOpenAI):
    """Sends none of the headers that the SDK makes of OPENAI_ORG_ID, OPENAI_PROJECT_ID and OPENAI_CUSTOM_HEADERS."""

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        return {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": self.user_agent}


class Transport:
    """Sends model requests, with one client for each address and key.

    No client retries: each request is one recorded attempt.
    """

    def __init__(self, environ: Mapping[str, str], agents: Sequence[AgentSettings] | None = None) -> None:
        self.endpoints = Endpoints(environ, agents)
        self._clients: dict[tuple[str, str], openai.AsyncOpenAI] = {}
        self._untagged = UntaggedReasoning()

    async def ask(
        self, model: Model, request: JsonObject, labels: Mapping[str, str] | None = None, on_text: OnText = None
    ) -> ModelReply:
        """Send one request and return its reply. Raises `ModelError`.

        `labels` are headers that say what the request is for. `on_text` gets each piece of a streamed text.
        """
        url, key = self.endpoints.credentials(model)
        if on_text and self._untagged.expected(model):
            on_text("<think>")
        began = time.monotonic()
        try:
            async with asyncio.timeout(model.timeout.total_seconds()):
                reply = await self._exchange(self._client(url, key), model, request, labels or {}, on_text)
            if reply.text and reply.finish_reason in ("stop", "tool_calls"):
                self._untagged.learn(model, reply.text)
            return replace(reply, calls=[] if reply.refused else reply.calls, offered=tools_in(request))
        except ModelError as error:
            failure = error
        except openai.APIStatusError as error:
            wait = http.retry_after(error.response.headers)
            failure = classify(error.status_code, error.body, host=self.endpoints.host(model), retry_after=wait)
            waited = time.monotonic() - began > _SHORTEST_GATEWAY_TIMEOUT
            failure.billed = error.status_code in _GATEWAY_TIMEOUTS and waited
        except TimeoutError:
            failure = ModelError("passing", f"no reply within {format_duration(model.timeout)}", billed=True)
        except (openai.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError) as error:
            failure = ModelError("passing", f"the connection failed: {error.__cause__ or error}", billed=_sent(error))
        raise ModelError(failure.cause, self._described(failure, model), failure.retry_after, billed=failure.billed)

    async def embed(self, model: Model, texts: Sequence[str]) -> list[list[float]]:
        """Return one vector for each text. Raises `ModelError`."""
        client = self._client(*self.endpoints.credentials(model))
        options = {"extra_headers": self.endpoints.headers(model), "timeout": model.timeout.total_seconds()}
        try:
            reply = await client.embeddings.create(model=model.name, input=[*texts], encoding_format="float", **options)  # type: ignore[arg-type]
            vectors = [[float(x) for x in row.embedding] for row in sorted(reply.data, key=lambda row: row.index or 0)]
        except (openai.OpenAIError, AttributeError, TypeError, ValueError) as error:
            raise ModelError("passing", self._described(error, model)) from None
        if len(vectors) != len(texts) or not all(vector and all(map(math.isfinite, vector)) for vector in vectors):
            raise ModelError("passing", "the reply does not have one vector for each text")
        return vectors

    def _described(self, error: Exception, model: Model) -> str:
        message = self.endpoints.without_secrets(str(error), model)
        if self.endpoints.key_variable(model) is None and re.match(r"(HTTP|Error code:) 40[13]", message):
            return f"it has a base_url of its own, and no api_key_env to name its key: {message}"
        return message

    def _client(self, url: str, key: str) -> openai.AsyncOpenAI:
        if (url, key) not in self._clients:
            transport = openai.DefaultAioHttpClient(verify=http.tls())
            client = openai.AsyncOpenAI if self.endpoints.gets_openai_settings(url) else _ThirdPartyClient
            self._clients[url, key] = client(
                base_url=url, api_key=key, max_retries=0, timeout=None, http_client=transport
            )
        return self._clients[url, key]

    async def _exchange(
        self, client: openai.AsyncOpenAI, model: Model, request: JsonObject, labels: Mapping[str, str], on_text: OnText
    ) -> ModelReply:
        api = openai_responses if model.api == "responses" else openai_chat
        headers = {**labels, **self.endpoints.headers(model)}
        # Bytes in and a raw response out, since the SDK takes milliseconds to walk typed parameters and replies.
        response: httpx2.Response = await client.post(  # type: ignore[call-overload]
            api.PATH, cast_to=httpx2.Response, content=to_json(request), options={"headers": headers}, stream=True
        )
        texts: list[str] = []
        try:
            if response.headers.get("content-type", "").startswith("text/event-stream"):
                async for event in httpx2.EventSource(response, max_event_size=None):
                    texts += filter(None, [event.data])
                    if on_text and event.data.startswith("{"):
                        on_text(api.text_in(json.loads(event.data)))
                body: Json = api.join([json.loads(t) for t in texts if t != "[DONE]"], ended="[DONE]" in texts)
            else:
                await response.aread()
                texts = [response.text]
                body = response.json()
            reply: ModelReply = api.read(clean(body))
            return reply
        except ModelError as error:
            error.billed = len(texts) > 1  # A stream that had begun, as against a body that is only an error.
            raise
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
            raise ModelError("passing", f"the reply cannot be read: {' '.join(texts)}", billed=True) from None
        finally:
            await response.aclose()

    async def close(self) -> None:
        await asyncio.gather(*(client.close() for client in self._clients.values()))


def _sent(error: BaseException | None) -> bool:
    """Whether a request may have left. False only if no connection was ever made."""
    return error is None or (not isinstance(error, aiohttp.ClientConnectorError) and _sent(error.__cause__))
