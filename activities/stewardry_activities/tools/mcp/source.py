"""Tools that an MCP server provides."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import httpx2
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from stewardry.config.tool_sources import McpSettings
from stewardry.records import schemas
from stewardry.records.continuations import Continuation
from stewardry.records.values import Json, JsonObject
from stewardry_activities.credentials.call import CallCredentials
from stewardry_activities.runtime import http
from stewardry_activities.tools.call_timer import CallTimer
from stewardry_activities.tools.large_results import Unparsed
from stewardry_activities.tools.mcp import listing, questions, results, server_tasks, wire
from stewardry_activities.tools.mcp.held_calls import HeldCall
from stewardry_activities.tools.mcp.session import McpSession, TurnedAway, challenge_in, is_passing, requests_made
from stewardry_activities.tools.source import (
    ErrorStatus,
    Invocation,
    Lost,
    Reported,
    Unsent,
)
from stewardry_policies.tool_policy import ToolSpec

_MOST_SPARES = 16
_SPARE_LIFE = 300.0
FORGOTTEN_AFTER = 300.0


class McpSource:
    def __init__(
        self, settings: McpSettings, folder: Path, environ: Mapping[str, str], auth: httpx2.Auth | None = None
    ) -> None:
        self._need_tasks: set[str] = set()
        self._asking: set[str] = set()
        self._held: dict[str, HeldCall] = {}
        self._spares: list[McpSession] = []
        """Sessions for calls whose questions could not otherwise be told from each other's."""
        self._open = partial(McpSession, settings, folder, environ, self._need_tasks, self._asking, auth)
        self._name = f"the MCP server {settings.url or ' '.join(settings.command or [])}"
        self._sessions: list[McpSession] = []
        self._stdio = settings.command is not None
        self.listed = listing.ServerTools()
        self._listed_on: McpSession | None = None
        self._listed_at, self._changes_seen = 0.0, 0

    @property
    def outdated(self) -> bool:
        """Whether the server's tools may have changed since they were listed."""
        if (session := self._listed_on) is None:
            return True
        if session.retired:  # A server that has restarted tells nobody what is new.
            return any(other.is_open for other in self._sessions) or self._age > self.listed.lifetime(announced=False)
        return session.changes > self._changes_seen or self._age > self.listed.lifetime(announced=session.announces)

    def forget_listing(self) -> None:
        self._listed_on = None

    @property
    def _age(self) -> float:
        return time.monotonic() - self._listed_at

    async def _session(self) -> McpSession:
        if not self._sessions or self._sessions[-1].retired:
            self._sessions = [*(session for session in self._sessions if not session.task.done()), self._open()]
        session = self._sessions[-1]
        try:
            await session.client()
        except Unsent as error:
            raise Unsent(
                f"{self._name} cannot be reached: {error}", passing=error.passing, challenge=error.challenge
            ) from None
        return session

    async def list_tools(self) -> list[ToolSpec]:
        session = await self._session()
        changes = session.changes
        try:
            self.listed = await listing.read(await session.client())
        except (MCPError, TimeoutError, ValueError) as error:
            session.retire()
            raise Unsent(
                f"{self._name} does not list its tools: {session.cause(error)}", challenge=challenge_in(error)
            ) from None
        self._need_tasks.clear()
        self._need_tasks |= self.listed.need_tasks
        self._listed_on, self._listed_at, self._changes_seen = session, time.monotonic(), changes
        return list(self.listed.tools.values())

    def final_arguments(self, tool: ToolSpec, arguments: JsonObject) -> JsonObject:
        return schemas.final_arguments(tool.parameters, arguments)

    async def start(self) -> None:
        """Do nothing: sessions are opened when they are needed, and again when they break."""

    async def connect(self, tool: str, credentials: CallCredentials, *, writing: bool) -> None:
        session = await (self._tried_session() if writing and self._stdio else self._session())
        if self._listed_on is None and session.is_older:  # Only its list says which tools it runs as tasks.
            await self.list_tools()

    async def _tried_session(self) -> McpSession:
        """Return a session that has just been tried, or a new one.

        A server that has exited or restarted while idle is noticed only by a request. That must not be a write whose
        failure would prove nothing: one over stdio, or a resend.
        """
        session = await self._session()
        try:
            await asyncio.wait_for((await session.client()).list_tools(), 1)
        except ConnectionClosedError:
            session.retire()
        except (MCPError, TimeoutError):
            pass
        return await self._session()

    async def call(self, invocation: Invocation) -> Json:
        if (known := invocation.continuation) and known.at_server:
            return await (self._cancel(known) if known.unwanted else self._poll(invocation, known))
        session = await (self._tried_session() if invocation.resend and not self._stdio else self._session())
        if not session.is_older:
            return await self._send(session, invocation)
        session, held = self._apart(session, invocation.tool), HeldCall(invocation.tool, may_ask=not invocation.link)
        self._start(session, held, partial(self._send, session, invocation, held))
        await held.first_news()
        # Whatever has gone wrong since a task was made, the call has been taken on.
        return self._keep(held) if held.server_task else self._standing(held, invocation)

    def _apart(self, shared: McpSession, tool: str) -> McpSession:
        """The session for a call to a server of 2025: an idle one, if the tool is known to ask without saying who."""
        if tool not in self._asking or not shared.questions.calls:
            return shared
        self._spares = [session for session in self._spares if not session.task.done()]
        spare = next((each for each in self._spares if not (each.retired or each.questions.calls)), None)
        if spare is None and len(self._spares) < _MOST_SPARES:
            self._spares.append(spare := self._open())
            asyncio.get_running_loop().call_later(_SPARE_LIFE, spare.retire)
        return spare or shared

    @staticmethod
    def _start(session: McpSession, held: HeldCall, request: Callable[[], Coroutine[Any, Any, Json]]) -> None:
        held.start(request)
        session.questions.add(held)

    def _standing(self, held: HeldCall, invocation: Invocation) -> Json:
        """A held call's value if it has ended, and otherwise its continuation."""
        if not held.request.done():
            return self._keep(held)
        self._held.pop(held.id, None)
        if held.confused and not invocation.writes:
            raise Lost(f"{self._name} asked a question without saying for which call")
        try:
            return held.request.result()
        except (Lost, ErrorStatus, Unsent) as error:
            if held.server_task or not (invocation.continuation and invocation.continuation.held):
                raise
            raise Lost(str(error), passing=False) from None

    def _keep(self, held: HeldCall) -> Continuation:
        if self._held.get(held.id) is not held:
            self._held[held.id] = held
            self._drop_if_forgotten(held)
        return held.continuation

    def _drop_if_forgotten(self, held: HeldCall) -> None:
        """Give up a held call that nothing has looked at for a long time, such as a precheck that has asked."""
        if self._held.get(held.id) is not held:
            return
        if time.monotonic() - held.looked_at < FORGOTTEN_AFTER:
            asyncio.get_running_loop().call_later(FORGOTTEN_AFTER / 5, self._drop_if_forgotten, held)
        else:
            self._held.pop(held.id).request.cancel()

    async def _send(self, session: McpSession, invocation: Invocation, held: HeldCall | None = None) -> Json:
        client, timer, known = await session.client(), CallTimer.current(), invocation.continuation
        # A server that lets a call run out of time may be hung, so the next call gets a new session.
        timer.on_expiry = session.retire

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            timer.restart()

        with session.in_use():
            with self._errors_of_call(session, reads_link=bool(invocation.link)):
                invocation.ensure_in_time()
                if invocation.link:
                    return results.contents_of(await client.read_resource(invocation.link, meta=_meta(invocation)))
                try:
                    result = await client.call_tool(
                        invocation.tool,
                        invocation.arguments,
                        progress_callback=on_progress,
                        input_responses=questions.responses(known),
                        request_state=questions.state_of(known),
                        meta=_meta(invocation),
                    )
                except MCPError as error:
                    if questions.may_start_again(invocation, error):
                        return Continuation(id=uuid4().hex, expired=True)
                    raise
            if (unfinished := wire.unfinished(result)) is None:
                return _without_variables(session, partial(results.outcome, result, invocation))
            if held:
                held.became_task(server_tasks.id_of(unfinished.get("task")))
                return await self._await_task(session, invocation, held)
            if unfinished["resultType"] == "task":
                return server_tasks.created(unfinished, held=self._stdio)
            return questions.input_required(unfinished)

    @contextmanager
    def _errors_of_call(self, session: McpSession, *, reads_link: bool) -> Iterator[None]:
        with requests_made() as requests:
            try:
                yield
            except ConnectionClosedError as error:
                session.retire()
                raise self._connection_error(session.cause(error), error.__cause__, requests) from None
            except MCPError as error:
                if error.code == types.URL_ELICITATION_REQUIRED:
                    raise Reported(f"{session.cause(error)} The user must first do this.", error.data) from None
                refusal = error.code in server_tasks.REFUSALS or reads_link
                if not (refusal or self._stdio):
                    session.retire()  # The server may have come back with another version of the protocol.
                raise (Reported if refusal else Lost)(session.cause(error)) from None

    @contextmanager
    def _errors_of_poll(self, session: McpSession) -> Iterator[None]:
        """A look at a task that fails says nothing of the task, unless the server no longer knows that."""
        try:
            with session.in_use():
                yield
        except ConnectionClosedError as error:
            session.retire()
            raise Unsent(
                f"{self._name}: {session.cause(error)}", passing=is_passing(error), challenge=challenge_in(error)
            ) from None
        except MCPError as error:
            if error.code in server_tasks.REFUSALS or session.is_older:
                raise Lost(f"the server's task has no result: {session.cause(error)}", passing=False) from None
            raise Unsent(f"{self._name}: {session.cause(error)}") from None
        except Reported as error:
            raise Reported(session.cause(error), error.data) from None
        except ValueError as error:
            raise Lost(f"the server's task cannot go on, since {session.cause(error)}", passing=False) from None

    async def _await_task(self, session: McpSession, invocation: Invocation, held: HeldCall) -> Json:
        client, task = await session.client(), held.server_task or ""
        held.cancel_task = partial(server_tasks.request, client, "cancel", task)
        with self._errors_of_poll(session):
            return await server_tasks.result(client, invocation, task)

    async def _poll(self, invocation: Invocation, known: Continuation) -> Json:
        if known.held and (held := self._held.get(known.id)):
            await held.deliver(known)
            return self._standing(held, invocation)
        if known.task is None:
            raise Lost(f"the connection to {self._name} that held the call is gone", passing=False)
        session = await self._session()
        if session.is_older:
            held = HeldCall(invocation.tool, known.id if known.held else None)
            held.became_task(known.task)
            self._start(session, held, partial(self._await_task, session, invocation, held))
            return self._standing(held, invocation)
        with self._errors_of_poll(session):
            return await server_tasks.poll(await session.client(), invocation, known)

    async def _cancel(self, known: Continuation) -> None:
        held = self._held.pop(known.id, None)
        try:
            if known.task and held and held.cancel_task:
                await held.cancel_task()
            elif known.task:
                await server_tasks.request(await (await self._session()).client(), "cancel", known.task)
        except MCPError as error:
            raise Unsent(f"{self._name} did not cancel its task: {error}") from None
        finally:
            if held:
                held.request.cancel()

    def _connection_error(self, message: str, cause: BaseException | None, requests: list[httpx2.Request]) -> Exception:
        """Return the error for a call whose connection failed.

        A failed request says what became of the call only if it was the call's one request. Otherwise the call is
        `Lost`.
        """
        if isinstance(cause, TurnedAway) and requests == [cause.request]:
            return ErrorStatus(
                f"{self._name} answered {message}",
                cause.status,
                passing=True,
                retry_after=cause.retry_after,
                challenge=cause.challenge,
            )
        if isinstance(cause, http.NEVER_ARRIVED) and requests == [cause.request]:
            return Unsent(f"{self._name} did not take the call: {message}")
        return Lost(f"the connection to {self._name} broke: {message}")

    async def close(self) -> None:
        for held in self._held.values():
            held.request.cancel()
        self._held.clear()
        await asyncio.gather(*(session.close() for session in (*self._sessions, *self._spares)))


def _without_variables(session: McpSession, value: Callable[[], Json]) -> Json:
    """Return a value, and keep the values of the settings' variables out of any error that it turns out to be."""
    try:
        found = value()
    except Reported as error:
        raise Reported(session.cause(error), error.data) from None
    return Unparsed(partial(_without_variables, session, found.value)) if isinstance(found, Unparsed) else found


def _meta(invocation: Invocation) -> Any:
    context = invocation.context
    return {
        "stewardry/idempotency-key": context.idempotency_key,
        "stewardry/task": context.task_id,
        "stewardry/agent": context.agent,
        "stewardry/user": context.user,
        **({"stewardry/tenant": context.tenant} if context.tenant else {}),
        "stewardry/approvers": list(context.approvers),
    }
