"""Answering tasks. `by` and `roles` are the caller's, whatever the body says."""

from functools import partial
from typing import Literal

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import JSONResponse
from pydantic import StrictBool

from stewardry.client.client import Client
from stewardry.config.validation import ConfigModel, read
from stewardry.errors import MessageConflict, Refused, TooManyMessages
from stewardry.items import Approval, Decision, Question, Remark, UnknownOutcome
from stewardry.records import signals
from stewardry.records.events import Marked
from stewardry.records.shadow_marks import AlreadyMarked, Mark
from stewardry.records.signals import Approve, Complete, Finish, Grant, Message, Rating, Reject, Resolve, Signal
from stewardry.records.tasks import Task
from stewardry.records.undo import Undo
from stewardry.records.values import Record, read_json
from stewardry.temporal.commands import Delivery
from stewardry_cockpit.auth.callers import Caller
from stewardry_cockpit.dependencies import (
    Actor,
    Anyone,
    Body,
    Cockpit,
    Content,
    Operator,
    Segment,
    TheTask,
    parsed,
    taking,
)

router = APIRouter(prefix="/tasks/{id}", tags=["answers"])

_FOR_REQUESTERS = (Approve, Reject, Message, Finish)
_FOR_NAMED_ROLES = (Approve, Reject, Resolve, Grant)


class Answered(Record):
    delivery: Delivery
    """`queued`: no worker has responded, so the task takes or refuses it when one does."""


class MarkStands(Record):
    detail: str
    code: Literal["already_marked"] = "already_marked"
    mark: Marked


class UndoRequest(ConfigModel):
    dry_run: StrictBool = False


def _add_route(name: str, model: type[Signal]) -> None:
    async def answer(caller: Anyone, task: TheTask, content: Content, service: Cockpit, response: Response) -> Answered:
        if not _may_send(caller, model):
            raise caller.lacks("operator")
        body = parsed(content, read_json)
        doubted_keys = [item.idempotency_key for item in task.pending if isinstance(item, UnknownOutcome)]
        with_roles = body.get("id") in doubted_keys if model is Complete else "roles" in model.model_fields
        identity = {"by": caller.name} | ({"roles": caller.roles} if with_roles else {})
        fields = {key: value for key, value in body.items() if key != "roles"}
        signal = read(model, fields | identity, f"The body of {name}")
        delivery = await _deliver(service.client, caller, task, name, signal)
        response.status_code = 200 if delivery == "taken" else 202
        return Answered(delivery=delivery)

    queued = {"model": Answered, "description": "It is queued."}
    router.post(f"/{name}", name=name, openapi_extra=taking(model, "roles"), responses={202: queued})(answer)


for _name, _model in signals.SIGNALS.items():
    _add_route(_name, _model)


def _may_send(caller: Caller, model: type[Signal]) -> bool:
    if caller.is_requester:
        return model in _FOR_REQUESTERS
    return caller.ranks_as("operator") or (model in _FOR_NAMED_ROLES and caller.holds_any(caller.roles))


async def _deliver(client: Client, caller: Caller, task: Task, name: str, signal: Signal) -> Delivery:
    if isinstance(signal, Message) and signal.id and await client.browse.has_message(task, signal.id, signal.text):
        return "taken"
    if caller.is_requester:
        addressee = await _addressee(client, task, signal)
        if isinstance(signal, Message):
            await client.controls.admit_requester(task.agent, task.id, caller.name)
        try:
            return await client.send(addressee, name, signal)
        except (MessageConflict, TooManyMessages):
            raise
        except Refused:  # Its reason may name staff, or what they have before them.
            raise Refused(f"The task cannot take this {name} now: it is {(await client.get(task.id)).state}.") from None
    if not caller.ranks_as("operator") and not caller.holds_any(await _roles_named(client, task, signal)):
        raise HTTPException(403, f"Nothing that is pending under this id names a role of {caller.name}.")
    return await client.send(task.id, name, signal)


async def _addressee(client: Client, task: Task, signal: Signal) -> str:
    """The id of the task that a requester's signal is for.

    A requester knows only their own task, but what they answer may be a sub-task's.
    """
    if getattr(signal, "arguments", None) is not None or getattr(signal, "output", None) is not None:
        raise HTTPException(403, "A requester can neither edit a call nor give a task its output.")
    waiting = [entry for entry in await client.browse.waiting(task) if entry.user == task.user]
    if isinstance(signal, Approve | Reject):
        for entry in waiting:
            ballot = entry.item.ballot if isinstance(entry.item, Approval) and entry.item.id == signal.id else None
            if ballot and (ballot.needs.confirm if isinstance(signal, Reject) else ballot.awaits_user):
                return entry.task
        raise Refused(f"Nothing with the id {signal.id} awaits your confirmation.")
    if isinstance(signal, Message) and signal.item:
        return next((entry.task for entry in waiting if entry.item.id == signal.item), task.id)
    asking = [entry.task for entry in waiting if isinstance(entry.item, Question) and isinstance(signal, Message)]
    return asking[0] if asking else task.id


async def _roles_named(client: Client, task: Task, signal: Signal) -> list[str]:
    """The roles that are named by what a signal answers: a pending item, or the tool of a grant.

    This only keeps out callers whom nothing names. Whether their answer counts is for the task to say.
    """
    if isinstance(signal, Grant):
        tool = (await client.browse.version(task.version)).tools.get(signal.tool) if task.version else None
        return list(tool.approval.roles) if tool else []
    item_id = getattr(signal, "id", None)
    if all(item.id != item_id for item in task.pending):
        if decided := await client.decision(task.id, item_id or ""):
            raise Refused(f"{item_id} was already answered: {decided}.")
        raise Refused(f"Nothing with the id {item_id} is pending. It may have been answered already.")
    item = next(item for item in task.pending if item.id == item_id)
    if not isinstance(item, Approval | UnknownOutcome):
        return []
    demands = (item.ballot if isinstance(item, Approval) else await client.resolvers(task, item)).needs.demands
    return [role for demand in demands for role in (*demand.roles, *demand.escalate_to)]


@router.post("/cancel", status_code=202)
async def cancel(caller: Actor, task: TheTask, service: Cockpit) -> Answered:
    """The task ends once any write under way has settled."""
    await service.client.cancel(task.id, by=caller.name)
    return Answered(delivery="queued")


@router.post("/rate", openapi_extra=taking(Rating))
async def rate(caller: Actor, task: TheTask, body: Body, service: Cockpit) -> Answered:
    """Thumbs up or down, with what the agent should have done."""
    await service.client.rate(task.id, **dict(read(Rating, body | {"by": caller.name}, "The rating")))
    return Answered(delivery="taken")


@router.get("/items/{item}/decision")
async def decision(caller: Anyone, task: TheTask, item: Segment, service: Cockpit) -> Decision | None:
    """Who closed an item, and how. Null if it is open, or was closed by its task's end."""
    _ensure_staff(caller)
    return await service.client.decision(task.id, item)


@router.get("/items/{item}/messages")
async def item_messages(caller: Anyone, task: TheTask, item: Segment, service: Cockpit) -> list[Remark]:
    """All of an item's messages, uncut."""
    _ensure_staff(caller)
    return await service.client.item_messages(task.id, item)


@router.get("/steps/{step}/calls/{position}/mark")
async def standing_mark(caller: Anyone, task: TheTask, step: int, position: int, service: Cockpit) -> Marked | None:
    """The mark that stands."""
    _ensure_staff(caller)
    return await service.client.standing_mark(task.id, step, position)


def _ensure_staff(caller: Caller) -> None:
    if caller.is_requester:
        raise caller.lacks("viewer")


@router.post(
    "/steps/{step}/calls/{position}/mark",
    openapi_extra=taking(Mark),
    response_model=Answered,
    responses={409: {"model": MarkStands, "description": "Someone else has marked it."}},
)
async def mark(
    caller: Operator, task: TheTask, step: int, position: int, body: Body, service: Cockpit
) -> Answered | JSONResponse:
    """Whether a call that was made in shadow was the right one."""
    try:
        await service.client.mark(task.id, step, position, **dict(read(Mark, body | {"by": caller.name}, "The mark")))
    except AlreadyMarked as refusal:
        return JSONResponse(MarkStands(detail=str(refusal), mark=refusal.mark).model_dump(mode="json"), 409)
    return Answered(delivery="taken")


@router.post("/undo", openapi_extra=taking(UndoRequest))
async def undo(caller: Anyone, task: TheTask, body: Body, service: Cockpit) -> Undo:
    """Starts a task that compensates this one's writes. Each takes the approval that its write took."""
    undoing = partial(service.client.undo, task.id, by=caller.name, roles=caller.roles)
    if not caller.ranks_as("operator"):
        named = () if caller.is_requester or not task.closed else (await undoing(dry_run=True)).roles
        if not caller.holds_any(named):
            raise caller.lacks("operator")
    return await undoing(dry_run=read(UndoRequest, body, "The undo").dry_run)
