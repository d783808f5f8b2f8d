"""Starting, reading and answering tasks from a program."""

import asyncio
import builtins
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Self, Unpack, get_args, overload

from pydantic import BaseModel
from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowFailureError

from stewardry.agent import Agent
from stewardry.client.archive import Archive
from stewardry.client.attachments import Attachable
from stewardry.client.audit import Audit
from stewardry.client.chat_accounts import ChatAccounts
from stewardry.client.consents import Consents
from stewardry.client.controls import Controls
from stewardry.client.credentials import Credentials
from stewardry.client.gateway import Gateway, GatewayCaller
from stewardry.client.gateway_sessions import GatewaySession
from stewardry.client.inspection import Inspecting
from stewardry.client.memory import Memories
from stewardry.client.pages import Browser
from stewardry.client.resumes import resume_each
from stewardry.client.retention import Retention
from stewardry.client.signals import duration_as_text
from stewardry.client.tokens import Tokens
from stewardry.client.undo import undo
from stewardry.config.validation import Model, read
from stewardry.errors import InvalidInput, Unavailable
from stewardry.items import Decision, Remark
from stewardry.records import signals
from stewardry.records.events import Event, Marked
from stewardry.records.filters import FilterArguments, Filters, TaskFilters
from stewardry.records.principals import Principal
from stewardry.records.shadow_marks import Mark
from stewardry.records.tasks import (
    InboxEntry,
    Provenance,
    Starter,
    State,
    Task,
    TaskInput,
    TaskResult,
    new_id,
)
from stewardry.records.undo import Undo, UndoStarter
from stewardry.records.values import JsonObject, clean
from stewardry.settings import Addresses, Settings
from stewardry.store import (
    agents,
    events,
    item_messages,
    items,
    lists,
    migrations,
    shadow_marks,
    tasks,
)
from stewardry.store.database import Database
from stewardry.temporal import commands

_POLL_SECONDS = (0.02, 0.25)
"""The first and the longest pause between two polls of Postgres."""


class Client(Inspecting):
    """Starts, reads and answers tasks. Get one from `Client.connect()`.

    Reads go to Postgres, so they work with no worker running. Answers go to the task's workflow.
    """

    def __init__(self, settings: Settings, database: Database, temporal: TemporalClient | None = None) -> None:
        super().__init__(settings, database, temporal)
        self.controls = Controls(database, self.temporal)
        """For agents as a whole: the emergency stop, budgets and the report."""
        self.memory = Memories(database)
        self.tokens = Tokens(database)
        self.chat_accounts = ChatAccounts(database)
        self.credentials = Credentials(database, settings)
        self.browse = Browser(database)
        self.consents = Consents(database, settings, self.temporal)
        self.retention = Retention(database, self.temporal, self.consents)
        self.audit = Audit(database, self.temporal, settings)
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

    def for_tenant(self, tenant: str | None) -> Self:
        """Return a client that sees, starts and answers only within a tenant. It borrows this one's connections.

        What is the platform's alone then raises `Forbidden`, as does naming another tenant. None changes nothing.
        """
        return self._on(self._database.for_tenant(tenant))

    def acting_as(self, principal: Principal) -> Self:
        """As `for_tenant` with the principal's, and what it does is recorded as theirs. It does not check roles."""
        return self._on(self._database.acting_as(principal))

    def _on(self, database: Database) -> Self:
        client = type(self)(self._settings, database)
        client.patience, client.signs, client._root = self.patience, self.signs, self._root
        client.browse.versions = self.browse.versions
        return client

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
        tenant: str | None = None,
        input: JsonObject | BaseModel | None = None,
        instructions: str | None = None,
        attachments: Sequence[Attachable] | None = None,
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
            tenant: The tenant that it belongs to. The id that is returned then begins with `tenant~NAME~`.
            input: Data for the model, rules and tools. It must fit the agent's `input`, if it has one.
            instructions: Added to the agent's, for this task alone.
            attachments: Pictures and PDFs that come with the goal: paths, bytes, `File`s, or the ids of uploads.
            deadline: A duration from the start, such as "4h", or a time with its zone. It replaces the agent's.
            expected_tokens: Replaces the agent's `limits.expected_tokens`.
            matter: A correlation key. While the task is open, it gets the trigger events that have this key.
            starter: Who started the task through the cockpit.
        """
        options = {"deadline": duration_as_text(deadline), "expected_tokens": expected_tokens, "matter": matter}
        given = {"goal": goal, "user": user, "input": input, "instructions": instructions, **options}
        given["tenant"] = self._database.for_tenant(tenant).tenant
        given["attachments"] = await self.attachments.ids(attachments)
        task_input = read(TaskInput, {"agent": agent.name if isinstance(agent, Agent) else agent, **given}, "The task")
        task_id = new_id(task_input.tenant, id)
        return await commands.start(self._database, await self.temporal(), self._settings, task_id, task_input, starter)

    def gateway(self, agent: str | Agent, *, user: str | JsonObject, session: str | None = None) -> Gateway:
        """Return what calls a gateway's tools for a user.

        Args:
            agent: The gateway, or its name.
            user: Whom the calls are for: a name, or an object with an `id`.
            session: A name for one conversation, which is then a task of its own.
        """
        given = {"agent": agent.name if isinstance(agent, Agent) else agent, "session": session}
        caller = read(GatewayCaller, given | {"user": {"id": user} if isinstance(user, str) else user}, "The caller")
        on = (self._database, self.temporal, self._settings)
        return Gateway(self, GatewaySession(*on, caller.agent, caller.user, caller.session))

    async def list(
        self,
        *,
        state: State | None = None,
        limit: int = 50,
        origin: Provenance = "production",
        **filters: Unpack[FilterArguments],
    ) -> builtins.list[Task]:
        """Return up to `limit` tasks, newest first.

        Args:
            state: Only tasks in this state.
            origin: Which kind to list: production tasks, forks or imports.
            filters: `agent`, `search`, `since`, `until`, `tool` and `approver`.
        """
        if state not in (None, *get_args(State)):
            raise InvalidInput(f"state should be one of {', '.join(get_args(State))}, not {state!r}.")
        wanted = TaskFilters.read(state=state, origin=origin, **filters)
        return await self._database.read(lists.tasks, wanted, lists.Span(limit))

    async def inbox(
        self, *, task: str | None = None, limit: int = 200, **filters: Unpack[FilterArguments]
    ) -> builtins.list[InboxEntry]:
        """Return up to `limit` items that wait for a person, oldest first.

        Args:
            task: Only the items of the task with this id, and of its sub-tasks.
            filters: As for `list`.
        """
        wanted, family = Filters.read(**filters), None if task is None else (await self.get(task)).key
        return await self._database.read(lists.inbox, wanted, lists.Span(limit), for_staff=False, family=family)

    async def decision(self, task_id: str, item: str) -> Decision | None:
        """Return who closed an item, and how. None if it is open, or if its task's end closed it. `item` is its id."""
        return await self._database.read(items.how_closed, (await self.get(task_id)).key, clean(item))

    async def item_messages(self, task_id: str, item: str) -> builtins.list[Remark]:
        """Return all of an item's messages, uncut. The item itself holds only the start of the last few."""
        return await self._database.read(item_messages.in_full, (await self.get(task_id)).key, clean(item))

    async def agents(self) -> builtins.list[str]:
        """Return the names of the agents that workers have registered."""
        return await self._database.read(agents.names)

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

    async def wait(self, task_id: str) -> Task:
        """Return the task once it has ended, or once it or a sub-task waits for a person or a callback."""
        pause = _POLL_SECONDS[0]
        while (task := await self.get(task_id)).state in ("created", "running"):
            if task.pending and await self.browse.waiting(task):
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
                await (await self.temporal()).get_workflow_handle(task.id).result()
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
        """Resume many tasks that are handed over, and return the ids of those that go on.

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
        return await resume_each(await self.temporal(), self._database, handovers, payload)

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
        return await undo(self._database, self.temporal, self._settings, await self.get(task_id), starter, dry_run)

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
