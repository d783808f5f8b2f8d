"""The `result` activity, which `run_agent` asks before it starts a task."""

from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from stewardry.errors import TaskConflict, TaskNotCompleted
from stewardry.records.values import JsonObject
from stewardry.store.database import Database
from stewardry.temporal import commands
from stewardry.temporal.protocol import ResultRequest


async def earlier_result(database: Database, request: ResultRequest) -> JsonObject:
    """Return the result of the task that has an id, or nothing if none has. While it is open, Temporal asks again."""
    benign = ApplicationErrorCategory.BENIGN
    try:
        if (task := await commands.same_task(database, request.id, request.input)) is None:
            return {}
        if not task.closed:
            raise ApplicationError(f"{task.id} is {task.state}", type="TaskOpen", category=benign)
        return {"result": task.result().model_dump(mode="json")}
    except (TaskConflict, TaskNotCompleted) as error:
        raise ApplicationError(str(error), type=type(error).__name__, non_retryable=True, category=benign) from None
