"""Finding or starting the task that takes a caller's calls, and handing it one."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import count

from temporalio.client import Client as TemporalClient

from stewardry.errors import Refused, TaskConflict, TaskNotFound, Unavailable
from stewardry.records.gateway import StoredCall
from stewardry.records.gateway_repeats import joins
from stewardry.records.tasks import Starter, TaskInput, user_id
from stewardry.records.tenants import full_id
from stewardry.records.values import JsonObject, digest
from stewardry.settings import Settings
from stewardry.store import gateway_calls, gateway_sessions, tasks
from stewardry.store.database import Database
from stewardry.store.gateway_calls import NewCall
from stewardry.store.gateway_sessions import SessionStanding
from stewardry.store.session import Session
from stewardry.temporal import commands, protocol

_ATTEMPTS = 5


@dataclass(frozen=True)
class Submitted:
    id: str
    repeat: bool = False
    """It joins a call whose caller has had its result, or has not been told to come back for it."""
    untaken_by: str | None = None
    """The id of its task, if no worker has taken the call yet."""


@dataclass(frozen=True)
class GatewaySession:
    """One caller's calls to one gateway, under one name. One task after another takes them."""

    database: Database
    temporal: Callable[[], Awaitable[TemporalClient]]
    settings: Settings
    agent: str
    user: JsonObject
    name: str | None

    @property
    def caller(self) -> str:
        return digest(self.agent, self.database.tenant, user_id(self.user), length=32)

    @property
    def conversation(self) -> str:
        """What repeats and taint go by."""
        return digest(self.caller, self.name, length=32)

    @property
    def key(self) -> str:
        """A user with other attributes has another task, since a task's user never changes."""
        return digest(self.conversation, self.user, length=32)

    async def standing(self) -> SessionStanding:
        """Raises `TaskNotFound` unless the agent is a gateway."""
        standing = await self.database.read(gateway_sessions.standing, self.agent, self.key)
        if standing is None or not standing.gateway:
            raise TaskNotFound(
                f"There is no gateway named {self.agent}. A worker serves one that says `gateway: true`."
            )
        return standing

    async def start(self, after: int) -> None:
        """Start the session's next task.

        Its id follows from the session, so servers that race start the same one. After a restore of Postgres that is
        the workflow which knows what was lost.
        """
        name, tenant = user_id(self.user) or "", self.database.tenant
        goal = f"Calls from {name}" + (f", in the session {self.name}" if self.name else "")
        task_input = TaskInput(agent=self.agent, goal=goal, user=self.user, tenant=tenant, session=True)
        for number in count(after + 1):
            task_id = full_id(tenant, f"session-{digest(self.key, self.settings.task_queue)}-{number}")
            try:
                starter = Starter(name=name, attends=False)
                await commands.start(self.database, await self.temporal(), self.settings, task_id, task_input, starter)
            except TaskConflict:
                continue
            if task := await self.database.read(tasks.find, task_id):
                # A name stands for one conversation, whose model still has what it read.
                await self.database.write(
                    gateway_sessions.open, self.key, self.conversation, number, task.key, remembers=bool(self.name)
                )
                return

    async def submit(self, new: NewCall, standing: SessionStanding, *, repeatable: bool) -> Submitted:
        """Store a call, unless it is an earlier one again, and make sure that its workflow has heard of it."""
        for _ in range(_ATTEMPTS):
            if submitted := await self.database.change(_store, new, standing, repeatable):
                if submitted.untaken_by is None or await self._signal(submitted.untaken_by, submitted.id, new):
                    return submitted
                await self.database.change(gateway_calls.drop, new.caller, submitted.id)
            if submitted is None or submitted.untaken_by == standing.task_id:
                await self.start(standing.number)
            standing = await self.standing()
        raise Refused(f"No session of {self.agent} stays open. `stewardry list --agent {self.agent}` says why.")

    async def note_read(self, taint: str | None, private: str | None) -> None:
        await self.database.write(gateway_sessions.note_read, self.agent, self.key, self.conversation, taint, private)

    async def _signal(self, task_id: str, call_id: str, new: NewCall) -> bool:
        """False if the workflow has ended. A write whose signal fails stays, for a repeat or the next call to find."""
        is_new = call_id == new.id
        if not is_new and not await self.database.change(gateway_calls.claim_signal, new.caller, call_id):
            return True
        try:
            with commands.explained(task_id):
                await (await self.temporal()).get_workflow_handle(task_id).signal(protocol.CALL, call_id)
        except TaskNotFound:
            return False
        except Unavailable:
            forget = gateway_calls.drop if is_new and not new.writes else gateway_calls.release_signal
            await self.database.change(forget, new.caller, call_id)
            raise
        return True


async def _store(sql: Session, new: NewCall, standing: SessionStanding, repeatable: bool) -> Submitted | None:
    """None if the call is new, and the session has no open task."""
    if new.writes or new.key:  # Two reads that race may as well both run.
        await sql.begin()
        await gateway_sessions.lock(sql, new.key or new.conversation)
    if (earlier := await gateway_calls.like(sql, new)) and await _is_same_call(sql, new, earlier, repeatable):
        untaken_by = earlier.task_id if earlier.step is None and earlier.result is None else None
        return Submitted(earlier.id, earlier.delivered_at is not None or not earlier.held, untaken_by)
    if standing.task is None:
        return None
    await gateway_calls.add(sql, standing.task, new)
    return Submitted(new.id, untaken_by=standing.task_id)


async def _is_same_call(sql: Session, new: NewCall, earlier: StoredCall, repeatable: bool) -> bool:
    """Whether a call joins the earlier one that has its key, or without a key its arguments. Raises `TaskConflict`."""
    if not new.key:
        if not joins(earlier, repeatable=repeatable):
            return False
        return earlier.sent != "landed" or not await gateway_calls.is_reversed(sql, new.caller, earlier)
    differs = new.written != earlier.digests[0] and new.meant != earlier.digests[1]
    if differs and not earlier.invalid:
        raise TaskConflict("This idempotency key already names another call. Give the new one a key of its own.")
    never_taken = earlier.result is not None and earlier.step is None and not earlier.withdrawn
    if differs or never_taken:
        await gateway_calls.free_key(sql, new.caller, earlier.id)
    return not (differs or never_taken)
