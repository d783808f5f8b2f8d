"""A connection through Anthropic's SDK: to Anthropic, to a server with its API, or to Bedrock or Vertex."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import anthropic
import httpx2

from stewardry.records.values import Json, JsonObject
from stewardry_activities.models.errors import HttpFailure, ModelError, raise_if_error
from stewardry_activities.models.provider import Endpoint
from stewardry_activities.runtime import http

Client = (
    anthropic.AsyncAnthropic
    | anthropic.AsyncAnthropicBedrock
    | anthropic.AsyncAnthropicBedrockMantle
    | anthropic.AsyncAnthropicVertex
)
_FIRST_VERSION = {"anthropic-version": "2023-06-01"}
"""The one that other servers with this API know."""


class AnthropicConnection:
    def __init__(self, endpoint: Endpoint) -> None:
        self._platform, self._client = endpoint.platform, _client(endpoint)
        if not endpoint.is_default:
            # These replace what the SDK takes from ANTHROPIC_CUSTOM_HEADERS, which it has no setting to leave out.
            self._client._custom_headers = {} if endpoint.platform else _FIRST_VERSION

    async def post(self, path: str, request: JsonObject, headers: Mapping[str, str]) -> httpx2.Response:
        with self._translated():
            response: httpx2.Response = await self._client.post(  # type: ignore[call-overload]
                path, cast_to=httpx2.Response, body=request, options={"headers": headers}, stream=True
            )
        return response

    async def events(self, response: httpx2.Response) -> AsyncIterator[Json]:
        try:
            async for event in anthropic.AsyncStream(cast_to=object, response=response, client=self._client):  # type: ignore[arg-type]
                yield event
        except anthropic.APIStatusError as error:  # An error inside the stream. Its status is still 200.
            raise_if_error(error.body)
            raise ModelError("passing", str(error)) from None
        except anthropic.APIConnectionError as error:
            raise ConnectionError(error.__cause__ or error) from error

    async def list_models(self, headers: Mapping[str, str]) -> None:
        with self._translated():
            await self._client.get("/v1/models", cast_to=httpx2.Response, options={"headers": headers})

    async def close(self) -> None:
        await self._client.close()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except anthropic.APIStatusError as error:
            body = error.body.get("error", error.body) if isinstance(error.body, dict) else error.body
            raise HttpFailure(error.response, body) from None
        except anthropic.APIConnectionError as error:
            raise ConnectionError(error.__cause__ or error) from error
        except Exception as error:  # Each cloud's library has errors of its own for credentials that it cannot get.
            if not self._platform:
                raise
            cause = f"no credentials for {self._platform}: {error}"
            raise ModelError("passing" if _may_pass(error) else "account", cause) from None


def _may_pass(error: Exception) -> bool:
    """Whether a cloud's service for credentials could not be reached, as against having refused."""
    classes = {kind.__name__ for kind in type(error).__mro__}
    unreached = {"TransportError", "ConnectionError", "HTTPClientError", "CredentialRetrievalError"}
    return bool(classes & unreached or getattr(error, "retryable", False))


def _client(endpoint: Endpoint) -> Client:
    options: dict[str, Any] = {
        "base_url": endpoint.url,
        "max_retries": 0,
        "timeout": None,
        "open_telemetry": False,  # A request has a span of ours.
        "http_client": anthropic.DefaultAioHttpClient(verify=http.tls()),
    }
    match endpoint.platform:
        case "bedrock":
            return anthropic.AsyncAnthropicBedrock(aws_region=endpoint.region, api_key=endpoint.key, **options)
        case "bedrock-mantle":
            return anthropic.AsyncAnthropicBedrockMantle(aws_region=endpoint.region, api_key=endpoint.key, **options)
        case "vertex":
            place: dict[str, Any] = {"region": endpoint.region, "project_id": endpoint.project}
            return anthropic.AsyncAnthropicVertex(access_token=endpoint.key, **place, **options)
    # With a key given, the SDK looks for no other credential, which it might otherwise send to a stranger.
    return anthropic.AsyncAnthropic(api_key=endpoint.key or "none", **options)
