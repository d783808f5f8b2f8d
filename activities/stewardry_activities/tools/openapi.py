"""Tools that are the operations of an HTTP API."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import httpx2

from stewardry.agent_file import expand, unexpand
from stewardry.errors import InvalidInput
from stewardry.sources import OpenApiSettings
from stewardry.tools import Pending, ToolContext, ToolError
from stewardry.values import Json, JsonObject, as_text, cut
from stewardry_activities import http
from stewardry_activities.tools import openapi_spec, schemas
from stewardry_activities.tools.oauth import Token
from stewardry_activities.tools.openapi_request import parts
from stewardry_activities.tools.source import MAX_RESULT, Invocation, Lost, Unsent, attached
from stewardry_policies.risk import Listed

_MAX_REDIRECTS = 3


class OpenApiSource:
    def __init__(self, settings: OpenApiSettings, folder: Path, environ: Mapping[str, str]) -> None:
        self._settings, self._environ = settings, environ
        document = openapi_spec.load(folder / settings.spec)
        self._url = (expand(settings.url or "", environ).strip() or openapi_spec.default_url(document)).rstrip("/")
        if not re.fullmatch(r"https?://[^/\s?#]+[^\s?#]*", self._url):
            raise InvalidInput("needs a url that starts with http:// or https://, and has no query")
        ours = {name.lower() for name in (*settings.headers, *settings.query)}
        self._operations: dict[str, openapi_spec.Operation] = {}
        for operation in openapi_spec.operations(document, ours):
            if self._operations.setdefault(operation.listed.name, operation) is not operation:
                raise InvalidInput(f"has two operations named {operation.listed.name}")
        self._client = http.tool_client()
        self._token = Token(settings.oauth, self._client, environ) if settings.oauth else None

    async def list_tools(self) -> list[Listed]:
        return [operation.listed for operation in self._operations.values()]

    def final_arguments(self, tool: Listed, arguments: JsonObject) -> JsonObject:
        final = schemas.final_arguments(tool.parameters, arguments)
        parts(self._operations[tool.name], final)
        return final

    async def start(self) -> None:
        """A token is fetched when it is first needed."""

    async def connect(self, *, writing: bool) -> None:
        await self._bearer()

    async def _bearer(self, refused: str | None = None) -> str | None:
        try:
            return await self._token.current(refused=refused) if self._token else None
        except Unsent as error:
            raise Unsent(self._without_secrets(str(error))) from None

    async def call(self, invocation: Invocation) -> Json:
        token = await self._bearer()
        response, content = await self._send(invocation, token)
        if response.status_code == 401 and token:
            response, content = await self._send(invocation, await self._bearer(refused=token))
        return self._value(response, content, invocation)

    def _request(self, invocation: Invocation, token: str | None) -> httpx2.Request:
        operation = self._operations[invocation.tool]
        made = parts(operation, invocation.arguments)
        headers = httpx2.Headers({"Accept": "application/json, */*;q=0.5", **made.headers, **_who(invocation.context)})
        headers.update(self._expanded(self._settings.headers))
        if token:
            headers["Authorization"] = f"Bearer {token}"
        query = (*made.query, *self._expanded(self._settings.query).items())
        # Made without the client, which would add the cookies that other tasks' calls were given.
        return httpx2.Request(operation.method, self._url + made.path, params=query, headers=headers, content=made.body)

    async def _send(self, invocation: Invocation, token: str | None) -> tuple[httpx2.Response, bytes]:
        request = self._request(invocation, token)
        try:
            for _ in range(_MAX_REDIRECTS + 1):
                request.extensions["timeout"] = self._client.timeout.as_dict()
                invocation.ensure_in_time()
                response = await self._client.send(request, stream=True)
                content = await _read(response)
                if not _may_follow(request, response):
                    break
                request = httpx2.Request(
                    request.method,
                    request.url.join(response.headers["location"]),
                    headers=request.headers,
                    content=request.content,
                )
        except (*http.NEVER_ARRIVED, httpx2.LocalProtocolError) as error:
            raise Unsent(self._without_secrets(f"the API cannot be reached: {error or type(error).__name__}")) from None
        except httpx2.HTTPError as error:
            raise Lost(self._without_secrets(f"the connection broke: {error or type(error).__name__}")) from None
        return response, content

    def _value(self, response: httpx2.Response, content: bytes, invocation: Invocation) -> Json:
        status, media_type = response.status_code, response.headers.get("content-type", "text/plain")
        readable = re.match(r"text/|.*(json|xml|yaml)", media_type)
        text = self._without_secrets(content.decode(response.encoding or "utf-8", "replace")) if readable else ""
        if response.is_success or (status == 303 and response.request.method != "GET"):
            value = _parsed(text, media_type) if readable or not content else attached(media_type, content)
            return Pending(cut(text, 500)) if status == 202 and invocation.may_pend else value
        said = f"HTTP {status}: {cut(text, 2000) or response.reason_phrase}"
        if status in (401, 407, 408, 429):
            raise Unsent(said, http.retry_after(response.headers))
        if response.is_client_error or (status < 400 and (response.request.method == "GET" or status in (307, 308))):
            raise ToolError(
                said if status >= 400 else f"HTTP {status}: a redirect that is not followed", code=f"http_{status}"
            )
        raise (RuntimeError if status == 500 else Lost)(said)

    def _expanded(self, templates: Mapping[str, str]) -> dict[str, str]:
        return {name: expand(template, self._environ).strip() for name, template in templates.items()}

    def _without_secrets(self, text: str) -> str:
        """An API may echo a request's credentials, above all in its errors."""
        oauth = self._settings.oauth
        templates = as_text([self._settings.headers, self._settings.query, oauth and oauth.client_secret])
        text = unexpand(text, templates, self._environ)
        return text.replace(self._token.value, "[token]") if self._token and len(self._token.value) >= 6 else text

    async def close(self) -> None:
        await self._client.aclose()


def _who(context: ToolContext) -> dict[str, str]:
    """Percent-encoded, since ids and names may hold anything."""
    values = {"Agent": [context.agent], "Task": [context.task_id], "Approvers": list(context.approvers)}
    values["User"] = [as_text(context.user["id"])] if "id" in context.user else []
    named = {f"Stewardry-{name}": ",".join(quote(text, safe="@") for text in said) for name, said in values.items()}
    return {"Idempotency-Key": context.idempotency_key} | {name: text for name, text in named.items() if text}


def _may_follow(request: httpx2.Request, response: httpx2.Response) -> bool:
    """Only to the same origin, and a write only where the status says that it was not acted on."""
    if not response.has_redirect_location or (request.method != "GET" and response.status_code not in (307, 308)):
        return False
    target = request.url.join(response.headers["location"])
    return (target.scheme, target.netloc) == (request.url.scheme, request.url.netloc)


async def _read(response: httpx2.Response) -> bytes:
    """Just past the limit, so that the result shows as cut."""
    content = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > MAX_RESULT:
                break
    finally:
        await response.aclose()
    return bytes(content)


def _parsed(text: str, media_type: str) -> Json:
    with suppress(ValueError, RecursionError):
        if "json" in media_type:
            return json.loads(text)
    return text or None
