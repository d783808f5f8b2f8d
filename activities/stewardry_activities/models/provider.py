"""What each API's module gives. Its requests are written by the module of the same name in `stewardry.prompts`."""

import re
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import httpx2

from stewardry.config.models import Model, Platform
from stewardry.records.steps import Quirk
from stewardry.records.values import Json, JsonObject
from stewardry_activities.models.replies import ModelReply


@dataclass(frozen=True, kw_only=True)
class Vendor:
    """The company whose API it is, and the variables that its SDK reads."""

    url: str
    own_urls: str
    """A pattern for the start of all its addresses."""
    url_variable: str
    key_variable: str
    url_hint: str
    """How a `base_url` is written for this API."""

    def owns(self, url: str) -> bool:
        return bool(re.match(rf"{self.own_urls}(:443)?(/|$)", url, re.IGNORECASE))


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """All that a connection is made from."""

    url: str | None
    """None for a platform's own."""
    key: str | None
    is_default: bool
    """Whether the vendor's environment variables are meant for it."""
    platform: Platform | None = None
    region: str | None = None
    project: str | None = None


class Connection(Protocol):
    """An SDK's client. It never retries. It raises `HttpFailure`, `ConnectionError` or `ModelError`."""

    async def post(self, path: str, request: JsonObject, headers: Mapping[str, str]) -> httpx2.Response:
        """Send a request, and return the response with its body unread."""

    def events(self, response: httpx2.Response) -> AsyncIterator[Json]:
        """Yield each event of a streamed response."""

    async def list_models(self, headers: Mapping[str, str]) -> None:
        """Ask for the list of models, which tries the key and costs nothing."""

    async def close(self) -> None: ...


class Provider(Protocol):
    PATH: str
    VENDOR: Vendor

    async def connect(self, endpoint: Endpoint) -> Connection: ...

    def parameters(self, model: Model, host: str, tools: Sequence[JsonObject], quirks: Collection[Quirk]) -> JsonObject:
        """Return all of a request but its messages. `tools` are each a name, a description and parameters."""

    def read(self, body: Json) -> ModelReply:
        """Return the reply in a response's body. Raises `ModelError` if it holds an error."""

    def join(self, events: Sequence[Json]) -> JsonObject:
        """Return a stream's events as the body that would have come unstreamed. Raises `ModelError`."""

    def text_in(self, event: JsonObject) -> str:
        """Return the piece of the reply's text that an event holds."""
