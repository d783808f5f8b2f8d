"""Starting, reading and answering tasks from a program."""

import asyncio
import builtins
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import count
from typing import Self, get_args, overload
from uuid import uuid4

from pydantic import BaseModel
from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowFailureError

from stewardry.agent import Agent
from stewardry.client.archive import Archive
from stewardry.client.controls import Controls
from stewardry.client.memory import Memories
from stewardry.client.pages import Browser
from stewardry.client.retention import Retention
from stewardry.client.signals import Answering, duration_as_text
from stewardry.client.tokens import Tokens
from stewardry.config.validation import Model, read
from stewardry.errors import InvalidInput, Refused, TaskConflict, Unavailable
from stewardry.items import Decision, Remark
from stewardry.records import signals
from stewardry.records.calls import Result
from stewardry.records.events import Event, Marked
from stewardry.records.shadow_marks import Mark
from stewardry.records.tasks import (
    InboxEntry,
    Provenance,
    Search,
    Starter,
    State,
    Task,
    TaskInput,
    TaskResult,
    valid_id,
)
from stewardry.records.undo import Undo, UndoStarter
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
    migrations,
    shadow_marks,
    side_requests,
    steps,
    tasks,
    undos,
)
from stewardry.store.database import Database
from stewardry.temporal import commands

_POLL_SECONDS = (0.02, 0.25)
"""The first and the longest pause between two polls of Postgres."""


class Client(Answering):
    """Starts, reads and answers tasks. Get one from `Client.connect()`.

    Reads go to Postgres, so they work with no worker running. Answers go to the task's workflow.
    """

    def __init__(self, settings: Settings, database: Database, temporal: TemporalClient | None = None) -> None:
        super().__init__(settings, database, temporal)
        self.controls = Controls(database, self.temporal)
        """For agents as a whole: the emergency stop, budgets and the report."""
        self.memory = Memories(database)
        self.tokens = Tokens(database)
        self.browse = Browser(database)
        self.retention = Retention(database, self.temporal)
        self.archive = Archive(database, self.get)

    @classmethod
    async def connect(cls, settings: Settings | None = None) -> Self:
        """Connect with `settings`, or else with those in the environment.

        If they name no servers, this connects to the embedded ones that a command such as `stewardry dev` is running.
        """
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
        agent: str | Agent,
        goal: str,
        *,
        id: str | None = None,
        user: JsonObject | None = None,
        input: JsonObject | BaseModel | None = None,
        instructions: str | None = None,
        deadline: str | timedelta | datetime | None = None,
        expected_tokens: int | None = None,
        matter: str | None = None,
        starter: Starter | None = None,
    ) -> str:
        """Start a task and return its id.

        Args:
            agent: The agent, or its name.
            goal: What the agent is asked to do.
            id: The task's id, random by default. Starting it again returns the same task, or raises `TaskConflict` if
                anything else differs.
            user: Whom the task is for. Tools and rules can read it; the model cannot.
            input: Data for the model, rules and tools. It must fit the agent's `input`, if it has one.
            instructions: Added to the agent's, for this task alone.
            deadline: A duration from the start, such as "4h", or a time with its zone. It replaces the agent's.
            expected_tokens: Replaces the agent's `limits.expected_tokens`.
            matter: A correlation key. While the task is open, it gets the trigger events that have this key.
            starter: Who started the task through the cockpit.
        """
        options = {"deadline": duration_as_text(deadline), "expected_tokens": expected_tokens, "matter": matter}
        given = {"goal": goal, "user": user, "input": input, "instructions": instructions, **options}
        task_input = read(TaskInput, {"agent": agent.name if isinstance(agent, Agent) else agent, **given}, "The task")
        task_id = f"task-{uuid4().hex[:12]}" if id is None else valid_id(id)
        await commands.start(self._database, await self.temporal(), self._settings, task_id, task_input, starter)
        return task_id

    async def list(
        self,
        *,
        state: State | None = None,
        agent: str | None = None,
        limit: int = 50,
        origin: Provenance = "production",
    ) -> builtins.list[Task]:
        """Return up to `limit` tasks, newest first.

        Args:
            state: Only tasks in this state.
            agent: Only this agent's tasks.
            origin: Which kind to list: production tasks, forks or imports.
        """
        if state not in (None, *get_args(State)):
            raise InvalidInput(f"state should be one of {', '.join(get_args(State))}, not {state!r}.")
        return await self._database.read(tasks.recent, Search(state=state, agent=clean(agent), origin=origin), limit)

    async def inbox(
        self, *, agent: str | None = None, task: str | None = None, limit: int = 200
    ) -> builtins.list[InboxEntry]:
        """Return up to `limit` items that wait for a person, oldest first.

        Args:
            agent: Only this agent's items.
            task: Only the items of the task with this id, and of its sub-tasks.
        """
        if task is None:
            return await self._database.read(items.for_anyone, clean(agent), limit)
        return await self._database.read(items.below, (await self.get(task)).key, clean(agent), limit)

    async def decision(self, task_id: str, item: str) -> Decision | None:
        """Return who closed an item, and how. None if it is open, or if its task's end closed it. `item` is its id."""
        return await self._database.read(items.how_closed, (await self.get(task_id)).key, clean(item))

    async def item_messages(self, task_id: str, item: str) -> builtins.list[Remark]:
        """Return all of an item's messages, uncut. The item itself holds only the start of the last few."""
        return await self._database.read(item_messages.in_full, (await self.get(task_id)).key, clean(item))

    async def agents(self) -> builtins.list[str]:
        """Return the names of the agents that workers have registered."""
        return await self._database.read(agents.names)

    async def events(self, task_id: str, *, after: int = 0) -> builtins.list[Event]:
        """Return the task's events so far, in order, starting after the one whose `seq` is `after`."""
        return await self._database.read(events.after, (await self.get(task_id)).key, after)

    async def follow(self, task_id: str, *, after: int = 0) -> AsyncIterator[Event]:
        """Yield every event once and in order, as it happens, until the task has ended. `after` is as for `events`."""
        key, pause = (await self.get(task_id)).key, _POLL_SECONDS[0]
        while True:
            closed = await self._database.read(tasks.closed, key)
            new_events = await self._database.read(events.after, key, after, 500)
            for event in new_events:
                after, pause = event.seq, _POLL_SECONDS[0]
                yield event
            if not new_events:
                if closed:
                    return
                pause = await _pause(pause)

    async def prompt(self, task_id: str, step: int) -> JsonObject:
        """Return the exact request that the model was sent in a step. Steps count from 1."""
        task = await self.get(task_id)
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
        return start.after(event for event in await self.events(task_id) if step is None or event.step <= step)

    async def call_result(self, task_id: str, step: int, position: int = 0) -> Result:
        """Return a call's whole result, with its attachments. Events and prompts may show it cut.

        Args:
            step: The step that made the call, from 1.
            position: The call's place in that step, from 0.
        """
        task = await self.get(task_id)
        in_range = 0 < step <= task.step and 0 <= position < 2**31
        result = await self._database.read(calls.result, task.key, step, position) if in_range else None
        if result is None:
            raise InvalidInput(f"{task_id} has no result for call {position} of step {step}; calls count from 0.")
        return result

    async def wait(self, task_id: str) -> Task:
        """Return the task once it has ended, or once it or a sub-task waits for a person or a callback."""
        pause = _POLL_SECONDS[0]
        while (task := await self.get(task_id)).state in ("created", "running"):
            if task.pending and await self.inbox(task=task_id, limit=1):
                break
            pause = await _pause(pause)
        return task

    @overload
    async def result(self, task_id: str) -> TaskResult: ...
    @overload
    async def result(self, task_id: str, output: type[Model]) -> TaskResult[Model]: ...
    async def result(self, task_id: str, output: type[BaseModel] | None = None) -> TaskResult:
        """Wait for the task to end, however long people take, and return its output and usage.

        With `output`, a Pydantic class, the output is an instance of that.

        Raises `TaskNotCompleted` if it ends in any other way than by completing.
        """
        task = await self.get(task_id)
        if not task.closed:
            with suppress(WorkflowFailureError), commands.explained(task_id):
                await (await self.temporal()).get_workflow_handle(task_id).result()
            task = await self.get(task_id)
        return task.result().parsed(output)

    async def rate(self, task_id: str, *, good: bool, by: str, correction: str | None = None) -> None:
        """Give a task a thumb up or down, also after it has ended.

        Args:
            good: Whether the agent did well.
            by: Who rates it.
            correction: What the agent should have done or said.
        """
        rating = read(signals.Rating, {"good": good, "by": by, "correction": correction}, "The rating")
        await self._database.write(tasks.rate, (await self.get(task_id)).key, rating)

    async def resume_all(
        self,
        *,
        agent: str | None = None,
        because: str = "",
        outage: str | None = None,
        by: str | None = None,
        note: str | None = None,
    ) -> builtins.list[str]:
        """Resume many tasks that are handed over, and return their ids.

        Args:
            agent: Only this agent's tasks.
            because: Only handovers whose reason contains this text.
            outage: Only handovers with this `outage`.
            by: Who resumes them.
            note: A note that each task's model reads.
        """
        payload = read(signals.Resume, {"by": by, "note": note}, "The answer").model_dump(exclude_none=True)
        agent = await self.controls.known(agent)
        handovers = await self._database.read(tasks.handed_over, agent, clean(because), clean(outage))
        subjects = await self._database.read(tasks.outages, agent) if outage is not None and not handovers else []
        if subjects and outage not in subjects:
            raise InvalidInput(f"No task is handed over for {outage!r:.200}. Some are for {' and '.join(subjects)}.")
        resumes = [(task_id, payload | {"id": item_id}) for task_id, item_id in handovers]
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
        """Record whether a call that was made in shadow was the right one.

        Args:
            step: The step that made the call, from 1.
            position: The call's place in that step, from 0.
            right: Whether it was the right call.
            by: Who marks it.
            note: Why.
            replaces: The `seq` of someone else's mark on the call. Without it, their mark raises `AlreadyMarked`.
        """
        mark = read(Mark, {"right": right, "by": by, "note": note, "replaces": replaces}, "The mark")
        task = await self.get(task_id)
        in_range = 0 < step <= task.step and 0 <= position < 2**31
        if not in_range or not await self._database.write(shadow_marks.mark, task.key, step, position, mark):
            raise InvalidInput(f"Call {step}.{position} of {task_id} was not made in shadow; calls count from 0.")

    async def standing_mark(self, task_id: str, step: int, position: int = 0) -> Marked | None:
        """Return the latest mark on a call that was made in shadow, or None. The call is named as for `mark`."""
        task = await self.get(task_id)
        in_range = 0 < step <= task.step and 0 <= position < 2**31
        return await self._database.read(shadow_marks.standing, task.key, step, position) if in_range else None

    async def undo(self, task_id: str, *, by: str, roles: Sequence[str] = (), dry_run: bool = False) -> Undo:
        """Start a task that compensates an ended task's writes, latest first, and return what it will do about each.

        The writes of its sub-tasks are among them.

        If such a task is already running, this returns that one. Each compensation needs the approval that its write
        needed, and the undo asks for it unless `by` alone could give it.

        Args:
            by: Who starts the undo.
            roles: The roles that they hold.
            dry_run: Only say what would be done, and start nothing.
        """
        starter = read(UndoStarter, {"by": by, "roles": roles, "signed": self.signs}, "The undo")
        task = await self.get(task_id)
        if not task.closed:
            raise Refused(f"{task_id} is {task.state}. Cancel or finish it first, so that it makes no more writes.")
        planned = await self._database.read(undos.preview, task, starter)
        if dry_run or not any(write.compensation for write in planned.writes):
            return planned
        if planned.refusal:
            raise Refused(planned.refusal)
        for number in count(1):
            undo_id = f"undo-{task_id[:900]}" + (f"-{number}" if number > 1 else "")
            earlier = await self._database.read(tasks.find, undo_id)
            if earlier is None:
                goal, given = f"Undo {task_id}, for {starter.by}.", task.terms.input
                task_input = TaskInput(agent=task.agent, goal=goal, user=task.user, input=given, undoes=task_id)
                await self._database.write(approvers.propose_undo, task.key, undo_id, starter)
                with suppress(TaskConflict):  # Someone else asked at the same moment.
                    await commands.start(self._database, await self.temporal(), self._settings, undo_id, task_input)
            if earlier is None or (earlier.terms.undoes == task_id and not earlier.closed):
                break
        return planned.model_copy(update={"task": undo_id})

    async def upgrade(self, task_id: str) -> builtins.list[str]:
        """Move a task and its sub-tasks to their agents' latest versions, each before its next step.

        Returns the ids of the tasks that were on another version.
        """
        await self._ensure_open(task_id)
        return await self._database.write(agents.ask_to_upgrade, (await self.get(task_id)).key, None)


async def _pause(seconds: float) -> float:
    """Sleep, and return how long the next pause should be."""
    await asyncio.sleep(seconds)
    return min(seconds * 1.5, _POLL_SECONDS[1])
