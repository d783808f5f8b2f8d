"""Starting, reading and answering tasks from a program."""

import asyncio
import builtins
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import count
from typing import Self, get_args
from uuid import uuid4

from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowFailureError

from stewardry.client.archive import Archive
from stewardry.client.controls import Controls
from stewardry.client.memory import Library
from stewardry.client.pages import Browser
from stewardry.client.retention import Retention
from stewardry.client.signals import Answering, spelt, valid_id
from stewardry.client.tokens import Tokens
from stewardry.config.validation import read
from stewardry.errors import InvalidInput, Refused, TaskConflict, TaskNotCompleted, Unavailable
from stewardry.items import Decision, Remark
from stewardry.records import signals
from stewardry.records.calls import Result
from stewardry.records.events import Event, Marked
from stewardry.records.shadow_marks import Mark
from stewardry.records.tasks import InboxEntry, Provenance, Search, Starter, State, Task, TaskInput, TaskResult
from stewardry.records.undo import Undo, UndoStarter, preview
from stewardry.records.values import JsonObject, clean
from stewardry.records.working_state import WorkingState
from stewardry.settings import Addresses, Settings
from stewardry.store import (
    agents,
    approvers,
    calls,
    events,
    item_messages,
    items,
    ledger,
    migrations,
    shadow_marks,
    side_requests,
    signatures,
    steps,
    tasks,
)
from stewardry.store.database import Database
from stewardry.temporal import commands

_POLL_SECONDS = (0.02, 0.25)
"""The first pause between two looks at Postgres, and the longest."""


class Client(Answering):
    """Reads go to Postgres, so they work with no worker running. Answers go to the task's workflow."""

    def __init__(self, settings: Settings, database: Database, temporal: TemporalClient | None = None) -> None:
        super().__init__(settings, database, temporal)
        self.controls = Controls(database, self.temporal)
        """For agents as a whole: the emergency stop, budgets and the report."""
        self.memory = Library(database)
        self.tokens = Tokens(database)
        self.browse = Browser(database)
        self.retention = Retention(database, self.temporal)
        self.archive = Archive(database, self.get)

    @classmethod
    async def connect(cls, settings: Settings | None = None) -> Self:
        """Connect by the environment; with nothing set there, to the embedded servers that a command is running."""
        settings = settings or Settings.load()
        if settings.wants_embedded():
            if not settings.addresses_file.exists():
                raise Unavailable("No servers are running. Start `stewardry dev`, or set STEWARDRY_DATABASE_URL.")
            settings = settings.at(Addresses.model_validate_json(settings.addresses_file.read_bytes()))
        database = await Database.connect(settings.database_url or "", size=settings.pool_size)
        if await database.read(migrations.pending):
            await database.close()
            raise Unavailable(
                "The database is not set up for this release. Run `stewardry migrate`, or start a worker."
            )
        return cls(settings, database)

    async def close(self) -> None:
        await self._database.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def start(
        self,
        agent: str,
        goal: str,
        *,
        id: str | None = None,
        user: JsonObject | None = None,
        deadline: str | timedelta | datetime | None = None,
        expected_tokens: int | None = None,
        matter: str | None = None,
        starter: Starter | None = None,
    ) -> str:
        """Start a task and return its id. The same id again is the same task, or `TaskConflict` for other input."""
        terms = {"deadline": spelt(deadline), "expected_tokens": expected_tokens, "matter": matter}
        given = read(TaskInput, {"agent": agent, "goal": goal, "user": user, **terms}, "The task")
        task_id = f"task-{uuid4().hex[:12]}" if id is None else valid_id(id)
        await self._database.write(commands.start, await self.temporal(), self._settings, task_id, given, starter)
        return task_id

    async def list(
        self,
        *,
        state: State | None = None,
        agent: str | None = None,
        limit: int = 50,
        origin: Provenance = "production",
    ) -> builtins.list[Task]:
        """The newest tasks first."""
        if state not in (None, *get_args(State)):
            raise InvalidInput(f"state should be one of {', '.join(get_args(State))}, not {state!r}.")
        return await self._database.read(tasks.recent, Search(state=state, agent=clean(agent), origin=origin), limit)

    async def inbox(
        self, *, agent: str | None = None, task: str | None = None, limit: int = 200
    ) -> builtins.list[InboxEntry]:
        """What waits for a person, oldest first; in one `task` and its sub-tasks, if that is given."""
        if task is None:
            return await self._database.read(items.for_anyone, clean(agent), limit)
        return await self._database.read(items.below, (await self.get(task)).key, clean(agent), limit)

    async def decision(self, task_id: str, item: str) -> Decision | None:
        """Who closed an item, and how. None if it is open, or was closed by its task's end."""
        return await self._database.read(items.how_closed, (await self.get(task_id)).key, clean(item))

    async def item_messages(self, task_id: str, item: str) -> builtins.list[Remark]:
        """All of an item's `messages`, uncut. The item itself has only the start of the last few."""
        return await self._database.read(item_messages.in_full, (await self.get(task_id)).key, clean(item))

    async def agents(self) -> builtins.list[str]:
        """The names of the agents that workers have registered."""
        return await self._database.read(agents.names)

    async def events(self, task_id: str, *, after: int = 0) -> builtins.list[Event]:
        return await self._database.read(events.after, (await self.get(task_id)).key, after)

    async def follow(self, task_id: str, *, after: int = 0) -> AsyncIterator[Event]:
        """Every event once and in order, as it happens, until the task has ended."""
        key, pause = (await self.get(task_id)).key, _POLL_SECONDS[0]
        while True:
            closed = await self._database.read(tasks.closed, key)
            fresh = await self._database.read(events.after, key, after, 500)
            for event in fresh:
                after, pause = event.seq, _POLL_SECONDS[0]
                yield event
            if not fresh:
                if closed:
                    return
                pause = await _pause(pause)

    async def prompt(self, task_id: str, step: int) -> JsonObject:
        """The exact request that the model was sent in a step."""
        task = await self.get(task_id)
        request = await self._database.read(steps.request, task.key, step) if 0 < step <= task.step else None
        if request is None:
            raise InvalidInput(f"{task_id} has no step {step}; it has taken {task.step}, numbered from 1.")
        return request

    async def aside(self, task_id: str, id: str) -> JsonObject:
        """The exact request of a `consulted` event."""
        task, (purpose, _, number) = await self.get(task_id), clean(id).partition("-")
        known = number.isdecimal() and int(number) <= task.step
        found = await self._database.read(side_requests.find, task.key, purpose, int(number)) if known else None
        if found is None:
            raise InvalidInput(f"{task_id} has no consulted event with the id {id}.")
        return found.request

    async def state(self, task_id: str, step: int | None = None) -> WorkingState:
        """The working state now, or as it stood after a step."""
        task = await self.get(task_id)
        if step is not None and not 0 <= step <= task.step:
            raise InvalidInput(f"{task_id} has no step {step}; it has taken {task.step}, numbered from 1.")
        version = await self._database.read(agents.version, task.version) if task.version else None
        start = WorkingState(goal=task.goal, phase=next(iter(version.policy.phases), None) if version else None)
        return start.after(event for event in await self.events(task_id) if step is None or event.step <= step)

    async def call_result(self, task_id: str, step: int, position: int = 0) -> Result:
        """All of a call's result, with its attachments. Events and prompts may have it cut."""
        task = await self.get(task_id)
        known = 0 < step <= task.step and 0 <= position < 2**31
        result = await self._database.read(calls.result, task.key, step, position) if known else None
        if result is None:
            raise InvalidInput(f"{task_id} has no result for call {position} of step {step}; calls count from 0.")
        return result

    async def wait(self, task_id: str) -> Task:
        """The task, once it has ended, or it or a sub-task waits for a person or a callback."""
        pause = _POLL_SECONDS[0]
        while (task := await self.get(task_id)).state in ("created", "running"):
            if task.pending and await self.inbox(task=task_id, limit=1):
                break
            pause = await _pause(pause)
        return task

    async def result(self, task_id: str) -> TaskResult:
        """Wait for the task to end, however long people take. Raises `TaskNotCompleted` unless it completes."""
        task = await self.get(task_id)
        if not task.closed:
            with suppress(WorkflowFailureError), commands.explained(task_id):
                await (await self.temporal()).get_workflow_handle(task_id).result()
            task = await self.get(task_id)
        if task.state != "completed":
            ending = task.state if task.closed else "terminated in Temporal"
            raise TaskNotCompleted(f"{task_id} is {ending}" + (f": {task.reason}" if task.reason else "."))
        return TaskResult(output=task.output, usage=task.usage, goal_met=task.goal_met)

    async def rate(self, task_id: str, *, good: bool, by: str, correction: str | None = None) -> None:
        rating = read(signals.Rating, {"good": good, "by": by, "correction": correction}, "The rating")
        await self._database.write(tasks.rate, (await self.get(task_id)).key, rating)

    async def resume_all(
        self, *, agent: str | None = None, because: str = "", by: str | None = None, note: str | None = None
    ) -> builtins.list[str]:
        """Resume each task with a handover whose reason has the words `because`, and return their ids."""
        said = read(signals.Resume, {"by": by, "note": note}, "The answer").model_dump(exclude_none=True)
        handovers = await self._database.read(tasks.handed_over, await self.controls.known(agent), clean(because))
        resumes = [(task, said | {"id": item}) for task, item in handovers]
        return list(dict.fromkeys(await commands.signal_each(await self.temporal(), "resume", resumes)))

    async def mark(
        self,
        task_id: str,
        step: int,
        position: int = 0,
        *,
        right: bool,
        by: str,
        note: str | None = None,
        replaces: int | None = None,
    ) -> None:
        """Say whether a call that was made in shadow was the right one.

        Raises `AlreadyMarked` if someone else has marked it, unless `replaces` is the `seq` of their mark.
        """
        said = read(Mark, {"right": right, "by": by, "note": note, "replaces": replaces}, "The mark")
        task = await self.get(task_id)
        known = 0 < step <= task.step and 0 <= position < 2**31
        if not known or not await self._database.write(shadow_marks.mark, task.key, step, position, said):
            raise InvalidInput(f"Call {step}.{position} of {task_id} was not made in shadow; calls count from 0.")

    async def standing_mark(self, task_id: str, step: int, position: int = 0) -> Marked | None:
        """The latest mark on a call that was made in shadow."""
        task = await self.get(task_id)
        known = 0 < step <= task.step and 0 <= position < 2**31
        return await self._database.read(shadow_marks.standing, task.key, step, position) if known else None

    async def undo(self, task_id: str, *, by: str, roles: Sequence[str] = (), dry_run: bool = False) -> Undo:
        """Start a task that compensates an ended task's writes, the latest first. While it runs, this returns it.

        Each compensation takes the approval that its write took, and asks for that unless `by` alone could give it.
        """
        said = read(UndoStarter, {"by": by, "roles": roles, "signed": self.signs}, "The undo")
        task = await self.get(task_id)
        if not task.closed:
            raise Refused(f"{task_id} is {task.state}. Cancel or finish it first, so that it makes no more writes.")
        writes = await self._database.read(ledger.reversals, task.key, task.agent)
        took = {key: each.took for key, each in (await self._database.read(approvers.by_write, task.key)).items()}
        version = await self._database.read(agents.current, task.agent)
        planned = preview(writes, took, version, said, await self._database.read(signatures.demanded, task.key))
        if dry_run or not any(write.compensation for write in writes):
            return planned
        if planned.refusal:
            raise Refused(planned.refusal)
        for number in count(1):
            name = f"undo-{task_id[:900]}" + (f"-{number}" if number > 1 else "")
            earlier = await self._database.read(tasks.find, name)
            if earlier is None:
                given = TaskInput(
                    agent=task.agent, goal=f"Undo {task_id}, for {said.by}.", user=task.user, undoes=task_id
                )
                await self._database.write(approvers.propose_undo, task.key, name, said)
                with suppress(TaskConflict):  # Someone else asked at the same moment.
                    await self._database.write(commands.start, await self.temporal(), self._settings, name, given)
            if earlier is None or (earlier.terms.undoes == task_id and not earlier.closed):
                break
        return planned.model_copy(update={"task": name})

    async def upgrade(self, task_id: str) -> builtins.list[str]:
        """Move a task and its sub-tasks to their agents' latest versions, each before its next step.

        Returns the ids of those that were behind.
        """
        await self._ensure_open(task_id)
        return await self._database.write(agents.ask_to_upgrade, (await self.get(task_id)).key, None)


async def _pause(seconds: float) -> float:
    await asyncio.sleep(seconds)
    return min(seconds * 1.5, _POLL_SECONDS[1])
