"""Answering tasks. `by` and `roles` are the caller's, whatever the body says."""

from fastapi import APIRouter, HTTPException, Response
from pydantic import StrictBool

from stewardry import signals
from stewardry.client import Client
from stewardry.delivery import Delivery
from stewardry.errors import Refused
from stewardry.items import Approval, Question, UnknownOutcome
from stewardry.signals import Approve, Finish, Grant, Message, Rating, Reject, Resolve, Signal, Signed
from stewardry.tasks import Task
from stewardry.undo import Undo
from stewardry.validation import Written, read
from stewardry.values import Record
from stewardry_cockpit.callers import Caller
from stewardry_cockpit.service import Actor, Anyone, Body, Cockpit, Operator, TheTask, taking

router = APIRouter(prefix="/tasks/{id}", tags=["answers"])

_FOR_REQUESTERS = (Approve, Reject, Message, Finish)
_FOR_NAMED_ROLES = (Approve, Reject, Resolve, Grant)


class Answered(Record):
    delivery: Delivery
    """`queued`: no worker has responded, so the task takes or refuses it when one does."""


class Mark(Signed):
    right: StrictBool


class UndoRequest(Written):
    dry_run: StrictBool = False


def _add_route(name: str, model: type[Signal]) -> None:
    async def answer(caller: Anyone, task: TheTask, body: Body, service: Cockpit, response: Response) -> Answered:
        if not _may_send(caller, model):
            raise caller.lacks("operator")
        identity = {"by": caller.name} | ({"roles": caller.roles} if "roles" in model.model_fields else {})
        said = {key: value for key, value in body.items() if key != "roles"}
        signal = read(model, said | identity, f"The body of {name}")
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
    if isinstance(signal, Message) and signal.id and await client.browse.has_message(task, signal.id):
        return "taken"
    if caller.is_requester:
        addressee = await _addressee(client, task, signal)
        try:
            return await client.send(addressee, name, signal)
        except Refused:  # Its reason may name staff, or what they have before them.
            raise Refused(f"The task cannot take this {name} now: it is {(await client.get(task.id)).state}.") from None
    if not caller.ranks_as("operator") and not caller.holds_any(await _roles_named(client, task, signal)):
        raise HTTPException(403, f"Nothing that is pending under this id names a role of {caller.name}.")
    return await client.send(task.id, name, signal)


async def _addressee(client: Client, task: Task, signal: Signal) -> str:
    """A requester knows only their own task, but what they answer may be a sub-task's."""
    if getattr(signal, "arguments", None) is not None or getattr(signal, "output", None) is not None:
        raise HTTPException(403, "A requester can neither edit a call nor give a task its output.")
    waiting = [entry for entry in await client.browse.waiting(task) if entry.user == task.user]
    if isinstance(signal, Approve | Reject):
        for entry in waiting:
            ballot = entry.item.ballot if isinstance(entry.item, Approval) and entry.item.id == signal.id else None
            if ballot and (ballot.needs.confirm if isinstance(signal, Reject) else ballot.awaits_user):
                return entry.task
        raise Refused(f"Nothing with the id {signal.id} awaits your confirmation.")
    asking = [entry.task for entry in waiting if isinstance(entry.item, Question) and isinstance(signal, Message)]
    return asking[0] if asking else task.id


async def _roles_named(client: Client, task: Task, signal: Signal) -> list[str]:
    """This only keeps out those whom nothing names. Whether their answer counts is for the task to say."""
    if isinstance(signal, Grant):
        tool = (await client.browse.version(task.version)).tools.get(signal.tool) if task.version else None
        return list(tool.approval.roles) if tool else []
    named = getattr(signal, "id", None)
    if all(item.id != named for item in task.pending):
        raise Refused(f"Nothing with the id {named} is pending. It may have been answered already.")
    ballots = [item.ballot for item in task.pending if isinstance(item, Approval | UnknownOutcome) and item.id == named]
    demands = [demand for ballot in ballots if ballot for demand in ballot.needs.demands]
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


@router.post("/steps/{step}/calls/{position}/mark", openapi_extra=taking(Mark))
async def mark(caller: Operator, task: TheTask, step: int, position: int, body: Body, service: Cockpit) -> Answered:
    """Whether a call that was made in shadow was the right one."""
    await service.client.mark(task.id, step, position, **dict(read(Mark, body | {"by": caller.name}, "The mark")))
    return Answered(delivery="taken")


@router.post("/undo", openapi_extra=taking(UndoRequest))
async def undo(caller: Operator, task: TheTask, body: Body, service: Cockpit) -> Undo:
    """Starts a task that compensates this one's writes."""
    return await service.client.undo(task.id, by=caller.name, dry_run=read(UndoRequest, body, "The undo").dry_run)
