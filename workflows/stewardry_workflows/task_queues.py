"""Putting an activity on a task queue."""

import asyncio
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    FailureError,
    TimeoutError,
    TimeoutType,
    is_cancelled_exception,
)

from stewardry.temporal import fairness, protocol

Reply = TypeVar("Reply")

_HEARTBEAT_TIMEOUT = timedelta(seconds=10)
"""How long a dead worker goes unnoticed."""
_OWN_QUEUE_TIMEOUT = timedelta(minutes=30)
_ATTEMPT_TIMEOUT = timedelta(days=7)
"""Models and tools have deadlines of their own. An attempt lasts longer only while it waits for Postgres."""


class TaskQueues:
    """Runs activities on the right task queue.

    A task that `stewardry run` started prefers that command's own queue, so that it runs the files that were named.

    If nobody polls that queue any more, the task goes on with whichever workers poll the shared one.
    """

    def __init__(self, agent: str, tenant: str | None) -> None:
        self._fairness_key = fairness.key(agent, tenant)
        self._given_back = 0
        preferred: str | None = workflow.memo_value(protocol.PREFERRED_QUEUE, None)
        self._in_turn = [preferred, None] if preferred else [None]
        self.local: tuple[str, ...] = ()
        """The activities to run as local ones. That is how format 1 ran `dispatch: local`, and its histories replay."""
        self.signals_unseen = False
        """Whether signals may be waiting unseen, as they do while only local activities have run."""

    async def execute_local_or_queued(
        self, name: str, request: object, reply: type[Reply], retry: RetryPolicy, **options: Any
    ) -> Reply:
        """Run an activity as a local one, if it is among those. One that this worker cannot run goes on the queue."""
        if name in self.local and len(self._in_turn) == 1 and not options.get("queue"):
            try:
                result: Reply = await workflow.execute_local_activity(
                    name, request, result_type=reply, start_to_close_timeout=_ATTEMPT_TIMEOUT, retry_policy=retry
                )
                self.signals_unseen = True
                return result
            except FailureError as error:
                if is_cancelled_exception(error):
                    raise asyncio.CancelledError from error
        return await self.execute(name, request, reply, retry, **options)

    async def execute(
        self,
        name: str,
        request: object,
        reply: type[Reply],
        retry: RetryPolicy,
        queue: str | None = None,
        **options: Any,
    ) -> Reply:
        """Run an activity on a queue, and return its result.

        `queue` is a tool's own. A call that nobody takes from it fails, so that the task is handed over.
        """
        own = queue if len(self._in_turn) == 1 else None
        patience = _HEARTBEAT_TIMEOUT if len(self._in_turn) > 1 else _OWN_QUEUE_TIMEOUT if own else None
        while True:
            queue = own or self._in_turn[0]
            try:
                result: Reply = await workflow.execute_activity(
                    name,
                    request,
                    result_type=reply,
                    task_queue=queue,
                    schedule_to_start_timeout=patience,
                    start_to_close_timeout=_ATTEMPT_TIMEOUT,
                    heartbeat_timeout=_HEARTBEAT_TIMEOUT,
                    retry_policy=retry,
                    priority=Priority(_priority(name, request), self._fairness_key),
                    **options,
                )
                self.signals_unseen = False
                return result
            except ActivityError as error:
                if isinstance(error.cause, ApplicationError) and error.cause.type == protocol.BUSY:
                    self._given_back += 1
                    if workflow.patched("busy") or workflow.patched(f"busy-{self._given_back}"):
                        continue
                unpolled = isinstance(error.cause, TimeoutError) and error.cause.type == TimeoutType.SCHEDULE_TO_START
                if not unpolled or len(self._in_turn) == 1:
                    raise
                if self._in_turn[0] == queue:
                    self._in_turn.reverse()


def _priority(name: str, request: object) -> int:
    """Writes and whatever an answer needs go first, then reads, and then model calls, at Temporal's default."""
    if name in (protocol.PLAN, protocol.WRAP_UP):
        return 3
    return 2 if name == protocol.SERVE or (isinstance(request, protocol.ActRequest) and not request.writes) else 1
