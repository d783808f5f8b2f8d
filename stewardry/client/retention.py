"""Deleting what is old, or is one user's, through `Client.retention`."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client as TemporalClient

from stewardry.client import pruned_histories
from stewardry.config.validation import read_period
from stewardry.errors import InvalidInput, Refused, TaskNotFound
from stewardry.records.values import Record, clean, cut
from stewardry.store import retention
from stewardry.store.database import Database
from stewardry.temporal import executions
from stewardry.temporal.commands import explained

_BATCH = 100


class Pruned(Record):
    tasks: int
    """How many top-level tasks were pruned, each with its sub-tasks."""
    with_ledger: int
    """How many of those keep their row and their writes."""


class Erased(Record):
    tasks: int
    memories: int
    executions: int


class Retention:
    def __init__(self, database: Database, temporal: Callable[[], Awaitable[TemporalClient]]) -> None:
        self._database, self._temporal = database, temporal

    async def prune(
        self, older_than: str | timedelta, agent: str | None = None, *, ledger: bool = False, dry_run: bool = False
    ) -> Pruned:
        """Delete old tasks, and return how many there were.

        Args:
            older_than: How long ago a task must have ended, such as "90d".
            agent: Only this agent's tasks.
            ledger: Delete their writes too. By default those stay whole.
            dry_run: Only count, and delete nothing.
        """
        age = read_period(older_than, "The age")
        keys, kept = await self._database.read(retention.prunable, age, clean(agent), ledger), 0
        if not dry_run:
            for start in range(0, len(keys), _BATCH):
                kept += await self._database.write(retention.prune, keys[start : start + _BATCH], not ledger)
            await self._database.write(retention.drop_stale, age, clean(agent))
        return Pruned(tasks=len(keys), with_ledger=kept)

    async def erase(self, user: str, *, dry_run: bool = False) -> Erased:
        """Delete a user's tasks, writes, memories and requester's tokens, and the tasks' histories in Temporal.

        That includes the histories of tasks that were pruned. Temporal goes first,
        so that this is safe to repeat after any failure.

        Args:
            user: The user's id.
            dry_run: Only count, and delete nothing.
        """
        if not (user := clean(user)).strip():
            raise InvalidInput("The user's id is empty.")
        rows = await self._database.read(retention.tasks_of, user)
        if unsettled := [row.id for row in rows if not row.settled]:
            names = cut(", ".join(unsettled), 1000)
            raise Refused(f"Nothing was erased. First end these tasks, and resolve any unknown outcome: {names}")
        temporal = await self._temporal()
        ran = [(row.id, row.key) for row in rows if row.ran]
        ran += await pruned_histories.tasks_of(self._database, temporal, user)
        runs = [(task_id, run_id) for task_id, key in ran async for run_id in executions.runs(temporal, task_id, key)]
        if dry_run:
            memories = await self._database.read(retention.count_memories, user)
        else:
            for task_id, run_id in reversed(runs):  # The latest last, since the chain is found from it.
                await _delete(temporal, task_id, run_id)
            memories = await self._database.write(retention.erase, user, [row.key for row in rows])
        return Erased(tasks=len(rows), memories=memories, executions=len(runs))


async def _delete(temporal: TemporalClient, task_id: str, run_id: str) -> None:
    execution = WorkflowExecution(workflow_id=task_id, run_id=run_id)
    with suppress(TaskNotFound), explained(task_id):
        request = DeleteWorkflowExecutionRequest(namespace=temporal.namespace, workflow_execution=execution)
        await temporal.workflow_service.delete_workflow_execution(request, retry=True)
