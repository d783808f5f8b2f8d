"""The part of `Client` that answers tasks."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from uuid import uuid4

from temporalio.client import Client as TemporalClient

from stewardry.client.attachments import Attachable, Attachments
from stewardry.config.validation import read
from stewardry.errors import Refused, TaskNotFound, Unavailable
from stewardry.items import UnknownOutcome
from stewardry.records import signals
from stewardry.records.ballots import Ballot
from stewardry.records.events import SignalRefused
from stewardry.records.signals import Signed
from stewardry.records.tasks import StopRequest, Task, valid_id
from stewardry.records.values import MAX_DEPTH, Json, JsonObject, exact_decimal, format_duration
from stewardry.settings import Settings
from stewardry.store import agents, audit, inputs, item_activity, resolutions, signatures, tasks, uploads
from stewardry.store.database import Database
from stewardry.temporal import commands
from stewardry.temporal.codec import key_ids
from stewardry.temporal.commands import Delivery
from stewardry.watchdog.stalls import Watchdog


class Answering:
    """Sends people's answers to tasks.

    An answer returns "taken" once the task has stored it, and raises `Refused` if the task refuses it. If no worker
    responds within `patience` seconds, the answer is left as a signal, which the task takes or refuses when a worker
    runs, and the method returns "queued".

    These arguments mean the same in every method:
        by: The name of the person who answers.
        roles: The roles that they hold.
        seen: The item's `message_count` as they were shown it. The answer is refused if more messages have come.
        item: The id of the item that they were shown. The answer is refused if someone else has answered it.
    """

    def __init__(self, settings: Settings, database: Database, temporal: TemporalClient | None = None) -> None:
        self.patience = 10.0
        self.signs = False
        """Whether its answers count for an agent with `approval.signed`. Only for a service that knows who answers."""
        self._settings = settings
        self._database = database
        self._temporal = temporal
        self._root = self
        """The client whose connections this one has."""
        self._queueing = asyncio.Lock()
        self.watchdog = Watchdog(database, self.temporal, settings.stalled_after)
        self.attachments = Attachments(database, self.get)

    @property
    def tenant(self) -> str | None:
        """The tenant that this client is confined to."""
        return self._database.tenant

    async def temporal(self) -> TemporalClient:
        """The underlying Temporal client, connected on first use. It is confined to no tenant."""
        if self._root is not self:
            return await self._root.temporal()
        if self._temporal is None:
            await self._database.read(agents.ensure_readable, key_ids(self._settings.payload_keys))
            self._temporal = await self._settings.connect_temporal()
        return self._temporal

    async def get(self, task_id: str) -> Task:
        """Return the task with this id, or raise `TaskNotFound`."""
        task = await self._database.read(tasks.find, valid_id(task_id))
        if task is None:
            raise TaskNotFound(f"No task has the id {task_id}.")
        return task

    async def approve(
        self,
        task_id: str,
        id: str,
        *,
        by: str,
        roles: Sequence[str] = (),
        note: str | None = None,
        arguments: JsonObject | None = None,
        seen: int | None = None,
    ) -> Delivery:
        """Vote for a call, or confirm it as the task's user.

        Args:
            id: The id of the approval item.
            note: A remark that is stored with the vote.
            arguments: The arguments to run the call with. They replace all of the model's.
        """
        arguments = with_exact_decimals(arguments)
        return await self._answer(
            task_id, "approve", id=id, by=by, roles=roles, note=note, arguments=arguments, seen=seen
        )

    async def reject(
        self, task_id: str, id: str, *, by: str, roles: Sequence[str] = (), note: str | None = None
    ) -> Delivery:
        """Reject the call whose approval item has this `id`. The model reads `note`."""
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
        seen: int | None = None,
    ) -> Delivery:
        """Say whether a write with an unknown outcome landed.

        Args:
            id: The id of the item that asks.
            landed: Whether the write took effect.
            result: What the tool would have returned, if it landed.
            resend: Whether a write that did not land is sent again. It never is once its task has ended.
        """
        return await self._answer(
            task_id, "resolve", id=id, by=by, roles=roles, landed=landed, result=result, resend=resend, seen=seen
        )

    async def message(
        self,
        task_id: str,
        text: str,
        *,
        by: str | None = None,
        id: str | None = None,
        item: str | None = None,
        attachments: Sequence[Attachable] | None = None,
    ) -> Delivery:
        """Send `text` as the answer to a question, or else for the model's next prompt.

        Messages with the same `id` are delivered once. Raises `MessageConflict` if they differ, and
        `TooManyMessages` if the task has too much unread. `attachments` are as for `start`.
        """
        fields = {"text": text, "by": by, "id": id or uuid4().hex, "item": item}
        return await self._answer(task_id, "message", **fields, attachments=await self.attachments.ids(attachments))

    async def reply(
        self, task_id: str, text: str, *, by: str, id: str | None = None, item: str | None = None
    ) -> Delivery:
        """Send `text` to the user in the agent's place, while the task is handed over.

        Replies with the same `id` are delivered once.
        """
        return await self._answer(task_id, "reply", text=text, by=by, id=id or uuid4().hex, item=item)

    async def pause(self, task_id: str, *, by: str | None = None, note: str | None = None) -> Delivery:
        """Stop the task after the step under way, until someone resumes it. `note` says why."""
        return await self._answer(task_id, "pause", by=by, note=note)

    async def resume(
        self,
        task_id: str,
        *,
        by: str | None = None,
        note: str | None = None,
        id: str | None = None,
        seen: int | None = None,
    ) -> Delivery:
        """Close every handover, or the one with this `id`. The model reads `note`."""
        return await self._answer(task_id, "resume", by=by, note=note, id=id, seen=seen)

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
        """Let one task use a withheld tool for a while. A later grant of the tool replaces this one.

        Args:
            tool: The tool's name.
            expires: How long the grant lasts.
            note: Why it is granted.
        """
        return await self._answer(
            task_id, "grant", tool=tool, by=by, roles=roles, expires=duration_as_text(expires), note=note
        )

    async def finish(
        self,
        task_id: str,
        *,
        by: str | None = None,
        output: Json = None,
        item: str | None = None,
        seen: int | None = None,
    ) -> Delivery:
        """Complete the task with `output`, or by default with its latest reply."""
        return await self._answer(task_id, "finish", by=by, output=output, item=item, seen=seen)

    async def complete(
        self,
        task_id: str,
        id: str,
        *,
        result: Json = None,
        error: str | None = None,
        by: str | None = None,
        roles: Sequence[str] = (),
    ) -> Delivery:
        """Deliver the callback that a pending call waits for.

        Args:
            id: The call's idempotency key.
            result: The call's result.
            error: Why the call failed, having changed nothing.
        """
        return await self._answer(task_id, "complete", id=id, result=result, error=error, by=by, roles=roles)

    async def cancel(self, task_id: str, *, by: str | None = None) -> None:
        """Ask the task to end. It ends once any write under way has an outcome."""
        by = read(Signed, {"by": by}, "The request").by if by else None
        reason = f"Cancelled by {by}." if by else ""
        task_id = await self._workflow_id(task_id)
        await self._ensure_open(task_id)
        await self._database.write(audit.add_cancel, task_id, by)
        with commands.explained(task_id):
            await (await self.temporal()).get_workflow_handle(task_id).cancel(reason=reason)
        await self._show_request(task_id, StopRequest(action="cancel", by=by))

    async def resolvers(self, task: Task, item: UnknownOutcome) -> Ballot:
        """Return a ballot that says who may declare that a write did not land."""
        return await self._database.read(resolutions.ballot, task.key, item)

    async def _answer(self, task_id: str, name: str, **fields: Json) -> Delivery:
        return await self.send(
            task_id, name, read(signals.SIGNALS[name], fields, "The message" if name == "message" else "The answer")
        )

    async def send(self, task_id: str, name: str, signal: signals.Signal) -> Delivery:
        """Send any answer, by the name of its signal."""
        task_id = await self._workflow_id(task_id)
        if isinstance(signal, signals.Resolve):
            event = await self._database.write(resolutions.resolve, task_id, signal, self.signs)
            if isinstance(event, SignalRefused):
                raise Refused(event.reason)
            if event:
                return "taken"
        if isinstance(signal, signals.Message):
            await self._database.read(inputs.ensure_acceptable, task_id, signal)
        if self.tenant:  # Another tenant's workflow may have the id by now, and no row yet.
            await self._ensure_open(task_id)
        delivery_id, began = secrets.token_hex(16), time.monotonic()
        if self.signs and isinstance(signal, signals.Decisive):
            await self._database.write(signatures.sign, (await self.get(task_id)).key, delivery_id, name, signal)
        if self._database.principal and not isinstance(signal, signals.Message | signals.Reply):
            request = audit.Request(task_id, delivery_id, getattr(signal, "id", None))
            await self._database.write(audit.note_senders, name, signal.by, [request])
        try:
            delivery = await commands.answer(
                await self.temporal(), task_id, name, signal, delivery_id, self.patience, self._root._queueing
            )
        except TaskNotFound:
            await self._ensure_open(task_id)
            raise
        if delivery == "queued":
            await self.watchdog.expect(task_id)
            with suppress(Unavailable):  # The answer stands all the same.
                age = timedelta(seconds=time.monotonic() - began)
                await self._database.change(item_activity.note_queued, task_id, delivery_id, name, signal, age)
            if isinstance(signal, signals.Pause):
                await self._show_request(task_id, StopRequest(action="pause", by=signal.by, note=signal.note))
            if isinstance(signal, signals.Message) and signal.attachments:
                await self._database.change(uploads.keep_while_queued, signal.attachments)
        return delivery

    async def _show_request(self, task_id: str, request: StopRequest) -> None:
        """Show a request that Temporal has taken, of which the workflow says nothing until a worker runs it."""
        with suppress(Unavailable):  # The request stands all the same.
            if task := await self._database.read(tasks.find, task_id):
                await self._database.write(tasks.request_stop, task.key, request)

    async def _workflow_id(self, task_id: str) -> str:
        """The id to ask Temporal by. Temporal knows of no tenants, so a tenant's client first looks the task up."""
        return (await self.get(task_id)).id if self.tenant else valid_id(task_id)

    async def _ensure_open(self, task_id: str) -> None:
        task = await self._database.read(tasks.find, valid_id(task_id))
        if task and task.closed:
            raise Refused(f"The task has ended: it is {task.state}.")


def with_exact_decimals(value: Json, depth: int = 0) -> Json:
    """Replace each `Decimal` by JSON that keeps every digit, trailing zeros too.

    What is nested too deep is left for `read` to refuse.
    """
    if isinstance(value, dict) and depth <= MAX_DEPTH:
        return {key: with_exact_decimals(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth <= MAX_DEPTH:
        return [with_exact_decimals(item, depth + 1) for item in value]
    return exact_decimal(value) if isinstance(value, Decimal) else value


def duration_as_text(value: object) -> object:
    """Format a `timedelta` as an agent file would write it. Anything else is returned as it is."""
    return format_duration(value) if isinstance(value, timedelta) else value
