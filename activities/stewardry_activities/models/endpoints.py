"""Sending requests to OpenAI-compatible endpoints."""

import asyncio
import json
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

import openai
from pydantic_core import to_json

from stewardry.agent_file import expand, unexpand
from stewardry.agents import ModelSettings
from stewardry.errors import InvalidInput
from stewardry.values import JsonObject, clean, digest, spell
from stewardry_activities.models.errors import ModelError, from_status
from stewardry_activities.models.replies import Reply, read_completion
from stewardry_activities.tls import shared_context

_OPENAI = "https://api.openai.com/v1"


class Endpoints:
    """One client for each address and key. None of them retries: each request is one recorded attempt."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._clients: dict[tuple[str, str], openai.AsyncOpenAI] = {}

    def _base_url(self, model: ModelSettings) -> str:
        try:
            url = expand(model.base_url or "", self._environ) or self._environ.get("OPENAI_BASE_URL") or _OPENAI
        except InvalidInput as error:
            raise ModelError("account", f"model.base_url {error}") from None
        if not re.match(r"https?://[^/\s]", url):
            raise ModelError("account", "model.base_url (or OPENAI_BASE_URL) should start with http:// or https://")
        return url

    def credentials(self, model: ModelSettings) -> tuple[str, str]:
        """The address and the key. Raises `ModelError` if this worker's environment lacks either."""
        url = self._base_url(model)
        key = self._environ.get(model.api_key_env, "").strip()
        if not key and (url == _OPENAI or model.api_key_env != "OPENAI_API_KEY"):
            raise ModelError("account", f"{model.api_key_env} is not set; export it where the worker runs")
        return url, key or "none"  # A local server needs no key, but the SDK wants one.

    def origin(self, model: ModelSettings) -> str:
        """Names this model at this provider, without giving away an address that may hold a secret."""
        return digest(urlsplit(self._base_url(model)).hostname, model.name, length=8)

    def parameters(self, model: ModelSettings) -> JsonObject:
        host = urlsplit(self._base_url(model)).hostname or ""
        from_openai = host.endswith((".openai.com", ".azure.com")) or re.match(r"gpt-[5-9]|o\d", model.name)
        limit = model.max_tokens_parameter or ("max_completion_tokens" if from_openai else "max_tokens")
        return {"model": model.name, limit: model.max_output_tokens}

    async def ask(self, model: ModelSettings, request: JsonObject) -> Reply:
        url, key = self.credentials(model)
        if (url, key) not in self._clients:
            self._clients[url, key] = openai.AsyncOpenAI(
                base_url=url,
                api_key=key,
                max_retries=0,
                timeout=None,
                http_client=openai.DefaultAioHttpClient(verify=shared_context()),
            )

        def redacted(text: str) -> str:
            text = unexpand(text, model.base_url or "", self._environ)
            return text.replace(key, "[key]") if len(key) >= 8 else text

        try:
            async with asyncio.timeout(model.timeout.total_seconds()):
                body = await self._clients[url, key].post("/chat/completions", cast_to=bytes, content=to_json(request))
            return read_completion(clean(json.loads(body)))
        except openai.APIStatusError as error:
            failure = from_status(error.status_code, error.body, _retry_after(error.response.headers))
        except openai.APIConnectionError as error:
            failure = ModelError("passing", f"the endpoint cannot be reached: {error.__cause__ or error}")
        except TimeoutError:
            failure = ModelError("passing", f"no reply within {spell(model.timeout)}")
        except (ValueError, RecursionError) as error:
            failure = ModelError("passing", f"the reply is not JSON: {error}")
        raise ModelError(failure.cause, redacted(str(failure)), failure.retry_after)

    async def close(self) -> None:
        await asyncio.gather(*(client.close() for client in self._clients.values()))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    seconds = headers.get("retry-after", "")
    return float(seconds) if re.fullmatch(r"\d+(\.\d+)?", seconds) else None
