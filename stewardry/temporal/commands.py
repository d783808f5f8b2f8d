"""How the client's requests reach a workflow."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import (
    DescribeNamespaceRequest,
    DescribeNamespaceResponse,
    GetWorkflowExecutionHistoryReverseRequest,
)
from temporalio.client import (
    Client,
    WorkflowHandle,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from stewardry.errors import (
    InvalidInput,
    MessageConflict,
    Refused,
    TaskConflict,
    TaskNotFound,
    TooManyMessages,
    Unavailable,
)
from stewardry.records import schemas
from stewardry.records.signals import Signal
from stewardry.records.tasks import Starter, Task, TaskInput, takes_no_goal, task_key, user_id
from stewardry.records.tenants import tenant_in
from stewardry.records.trigger_events import PendingDelivery
from stewardry.records.values import Json, JsonObject
from stewardry.settings import Settings
from stewardry.store import agents, holds, tasks, uploads
from stewardry.store.database import Database
from stewardry.store.session import Session
from stewardry.temporal import fairness, protocol
from stewardry.temporal.protocol import Opening

Delivery = Literal["taken", "queued"]

_DECISIONS = ("approve", "reject", "resolve", "complete")
_REFUSALS = {kind.__name__: kind for kind in (MessageConflict, TooManyMessages)}
MAX_QUEUED_BYTES, MAX_QUEUED_EVENTS = 12_000_000, 6000
"""The history to which a message is still added with no worker to take it. Other answers get half as much again."""
_SIGNALS_AT_ONCE = 20
_UPDATE_ATTEMPTS = 4
_START_TIMEOUT = 6.0
"""Seconds, retries included."""


@contextmanager
def explained(task_id: str) -> Iterator[None]:
    """Turn Temporal's RPC errors into `TaskNotFound` or `Unavailable`."""
    try:
        yield
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND and "namespace" not in error.message.lower():
            raise TaskNotFound(f"Temporal has no running task with the id {task_id}.") from None
        raise Unavailable(f"Temporal did not take the request for {task_id}: {error.message}") from None


async def namespace(temporal: Client) -> DescribeNamespaceResponse:
    try:
        request = DescribeNamespaceRequest(namespace=temporal.namespace)
        return await temporal.workflow_service.describe_namespace(request, retry=True)
    except RPCError as error:
        raise Unavailable(f"{error.message} Check TEMPORAL_NAMESPACE, and the API key or the certificate.") from None


async def start(
    database: Database,
    temporal: Client,
    settings: Settings,
    task_id: str,
    task_input: TaskInput,
    starter: Starter | None = None,
) -> str:
    """Start a task unless its id is taken, and return its id. `task_id` comes from `new_id`.

    Postgres knows the ids of the past, which Temporal forgets, and Temporal decides between starts that race. So no
    connection or lock is held while Temporal is asked.
    """
    if earlier := await same_task(database, task_id, task_input):
        return earlier.id
    if task_input.tenant:
        await database.read(agents.ensure_open_to, task_input.agent, task_input.tenant)
    if not task_input.undoes and not settings.preferred_queue:  # `run` has a version of its own.
        await _ensure_input_fits(database, task_input)
    if ids := task_input.attachments:
        own = bool(starter and starter.attends)
        await database.read(uploads.usable, ids, user_id(task_input.user), task_input.tenant, own=own)
    try:
        with explained(task_id):
            run_id = await asyncio.wait_for(_launch(temporal, settings, task_id, task_input), _START_TIMEOUT)
    except TimeoutError:
        raise Unavailable(f"Temporal did not answer in time. To be sure, start {task_id} again by its id.") from None

    async def create(sql: Session) -> None:
        await tasks.create(sql, task_key(task_id, run_id), Opening.of(task_id, task_input))
        if starter:
            await tasks.started_by(sql, task_key(task_id, run_id), starter)

    await database.write(create)
    return task_id


async def same_task(database: Database, task_id: str, task_input: TaskInput) -> Task | None:
    """Return the task that has an id, if there is one. Raises `TaskConflict` if that is, or was, another task."""
    database = database.for_tenant(task_input.tenant)
    if task := await database.read(tasks.find, task_id):
        _ensure_same(
            task_id, task_input, {"agent": task.agent, "goal": task.goal, "user": task.user, **dict(task.terms)}
        )
    elif await database.read(tasks.deleted_after_writing, task_id):
        raise TaskConflict(f"The id {task_id} named a task that made writes and has been deleted. Choose another id.")
    return task


async def _ensure_input_fits(database: Database, task_input: TaskInput) -> None:
    terms = await database.read(agents.start_terms, task_input.agent)
    if terms.gateway and not task_input.session:
        raise InvalidInput(takes_no_goal(task_input.agent))
    if terms.input:
        try:
            schemas.validate(terms.input, task_input.input or {})
        except InvalidInput as error:
            raise InvalidInput(f"The task's input does not fit {task_input.agent}: {error}") from None


async def _launch(temporal: Client, settings: Settings, task_id: str, task_input: TaskInput) -> str:
    """Start the workflow, and return the id of its first run."""
    try:
        handle = await temporal.start_workflow(
            protocol.WORKFLOW,
            task_input.model_dump(exclude_none=True),
            id=task_id,
            task_queue=settings.task_queue,
            memo={protocol.PREFERRED_QUEUE: settings.preferred_queue} if settings.preferred_queue else None,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            priority=fairness.of_workflow(task_input),
        )
    except WorkflowAlreadyStartedError:
        # It was started through Temporal, or by another client, and nobody has recorded it yet.
        run_id, earlier = await _first_run(temporal, task_id)
        _ensure_same(task_id, task_input, earlier)
        return run_id
    return handle.first_execution_run_id or ""


async def _first_run(temporal: Client, task_id: str) -> tuple[str, Json]:
    """Return the id of a workflow's first run, and the input that it was started with."""
    event = await anext(temporal.get_workflow_handle(task_id).fetch_history_events(page_size=1))
    started = event.workflow_execution_started_event_attributes
    inputs = await temporal.data_converter.decode(started.input.payloads)
    given = {"tenant": tenant_in(task_id), **inputs[0]} if inputs and isinstance(inputs[0], dict) else None
    return started.first_execution_run_id, given


def _ensure_same(task_id: str, task_input: TaskInput, earlier: Json) -> None:
    if not isinstance(earlier, dict) or any(earlier.get(key) != value for key, value in task_input):
        raise TaskConflict(f"The id {task_id} already names a task with other input. Choose another id.")


async def answer(
    temporal: Client, task_id: str, name: str, signal: Signal, delivery_id: str, patience: float, queueing: asyncio.Lock
) -> Delivery:
    """Send an answer as an Update, which can report a refusal. If no worker takes it, send it as a signal.

    Temporal keeps a signal until a worker runs. An Update that has timed out may still arrive, so both carry
    `delivery_id`, and the task takes only one of them. `queueing` is held from measuring a history to adding to it.
    """
    handle = temporal.get_workflow_handle(task_id)
    # The id comes first, since a `refused` event keeps only the start of a payload.
    payload = {protocol.DELIVERY: delivery_id} | signal.model_dump(mode="json", exclude_defaults=True)
    with explained(task_id):
        await _ensure_first(temporal, task_id, name, payload, patience)
        update = asyncio.create_task(_update(handle, name, payload))
        try:
            # The SDK reports a cancelled call as its own error, which `asyncio.timeout` would not recognise.
            await asyncio.wait([update], timeout=patience)
            update.cancel()
            await update
        except WorkflowUpdateFailedError as error:
            if not isinstance(error.cause, ApplicationError):
                raise Refused(str(error)) from None
            raise _REFUSALS.get(error.cause.type or "", Refused)(error.cause.message) from None
        except WorkflowUpdateRPCTimeoutOrCancelledError:
            async with queueing:
                await _ensure_room(handle, name)
                await handle.signal(name, payload)
            return "queued"
        finally:
            update.cancel()
    return "taken"


async def _ensure_room(handle: WorkflowHandle[Any, Any], name: str) -> None:
    """Raise `TooManyMessages` if a run's history is filling up while no worker continues it as new."""
    run = (await handle.describe()).raw_info
    full = max(run.history_size_bytes / MAX_QUEUED_BYTES, run.history_length / MAX_QUEUED_EVENTS)
    if full > (1 if name == "message" else 1.5):
        raise TooManyMessages(
            f"No worker has taken the answers that wait for {handle.id}, and Temporal has no room for more. "
            "This one was not sent. Send it again once a worker runs."
        )


async def _update(handle: WorkflowHandle[Any, Any], name: str, payload: JsonObject) -> None:
    """Execute an Update, and retry it if Temporal drops it.

    Temporal drops an Update that would end the workflow just as something else has happened to that workflow.
    """
    for retries_left in reversed(range(_UPDATE_ATTEMPTS)):
        try:
            await handle.execute_update(name, payload)
            return
        except RPCError as error:
            if not retries_left or "workflow task failure" not in error.message:
                raise


async def _ensure_first(temporal: Client, task_id: str, name: str, payload: JsonObject, patience: float) -> None:
    """Wait until no conflicting decision on the item is queued. Raises `Refused` after `patience` seconds.

    Whoever rejects a call must not be told "queued" when an approval of it is queued ahead of them.
    """
    deadline = time.monotonic() + patience
    while name in _DECISIONS and (ahead := await _queued_ahead(temporal, task_id, name, payload)):
        if time.monotonic() > deadline:
            raise Refused(
                f"No worker is running, and an answer is already waiting: {ahead}. Yours was not sent. "
                "To stop the task before it acts on that, cancel it."
            )
        await asyncio.sleep(0.1)


async def _queued_ahead(temporal: Client, task_id: str, name: str, payload: JsonObject) -> str | None:
    """Describe a conflicting decision on the same item that no worker has processed yet, if there is one."""
    request = GetWorkflowExecutionHistoryReverseRequest(
        namespace=temporal.namespace, execution=WorkflowExecution(workflow_id=task_id), maximum_page_size=100
    )
    for event in (await temporal.workflow_service.get_workflow_execution_history_reverse(request)).history.events:
        if event.HasField("workflow_task_completed_event_attributes"):
            break
        if (signal := event.workflow_execution_signaled_event_attributes).signal_name not in _DECISIONS:
            continue
        earlier, *_ = await temporal.data_converter.decode(signal.input.payloads) or [None]
        if isinstance(earlier, dict) and earlier.get("id") == payload["id"]:
            # Plain approvals do not contradict each other, and a quorum needs them all.
            both_are_votes = name == signal.signal_name == "approve" and "arguments" not in earlier | payload
            if not both_are_votes:
                return f"{signal.signal_name} by {earlier.get('by')}"
    return None


async def wake(temporal: Client, settings: Settings, delivery: PendingDelivery) -> bool:
    """Signal a task to collect its trigger events, starting it if it is new. Returns False if it has ended."""
    with suppress(TaskNotFound, WorkflowAlreadyStartedError), explained(delivery.address):
        if delivery.first and delivery.first.start:
            await temporal.start_workflow(
                protocol.WORKFLOW,
                delivery.first.start.model_dump(exclude_none=True),
                id=delivery.address,
                task_queue=settings.task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                start_signal=protocol.WAKE,
                priority=fairness.of_workflow(delivery.first.start, delivery.first.priority),
            )
        else:
            await temporal.get_workflow_handle(delivery.address).signal(protocol.WAKE)
        return True
    return False


async def signal_each(temporal: Client, name: str, payloads: Sequence[tuple[str, JsonObject]]) -> list[str]:
    """Signal many tasks, whether or not a worker runs. Returns the ids of those that are still open in Temporal."""
    slots = asyncio.Semaphore(_SIGNALS_AT_ONCE)

    async def send(task_id: str, payload: JsonObject) -> str | None:
        async with slots:
            with suppress(TaskNotFound), explained(task_id):
                await temporal.get_workflow_handle(task_id).signal(name, payload)
                return task_id
        return None

    return [task_id for task_id in await asyncio.gather(*(send(*pair) for pair in payloads)) if task_id]


async def wake_released(temporal: Client, database: Database) -> None:
    """Resume the tasks whose halt or budget no longer stops them. A person's own pause is left as it is."""
    released = await database.read(holds.released)
    await signal_each(temporal, "resume", [(task_id, {"id": item_id}) for task_id, item_id in released])
