"""Finding a user's or a tenant's histories in Temporal, once Postgres no longer has their tasks.

Pruning keeps only digests of a task's id and of its user's. So Temporal's list of workflows is held against those, and
where there is none to go by, the workflow's input says whose it was.
"""

from collections.abc import AsyncIterator
from uuid import UUID

from temporalio.client import Client, WorkflowExecutionDescription

from stewardry.records.tenants import tenant_in
from stewardry.records.values import as_text
from stewardry.store import retention, tasks
from stewardry.store.database import Database
from stewardry.temporal import executions, protocol
from stewardry.temporal.commands import explained

_PAGE = 1000


async def tasks_of(database: Database, temporal: Client, user: str | None) -> set[tuple[str, UUID]]:
    """Return the id and the key of each ended task that only Temporal has: a user's, or all of `database`'s tenant."""
    found = set()
    async for runs in _pages(database, temporal):
        ids = {task_id for task_id, _ in runs if tenant_in(task_id) in (None, database.tenant)}
        certain = await database.read(retention.suspects, list(ids), user)
        for task_id, run_id in runs:
            run = await executions.describe(temporal, task_id, run_id) if task_id in certain else None
            if run is None or not executions.has_closed(run):
                continue
            key = await executions.key_of(run)
            if await database.read(tasks.by_key, key):
                continue
            if certain[task_id] and tenant_in(task_id) == database.tenant:
                found.add((task_id, key))
                continue
            tenant, started_for = await _owner(temporal, run)
            if tenant == database.tenant and (certain[task_id] or user in (None, started_for)):
                found.add((task_id, key))
    return found


async def _pages(database: Database, temporal: Client) -> AsyncIterator[list[tuple[str, str]]]:
    """Yield the workflow id and run id of each run. Another deployment's queues in the same namespace are left out."""
    for queue in await database.read(retention.queues):
        query = f"WorkflowType = '{protocol.WORKFLOW}' AND TaskQueue = {executions.quoted(queue)}"
        page = []
        with explained("the list of tasks"):
            async for run in temporal.list_workflows(query, page_size=_PAGE):
                page.append((run.id, run.run_id))
                if len(page) == _PAGE:
                    yield page
                    page = []
        yield page


async def _owner(temporal: Client, run: WorkflowExecutionDescription) -> tuple[str | None, str | None]:
    """The tenant and the id of the user that a run was started for. A run that continues another names no user."""
    started = await executions.start_of(temporal, run.id, run.run_id)
    task_input, *_ = await temporal.data_converter.decode(started.input.payloads) or [None]
    given = task_input if isinstance(task_input, dict) else {}
    state = given["carried"] if started.continued_execution_run_id and "carried" in given else given
    user = given.get("user")
    user_id = as_text(user["id"]) if isinstance(user, dict) and user.get("id") is not None else None
    return tenant_in(run.id) or state.get("tenant"), user_id
