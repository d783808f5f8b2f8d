"""What a run's history in Temporal says of its task, whatever Postgres has."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from uuid import UUID, uuid5

from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client, WorkflowExecutionDescription

from stewardry.records.calls import idempotency_key
from stewardry.records.checkpoints import Checked, Checkpoint, Sent
from stewardry.records.values import Json, JsonObject, clean
from stewardry.temporal import protocol
from stewardry.temporal.commands import explained

_NO_ANSWERS = (protocol.WAKE, protocol.CALL, *protocol.BETWEEN_TASKS)


@dataclass(frozen=True)
class Answer:
    """A signal or an Update, whether or not the task took it."""

    name: str
    at: datetime
    payload: JsonObject


@dataclass
class History:
    inputs: list[Json] = field(default_factory=list)
    checkpoints: list[Checkpoint] = field(default_factory=list)
    """The checkpoints since the last rollback that the workflow has heard of."""
    sent: list[Sent] = field(default_factory=list)
    unreported: dict[str, Sent] = field(default_factory=dict)
    """By activity id, the writes whose activity ended without saying what it had sent."""
    answers: list[Answer] = field(default_factory=list)
    subtasks: list[str] = field(default_factory=list)
    output: Json = None
    failure: str | None = None


async def read(temporal: Client, run: WorkflowExecutionDescription, task: UUID) -> History:
    """Read one run's history, together with the writes that its pending activities report in heartbeats."""
    reader = _Reader(temporal, task)
    with explained(run.id):
        async for event in temporal.get_workflow_handle(run.id, run_id=run.run_id).fetch_history_events():
            await reader.take(event)
    for pending in run.raw_description.pending_activities:
        reader.history.unreported.pop(pending.activity_id, None)
        reader.history.sent[:0] = [Sent(**fields) for fields in await reader.decode(pending.heartbeat_details.payloads)]
    return reader.history


class _Reader:
    def __init__(self, temporal: Client, task: UUID) -> None:
        self._converter, self._task = temporal.data_converter, task
        self._activities: dict[int, str] = {}
        self.history = History()

    async def decode(self, payloads: Sequence[Payload]) -> list[Any]:
        return await self._converter.decode(payloads)

    async def _object(self, payloads: Sequence[Payload]) -> JsonObject:
        first = next(iter(await self.decode(payloads[:1])), None)
        return first if isinstance(first, dict) else {}

    async def take(self, event: HistoryEvent) -> None:
        kind = event.WhichOneof("attributes") or ""
        history, attributes, at = self.history, getattr(event, kind, None), event.event_time.ToDatetime(UTC)
        assert attributes is not None
        match kind.removesuffix("_event_attributes"):
            case "workflow_execution_started":
                history.inputs = await self.decode(attributes.input.payloads)
            case "activity_task_scheduled" if await self._is_write(event):
                self._activities[event.event_id] = attributes.activity_id
                history.unreported[attributes.activity_id] = self._write(
                    await self._object(attributes.input.payloads), at
                )
            case "activity_task_completed":
                reply = await self._object(attributes.result.payloads)
                self._reply(reply)
                if "checkpoint" in reply or (reply.get("wait") or {}).get("kind") == "approval":
                    history.unreported.pop(self._activities.get(attributes.scheduled_event_id, ""), None)
            case "marker_recorded" if "result" in attributes.details:
                self._reply(await self._object(attributes.details["result"].payloads))
            case "workflow_execution_signaled" if attributes.signal_name not in _NO_ANSWERS:
                await self._answer(attributes.signal_name, at, attributes.input.payloads)
            case "workflow_execution_update_accepted":
                await self._answer(
                    attributes.accepted_request.input.name, at, attributes.accepted_request.input.args.payloads
                )
            case "child_workflow_execution_started":
                history.subtasks.append(attributes.workflow_execution.workflow_id)
            case "workflow_execution_completed":
                history.output = (await self._object(attributes.result.payloads)).get("output")
            case "workflow_execution_failed":
                history.failure = clean(attributes.failure.message)

    async def _is_write(self, event: HistoryEvent) -> bool:
        summaries = await self.decode([event.user_metadata.summary]) if event.user_metadata.HasField("summary") else []
        return any(str(summary).startswith("write ") for summary in summaries)

    def _write(self, request: JsonObject, at: datetime) -> Sent:
        step, position = request["step"], request["position"]
        key = idempotency_key(self._task, step, position)
        return Sent(claim=uuid5(self._task, key), step=step, position=position, idempotency_key=key, at=at)

    def _reply(self, fields: JsonObject) -> None:
        reply = Checked(**fields)
        self.history.sent += reply.sent
        if reply.rollback:
            self.history.checkpoints.clear()
        if reply.checkpoint:
            self.history.checkpoints.append(reply.checkpoint)

    async def _answer(self, name: str, at: datetime, payloads: Sequence[Payload]) -> None:
        """Record a signal or an Update. Anyone with access to Temporal may have sent it, so it may hold anything."""
        try:
            payload = clean(await self._object(payloads))
        except Exception:
            payload = {}
        self.history.answers.append(Answer(clean(name), at, payload))
