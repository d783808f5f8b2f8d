"""The part of `Client` that explains a task: its events, prompts, results and writes."""

from stewardry.client.signals import Answering
from stewardry.config.roles import EVERYTHING, Scope
from stewardry.errors import InvalidInput
from stewardry.records.calls import Result
from stewardry.records.events import Event
from stewardry.records.task_writes import TaskWrite, as_actions
from stewardry.records.tasks import asks_no_model
from stewardry.records.values import JsonObject, clean
from stewardry.records.working_state import WorkingState
from stewardry.store import (
    agents,
    calls,
    events,
    side_requests,
    steps,
    task_writes,
)


class Inspecting(Answering):
    async def events(self, task_id: str, *, after: int = 0) -> list[Event]:
        """Return the task's events so far, in order, starting after the one whose `seq` is `after`."""
        return await self._database.read(events.after, (await self.get(task_id)).key, after)

    async def prompt(self, task_id: str, step: int) -> JsonObject:
        """Return the exact request that the model was sent in a step. Steps count from 1."""
        task = await self.get(task_id)
        if task.terms.session:
            raise InvalidInput(asks_no_model(task_id, "step of it has a prompt"))
        request = await self._database.read(steps.request, task.key, step) if 0 < step <= task.step else None
        if request is None:
            raise InvalidInput(f"{task_id} has no step {step}; it has taken {task.step}, numbered from 1.")
        return request

    async def aside(self, task_id: str, id: str) -> JsonObject:
        """Return the exact request that the model was sent in a side request. `id` is that of its `consulted` event."""
        task, (purpose, _, number) = await self.get(task_id), clean(id).partition("-")
        in_range = number.isdecimal() and len(number) < 10 and int(number) <= task.step
        side_request = (
            await self._database.read(side_requests.find, task.key, purpose, int(number)) if in_range else None
        )
        if side_request is None:
            raise InvalidInput(f"{task_id} has no consulted event with the id {id}.")
        return side_request.request

    async def state(self, task_id: str, step: int | None = None) -> WorkingState:
        """Return the task's working state now, or as it stood after `step`."""
        task = await self.get(task_id)
        if step is not None and not 0 <= step <= task.step:
            raise InvalidInput(f"{task_id} has no step {step}; it has taken {task.step}, numbered from 1.")
        version = await self._database.read(agents.version, task.version) if task.version else None
        start = WorkingState(goal=task.goal, phase=next(iter(version.policy.phases), None) if version else None)
        state = start.after(event for event in await self.events(task_id) if step is None or event.step <= step)
        if step is None and task.closed and not task.origin:  # Writes are also resolved and undone after the end.
            state.actions = as_actions([write for write in await self.task_writes(task_id) if write.task == task.id])
        return state

    async def task_writes(self, task_id: str, *, scope: Scope = EVERYTHING) -> list[TaskWrite]:
        """Return what has become of the writes of a task, and of its sub-tasks within `scope`."""
        return await self._database.read(task_writes.of_family, (await self.get(task_id)).key, scope)

    async def call_result(self, task_id: str, step: int, position: int = 0, *, contents: bool = True) -> Result:
        """Return a call's whole result, with its attachments. Events and prompts may show it cut.

        Args:
            step: The step that made the call, from 1.
            position: The call's place in that step, from 0.
            contents: Whether each attachment comes with its `base64`.
        """
        task = await self.get(task_id)
        in_range = 0 < step <= task.step and 0 <= position < 2**31
        result = await self._database.read(calls.result, task.key, step, position) if in_range else None
        if result is None:
            raise InvalidInput(f"{task_id} has no result for call {position} of step {step}; calls count from 0.")
        return await self.attachments.with_contents(task, result) if contents else result
