"""Sending requests to OpenAI-compatible endpoints."""

import asyncio
import json
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

import aiohttp
import httpx2
import openai
from pydantic_core import to_json

from stewardry.agent_file import expand, unexpand
from stewardry.agents import Model
from stewardry.errors import InvalidInput
from stewardry.values import Json, JsonObject, as_text, clean, digest, spell
from stewardry_activities import http
from stewardry_activities.models import chat, responses
from stewardry_activities.models.errors import ModelError, classify
from stewardry_activities.models.replies import Reply

_OPENAI = "https://api.openai.com/v1"


class Endpoints:
    """One client for each address and key. None of them retries: each request is one recorded attempt."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._clients: dict[tuple[str, str], openai.AsyncOpenAI] = {}

    def _expand(self, template: str, key: str) -> str:
        try:
            return expand(template, self._environ).strip()
        except InvalidInput as error:
            raise ModelError("account", f"model.{key} {error}") from None

    def _base_url(self, model: Model) -> str:
        url = self._expand(model.base_url or "", "base_url") or self._environ.get("OPENAI_BASE_URL") or _OPENAI
        if not re.match(r"https?://[^/\s]", url):
            raise ModelError("account", "model.base_url (or OPENAI_BASE_URL) should start with http:// or https://")
        return url

    def _host(self, model: Model) -> str:
        return urlsplit(self._base_url(model)).hostname or ""

    def credentials(self, model: Model) -> tuple[str, str]:
        """The address and the key. Raises `ModelError` if this worker's environment lacks either."""
        url = self._base_url(model)
        key = self._environ.get(model.api_key_env, "").strip()
        if not key and (url == _OPENAI or model.api_key_env != "OPENAI_API_KEY"):
            raise ModelError("account", f"{model.api_key_env} is not set; export it where the worker runs")
        return url, key or "none"  # A local server needs no key, but the SDK wants one.

    def origin(self, model: Model) -> str:
        """Names this model at this provider, without giving away an address that may hold a secret."""
        address = urlsplit(self._base_url(model)).netloc.rpartition("@")[2]
        return digest(address, model.name, model.api, length=8)

    def parameters(self, model: Model, tools: list[JsonObject]) -> JsonObject:
        """All of a request but its messages. `tools` are each a name, a description and parameters."""
        ours: JsonObject = {"model": model.name, "stream": model.stream or None}
        if model.api == "responses":
            # Nothing is kept at OpenAI, so that any worker can go on. Reasoning is carried in the requests instead.
            ours |= {"max_output_tokens": model.max_output_tokens, "store": False}
            ours["include"] = ["reasoning.encrypted_content"]
            ours["tools"] = [{"type": "function", **tool, "strict": False} for tool in tools]
        else:
            newer = self._host(model).endswith((".openai.com", ".azure.com")) or re.match(r"gpt-[5-9]|o\d", model.name)
            ours[model.max_tokens_parameter or ("max_completion_tokens" if newer else "max_tokens")] = (
                model.max_output_tokens
            )
            ours["stream_options"] = {"include_usage": True} if model.stream else None
            ours["tools"] = [{"type": "function", "function": tool} for tool in tools]
        return {name: value for name, value in (ours | model.parameters).items() if value is not None}

    async def ask(self, model: Model, request: JsonObject) -> Reply:
        url, key = self.credentials(model)
        try:
            async with asyncio.timeout(model.timeout.total_seconds()):
                return await self._exchange(self._client(url, key), model, request)
        except ModelError as error:
            failure = error
        except openai.APIStatusError as error:
            wait = http.retry_after(error.response.headers)
            failure = classify(error.status_code, error.body, host=self._host(model), retry_after=wait)
        except TimeoutError:
            failure = ModelError("passing", f"no reply within {spell(model.timeout)}")
        except (openai.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError) as error:
            failure = ModelError("passing", f"the connection failed: {error.__cause__ or error}")
        said = unexpand(str(failure), as_text([model.base_url, model.headers]), self._environ)
        raise ModelError(failure.cause, said.replace(key, "[key]") if len(key) >= 8 else said, failure.retry_after)

    def _client(self, url: str, key: str) -> openai.AsyncOpenAI:
        if (url, key) not in self._clients:
            transport = openai.DefaultAioHttpClient(verify=http.tls())
            self._clients[url, key] = openai.AsyncOpenAI(
                base_url=url, api_key=key, max_retries=0, timeout=None, http_client=transport
            )
        return self._clients[url, key]

    async def _exchange(self, client: openai.AsyncOpenAI, model: Model, request: JsonObject) -> Reply:
        api = responses if model.api == "responses" else chat
        headers = {name: self._expand(value, f"headers.{name}") for name, value in model.headers.items()}
        # Bytes in and a raw response out, since the SDK takes milliseconds to walk typed parameters and replies.
        response: httpx2.Response = await client.post(  # type: ignore[call-overload]
            api.PATH, cast_to=httpx2.Response, content=to_json(request), options={"headers": headers}, stream=True
        )
        texts: list[str] = []
        try:
            if response.headers.get("content-type", "").startswith("text/event-stream"):
                texts = [event.data async for event in httpx2.EventSource(response, max_event_size=None) if event.data]
                body: Json = api.join([json.loads(t) for t in texts if t != "[DONE]"], ended="[DONE]" in texts)
            else:
                await response.aread()
                texts = [response.text]
                body = response.json()
            reply: Reply = api.read(clean(body))
            return reply
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
            raise ModelError("passing", f"the reply cannot be read: {' '.join(texts)}") from None
        finally:
            await response.aclose()

    async def close(self) -> None:
        await asyncio.gather(*(client.close() for client in self._clients.values()))
