"""Starting, reading and answering tasks from a program."""

import asyncio
import builtins
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import count
from typing import Self, get_args
from uuid import uuid4

from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowFailureError

from stewardry import delivery, signals
from stewardry.archive import Archive
from stewardry.browser import Browser
from stewardry.calls import Result
from stewardry.controls import Controls
from stewardry.delivery import Delivery
from stewardry.encryption import key_ids
from stewardry.errors import InvalidInput, Refused, TaskConflict, TaskNotCompleted, TaskNotFound, Unavailable
from stewardry.events import Event
from stewardry.library import Library
from stewardry.retention import Retention
from stewardry.settings import Addresses, Settings
from stewardry.signals import Signed
from stewardry.state import WorkingState
from stewardry.store import (
    agents,
    agreement,
    asides,
    calls,
    events,
    items,
    ledger,
    migrations,
    signatures,
    steps,
    tasks,
)
from stewardry.store.database import Database
from stewardry.tasks import MAX_ID, InboxEntry, Provenance, Search, Starter, State, Task, TaskInput, TaskResult
from stewardry.tokens import Tokens
from stewardry.undo import Undo
from stewardry.validation import read
from stewardry.values import Json, JsonObject, clean, spell
from stewardry.watchdog import Watchdog

_POLL_SECONDS = (0.02, 0.25)
"""The first pause between two looks at Postgres, and the longest."""


class Client:
    """Reads go to Postgres, so they work with no worker running. Answers go to the task's workflow.

    An answer returns "taken" once the task has stored it, and raises `Refused` if the task refuses it. If no
    worker responds within `patience` seconds, the answer is left as a signal, which the task takes or refuses when
    a worker runs, and the method returns "queued".
    """

    def __init__(self, settings: Settings, database: Database, temporal: TemporalClient | None = None) -> None:
        self.patience = 10.0
        self.signs = False
        """Whether its answers count for an agent with `approval.signed`. Only for a service that knows who answers."""
        self._settings = settings
        self._database = database
        self._temporal = temporal
        self.controls = Controls(database, self.temporal)
        """For agents as a whole: the emergency stop, budgets and the report."""
        self.memory = Library(database)
        self.tokens = Tokens(database)
        self.browse = Browser(database)
        self.retention = Retention(database, self.temporal)
        self.watchdog = Watchdog(database, self.temporal, settings.stalled_after)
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

    async def temporal(self) -> TemporalClient:
        """The underlying Temporal client, connected on first use."""
        if self._temporal is None:
            await self._database.read(agents.ensure_readable, key_ids(self._settings.payload_keys))
            self._temporal = await self._settings.connect_temporal()
        return self._temporal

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
        terms = {"deadline": _spelt(deadline), "expected_tokens": expected_tokens, "matter": matter}
        given = read(TaskInput, {"agent": agent, "goal": goal, "user": user, **terms}, "The task")
        task_id = f"task-{uuid4().hex[:12]}" if id is None else _valid(id)
        await self._database.write(delivery.start, await self.temporal(), self._settings, task_id, given, starter)
        return task_id

    async def get(self, task_id: str) -> Task:
        task = await self._database.read(tasks.find, _valid(task_id))
        if task is None:
            raise TaskNotFound(f"No task has the id {task_id}.")
        return task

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
        found = await self._database.read(asides.find, task.key, purpose, int(number)) if known else None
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
            with suppress(WorkflowFailureError), delivery.explained(task_id):
                await (await self.temporal()).get_workflow_handle(task_id).result()
            task = await self.get(task_id)
        if task.state != "completed":
            ending = task.state if task.closed else "terminated in Temporal"
            raise TaskNotCompleted(f"{task_id} is {ending}" + (f": {task.reason}" if task.reason else "."))
        return TaskResult(output=task.output, usage=task.usage, goal_met=task.goal_met)

    async def approve(
        self,
        task_id: str,
        id: str,
        *,
        by: str,
        roles: Sequence[str] = (),
        note: str | None = None,
        arguments: JsonObject | None = None,
    ) -> Delivery:
        """Vote for a call, or confirm it as the task's user. `arguments` replace the model's, all of them."""
        return await self._answer(task_id, "approve", id=id, by=by, roles=roles, note=note, arguments=arguments)

    async def reject(
        self, task_id: str, id: str, *, by: str, roles: Sequence[str] = (), note: str | None = None
    ) -> Delivery:
        return await self._answer(task_id, "reject", id=id, by=by, roles=roles, note=note)

    async def resolve(
        self,
        task_id: str,
        id: str,
        *,
        by: str,
        landed: bool,
        roles: Sequence[str] = (),
        result: Json = None,
        resend: bool = True,
    ) -> Delivery:
        """Say whether a write landed. If not, it is sent again, unless `resend` is false or its task has ended."""
        return await self._answer(
            task_id, "resolve", id=id, by=by, roles=roles, landed=landed, result=result, resend=resend
        )

    async def message(self, task_id: str, text: str, *, by: str | None = None, id: str | None = None) -> Delivery:
        """Answer a question, or add to the next prompt. Messages with the same `id` are delivered once."""
        return await self._answer(task_id, "message", text=text, by=by, id=id or uuid4().hex)

    async def reply(self, task_id: str, text: str, *, by: str, id: str | None = None) -> Delivery:
        """Answer the user in the agent's place, while the task is handed over."""
        return await self._answer(task_id, "reply", text=text, by=by, id=id or uuid4().hex)

    async def rate(self, task_id: str, *, good: bool, by: str, correction: str | None = None) -> None:
        rating = read(signals.Rating, {"good": good, "by": by, "correction": correction}, "The rating")
        await self._database.write(tasks.rate, (await self.get(task_id)).key, rating)

    async def pause(self, task_id: str, *, by: str | None = None, note: str | None = None) -> Delivery:
        return await self._answer(task_id, "pause", by=by, note=note)

    async def resume(self, task_id: str, *, by: str | None = None, note: str | None = None) -> Delivery:
        """The model reads the note."""
        return await self._answer(task_id, "resume", by=by, note=note)

    async def resume_all(
        self, *, agent: str | None = None, because: str = "", by: str | None = None, note: str | None = None
    ) -> builtins.list[str]:
        """Resume each task with a handover whose reason has the words `because`, and return their ids."""
        said = read(signals.Resume, {"by": by, "note": note}, "The answer").model_dump(exclude_none=True)
        handovers = await self._database.read(tasks.handed_over, await self.controls.known(agent), clean(because))
        resumes = [(task, said | {"id": item}) for task, item in handovers]
        return list(dict.fromkeys(await delivery.signal_each(await self.temporal(), "resume", resumes)))

    async def grant(
        self,
        task_id: str,
        tool: str,
        *,
        by: str,
        roles: Sequence[str] = (),
        expires: str | timedelta = "1h",
        note: str | None = None,
    ) -> Delivery:
        """Give one task a withheld tool for a while. A later grant of the tool replaces this one."""
        return await self._answer(task_id, "grant", tool=tool, by=by, roles=roles, expires=_spelt(expires), note=note)

    async def mark(
        self, task_id: str, step: int, position: int = 0, *, right: bool, by: str, note: str | None = None
    ) -> None:
        """Say whether a call that was made in shadow was the right one. The latest mark stands."""
        said, task = read(Signed, {"by": by, "note": note}, "The mark"), await self.get(task_id)
        known = 0 < step <= task.step and 0 <= position < 2**31
        if not known or not await self._database.write(
            agreement.mark, task.key, step, position, right, said.by, said.note
        ):
            raise InvalidInput(f"Call {step}.{position} of {task_id} was not made in shadow; calls count from 0.")

    async def undo(self, task_id: str, *, by: str, dry_run: bool = False) -> Undo:
        """Start a task that compensates an ended task's writes, the latest first. While it runs, this returns it."""
        said, task = read(Signed, {"by": by}, "The undo"), await self.get(task_id)
        if not task.closed:
            raise Refused(f"{task_id} is {task.state}. Cancel or finish it first, so that it makes no more writes.")
        writes = await self._database.read(ledger.reversals, task.key, task.agent)
        if dry_run or not any(write.compensation for write in writes):
            return Undo(task=None, writes=writes)
        for number in count(1):
            name = f"undo-{task_id[:900]}" + (f"-{number}" if number > 1 else "")
            earlier = await self._database.read(tasks.find, name)
            if earlier is None:
                given = TaskInput(
                    agent=task.agent, goal=f"Undo {task_id}, for {said.by}.", user=task.user, undoes=task_id
                )
                with suppress(TaskConflict):  # Someone else asked at the same moment.
                    await self._database.write(delivery.start, await self.temporal(), self._settings, name, given)
            if earlier is None or (earlier.terms.undoes == task_id and not earlier.closed):
                break
        return Undo(task=name, writes=writes)

    async def upgrade(self, task_id: str) -> builtins.list[str]:
        """Move a task and its sub-tasks to their agents' latest versions, each before its next step.

        Returns the ids of those that were behind.
        """
        await self._ensure_open(task_id)
        return await self._database.write(agents.ask_to_upgrade, (await self.get(task_id)).key, None)

    async def finish(self, task_id: str, *, by: str | None = None, output: Json = None) -> Delivery:
        """Complete the task, with its latest reply unless an output is given."""
        return await self._answer(task_id, "finish", by=by, output=output)

    async def complete(
        self, task_id: str, id: str, *, result: Json = None, error: str | None = None, by: str | None = None
    ) -> Delivery:
        """Give a pending call its result, or say that it failed and changed nothing. `id` is its idempotency key."""
        return await self._answer(task_id, "complete", id=id, result=result, error=error, by=by)

    async def cancel(self, task_id: str, *, by: str | None = None) -> None:
        """Ask the task to end. It does once any write under way has settled."""
        reason = f"Cancelled by {read(Signed, {'by': by}, 'The request').by}." if by else ""
        await self._ensure_open(task_id)
        with delivery.explained(task_id):
            await (await self.temporal()).get_workflow_handle(_valid(task_id)).cancel(reason=reason)

    async def _answer(self, task_id: str, name: str, **fields: Json) -> Delivery:
        return await self.send(task_id, name, read(signals.SIGNALS[name], fields, "The answer"))

    async def send(self, task_id: str, name: str, signal: signals.Signal) -> Delivery:
        """Any answer, by its signal's name."""
        if isinstance(signal, signals.Resolve) and await self._database.write(
            ledger.resolve_after_close, _valid(task_id), signal.id, signal.decision
        ):
            return "taken"
        once = secrets.token_hex(16)
        if self.signs and isinstance(signal, signals.Decisive):
            await self._database.write(signatures.sign, (await self.get(task_id)).key, once, name, signal)
        try:
            how = await delivery.answer(await self.temporal(), _valid(task_id), name, signal, once, self.patience)
        except TaskNotFound:
            await self._ensure_open(task_id)
            raise
        if how == "queued":
            await self.watchdog.expect(task_id)
        return how

    async def _ensure_open(self, task_id: str) -> None:
        task = await self._database.read(tasks.find, _valid(task_id))
        if task and task.closed:
            raise Refused(f"The task has ended: it is {task.state}.")


def _valid(task_id: object) -> str:
    if not (isinstance(task_id, str) and task_id.strip() and task_id.isprintable() and len(task_id) <= MAX_ID):
        raise InvalidInput(
            f"A task's id should be a string of 1 to {MAX_ID:,} printable characters, not {task_id!r:.200}."
        )
    return task_id


def _spelt(time: object) -> object:
    return spell(time) if isinstance(time, timedelta) else time


async def _pause(seconds: float) -> float:
    await asyncio.sleep(seconds)
    return min(seconds * 1.5, _POLL_SECONDS[1])
