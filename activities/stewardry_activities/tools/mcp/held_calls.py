"""Calls to a server of 2025, whose questions come in the middle of a call and live on its connection."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any
from uuid import uuid4

from mcp import types
from mcp.client.session import ClientRequestContext

from stewardry.records.continuations import Continuation, ToolAnswer, ToolQuestion
from stewardry.records.values import Json
from stewardry_activities.tools.call_timer import CallTimer
from stewardry_activities.tools.mcp import questions

_RELATED_TASK = "io.modelcontextprotocol/related-task"
_TELL_APART_WITHIN = 30.0
_SUSPECT_FOR = 60.0
"""Seconds for which a call that was given up may still be the one that asks."""
_caller: ContextVar["HeldCall"] = ContextVar("caller")
"""Over HTTP a question comes on its call's own stream, which the SDK reads in that call's context."""


class HeldCall:
    """A request that goes on in an asyncio task of its own while its activity returns."""

    def __init__(self, tool: str, name: str | None = None, *, may_ask: bool = True) -> None:
        self.may_ask = may_ask
        self.id, self.tool, self.timer = name or uuid4().hex, tool, CallTimer.current()
        self.server_task: str | None = None
        self.cancel_task: Callable[[], Awaitable[object]] | None = None
        self.confused = False
        """A question that may have been its own was refused."""
        self.looked_at = time.monotonic()
        self._open: dict[str, tuple[ToolQuestion, asyncio.Future[ToolAnswer]]] = {}
        self._news: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def start(self, request: Callable[[], Coroutine[Any, Any, Json]]) -> None:
        async def run() -> Json:
            _caller.set(self)
            return await request()

        self.request = asyncio.create_task(run())
        self.request.add_done_callback(lambda task: task.cancelled() or task.exception())

    @property
    def is_asking(self) -> bool:
        return bool(self._open)

    def became_task(self, task: str) -> None:
        self.server_task = task
        self._announce()

    async def ask(self, params: types.ElicitRequestParams) -> types.ElicitResult:
        """Wait for the user's answer. If none comes the server gets none, since it would go on after any."""
        question = questions.question_of(params, uuid4().hex, self.id)
        self._open[question.id] = (question, answer := asyncio.get_running_loop().create_future())
        self._announce()
        try:
            return questions.response(await answer)
        finally:
            self._open.pop(question.id, None)

    async def first_news(self) -> None:
        """Wait until the request ends, asks something or becomes a task."""
        try:
            await asyncio.wait([self.request, self._news], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self.request.cancel()
            raise

    async def deliver(self, continuation: Continuation) -> None:
        """Pass on any answers, and give the server a moment to finish."""
        self.looked_at = time.monotonic()
        if answered := self._open.keys() & continuation.answers.keys():
            for name in answered:
                if not (waiting := self._open.pop(name)[1]).done():
                    waiting.set_result(continuation.answers[name])
            await asyncio.wait([self.request], timeout=0.2)

    @property
    def continuation(self) -> Continuation:
        asked = tuple(question for question, _ in self._open.values())
        return Continuation(id=self.id, held=True, task=self.server_task, questions=asked)

    def _announce(self) -> None:
        if not self._news.done():
            self._news.set_result(None)


class QuestionRouter:
    """Finds which of a session's calls a question belongs to. It never guesses, since their users may differ."""

    def __init__(self, asking_tools: set[str]) -> None:
        """`asking_tools` is given each tool whose questions do not say which call they are for."""
        self.calls: set[HeldCall] = set()
        self._asking_tools, self._unplaced = asking_tools, 0

    def add(self, call: HeldCall) -> None:
        def remove(request: asyncio.Task[Json]) -> None:
            if request.cancelled():
                asyncio.get_running_loop().call_later(_SUSPECT_FOR, self.calls.discard, call)
            else:
                self.calls.discard(call)

        self.calls.add(call)
        call.request.add_done_callback(remove)

    async def __call__(
        self, context: ClientRequestContext, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        related = dict(params.meta or {}).get(_RELATED_TASK)
        task = related.get("taskId") if isinstance(related, dict) else None
        call = await self._with_task(task) if task else _caller.get(None) or await self._only_candidate()
        if call is None:
            message = "The client cannot tell which of its calls this question is for, so nobody was asked."
            return types.ErrorData(code=types.INTERNAL_ERROR, message=message)
        if not call.may_ask:
            return types.ErrorData(
                code=types.INTERNAL_ERROR, message="The client asks nobody while it reads a resource."
            )
        return await call.ask(params)

    async def _with_task(self, task: Json) -> HeldCall | None:
        for _ in range(20):  # A question can overtake the answer that names its task.
            if call := next((call for call in self.calls if call.server_task == task), None):
                return call
            await asyncio.sleep(0.05)
        return None

    async def _only_candidate(self) -> HeldCall | None:
        """The call that remains once the others have ended, as one that waits for an answer cannot."""
        candidates = [call for call in self.calls if call.server_task is None]
        give_up = time.monotonic() + _TELL_APART_WITHIN
        self._unplaced += 1
        with ExitStack() as stack:
            stack.callback(self._placed)
            for call in candidates:
                stack.enter_context(call.timer.held())
            while len(candidates) > 1 and time.monotonic() < give_up and not any(c.confused for c in candidates):
                stuck = sum(call.is_asking or call.request.cancelled() for call in candidates)
                if stuck + self._unplaced >= len(candidates):
                    break
                await asyncio.sleep(0.05)
                candidates = [call for call in candidates if call in self.calls and call.server_task is None]
        self._asking_tools.update(call.tool for call in candidates)
        if len(candidates) == 1 and not candidates[0].confused:
            return candidates[0]
        for call in candidates:
            call.confused |= not call.is_asking
        return None

    def _placed(self) -> None:
        self._unplaced -= 1
