"""Deleting what is old, or is one user's or one tenant's, through `Client.retention`."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta

from pydantic import Field
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client as TemporalClient

from stewardry.client import pruned_histories
from stewardry.client.consents import Consents
from stewardry.config.validation import read_period
from stewardry.errors import InvalidInput, Refused, TaskNotFound
from stewardry.records.consents import RevokedConsent
from stewardry.records.values import Record, clean, cut, is_falsy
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
    tokens: int
    credentials: int
    consents: int
    other_tenants: list[str] = Field(default=[], exclude_if=is_falsy)
    """If no tenant was named: those that have a user with the same id, who is another person and is left."""
    unrevoked: list[RevokedConsent] = Field(default=[], exclude_if=is_falsy)
    """The consents that are deleted, and that their issuers have not revoked."""


class Retention:
    def __init__(
        self, database: Database, temporal: Callable[[], Awaitable[TemporalClient]], consents: Consents
    ) -> None:
        self._consents = consents
        self._database, self._temporal = database, temporal

    async def prune(
        self,
        older_than: str | timedelta,
        agent: str | None = None,
        *,
        tenant: str | None = None,
        ledger: bool = False,
        dry_run: bool = False,
    ) -> Pruned:
        """Delete old tasks, and return how many there were.

        Args:
            older_than: How long ago a task must have ended, such as "90d".
            agent: Only this agent's tasks.
            tenant: Only this tenant's tasks.
            ledger: Delete their writes too. By default those stay whole.
            dry_run: Only count, and delete nothing.
        """
        age, database = read_period(older_than, "The age"), self._database.for_tenant(tenant)
        keys, kept = await database.read(retention.prunable, age, clean(agent), ledger), 0
        if not dry_run:
            for start in range(0, len(keys), _BATCH):
                kept += await database.write(retention.prune, keys[start : start + _BATCH], not ledger)
            await database.write(retention.drop_stale, age, clean(agent))
        return Pruned(tasks=len(keys), with_ledger=kept)

    async def erase(self, user: str | None = None, *, tenant: str | None = None, dry_run: bool = False) -> Erased:
        """Delete a user's tasks, writes, memories, credentials and requester's tokens, and their histories in Temporal.

        That includes the histories of tasks that were pruned. Their consents are revoked. Temporal goes first,
        so that this is safe to repeat after any failure.

        Args:
            user: The user's id.
            tenant: The user's tenant. Without `user`, all that this tenant has is deleted, its staff's tokens too.
            dry_run: Only count, and delete nothing.
        """
        user, database = clean(user), self._database.for_tenant(tenant)
        if user is None and tenant is None:
            raise InvalidInput("Say what to erase: a user, a tenant, or a user of a tenant.")
        if user is not None and not user.strip():
            raise InvalidInput("The user's id is empty.")
        rows = await database.read(retention.tasks_of, user)
        if unsettled := [row.id for row in rows if not row.settled]:
            names = cut(", ".join(unsettled), 1000)
            raise Refused(f"Nothing was erased. First end these tasks, and resolve any unknown outcome: {names}")
        temporal = await self._temporal()
        ran = [(row.id, row.key) for row in rows if row.ran]
        ran += await pruned_histories.tasks_of(database, temporal, user)
        runs = [(task_id, run_id) for task_id, key in ran async for run_id in executions.runs(temporal, task_id, key)]
        tokens, credentials, consents = await database.read(retention.count_access, user)
        unrevoked = []
        if dry_run:
            memories = await database.read(retention.count_memories, user)
        else:
            for task_id, run_id in reversed(runs):  # The latest last, since the chain is found from it.
                await _delete(temporal, task_id, run_id)
            unrevoked = [each for each in await self._consents.revoke_all(database.tenant, user) if not each.at_issuer]
            memories = await database.write(retention.erase, user, [row.key for row in rows])
        others = await database.read(retention.namesakes, user) if user and not database.tenant else []
        return Erased(
            tasks=len(rows),
            memories=memories,
            executions=len(runs),
            tokens=tokens,
            credentials=credentials,
            consents=consents,
            other_tenants=others,
            unrevoked=unrevoked,
        )


async def _delete(temporal: TemporalClient, task_id: str, run_id: str) -> None:
    execution = WorkflowExecution(workflow_id=task_id, run_id=run_id)
    with suppress(TaskNotFound), explained(task_id):
        request = DeleteWorkflowExecutionRequest(namespace=temporal.namespace, workflow_execution=execution)
        await temporal.workflow_service.delete_workflow_execution(request, retry=True)
