"""Answering tasks. `by` and `roles` are the caller's, whatever the body says."""

from functools import partial
from typing import Literal

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from pydantic import StrictBool

from stewardry.config.validation import ConfigModel, read
from stewardry.errors import Forbidden
from stewardry.items import Decision, Remark
from stewardry.records import signals
from stewardry.records.events import Marked
from stewardry.records.shadow_marks import AlreadyMarked, Mark
from stewardry.records.signals import Rating, Signal
from stewardry.records.undo import Undo
from stewardry.records.values import Record, read_json
from stewardry.temporal.commands import Delivery
from stewardry_cockpit import answers
from stewardry_cockpit.auth import access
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
        answers.ensure_may_send(caller, model)  # Before the body is read.
        delivery = await answers.send(service.client, caller, task, name, parsed(content, read_json))
        response.status_code = 200 if delivery == "taken" else 202
        return Answered(delivery=delivery)

    queued = {"model": Answered, "description": "It is queued."}
    router.post(f"/{name}", name=name, openapi_extra=taking(model, "roles"), responses={202: queued})(answer)


for _name, _model in signals.SIGNALS.items():
    _add_route(_name, _model)


@router.post("/cancel", status_code=202)
async def cancel(caller: Actor, task: TheTask, service: Cockpit) -> Answered:
    """The task ends once any write under way has settled."""
    if caller.is_requester and task.terms.session:  # Its next call would start one that nothing holds.
        raise Forbidden("Only staff can end a gateway's session. Withdraw a call that you no longer want.")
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
    access.ensure(caller, "read")
    return await service.client.decision(task.id, item)


@router.get("/items/{item}/messages")
async def item_messages(caller: Anyone, task: TheTask, item: Segment, service: Cockpit) -> list[Remark]:
    """All of an item's messages, uncut."""
    access.ensure(caller, "read")
    return await service.client.item_messages(task.id, item)


@router.get("/steps/{step}/calls/{position}/mark")
async def standing_mark(caller: Anyone, task: TheTask, step: int, position: int, service: Cockpit) -> Marked | None:
    """The mark that stands."""
    access.ensure(caller, "read")
    return await service.client.standing_mark(task.id, step, position)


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
    if access.refusal(caller, "operate"):
        named = () if caller.is_requester or not task.closed else (await undoing(dry_run=True)).roles
        access.ensure(caller, "operate", named=named)
    return await undoing(dry_run=read(UndoRequest, body, "The undo").dry_run)
