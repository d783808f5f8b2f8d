"""Starting the task that undoes another."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import count

from temporalio.client import Client as TemporalClient

from stewardry.errors import Refused, TaskConflict
from stewardry.records.tasks import Starter, Task, TaskInput, fitted_id
from stewardry.records.tenants import full_id, short_id
from stewardry.records.undo import Undo, UndoStarter
from stewardry.settings import Settings
from stewardry.store import approvers, audit, tasks, undos
from stewardry.store.database import Database
from stewardry.temporal import commands


async def undo(
    database: Database,
    temporal: Callable[[], Awaitable[TemporalClient]],
    settings: Settings,
    task: Task,
    starter: UndoStarter,
    dry_run: bool,
) -> Undo:
    """Do what `Client.undo` describes."""
    from stewardry_policies import compensations  # Loaded only here, since it brings CEL.
    from stewardry_policies.gate.inputs import RuleVariables

    if not task.closed:
        raise Refused(f"{task.id} is {task.state}. Cancel or finish it first, so that it makes no more writes.")
    variables = RuleVariables(
        user=task.user or {}, input=task.terms.input or {}, tenant=task.tenant, now=datetime.now(UTC)
    )
    arguments_for = partial(compensations.arguments_for, variables=variables)
    with_policy = partial(compensations.with_policy, variables=variables)
    planned = await database.read(undos.preview, task, starter, arguments_for, with_policy)
    if dry_run or not any(write.compensation for write in planned.writes):
        return planned
    if planned.refusal:
        raise Refused(planned.refusal)
    started_by = Starter(name=starter.by, attends=False)
    database, stem = database.for_tenant(task.tenant), f"undo-{short_id(task.tenant, task.id)[:900]}"
    for number in count(1):
        undo_id = fitted_id(full_id(task.tenant, stem), f"-{number}" if number > 1 else "")
        earlier = await database.read(tasks.find, undo_id)
        if earlier is None:
            goal, terms = f"Undo {task.id}, for {starter.by}.", task.terms.inherited.model_dump(exclude_none=True)
            task_input = TaskInput(agent=task.agent, goal=goal, user=task.user, undoes=task.id, **terms)
            await database.write(approvers.propose_undo, task.key, undo_id, starter)
            await database.write(audit.note_senders, "undo", starter.by, [audit.Request(task.id, undo_id)])
            with suppress(TaskConflict):  # Someone else asked at the same moment.
                await commands.start(database, await temporal(), settings, undo_id, task_input, started_by)
        if earlier is None or (earlier.terms.undoes == task.id and not earlier.closed):
            break
    return planned.model_copy(update={"task": earlier.id if earlier else undo_id})
