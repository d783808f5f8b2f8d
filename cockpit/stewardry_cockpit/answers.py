"""Sending a caller's answer to a task, if their roles allow it. The API and chat apps both answer through here."""

from fastapi import HTTPException

from stewardry.client.client import Client
from stewardry.config.validation import read
from stewardry.errors import MessageConflict, Refused, TooManyMessages
from stewardry.items import Approval, Question, UnknownOutcome
from stewardry.records.principals import Principal
from stewardry.records.signals import SIGNALS, Approve, Complete, Finish, Grant, Message, Reject, Resolve, Signal
from stewardry.records.tasks import Task
from stewardry.records.values import JsonObject
from stewardry.temporal.commands import Delivery
from stewardry_cockpit import item_details
from stewardry_cockpit.auth import access

_FOR_REQUESTERS = (Approve, Reject, Message, Finish)
_FOR_NAMED_ROLES = (Approve, Reject, Resolve, Grant)


async def send(client: Client, caller: Principal, task: Task, name: str, body: JsonObject) -> Delivery:
    """Send the signal `name`. Its `by` and `roles` are the caller's, whatever `body` says.

    `client` and `task` must come from the caller's `Reader`, which hides the tasks that they may not read.
    """
    model = SIGNALS[name]
    ensure_may_send(caller, model)
    doubted_keys = [item.idempotency_key for item in task.pending if isinstance(item, UnknownOutcome)]
    with_roles = body.get("id") in doubted_keys if model is Complete else "roles" in model.model_fields
    identity = {"by": caller.name} | ({"roles": caller.roles} if with_roles else {})
    fields = {key: value for key, value in body.items() if key != "roles"}
    return await _deliver(client, caller, task, name, read(model, fields | identity, f"The body of {name}"))


def ensure_may_send(caller: Principal, model: type[Signal]) -> None:
    """Refuse a caller who may send this kind of signal to no task at all."""
    may_be_named = caller.roles if model in _FOR_NAMED_ROLES else ()
    access.ensure(caller, "act" if model in _FOR_REQUESTERS else "operate", named=may_be_named)


async def _deliver(client: Client, caller: Principal, task: Task, name: str, signal: Signal) -> Delivery:
    if isinstance(signal, Message) and signal.id and await client.browse.has_message(task, signal):
        return "taken"
    if caller.is_requester:
        addressee = await _addressee(client, task, signal)
        if isinstance(signal, Message):
            if signal.attachments:
                await client.attachments.ensure_own(signal.attachments, caller.name)
            await client.controls.admit_requester(task.agent, task.id, caller.name)
        try:
            return await client.send(addressee, name, signal)
        except (MessageConflict, TooManyMessages):
            raise
        except Refused:  # Its reason may name staff, or what they have before them.
            raise Refused(f"The task cannot take this {name} now: it is {(await client.get(task.id)).state}.") from None
    if access.refusal(caller, "operate") and (why := await _why_not_named(client, caller, task, signal)):
        raise HTTPException(403, why)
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


async def _why_not_named(client: Client, caller: Principal, task: Task, signal: Signal) -> str | None:
    """Say, in a card's words, that what a signal answers names no role of the caller's. None if it names one.

    This only keeps out callers whom nothing names. Whether their answer counts is for the task to say.
    """
    if isinstance(signal, Grant):
        tool = (await client.browse.version(task.version)).tools.get(signal.tool) if task.version else None
        return access.refusal(caller, "operate", named=tool.approval.roles if tool else ())
    item_id = getattr(signal, "id", None)
    if all(item.id != item_id for item in task.pending):
        if decided := await client.decision(task.id, item_id or ""):
            raise Refused(f"{item_id} was already answered: {decided}.")
        raise Refused(f"Nothing with the id {item_id} is pending. It may have been answered already.")
    item = next(item for item in task.pending if item.id == item_id)
    return item_details.refusals(caller, item, await item_details.ballot_of(client, task.id, item)).get("any")
