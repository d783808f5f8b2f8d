"""Finding a user's histories in Temporal, once Postgres no longer has their tasks.

Pruning keeps only digests of a task's id and of its user's. So Temporal's list of workflows is held against those, and
where there is none to go by, the workflow's input says whose it was.
"""

from collections.abc import AsyncIterator
from uuid import UUID

from temporalio.client import Client, WorkflowExecutionDescription

from stewardry.records.values import as_text
from stewardry.store import retention, tasks
from stewardry.store.database import Database
from stewardry.temporal import executions, protocol
from stewardry.temporal.commands import explained

_PAGE = 1000


async def tasks_of(database: Database, temporal: Client, user: str) -> set[tuple[str, UUID]]:
    """Return the id and the key of each ended task of a user that only Temporal has."""
    found = set()
    async for runs in _pages(database, temporal):
        certain = await database.read(retention.suspects, list({task_id for task_id, _ in runs}), user)
        for task_id, run_id in runs:
            run = await executions.describe(temporal, task_id, run_id) if task_id in certain else None
            if run is None or not executions.has_closed(run):
                continue
            key = await executions.key_of(run)
            if not await database.read(tasks.by_key, key) and (certain[task_id] or await _user(temporal, run) == user):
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


async def _user(temporal: Client, run: WorkflowExecutionDescription) -> str | None:
    """The id of the user that a run was started for. A run that continues another does not say."""
    started = await executions.start_of(temporal, run.id, run.run_id)
    task_input, *_ = await temporal.data_converter.decode(started.input.payloads) or [None]
    user = task_input.get("user") if isinstance(task_input, dict) else None
    return as_text(user["id"]) if isinstance(user, dict) and user.get("id") is not None else None
