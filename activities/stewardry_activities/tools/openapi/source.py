"""Tools that are the operations of an HTTP API."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.message import Message
from functools import partial
from pathlib import Path
from urllib.parse import quote

import httpx2

from stewardry import media
from stewardry.config.tool_sources import OpenApiSettings
from stewardry.config.variables import expand, unexpand
from stewardry.errors import InvalidInput, cause
from stewardry.records import large_values, schemas
from stewardry.records.large_values import LARGE
from stewardry.records.values import MAX_DEPTH, Json, JsonObject, as_text, cut
from stewardry.tools import Pending, ToolContext, ToolError, ToolResult
from stewardry.vault import Secret
from stewardry_activities.consent.challenge import Challenge
from stewardry_activities.consent.service import Service
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.credentials.pool import PerCredential
from stewardry_activities.runtime import http
from stewardry_activities.runtime.secret_values import CREDENTIAL
from stewardry_activities.tools.files import Files
from stewardry_activities.tools.large_results import Spool, Unparsed
from stewardry_activities.tools.openapi.document import load
from stewardry_activities.tools.openapi.index import LeftOut
from stewardry_activities.tools.openapi.numbers import as_sent, as_stored
from stewardry_activities.tools.openapi.oauth import Token
from stewardry_activities.tools.openapi.operations import Operation, operations
from stewardry_activities.tools.openapi.paging import next_page
from stewardry_activities.tools.openapi.request import parts, url
from stewardry_activities.tools.openapi.security import Security
from stewardry_activities.tools.openapi.servers import Servers
from stewardry_activities.tools.source import MAX_RESULT, ErrorStatus, Invocation, Lost, Unsent, WithAttachments
from stewardry_policies.tool_policy import ToolSpec

_MAX_REDIRECTS = 3
_MOST_TOKENS = 1000
_TOKEN_IDLE = 3600.0
_TRANSIENT = (401, 407, 425, 429)
"""Refusals that are no fault of the call, which is tried again."""


class OpenApiSource:
    def __init__(self, settings: OpenApiSettings, folder: Path, environ: Mapping[str, str]) -> None:
        self._settings, self._environ = settings, environ
        if "://" in settings.spec:
            raise InvalidInput("has a URL as its spec; download the document, and name the file")
        document = load(folder / settings.spec, folder)
        entries = operations(document, settings, servers := Servers(document, settings, environ))
        self._operations: dict[str, Operation] = {}
        for operation in (entry for entry in entries if isinstance(entry, Operation)):
            if self._operations.setdefault(operation.listed.name, operation) is not operation:
                raise InvalidInput(f"has two operations named {operation.listed.name}")
        self.left_out = [entry for entry in entries if isinstance(entry, LeftOut)]
        self.unread = {name: operation.unread for name, operation in self._operations.items() if operation.unread}
        """By tool, why parts of its schema could not be read, and so accept any value."""
        secret = [text for name, text in (settings.headers | settings.query).items() if CREDENTIAL.search(name)]
        self._credentials = as_text([secret, settings.oauth and settings.oauth.client_secret])
        self._service: Service | None = None
        self._scopes: dict[str, list[str]] = {}
        """For each operation that takes its user's token, what that must allow."""
        if consent := settings.consent:
            security = Security(document, consent, servers.url, self._operations)
            self._service = Service.of(consent, servers.named, environ, flow=security.flow)
            needs = {name: security.scopes.get(name, []) for name in self._operations}
            self._scopes = {
                name: own if consent.scopes is None else consent.scopes
                for name, own in needs.items()
                if own is not None
            }
        self._client = http.tool_client()
        oauth = settings.oauth
        self._token = Token(oauth, self._client, environ) if oauth and not oauth.credentials else None
        """The worker's own."""
        self._tokens = PerCredential[Token]("OAuth clients for this API", _MOST_TOKENS, _TOKEN_IDLE)

    async def list_tools(self) -> list[ToolSpec]:
        return [operation.listed for operation in self._operations.values()]

    def final_arguments(self, tool: ToolSpec, arguments: JsonObject) -> JsonObject:
        """Validate the arguments, check that they make a request, and return them as they are stored.

        Defaults are not filled in: in an update, a field that is sent replaces what is there.
        """
        final: JsonObject = as_stored(arguments)
        sent = as_sent(final, tool.parameters)
        schemas.validate(tool.parameters, sent)
        parts(self._operations[tool.name], sent)
        return final

    async def start(self) -> None:
        """Do nothing: a token is fetched when it is first needed."""

    async def connect(self, tool: str, credentials: CallCredentials, *, writing: bool) -> None:
        await credentials.read(self._settings.credentials, self._settings.headers.values())
        await self._bearer(credentials)
        if self._service and tool in self._scopes:
            await credentials.tokens.get(credentials, self._service, self._scopes[tool])

    async def _bearer(self, credentials: CallCredentials, refused: str | None = None) -> str | None:
        """The token that a call is sent with, if the API takes one. `refused` is one that it has just turned down."""
        try:
            if self._token:
                return await self._token.current(refused=refused)
            return await self._owners_token(credentials, refused)
        except Unsent as error:
            error.args = (self._without_secrets(str(error)),)
            raise

    async def _owners_token(self, credentials: CallCredentials, refused: str | None) -> str | None:
        if (oauth := self._settings.oauth) is None:
            return None
        resolved = await credentials.read(oauth.credentials)

        async def open_one() -> Token:
            return Token(oauth, http.tool_client(), resolved.over(self._environ))  # A client keeps cookies.

        async with self._tokens.use(resolved, open_one) as token:
            try:
                return await token.current(refused=refused)
            finally:
                credentials.hide(oauth.credentials[-1], *token.secrets)

    async def call(self, invocation: Invocation) -> Json:
        if self._service and invocation.tool in self._scopes:
            credentials, send = invocation.credentials, partial(self._call_as_user, invocation)
            scopes = self._scopes[invocation.tool]
            return await credentials.tokens.send(credentials, self._service, scopes, send, resend=invocation.resend)
        token = await self._bearer(invocation.credentials)
        response, content = await self._send(invocation, token)
        if response.status_code == 401 and token:
            response, content = await self._send(invocation, await self._bearer(invocation.credentials, token))
        return self._answer(invocation, response, content)

    async def _call_as_user(self, invocation: Invocation, token: Secret) -> Json:
        return self._answer(invocation, *await self._send(invocation, token.value))

    def _answer(self, invocation: Invocation, response: httpx2.Response, content: Spool) -> Json:
        if content.size > LARGE and response.is_success:
            return Unparsed(lambda: self._paged(response, content.read(), invocation))
        return self._paged(response, content.read(LARGE if response.is_error else -1), invocation)

    def _request(self, invocation: Invocation, environ: Mapping[str, str], token: str | None) -> httpx2.Request:
        operation = self._operations[invocation.tool]
        encoded = parts(operation, as_sent(invocation.arguments, operation.listed.parameters))
        headers = httpx2.Headers(
            {"Accept": "application/json, */*;q=0.5", **encoded.headers, **_context_headers(invocation.context)}
        )
        headers.update(_expanded(self._settings.headers, environ))
        if not invocation.writes and operation.method != "GET":
            headers["Idempotency-Key"] += "-read"  # A check is made under its write's key, and must not use it up.
        if token:
            headers["Authorization"] = f"Bearer {token}"
        address = url(operation, encoded, _expanded(self._settings.query, environ))
        # Made without the client, which would add the cookies that other tasks' calls were given.
        return httpx2.Request(operation.method, address, headers=headers, content=encoded.body)

    async def _send(self, invocation: Invocation, token: str | None) -> tuple[httpx2.Response, Spool]:
        resolved = await invocation.credentials.read(self._settings.credentials)
        try:
            request = self._request(invocation, resolved.over(self._environ), token)
        except (ValueError, httpx2.InvalidURL) as error:
            invalid = f"the agent file's url or headers make no valid request ({type(error).__name__})"
            raise Unsent(invalid, passing=False) from None
        try:
            for _ in range(_MAX_REDIRECTS + 1):
                request.extensions["timeout"] = self._client.timeout.as_dict()
                invocation.ensure_in_time()
                response = await self._client.send(request, stream=True)
                content = await _read(response)
                if invocation.writes or not _may_follow(request, response):
                    break
                request = httpx2.Request("GET", request.url.join(response.headers["location"]), headers=request.headers)
        except (*http.NEVER_ARRIVED, httpx2.LocalProtocolError) as error:
            raise Unsent(self._without_secrets(f"the API cannot be reached: {cause(error)}")) from None
        except httpx2.HTTPError as error:
            raise Lost(self._without_secrets(f"the connection broke: {cause(error)}")) from None
        return response, content

    def _paged(self, response: httpx2.Response, content: bytes, invocation: Invocation) -> Json:
        """Return a response's value, with a hint if it has a next page. A write is never said to be worth repeating."""
        value = self._value(response, content, invocation)
        if invocation.writes or isinstance(value, Pending):
            return value
        hint = next_page(self._operations[invocation.tool], str(response.request.url), response.headers.get("link", ""))
        return ToolResult(value, hint=self._without_secrets(hint)) if hint else value

    def _value(self, response: httpx2.Response, content: bytes, invocation: Invocation) -> Json:
        status, media_type = response.status_code, response.headers.get("content-type", "text/plain").lower()
        readable = re.match(r"text/|.*(json|xml|yaml)", media_type) and not _is_file(media_type, content)
        text = content.decode(response.encoding or "utf-8", "replace") if readable else ""
        if response.is_success or (status == 303 and response.request.method != "GET" and not invocation.writes):
            if content and not readable:
                return _attached(response, media_type, content)
            if len(content) > MAX_RESULT:
                kept = text[: MAX_RESULT - 100]
                return self._without_secrets(kept) + large_values.past(MAX_RESULT)
            value = _parsed(text, media_type)
            if self._without_secrets(text) != text or "\\" in text:
                value = _in_strings(value, self._without_secrets)
            return _pending(value, invocation) if status == 202 and invocation.may_pend else value
        said = self._without_secrets(invocation.credentials.out_of(text))
        message = f"HTTP {status}: {cut(said, 2000) or response.reason_phrase}"
        if status < 400:
            message = f"HTTP {status}: a redirect that is not followed"
            if not invocation.writes:
                raise ToolError(message, code=f"http_{status}")
        retry_after, challenge = http.retry_after(response.headers), Challenge.of(response)
        raise ErrorStatus(message, status, passing=status in _TRANSIENT, retry_after=retry_after, challenge=challenge)

    def _without_secrets(self, text: str) -> str:
        """Take credentials out of text. An API may echo those of a request, in an error or in a link."""
        text = unexpand(text, self._credentials, self._environ)
        return self._token.taken_out_of(text) if self._token else text

    async def close(self) -> None:
        await self._tokens.close()
        await self._client.aclose()


def _expanded(templates: Mapping[str, str], environ: Mapping[str, str]) -> dict[str, str]:
    return {name: expand(template, environ).strip() for name, template in templates.items()}


def _pending(value: Json, invocation: Invocation) -> Pending:
    return Pending(cut(invocation.credentials.out_of(as_text(value)), 500))


def _context_headers(context: ToolContext) -> dict[str, str]:
    """Return the headers with a call's idempotency key, agent, task, approvers and user.

    Ids and names are percent-encoded, since they may hold anything.
    """
    values = {"Agent": [context.agent], "Task": [context.task_id], "Approvers": list(context.approvers)}
    values["User"] = [as_text(context.user["id"])] if "id" in context.user else []
    named = {f"Stewardry-{name}": ",".join(quote(text, safe="@") for text in texts) for name, texts in values.items()}
    return {"Idempotency-Key": context.idempotency_key} | {name: text for name, text in named.items() if text}


def _may_follow(request: httpx2.Request, response: httpx2.Response) -> bool:
    """Whether a redirect may be followed: only to the same origin, and only for a GET without a body to lose."""
    if not response.has_redirect_location or request.method != "GET" or request.content:
        return False
    target = request.url.join(response.headers["location"])
    return (target.scheme, target.netloc) == (request.url.scheme, request.url.netloc)


async def _read(response: httpx2.Response) -> Spool:
    """Read a response's body. It stops just past the size limit, so that the result shows as cut."""
    content = Spool(MAX_RESULT + 1)
    try:
        async for chunk in response.aiter_bytes():
            content.add(chunk)
            if content.size > MAX_RESULT:
                break
    finally:
        await response.aclose()
    return content


def _is_file(media_type: str, content: bytes) -> bool:
    """Whether a response is a file, though its type is missing, is wrong, or has `xml` in it as Word's has."""
    is_picture = media.media_type(content) in media.PICTURES and b"\0" in content[:1024]
    return is_picture or content.startswith(b"%PDF-") or media_type.startswith("application/vnd.openxmlformats")


def _attached(response: httpx2.Response, media_type: str, content: bytes) -> WithAttachments:
    headers, files = Message(), Files()
    headers["Content-Disposition"] = response.headers.get("content-disposition", "")
    placeholder = files.add(content, headers.get_filename(), media_type)
    return WithAttachments(placeholder, files.attachments)


def _parsed(text: str, media_type: str) -> Json:
    with suppress(ValueError, RecursionError):
        if "json" in media_type and not large_values.is_too_dense(text):
            return large_values.parsed(text)
    return text or None


def _in_strings(value: Json, change: Callable[[str], str], depth: int = 0) -> Json:
    if depth > MAX_DEPTH or not isinstance(value, dict | list):
        return change(value) if isinstance(value, str) else value
    if isinstance(value, list):
        return [_in_strings(item, change, depth + 1) for item in value]
    return {key: _in_strings(item, change, depth + 1) for key, item in value.items()}
