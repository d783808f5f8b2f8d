"""What a gateway's session runs in place of the loop: each call from outside, side by side.

Like the loop, it holds nothing that the journal lacks, and so can be started afresh.
"""

import asyncio
from collections.abc import Sequence
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue

from stewardry.items import ABOUT_ONE_CALL
from stewardry.temporal.protocol import CallRef, Fail, Run, Wait
from stewardry_workflows.activity_calls import Activities
from stewardry_workflows.loop import run_call
from stewardry_workflows.renewal import MOST_EVENTS
from stewardry_workflows.task_state import TaskState

_LONGEST_ID = 100
_STARTS_UNTIL = MOST_EVENTS - 2000
"""Events. A run is renewed long before, at a quiet moment. Past this, calls wait for those under way to make one."""


class SessionLoop:
    def __init__(self, task_state: TaskState, activities: Activities) -> None:
        self._task_state, self._activities = task_state, activities
        self._due: dict[str, None] = {}
        """The ids of the calls to be served, in the order that they came."""
        self._serving: dict[str, asyncio.Task[None]] = {}
        self._idle_timeout, self._idle_since = timedelta(days=1), workflow.now()

    def take(self, payloads: Sequence[RawValue]) -> None:
        """Take the signal that names a call. It can start nothing that the journal does not hold."""
        for given in payloads[:1]:
            call_id = given.payload.data[:_LONGEST_ID].decode(errors="replace").strip('"')
            if call_id.isascii() and call_id.isidentifier() and call_id not in self._serving:
                self._due[call_id] = None

    async def run(self) -> None:
        while True:
            await self._task_state.wait_until(lambda: not self._activities.writing)
            self._task_state.stale = False
            await self._serve(None)
            timer = asyncio.create_task(self._end_when_idle())
            try:
                await self._serve_until_rollback()
            finally:
                for task in (timer, *self._serving.values()):
                    task.cancel()
                self._serving.clear()

    async def _serve_until_rollback(self) -> None:
        task_state, serving = self._task_state, self._serving

        def may_start() -> bool:
            return bool(self._due) and workflow.info().get_current_history_length() <= _STARTS_UNTIL

        while not task_state.stale:
            for call_id in [call_id for call_id, task in serving.items() if task.done()]:
                if not (task := serving.pop(call_id)).cancelled():
                    task.result()
                self._idle_since = workflow.now()
            while may_start():
                del self._due[call_id := next(iter(self._due))]
                if call_id not in serving:
                    serving[call_id] = asyncio.create_task(self._serve(call_id))
            await task_state.wait_until(
                lambda: task_state.stale or may_start() or any(task.done() for task in serving.values())
            )

    async def _serve(self, call_id: str | None) -> None:
        """Take one call to its end; or with None, learn which calls are unfinished."""
        task_state = self._task_state
        while not task_state.stale:
            await task_state.unless_paused()
            served = await self._activities.serve(call_id)
            self._due = dict.fromkeys(served.unfinished) | self._due
            self._idle_timeout = served.idle_timeout or self._idle_timeout
            match served.next:
                case Run(calls=calls):
                    for call in calls:
                        await run_call(task_state, self._activities, self._with_handover(call))
                case Wait(item=item):
                    await task_state.wait(item)
                case Fail(reason=reason):
                    task_state.end("failed", reason=reason)
                case None:
                    return

    def _with_handover(self, call: CallRef) -> CallRef:
        """A call that an earlier run has handed over waits for that, and is not tried again by itself."""
        for handover in self._task_state.handovers:
            if handover.step == call.step and handover.cause in ABOUT_ONE_CALL and not handover.outage:
                return call.model_copy(update={"wait": handover})
        return call

    async def _end_when_idle(self) -> None:
        while True:
            busy = self._due or self._serving or self._task_state.items
            left = self._idle_timeout if busy else self._idle_since + self._idle_timeout - workflow.now()
            if left <= timedelta():
                return self._task_state.end("completed", reason="The session went idle.")
            await workflow.sleep(left, summary="idle")
