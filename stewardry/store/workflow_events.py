"""Applying the workflow's events to the journal.

A workflow that was reset, or whose worker died before Temporal heard from it, tells of things that the journal already
has. Those change nothing. A worker that was frozen goes on, when it wakes, with a workflow task that another has long
taken over. What it tells is from an earlier place in the history, and is refused.
"""

from collections.abc import Sequence
from uuid import UUID

from stewardry.errors import InvalidInput, MessageConflict, Refused, TooManyMessages
from stewardry.items import Decision, Handover, Item, Remark, audience
from stewardry.records.events import (
    Asked,
    Decided,
    Granted,
    MessageReceived,
    Replied,
    Requested,
    SignalRefused,
    StateChanged,
    Triggered,
    WorkflowEvent,
)
from stewardry.records.tasks import CLOSED, StopRequest, Usage
from stewardry.records.values import cut
from stewardry.store import (
    consent_requests,
    events,
    holds,
    inputs,
    item_messages,
    items,
    ledger,
    resolutions,
    tasks,
    trigger_events,
)
from stewardry.store.session import Session
from stewardry.temporal.protocol import REFUSED, Batch, Recorded, Refusal

_REPEAT = "This message has been delivered already."


async def apply(sql: Session, batch: Batch) -> Recorded:
    """Store a batch, unless it is stored, and return what the journal knows better. The task's row must exist."""
    task = batch.task
    row = await tasks.lock(sql, task)
    if claimed := await sql.row("tasks.claim_batch", task, batch.id, *(batch.place or (None, None))):
        if batch.place and not claimed["in_order"]:
            raise Refused("The workflow has gone on elsewhere since this worker last heard from Temporal.")
        kept: list[WorkflowEvent] = []
        for event in batch.events:
            if isinstance(event, MessageReceived | Requested) and event.step < row["step"]:
                event = event.model_copy(update={"step": row["step"]})  # Local dispatch runs ahead of the workflow.
            kept += filter(None, [await _apply(sql, task, event, kept)])
        state = next((event.state for event in reversed(kept) if isinstance(event, StateChanged)), row["state"])
        left = [] if batch.pending is None else await _align(sql, task, batch.pending, closed=state in CLOSED)
        held = any(isinstance(item, Handover) and item.hold for item in batch.pending or [])
        await events.append(sql, task, [*left, *kept, *(await holds.release(sql, task) if held else [])])
        if any(isinstance(event, StateChanged) and event.state in CLOSED for event in kept):
            await trigger_events.return_unread(sql, task)
        elif batch.collect and row["state"] not in CLOSED:
            await trigger_events.collect(sql, task)
            collected = [
                trigger_event
                for trigger_event in await events.after(sql, task, row["last_seq"])
                if isinstance(trigger_event, Triggered)
            ]
            if collected:
                await item_messages.add(
                    sql,
                    task,
                    [Remark(text=trigger_event.text, trigger=trigger_event.trigger) for trigger_event in collected],
                )
        await events.append(sql, task, await items.wake_sleepers(sql, task, batch.pending or []))
        await events.append(sql, task, await consent_requests.close_answered(sql, task, batch.pending or []))
    made_here = [(event.id, event.decision) for event in batch.events if isinstance(event, Decided)]
    named = [item.id for item in batch.pending or []] + [item_id for item_id, _ in made_here]
    standing = await items.decisions(sql, task, named) if named else {}
    others = dict(pair for pair in standing.items() if pair not in made_here)
    stirred = batch.collect and await trigger_events.unread(sql, task)
    remarks = await item_messages.corrections(sql, task, batch.pending or [])
    return Recorded(
        usage=await tasks.usage(sql, task) if _ends(batch) or row["state"] in CLOSED else Usage(),
        goal_met=row["goal_met"],
        standing=others,
        stirred=stirred,
        remarks=remarks,
        refused=await _refused(sql, batch),
    )


def _ends(batch: Batch) -> bool:
    return any(isinstance(event, StateChanged) and event.state in CLOSED for event in batch.events)


async def _refused(sql: Session, batch: Batch) -> dict[str, Refusal]:
    """Return what the batch said and the journal lacks. It is read back, and so the same for a repeated batch."""
    refused = {}
    for event in (event for event in batch.events if isinstance(event, MessageReceived | Replied)):
        try:
            await inputs.ensure_taken(sql, batch.task, event)
        except InvalidInput as error:
            refused[Refusal.key(event)] = Refusal(type=REFUSED, reason=str(error))
        except (MessageConflict, TooManyMessages) as error:
            refused[Refusal.key(event)] = Refusal(type=type(error).__name__, reason=str(error))
    return refused


async def _align(sql: Session, task: UUID, pending: list[Item], *, closed: bool) -> list[WorkflowEvent]:
    """Make the open items those of the workflow. A closed task keeps one for each write in doubt; returns new ones."""
    for item in await item_messages.kept(sql, task, pending):
        await sql.run("items.refresh", task, item.id, item, audience(item))
    left = await ledger.unknown_outcomes(sql, task) if closed else []
    await sql.run("items.close_others", task, [item.id for item in (*pending, *left)])
    left = [item.model_copy(update={"ballot": await resolutions.ballot(sql, task, item)}) for item in left]
    return [asked for item in left if (asked := await _apply(sql, task, Asked(step=item.step, item=item)))]


async def _apply(
    sql: Session, task: UUID, event: WorkflowEvent, before: Sequence[WorkflowEvent] = ()
) -> WorkflowEvent | None:
    """Make the change that an event stands for, and return what the trajectory should say of it.

    `before` are the events of the same batch that have been applied.
    """
    match event:
        case StateChanged():
            if not await sql.value("tasks.set_state", task, event.state, event.reason, event.output):
                return None
        case Asked():
            if isinstance(event.item, Handover) and event.item.cause == "paused":
                await sql.run("tasks.end_pause_request", task)
            remarks = [
                Remark(text=earlier.text, by=earlier.by) for earlier in before if isinstance(earlier, MessageReceived)
            ]
            item = await item_messages.opening(sql, task, event.item, remarks)
            opened = await sql.value("items.open", task, item.id, item.step, item, audience(item))
            return event.model_copy(update={"item": item}) if opened else None
        case Decided():
            return await _decide(sql, task, event)
        case MessageReceived() | Replied():
            return await _say(sql, task, event)
        case Granted():
            if not await sql.value("signatures.backs_grant", task, event.tool):
                return None
            if not await tasks.grant(sql, task, event):
                return None
        case Requested(action="cancel"):
            await sql.run("tasks.set_cancelling", task)
            await tasks.request_stop(sql, task, StopRequest(action="cancel"))
        case Requested(action="pause"):
            await tasks.request_stop(sql, task, StopRequest(action="pause", by=event.by, note=event.note))
        case Requested(action="resume"):
            await sql.run("tasks.end_pause_request", task)
            if event.note:
                await sql.run("tasks.add_input", task, event.id, f"Note from an operator: {event.note}")
    return event


async def _say(sql: Session, task: UUID, event: MessageReceived | Replied) -> WorkflowEvent | None:
    signal = "message" if isinstance(event, MessageReceived) else "reply"
    try:
        stored = await inputs.add(sql, task, event)
        event, reason = stored or event, None if stored else _REPEAT
    except (InvalidInput, MessageConflict, TooManyMessages) as refusal:
        reason = str(refusal)
    if reason:
        refused = SignalRefused(step=event.step, signal=signal, reason=reason, payload=cut(event.text, 2000))
        return None if (signal, reason) == ("reply", _REPEAT) else refused
    if isinstance(event, MessageReceived):
        if event.answers:
            answer = Decision(outcome="answered", by=event.by, note=event.text)
            await sql.run("items.answer_tool", task, event.answers, answer)
        await item_messages.add(sql, task, [Remark(text=event.text, by=event.by)])
    elif root := await sql.row("tasks.root", task):  # The user follows that one.
        await events.append(sql, root["key"], [event.model_copy(update={"step": root["step"]})])
    return event


async def _decide(sql: Session, task: UUID, event: Decided) -> WorkflowEvent | None:
    decision = event.decision
    if decision.outcome in ("completed", "failed"):
        await sql.run("items.expect", task, event.id, event.step)
    if await sql.value("items.decide", task, event.id, decision):
        return event
    first = (await items.decisions(sql, task, [event.id])).get(event.id, decision)
    if first == decision or first.outcome == decision.outcome == "resumed":
        return None
    return SignalRefused(
        step=event.step,
        signal=decision.outcome,
        reason=f"{event.id} was already {first}, and the first decision stands",
        payload=decision.model_dump_json(exclude_none=True),
    )
