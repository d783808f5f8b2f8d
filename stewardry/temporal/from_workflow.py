"""Running an agent from a workflow of one's own. All of this is safe in Temporal's sandbox."""

import asyncio
from collections.abc import Awaitable
from datetime import timedelta
from typing import Any, overload

from pydantic import BaseModel
from temporalio import workflow
from temporalio.common import RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    ChildWorkflowError,
    WorkflowAlreadyStartedError,
    is_cancelled_exception,
)

from stewardry.agent import Agent
from stewardry.config.validation import Model, read
from stewardry.errors import InvalidInput, TaskConflict, TaskNotCompleted
from stewardry.records.tasks import TaskInput, TaskResult, new_id, valid_id
from stewardry.records.values import JsonObject
from stewardry.temporal import protocol

_ASK_AGAIN = RetryPolicy(maximum_interval=timedelta(seconds=10))


@overload
async def run_agent(agent: str | Agent, goal: str, *, id: str, output: None = None, **options: Any) -> TaskResult: ...
@overload
async def run_agent(
    agent: str | Agent, goal: str, *, id: str, output: type[Model], **options: Any
) -> TaskResult[Model]: ...
async def run_agent(
    agent: str | Agent,
    goal: str,
    *,
    id: str,
    output: type[BaseModel] | None = None,
    task_queue: str = "stewardry",
    **options: Any,
) -> TaskResult:
    """Run a task as a child workflow, and return its result. However the parent ends, the task is asked to cancel.

    Raises Temporal's `ApplicationError`, of the type `TaskNotCompleted`, `TaskConflict` or `InvalidInput`.

    Args:
        agent: The agent, or its name.
        goal: What the agent is asked to do.
        id: The task's id. If there is such a task already, as when the parent is retried, its result is returned and
            nothing runs again. So take it from the business, and never from the run.
        output: A Pydantic class for the result's output.
        task_queue: That of Stewardry's workers.
        options: `user`, `tenant`, `input`, `instructions`, `deadline`, `expected_tokens` and `matter`, as for
            `Client.start`.
    """
    try:
        task_input = read(TaskInput, {"agent": getattr(agent, "name", agent), "goal": goal, **options}, "The task")
        given = task_input.model_dump(mode="json", exclude_none=True)
        return TaskResult(**await _run(new_id(task_input.tenant, valid_id(id)), given, task_queue)).parsed(output)
    except InvalidInput as error:
        raise ApplicationError(str(error), type=InvalidInput.__name__, non_retryable=True) from None


async def _run(task_id: str, given: JsonObject, queue: str) -> JsonObject:
    # Postgres is asked first, since Temporal forgets an id once its retention has passed.
    for wait in (1, 2, 4, 8, 16, 32):
        if (result := await _earlier_result(task_id, given, queue)) is not None:
            return result
        if task_id == workflow.info().workflow_id:
            break
        try:
            return await _explained(
                task_id,
                workflow.execute_child_workflow(
                    protocol.WORKFLOW,
                    given,
                    id=task_id,
                    task_queue=queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
                ),
            )
        except WorkflowAlreadyStartedError:
            await workflow.sleep(wait)  # It may have yet to store its row.
    conflict = f"The id {task_id} names a workflow that is no task, or one that has been deleted. Choose another id."
    raise ApplicationError(conflict, type=TaskConflict.__name__, non_retryable=True)


async def _earlier_result(task_id: str, given: JsonObject, queue: str) -> JsonObject | None:
    """Wait for the end of the task that has this id, and return its result. None if there is no such task."""
    try:
        answer: JsonObject = await workflow.execute_activity(
            protocol.RESULT,
            {"id": task_id, "input": given},
            task_queue=queue,
            start_to_close_timeout=timedelta(seconds=30),
            retry_policy=_ASK_AGAIN,
        )
    except ActivityError as error:
        raise error.cause if isinstance(error.cause, ApplicationError) else error from None
    return answer.get("result")


async def _explained(task_id: str, child: Awaitable[JsonObject]) -> JsonObject:
    try:
        return await child
    except ChildWorkflowError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise  # The parent itself is being cancelled.
        ending = "cancelled." if is_cancelled_exception(error) else f"failed: {getattr(error.cause, 'message', '')}"
        raise ApplicationError(f"{task_id} is {ending}", type=TaskNotCompleted.__name__, non_retryable=True) from None
