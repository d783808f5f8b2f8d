"""Why a task did what it did. These are for staff."""

from fastapi import APIRouter, Depends, HTTPException

from stewardry.records.calls import Result
from stewardry.records.task_writes import TaskWrite
from stewardry.records.values import JsonObject, Record
from stewardry_cockpit.dependencies import Cockpit, Reading, Segment, TheTask, allowed_to

router = APIRouter(prefix="/tasks/{id}", tags=["explanations"], dependencies=[Depends(allowed_to("read"))])


class ToolForm(Record):
    description: str
    parameters: JsonObject
    fixed: list[str]
    """The arguments that the runtime fills, which an edit cannot change."""


@router.get("/state")
async def state(task: TheTask, service: Cockpit, step: int | None = None) -> JsonObject:
    """The working state now, or as it stood after a step."""
    return (await service.client.state(task.id, step)).shown()


@router.get("/writes")
async def task_writes(task: TheTask, reader: Reading) -> list[TaskWrite]:
    """What has become of the writes of a task and its sub-tasks."""
    return await reader.client.task_writes(task.id, scope=reader.scope)


@router.get("/steps/{step}/prompt")
async def prompt(task: TheTask, step: int, service: Cockpit) -> JsonObject:
    """The exact request that the model was sent."""
    return await service.client.prompt(task.id, step)


@router.get("/asides/{aside}")
async def aside(task: TheTask, aside: Segment, service: Cockpit) -> JsonObject:
    """The exact request of a `consulted` event."""
    return await service.client.aside(task.id, aside)


@router.get("/steps/{step}/calls/{position}")
async def result(task: TheTask, step: int, position: int, service: Cockpit, contents: bool = True) -> Result:
    """All of a call's result, which its event may have cut. With `contents`, its files come too, as `base64`."""
    return await service.client.call_result(task.id, step, position, contents=contents)


@router.get("/tools/{tool}")
async def tool(task: TheTask, tool: Segment, service: Cockpit) -> ToolForm:
    """A tool's schema, as the task's version of the agent has it."""
    found = (await service.client.browse.version(task.version)).tools.get(tool) if task.version else None
    if found is None:
        raise HTTPException(404, f"The agent of {task.id} has no tool named {tool}.")
    return ToolForm(description=found.description, parameters=found.parameters, fixed=found.hidden)
