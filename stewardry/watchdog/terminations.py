"""What follows when a task's workflow is terminated, and so could not end it cleanly."""

from contextlib import suppress
from uuid import NAMESPACE_OID, uuid5

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import ResetReapplyExcludeType
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryReverseRequest, ResetWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecutionDescription

from stewardry.errors import TaskNotFound
from stewardry.items import Subtask
from stewardry.records.tasks import Task
from stewardry.temporal.commands import explained

OVERFLOWED = (
    "Signals filled the task's history faster than a worker took them, and Temporal terminated it. It was reset, and "
    "goes on without the signals that it had not taken."
)


async def reset_if_overflowed(temporal: Client, run: WorkflowExecutionDescription) -> bool:
    """Reset a terminated run to its last completed workflow task, if Temporal itself ended it for its size."""
    execution = WorkflowExecution(workflow_id=run.id, run_id=run.run_id)
    with explained(run.id):
        if (last_task := await _last_task_before_overflow(temporal, execution)) is None:
            return False
        request = ResetWorkflowExecutionRequest(
            namespace=temporal.namespace,
            workflow_execution=execution,
            reason=OVERFLOWED,
            workflow_task_finish_event_id=last_task,
            request_id=str(uuid5(NAMESPACE_OID, run.run_id)),  # So that two watchdogs make one reset.
            reset_reapply_exclude_types=[
                ResetReapplyExcludeType.RESET_REAPPLY_EXCLUDE_TYPE_SIGNAL,
                ResetReapplyExcludeType.RESET_REAPPLY_EXCLUDE_TYPE_UPDATE,
            ],
        )
        await temporal.workflow_service.reset_workflow_execution(request, retry=True)
    return True


async def _last_task_before_overflow(temporal: Client, execution: WorkflowExecution) -> int | None:
    request = GetWorkflowExecutionHistoryReverseRequest(
        namespace=temporal.namespace, execution=execution, maximum_page_size=10
    )
    while True:
        page = await temporal.workflow_service.get_workflow_execution_history_reverse(request, retry=True)
        for event in page.history.events:
            if event.HasField("workflow_execution_terminated_event_attributes"):
                ending = event.workflow_execution_terminated_event_attributes
                if ending.identity != "history-service" or "exceeds limit" not in ending.reason:
                    return None
            elif event.HasField("workflow_task_completed_event_attributes"):
                return event.event_id
        if not page.next_page_token:
            return None
        request.next_page_token = page.next_page_token


async def cancel_subtasks(temporal: Client, task: Task) -> None:
    """Cancel a terminated task's sub-tasks. Temporal does so only for those that its last run had started."""
    for item in (item for item in task.pending if isinstance(item, Subtask)):
        with suppress(TaskNotFound), explained(item.task):
            await temporal.get_workflow_handle(item.task).cancel(reason="The task above it was terminated.")
