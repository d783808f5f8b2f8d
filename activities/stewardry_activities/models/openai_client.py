"""A connection through OpenAI's SDK, to OpenAI or to any server with its APIs."""

import json
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager

import httpx2
import openai
from pydantic_core import to_json

from stewardry.records.values import Json, JsonObject
from stewardry_activities.models.errors import HttpFailure
from stewardry_activities.models.openai_vendor import DONE
from stewardry_activities.models.provider import Endpoint
from stewardry_activities.runtime import http


class _ThirdPartyClient(openai.AsyncOpenAI):
    """Sends none of the headers that the SDK makes of OPENAI_ORG_ID, OPENAI_PROJECT_ID and OPENAI_CUSTOM_HEADERS."""

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        return {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": self.user_agent}


class OpenAIConnection:
    def __init__(self, endpoint: Endpoint) -> None:
        self._client = (openai.AsyncOpenAI if endpoint.is_default else _ThirdPartyClient)(
            base_url=endpoint.url,
            api_key=endpoint.key or "none",  # A local server needs no key, but the SDK wants one.
            max_retries=0,
            timeout=None,
            http_client=openai.DefaultAioHttpClient(verify=http.tls()),
        )

    async def post(self, path: str, request: JsonObject, headers: Mapping[str, str]) -> httpx2.Response:
        # Bytes in and a raw response out, since the SDK takes milliseconds to walk typed parameters and replies.
        with _translated():
            response: httpx2.Response = await self._client.post(  # type: ignore[call-overload]
                path, cast_to=httpx2.Response, content=to_json(request), options={"headers": headers}, stream=True
            )
        return response

    async def events(self, response: httpx2.Response) -> AsyncIterator[Json]:
        async for event in httpx2.EventSource(response, max_event_size=None):
            if event.data:
                yield DONE if event.data == DONE else json.loads(event.data)

    async def list_models(self, headers: Mapping[str, str]) -> None:
        with _translated():
            await self._client.get("/models", cast_to=httpx2.Response, options={"headers": headers})

    async def close(self) -> None:
        await self._client.close()


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except openai.APIStatusError as error:
        raise HttpFailure(error.response, error.body) from None
    except openai.APIConnectionError as error:
        raise ConnectionError(error.__cause__ or error) from error
