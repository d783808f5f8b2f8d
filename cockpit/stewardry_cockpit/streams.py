"""Server-sent events. A frame's id is an event's `seq`, so any server can resume any stream."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass

from fastapi import HTTPException, Request, Response
from pydantic_core import to_json
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.types import Receive, Scope, Send

from stewardry.errors import Unavailable
from stewardry.records.events import Event
from stewardry.records.tasks import Pulse, Task
from stewardry.records.values import JsonObject
from stewardry_cockpit import requester_view
from stewardry_cockpit.auth.read_access import Reader
from stewardry_cockpit.dependencies import Service

UNREAD_FOR = 60
"""Seconds after which a stream that is not being read is closed."""
_PAGE_BYTES = 64_000
"""Of events. A stream reads no more, beyond the one that crosses this, until its reader has taken those."""
_CHECK_EVERY = 3.0
"""Seconds for which a stream may outlive its credential, or its reader's right to the task."""


@dataclass(frozen=True)
class _Update:
    task: Task
    """As it was before `events` were read."""
    events: list[Event]
    draft: str | None
    """None if it may be older than `events`."""


class _CountedResponse(EventSourceResponse):
    def __init__(self, frames: AsyncIterator[ServerSentEvent], counted: AbstractContextManager[None]) -> None:
        super().__init__(frames, send_timeout=UNREAD_FOR, sep="\n")
        self._counted = counted

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._counted:
            await super().__call__(scope, receive, send)


class Stream:
    def __init__(self, service: Service, request: Request, reader: Reader, task: Task, after: int) -> None:
        self._reader = reader
        self._service, self._request, self._task, self._after = service, request, task, after

    async def response(self, frames: Callable[[], AsyncIterator[ServerSentEvent]]) -> Response:
        if self._task.closed and not await self._reader.client.browse.events(self._task, self._after, 1):
            return Response(status_code=204)  # Which tells an EventSource not to come back.
        return _CountedResponse(frames(), self._service.streams.one_more(self._reader.caller))

    async def trajectory(self) -> AsyncIterator[ServerSentEvent]:
        async for update in self._updates():
            for event in update.events:
                yield _frame(event, event.seq)

    async def replies(self) -> AsyncIterator[ServerSentEvent]:
        """The frames that a chat shows.

        `status` and `delta` say how things stand now, so they have no id and are sent afresh on each connection.
        """
        drafted, described = "", None
        status: JsonObject = {}
        async for update in self._updates():
            for event in update.events:
                if data := requester_view.told(event, update.task):
                    drafted = "" if data["type"] in ("reply", "end") else drafted
                    yield _frame(data | {"at": event.at}, event.seq)
            if update.draft is None or update.task.closed:
                continue
            if update.draft != drafted:
                restart = not update.draft.startswith(drafted)
                yield _frame(
                    {"type": "delta", "text": update.draft[0 if restart else len(drafted) :], "restart": restart}
                )
                drafted = update.draft
            if update.task is not described:
                with suppress(Unavailable):
                    now = await self._reader.conversation(update.task)
                    before, status = status, {"type": "status", "state": now.state, "pending": now.pending}
                    described = update.task
                    if status != before:
                        yield _frame(status)

    async def _updates(self) -> AsyncIterator[_Update]:
        """Yield the task's changes until it has ended and every event is out. An outage of Postgres is waited out."""
        browse, poller = self._reader.client.browse, self._service.poller
        task, after, checked_at = self._task, self._after, time.monotonic()
        seen: Pulse | None = None
        while not poller.closed:
            pulse = await poller.changed(task.key, seen, _CHECK_EVERY)
            try:
                if time.monotonic() - checked_at >= _CHECK_EVERY:
                    self._reader = await Reader.of(self._service.client, await self._service.identify(self._request))
                    if not await self._reader.may_read(task):
                        return
                    checked_at = time.monotonic()
                if pulse is None:
                    continue
                if not seen or pulse.events != seen.events:
                    task = await browse.again(task)
                    while events := await browse.events(task, after, _PAGE_BYTES):
                        latest = await browse.again(task)  # It may have ended since, and its end is told from it.
                        after, pulse = events[-1].seq, None
                        yield _Update(latest, events, None)
                    if task.closed:
                        return
                if seen := pulse:
                    yield _Update(task, [], seen.draft)
            except Unavailable:
                seen = None
            except HTTPException:
                return


def _frame(data: object, seq: int | None = None) -> ServerSentEvent:
    return ServerSentEvent(to_json(data, ensure_ascii=True).decode(), id=None if seq is None else str(seq))
