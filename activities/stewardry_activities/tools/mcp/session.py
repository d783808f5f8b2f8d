"""One connection to an MCP server, shared by all the calls that a worker makes to it with the same credentials."""

import asyncio
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Literal
from urllib.parse import quote

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client import Transport
from mcp.client.extension import advertise
from mcp.client.session import IncomingMessage
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import MCPError
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS

from stewardry.config.tool_sources import McpSettings
from stewardry.config.variables import CREDENTIAL, expand, unexpand
from stewardry.errors import InvalidInput, cause
from stewardry_activities.consent.challenge import Challenge
from stewardry_activities.credentials.seen import RUNNING
from stewardry_activities.runtime import http
from stewardry_activities.runtime.secrets import Secrets
from stewardry_activities.tools.mcp import large_messages, server_tasks, wire
from stewardry_activities.tools.mcp.held_calls import QuestionRouter
from stewardry_activities.tools.mcp.stderr import redacted_stderr
from stewardry_activities.tools.source import Unsent

CONNECT_TIMEOUT = 30.0
"""Seconds to connect to a program that must start first. A server over HTTP gets a third of it."""
Mode = Literal["auto", "legacy"]
_TURNED_AWAY = (401, 402, 403, 405, 407, 408, 413, 429, 460, 499, 502, 503, 504)
"""Statuses that come from a server's HTTP layer, or from a proxy before it. Others may carry a tool's own error."""
_PING = b'{"jsonrpc": "2.0", "id": "stewardry-ping", "method": "ping"}'
_requests: ContextVar[list[httpx2.Request]] = ContextVar("requests")


class TurnedAway(httpx2.RequestError):
    """A POST was refused at the HTTP level, and got no MCP answer."""

    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(f"HTTP {response.status_code} {response.reason_phrase}", request=response.request)
        self.status, self.retry_after = response.status_code, http.retry_after(response.headers)
        self.challenge = Challenge.of(response)


@contextmanager
def requests_made() -> Iterator[list[httpx2.Request]]:
    """Collect the HTTP requests that the SDK makes for a call, since it resumes streams and repeats calls unasked."""
    requests: list[httpx2.Request] = []
    token = _requests.set(requests)
    try:
        yield requests
    finally:
        _requests.reset(token)


async def _on_request(request: httpx2.Request) -> None:
    _requests.get([]).append(request)


async def _on_response(client: httpx2.AsyncClient, response: httpx2.Response) -> None:
    request, status = response.request, response.status_code
    if status in (307, 308) and request in (requests := _requests.get([])):
        requests.remove(request)  # The one that follows is the same request, at its right address.
    if request.method != "POST" or request.content == _PING:
        return
    if status in _TURNED_AWAY or await _session_is_lost(client, response):
        # The SDK folds every status into one JSON-RPC error, but passes a request error on as the cause.
        raise TurnedAway(response)


async def _session_is_lost(client: httpx2.AsyncClient, response: httpx2.Response) -> bool:
    """Whether a server has refused a request because it has forgotten the handshake, as after a restart.

    The specification has 404 for that, and many servers have 400. A 400 may also carry the error of a tool that has
    run, so it counts only if a ping is refused in the same way.
    """
    request, status = response.request, response.status_code
    has_session = "mcp-session-id" in request.headers
    shook_hands = has_session or request.headers.get("mcp-protocol-version") in HANDSHAKE_PROTOCOL_VERSIONS
    if status != 400 or not shook_hands:
        return status == 404 and has_session
    headers = {name: value for name, value in request.headers.items() if name != "content-length"}
    with requests_made():  # The ping is not one of the call's requests.
        async with client.stream("POST", request.url, content=_PING, headers=headers, timeout=5) as answer:
            return answer.status_code == 400


def _root(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error.__cause__ if isinstance(error.__cause__, httpx2.RequestError) else error


def is_passing(error: BaseException) -> bool:
    """Whether a failure to reach a server may end by itself. Refused credentials and a missing program do not."""
    error = _root(error)
    if isinstance(error, TurnedAway):
        return error.status not in http.BAD_CREDENTIALS
    return not isinstance(error, FileNotFoundError | PermissionError | InvalidInput)


def challenge_in(error: BaseException) -> Challenge | None:
    return root.challenge if isinstance(root := _root(error), TurnedAway) else None


class McpSession:
    """One connection, held open by an asyncio task of its own.

    The SDK's client must be entered and left in one task, and may cancel that task.
    """

    def __init__(
        self,
        settings: McpSettings,
        folder: Path,
        environ: Mapping[str, str],
        need_tasks: set[str],
        asking: set[str],
        auth: httpx2.Auth | None = None,
    ) -> None:
        """`need_tasks` and `asking` are what all of a server's sessions know of its tools."""
        self._need_tasks, self.questions = need_tasks, QuestionRouter(asking)
        self._settings, self._folder, self._environ = settings, folder, environ
        self._client: Client | None = None
        self._failure, self._passing = "the session is closed", True
        self._auth = auth
        self._challenge: Challenge | None = None
        self._ready = asyncio.Event()
        self._closing = asyncio.Event()
        self._calls = 0
        self.retired = False
        self.announces = False
        """Whether the server tells this session when its tools change."""
        self.changes = 0
        """How often it has."""
        self.task = asyncio.create_task(self._run())

    @property
    def is_open(self) -> bool:
        return self._client is not None and not self.retired

    @property
    def is_older(self) -> bool:
        """Whether it is open, and speaks a revision from before 2026."""
        return self._client is not None and self._client.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS

    async def client(self) -> Client:
        await self._ready.wait()
        if self._client is None:
            raise Unsent(self._failure, passing=self._passing, challenge=self._challenge)
        return self._client

    def cause(self, error: BaseException) -> str:
        """Describe an error in a form that is safe to store: without the values of the settings' variables."""
        return unexpand(cause(_root(error)), self._settings.model_dump_json(), self._environ)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1
            if self.retired:
                self.retire()

    def retire(self) -> None:
        """Take no new calls, and close once those under way have ended."""
        self.retired = True
        if not self._calls:
            self._closing.set()

    async def close(self) -> None:
        self.retired = True
        self._closing.set()
        if not self._ready.is_set():
            self.task.cancel()
        await asyncio.wait([self.task])

    async def _run(self) -> None:
        """Connect, and keep the connection open until the session is closed or fails."""
        timeout = CONNECT_TIMEOUT if self._settings.command else CONNECT_TIMEOUT / 3
        try:
            async with asyncio.timeout(timeout) as connecting:
                try:
                    await self._serve("auto", connecting)
                except Exception as first:
                    if self._ready.is_set():
                        raise
                    # A server from before the 2026 revision may exit, or drop the connection, at the newer handshake.
                    try:
                        await self._serve("legacy", connecting)
                    except Exception as second:  # One that wants a token may speak only the newer revision.
                        raise (first if challenge_in(first) and not self._ready.is_set() else second)  # noqa: B904
        except TimeoutError:
            self._failure = f"no answer to the handshake within {timeout:g}s"
        except Exception as error:
            self._failure, self._passing, self._challenge = self.cause(error), is_passing(error), challenge_in(error)
        finally:
            self._client = None
            self.retired = True
            self._ready.set()

    async def _serve(self, mode: Mode, connecting: asyncio.Timeout) -> None:
        async with AsyncExitStack() as stack:
            self._client = await self._open(stack, mode)
            connecting.reschedule(None)
            stack.callback(asyncio.create_task(self._hear_of_changes(self._client)).cancel)
            self._ready.set()
            await self._closing.wait()

    async def _hear_of_changes(self, client: Client) -> None:
        """Have the server announce changes to its tools. One of 2025 does so unasked."""
        tools = client.server_capabilities.tools
        self.announces = bool(tools and tools.list_changed)
        if not self.announces or client.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS:
            return
        with suppress(MCPError, SubscriptionLost, TimeoutError):
            async with client.listen(tools_list_changed=True) as subscription:
                self.changes += 1  # One may have come just before.
                async for _ in subscription:
                    self.changes += 1
        self.announces = False

    async def _on_message(self, message: IncomingMessage) -> None:
        self.changes += isinstance(message, types.ToolListChangedNotification)

    def _client_on(self, transport: Transport, mode: Mode) -> Client:
        return Client(
            transport,
            mode=mode,
            cache=None,
            validate_tool_results=False,
            message_handler=self._on_message,
            middleware=[partial(wire.adapt, self._need_tasks)],
            elicitation_callback=self.questions,
            extensions=[advertise(server_tasks.EXTENSION)],
        )

    async def _open(self, stack: AsyncExitStack, mode: Mode) -> Client:
        settings = self._settings
        if not (self._auth or settings.credentials):
            RUNNING.set(None)  # All tenants share this session, whoever's call has opened it.
        if settings.url is not None:
            client = http.tool_client(self._auth)
            client.headers.update({name: value.strip() for name, value in self._expanded(settings.headers).items()})
            client.event_hooks["request"] = [_on_request]
            client.event_hooks["response"] = [partial(_on_response, client), large_messages.divert]
            in_query = {name: quote(value, safe="") for name, value in self._environ.items() if CREDENTIAL in name}
            transport = streamable_http_client(
                expand(settings.url, {**self._environ, **in_query}),
                http_client=await stack.enter_async_context(client),
                keep_open_on_network_error=True,
                max_sse_event_size=None,
            )
            return await stack.enter_async_context(self._client_on(transport, mode))
        program, *arguments = (expand(word, self._environ) for word in settings.command or [])
        # A server installed beside Stewardry, and `python` itself, are found even if the venv is not activated.
        path = os.pathsep.join([str(Path(sys.executable).parent), self._environ.get("PATH", os.defpath)])
        environment = {"PATH": path, **self._expanded(settings.env)}
        server = StdioServerParameters(
            command=program, args=arguments, env=environment, cwd=self._folder, encoding=large_messages.ENCODING
        )
        secrets, own = Secrets(settings, self._environ), RUNNING.get()
        redacting = redacted_stderr(lambda line: secrets.out_of(own.out_of_log(line) if own else line))
        stderr = await stack.enter_async_context(redacting)
        stdio = stdio_client(server, stderr)
        return await stack.enter_async_context(self._client_on(stdio, mode))

    def _expanded(self, templates: Mapping[str, str]) -> dict[str, str]:
        return {name: expand(template, self._environ) for name, template in templates.items()}
