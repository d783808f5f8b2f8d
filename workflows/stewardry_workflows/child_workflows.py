"""Running a sub-task as a child workflow, until it ends or its time is up."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from temporalio import workflow
from temporalio.exceptions import FailureError, WorkflowAlreadyStartedError

from stewardry.items import Decision, Subtask
from stewardry.temporal import protocol

_LOOK_AGAIN = (timedelta(seconds=2), timedelta(minutes=10))


async def supervise(item: Subtask, parent: UUID, children: set[asyncio.Task[None]]) -> Decision:
    """Run a sub-task, and return the decision that closes its item: completed, or expired.

    How it ended is in the journal, which `act` reads. Cancelling this cancels the child.

    It is among the `children` until it has ended, which for one with a write under way takes a moment longer.
    """
    running = asyncio.create_task(_run(item, parent))
    children.add(running)
    running.add_done_callback(children.discard)
    try:
        left = max(item.expires_at - workflow.now(), timedelta(milliseconds=1))
        await workflow.wait_condition(running.done, timeout=left, timeout_summary=f"{item.task} times out")
    except TimeoutError:
        with suppress(FailureError):
            await workflow.get_external_workflow_handle(item.task).cancel(reason="The sub-agent's timeout has passed.")
        await running  # It first lets any write under way settle.
        return Decision(outcome="expired")
    finally:
        running.cancel()
    return Decision(outcome="completed")


async def _run(item: Subtask, parent: UUID) -> None:
    memo = {protocol.PARENT: str(parent), protocol.PREFERRED_QUEUE: workflow.memo_value(protocol.PREFERRED_QUEUE, None)}
    pause = _LOOK_AGAIN[0]
    while True:
        try:
            await workflow.execute_child_workflow(
                protocol.WORKFLOW,
                {"agent": item.agent, "goal": item.goal, "user": item.user},
                id=item.task,
                memo={key: value for key, value in memo.items() if value},
                parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
            )
        except WorkflowAlreadyStartedError:
            # The parent was reset, and its earlier run's child is still going. A new one catches up from the journal.
            await workflow.sleep(pause)
            pause = min(pause * 2, _LOOK_AGAIN[1])
            if workflow.now() < item.expires_at:
                continue
        except FailureError:
            pass
        return
