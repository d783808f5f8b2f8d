"""Starting, listing and following tasks. A requester may use these too."""

import math
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from pydantic import Field

from stewardry.client.client import Client
from stewardry.client.pages import Page
from stewardry.config.validation import read
from stewardry.errors import InvalidInput
from stewardry.records.attachments import Attachments
from stewardry.records.filters import TaskFilters
from stewardry.records.tasks import SCHEDULED, Starter, State, Task, TaskInput, new_id
from stewardry.records.tenants import Tenant, short_id
from stewardry.records.values import JsonObject, Record, is_falsy
from stewardry.store.accounts import ShareSpent
from stewardry_cockpit import item_details
from stewardry_cockpit.auth import access
from stewardry_cockpit.dependencies import Actor, Anyone, Body, Cockpit, Limit, Platform, Reading, TheTask, taking
from stewardry_cockpit.item_details import ItemDetails
from stewardry_cockpit.requester_view import Conversation
from stewardry_cockpit.routes.lists import Filtered
from stewardry_cockpit.streams import Stream
from stewardry_policies import budgets

router = APIRouter(tags=["tasks"])
_SSE: dict[int | str, dict[str, object]] = {
    200: {"content": {"text/event-stream": {}}},
    204: {"description": "The task has ended, and there is nothing more to tell."},
}


class NewTask(TaskInput):
    id: str | None = None
    """The same id again is the same task."""


class Me(Record):
    name: str
    roles: list[str]
    tenant: Tenant = None
    attributes: JsonObject = Field(default_factory=dict, exclude_if=is_falsy)


class Started(Record):
    id: str


class LinkedTask(Task):
    temporal_url: str | None
    latest_attachments: Attachments = ()
    """While it has pending items: the files to show with them, as in the inbox."""
    item_details: dict[str, ItemDetails]
    """By the id of each pending item, its `details` as in the inbox."""


@router.get("/me")
async def me(reader: Reading) -> Me:
    """The name and the roles of the credential, and any tenant and attributes."""
    return Me(**dict(reader.caller))


@router.post("/tasks", openapi_extra=taking(NewTask, "undoes", "session"))
async def start(caller: Actor, body: Body, reader: Reading) -> Started:
    """A requester's task has the requester, with their attributes, as its user, whatever the body says."""
    own = {"user": {"id": caller.name, **caller.attributes}} if caller.is_requester else {}
    new = read(NewTask, body | own, "The task")
    access.ensure(caller, "act", tenant=new.tenant or caller.tenant)
    if new.undoes:
        raise InvalidInput("An undo is started by POST /api/v1/tasks/{id}/undo.")
    if new.session:
        raise InvalidInput("A session is started by its first call, at /mcp/AGENT or /api/v1/gateways/AGENT/calls.")
    if new.id in (".", ".."):
        raise InvalidInput(f"No URL could name a task with the id {new.id}")
    if caller.is_requester:
        await _ensure_requestable(reader.client, new)
        new = new.model_copy(update={"id": await _admitted(reader.client, new, caller.name)})
    starter = Starter(name=caller.name, attends=caller.is_requester)
    return Started(id=await reader.client.start(**new.model_dump(exclude={"undoes", "session"}), starter=starter))


async def _ensure_requestable(client: Client, new: NewTask) -> None:
    """Raise 403 unless a requester may start this task.

    They may set none of a task's options. With a `matter`, for one, they would get other people's events.
    """
    if terms := new.model_dump(exclude={"id", "agent", "goal", "user", "tenant", "attachments"}, exclude_none=True):
        raise HTTPException(403, f"A requester cannot set {', '.join(terms)}.")
    if new.id and short_id(client.tenant, new.id).startswith(SCHEDULED):
        raise HTTPException(403, f"Ids that begin with {SCHEDULED} are those of schedules.")
    if not any(agent.requesters for agent in await client.browse.agents(new.agent)):
        remedy = "An agent does once a worker has started on a file that says `requesters: true`."
        raise HTTPException(403, f"No agent named {new.agent} takes tasks from requesters. {remedy}")


async def _admitted(client: Client, new: NewTask, requester: str) -> str:
    """Return the id of a requester's task, or raise 429 if they have spent their share of the day."""
    task_id = new_id(client.tenant, new.id)
    try:
        await client.controls.admit_requester(new.agent, task_id, requester)
    except ShareSpent as spent:
        seconds = math.ceil((budgets.end_of(spent.day) - datetime.now(UTC)).total_seconds())
        raise HTTPException(429, str(spent), {"Retry-After": str(max(seconds, 1))}) from None
    return task_id


@router.get("/tasks")
async def tasks(
    reader: Reading,
    filters: Filtered,
    state: State | None = None,
    user: Annotated[str | None, Query(description="The id of the tasks' user.")] = None,
    rating: bool | None = None,
    limit: Limit = 50,
    cursor: str | None = None,
) -> Page[Task] | Page[Conversation]:
    """The newest first. A requester gets their own, and can filter by state, agent and date."""
    page = await reader.tasks(TaskFilters.read(**filters, state=state, user=user, rating=rating), limit, cursor)
    if not reader.caller.is_requester:
        return Page[Task](**dict(page))
    return Page[Conversation](items=[await reader.conversation(task) for task in page.items], next=page.next)


@router.get("/tasks/{id}")
async def task(reader: Reading, task: TheTask, service: Cockpit) -> LinkedTask | Conversation:
    """As the `status` query, and more. A requester gets only what is meant for them."""
    if reader.caller.is_requester:
        return await reader.conversation(task)
    files = tuple(await reader.client.attachments.latest(task)) if task.pending else ()
    details = await item_details.of_task(reader, task)
    return LinkedTask(
        **dict(task),
        temporal_url=service.settings.temporal_link(task.id),
        latest_attachments=files,
        item_details=details,
    )


async def _stream(
    request: Request,
    task: TheTask,
    reader: Reading,
    service: Platform,
    last_event_id: Annotated[int | None, Header(ge=0, lt=2**31)] = None,
    after: Annotated[int, Query(ge=0, lt=2**31, description="Used if there is no Last-Event-ID.")] = 0,
) -> Stream:
    return Stream(service, request, reader, task, after if last_event_id is None else last_event_id)


@router.get("/tasks/{id}/events", response_class=Response, responses=_SSE)
async def events(caller: Anyone, stream: Annotated[Stream, Depends(_stream)]) -> Response:
    """The trajectory, until the task ends. A requester gets the stream of replies in its place."""
    return await stream.response(stream.replies if caller.is_requester else stream.trajectory)


@router.get("/tasks/{id}/replies", response_class=Response, responses=_SSE)
async def replies(stream: Annotated[Stream, Depends(_stream)]) -> Response:
    """What a chat shows: replies, token by token if the model streams, and what the user is asked to confirm."""
    return await stream.response(stream.replies)
