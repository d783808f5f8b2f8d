"""A task's runs as Temporal has them."""

from collections.abc import AsyncIterator
from contextlib import suppress
from uuid import UUID

from temporalio.api.history.v1 import WorkflowExecutionStartedEventAttributes
from temporalio.client import Client, WorkflowExecutionDescription, WorkflowExecutionStatus

from stewardry.errors import TaskNotFound
from stewardry.records.tasks import State, task_key
from stewardry.temporal import protocol
from stewardry.temporal.commands import explained


async def describe(temporal: Client, task_id: str, run: str | None = None) -> WorkflowExecutionDescription | None:
    """Describe a run, or return None if Temporal has none.

    The default is the latest run with this workflow id, which may be another task's.
    """
    with suppress(TaskNotFound), explained(task_id):
        return await temporal.get_workflow_handle(task_id, run_id=run).describe()
    return None


async def key_of(run: WorkflowExecutionDescription) -> UUID:
    """The key of the task that a run belongs to."""
    first = run.raw_description.workflow_execution_info.first_run_id
    return task_key(run.id, await run.memo_value(protocol.PARENT, None) or first)


def has_closed(run: WorkflowExecutionDescription) -> bool:
    return run.status not in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)


def end_state(run: WorkflowExecutionDescription) -> State:
    if run.status in (WorkflowExecutionStatus.CANCELED, WorkflowExecutionStatus.TERMINATED):
        return "cancelled"
    return "completed" if run.status == WorkflowExecutionStatus.COMPLETED else "failed"


def quoted(text: str) -> str:
    """Quote a string for a query of Temporal's visibility index."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


async def start_of(temporal: Client, task_id: str, run_id: str) -> WorkflowExecutionStartedEventAttributes:
    with explained(task_id):
        first = await anext(temporal.get_workflow_handle(task_id, run_id=run_id).fetch_history_events(page_size=1))
    return first.workflow_execution_started_event_attributes


async def runs(temporal: Client, task_id: str, key: UUID) -> AsyncIterator[str]:
    """Yield the id of every run of a task, including those that continued as new or were reset.

    The visibility index may lag, so this also follows the links from each run to the runs before it.
    """
    with explained(task_id):
        to_visit: list[str | None] = [
            None,
            *[execution.run_id async for execution in temporal.list_workflows(f"WorkflowId = {quoted(task_id)}")],
        ]
    seen = set()
    for run_id in to_visit:
        if (run := await describe(temporal, task_id, run_id)) and run.run_id not in seen and await key_of(run) == key:
            seen.add(run.run_id)
            started = await start_of(temporal, task_id, run.run_id)
            to_visit += filter(None, [started.continued_execution_run_id, started.original_execution_run_id])
            yield run.run_id
