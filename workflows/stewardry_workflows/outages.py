"""Waiting out a passing fault of a model or a tool, on a durable timer.

An `Outage` says what the task waits for. Once the fault has lasted `limits.outage`, a handover takes its place, and the
task still tries again by itself. Either stays open while it does, so that people see one steady item.
"""

import asyncio
from collections.abc import Collection
from datetime import datetime, timedelta

from temporalio import workflow

from stewardry.items import Decision, Handover, Item, Outage
from stewardry.records.outages import OutageWait, PassingFault, Retry
from stewardry.records.values import format_duration
from stewardry_policies.outages import next_try
from stewardry_workflows.task_state import TaskState


class Outages:
    """A place is where the task has met one: at a step, or at one of its calls."""

    def __init__(self, task_state: TaskState) -> None:
        self._task_state, self._waits = task_state, task_state.outages
        self._faults = 0

    def retry(self, place: str) -> Retry | None:
        """Why the activity for a place is run again, if it is."""
        if (wait := self._waits.get(place)) is None:
            return None
        return "resumed" if wait.item in self._task_state.decided else "waited"

    async def wait_out(self, place: str, began: datetime, item: Item | None, fault: PassingFault | None) -> bool:
        """Wait, if the activity that `began` has ended on a passing fault, and return whether to run it again.

        Otherwise the task is to wait on the activity's `item`, if it has one.
        """
        if fault is None or item is None or not self._waits_for_outages():
            self._end(place)
            return False
        task_state, wait = self._task_state, self._waits.get(place)
        if wait is None or wait.item not in task_state.items:
            wait = OutageWait(since=began, item="")
        shown, waited = task_state.items.get(wait.item), workflow.now() - wait.since
        already_told = isinstance(shown, Handover) and isinstance(item, Handover)  # A write may since be in doubt.
        if waited >= fault.patience and not fault.recovering and not already_told:
            self._end(place)
            if not isinstance(item, Handover):
                return False
            reason = f"{item.reason}\nThat has lasted over {format_duration(fault.patience)}. The task keeps trying."
            shown = item.model_copy(update={"outage": fault.subject, "reason": reason})
        shown = shown or _outage(item.step, fault, wait.since)
        self._waits[place] = wait.model_copy(update={"item": shown.id})
        await self._sleep(shown, next_try(fault, waited, workflow.random().random()))
        return True

    def keep_only(self, places: Collection[str]) -> None:
        """End the waits at all other places, which the task has left behind."""
        for place in [place for place in self._waits if place not in places]:
            self._end(place)

    def _waits_for_outages(self) -> bool:
        """False where a worker of format 1 has taken the activity's reply, and has handed the task over at once."""
        self._faults += 1
        return workflow.patched("outages") or workflow.patched(f"outages-{self._faults}")

    async def _sleep(self, item: Item, delay: timedelta) -> None:
        timer = asyncio.create_task(workflow.sleep(delay, summary="outage"))
        try:
            await self._task_state.wait(item, unless=timer.done)
        finally:
            timer.cancel()

    def _end(self, place: str) -> None:
        wait = self._waits.pop(place, None)
        match wait and self._task_state.items.get(wait.item):
            case Handover() as handover:
                note = f"The task no longer waits for {handover.outage}."
                self._task_state.decide(handover.id, Decision(outcome="resumed", note=note))
            case Outage() as outage:
                self._task_state.drop(outage.id)


def _outage(step: int, fault: PassingFault, since: datetime) -> Outage:
    return Outage(
        id=workflow.uuid4().hex[:16],
        step=step,
        subject=fault.subject,
        error=fault.error,
        since=since,
        asks_at=since + fault.patience,
    )
