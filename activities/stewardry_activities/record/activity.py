"""The `record` activity, which for a task that demands signatures does not take the workflow's word.

Whoever can use Temporal can run a workflow of their own that calls it. So a person's decision is stored only with its
signature, and the runtime's own only where the journal bears it out. Nor does a batch get to say what an item is: one
that is stored stays what it was, and a new one must have the id that follows from its call.
"""

from dataclasses import replace

from stewardry.items import Approval, Callback, Decision, Handover, Item, Sleep, Subtask, UnknownOutcome, item_id
from stewardry.records.calls import idempotency_key
from stewardry.records.events import Asked, Decided, Requested, SignalRefused, StateChanged, Voted, WorkflowEvent
from stewardry.records.signals import unsigned
from stewardry.records.tasks import CLOSED
from stewardry.records.values import cut
from stewardry.store import items, signatures, tasks, workflow_events
from stewardry.store.items import Stored
from stewardry.store.session import Session
from stewardry.temporal.protocol import Batch, Recorded
from stewardry_activities.gate.signatures import takes_signature
from stewardry_activities.record.evidence import Evidence
from stewardry_policies import voting


async def record(sql: Session, batch: Batch) -> Recorded:
    """Store a batch, less what lacks a signature that its task demands."""
    task = batch.task
    if batch.opening:
        await tasks.create(sql, task, batch.opening)
    if not await signatures.demanded(sql, task):
        return await workflow_events.apply(sql, batch)
    state = (await tasks.lock(sql, task))["state"]
    check = await _Check.of(sql, batch)
    happened = [kept for event in batch.events if (kept := await check.event(event))]
    pending = (
        None if batch.pending is None else [item for claimed in batch.pending if (item := await check.item(claimed))]
    )
    ends = next((event.state for event in happened[::-1] if isinstance(event, StateChanged)), state) in CLOSED
    dropped = [] if pending is None or ends else check.left_out(pending)
    if (dropped or check.refused) and state not in CLOSED and not ends:
        happened = [event for event in happened if not isinstance(event, StateChanged)]
    pending = None if pending is None else [*pending, *dropped]
    recorded = await workflow_events.apply(sql, batch.model_copy(update={"events": happened, "pending": pending}))
    return await _outcome(sql, batch, recorded, dropped)


async def _outcome(sql: Session, batch: Batch, recorded: Recorded, dropped: list[Item]) -> Recorded:
    """Tell the workflow what is still open. It is read from the journal, and so the same for a batch that is repeated.

    A hold closes with no signature, and its id cannot be checked. So it leaves no decision behind, which could
    otherwise be planted under the id of a handover that is yet to open.
    """
    decided = [event.id for event in batch.events if isinstance(event, Decided)]
    held = [item.id for item in batch.pending or [] if _is_hold(item)]
    now = await items.stored(sql, batch.task, decided + held)
    holds = [row_id for row_id, row in now.items() if _is_hold(row.item)]
    if holds:
        await items.forget_decisions(sql, batch.task, holds)
    lifted = {row_id: Decision(outcome="resumed") for row_id in held if row_id in holds and not now[row_id].open}
    reopened: dict[str, Item | None] = {item.id: item for item in dropped}
    for row_id in decided:
        if row_id not in holds and not (row_id in now and now[row_id].decided):
            reopened[row_id] = now[row_id].item if row_id in now else None
    return recorded.model_copy(update={"standing": lifted | recorded.standing, "reopened": reopened})


def _is_hold(item: Item | None) -> bool:
    return isinstance(item, Handover) and bool(item.hold or item.outage)


class _Check:
    """Checks one batch's events and items against the journal, in order."""

    def __init__(self, evidence: Evidence, known: dict[str, Stored]) -> None:
        self._evidence, self._known = evidence, known
        self.refused = False

    @classmethod
    async def of(cls, sql: Session, batch: Batch) -> "_Check":
        claimed = [*(batch.pending or []), *(event.item for event in batch.events if isinstance(event, Asked))]
        item_ids = [item.id for item in claimed] + [
            event.id for event in batch.events if isinstance(event, Decided | Voted)
        ]
        known = await items.unanswered(sql, batch.task) | await items.stored(sql, batch.task, item_ids)
        steps = {entry.step for entry in (*claimed, *batch.events)} | {
            row.item.step for row in known.values() if row.item
        }
        calls = await signatures.calls(sql, batch.task, list(steps)) if item_ids else []
        return cls(Evidence(sql, batch.task, calls, (await tasks.row(sql, batch.task)).now), known)

    async def event(self, event: WorkflowEvent) -> WorkflowEvent | None:
        """Return as much of an event as may be stored."""
        match event:
            case Asked():
                item = await self.item(event.item)
                return event.model_copy(update={"item": item}) if item else None
            case Decided():
                return await self._decided(event)
            case Voted():
                return event if await self._evidence.has_voted(event.vote, [event.id]) else None
            case Requested(action="resume", note=str() as note):
                return event if await self._evidence.has_resumed(event.by, note) else None
        return event

    async def _decided(self, event: Decided) -> WorkflowEvent:
        row = self._known.get(event.id)
        if row and row.decided:
            return event  # The first decision stands.
        if await self._evidence.bears_out(event.id, event.decision, row):
            self._known |= {event.id: replace(row, decided=True)} if row else {}
            return event
        self.refused = True
        reason = unsigned(f"decision ({event.decision})")
        payload = cut(event.model_dump_json(include={"id", "decision"}, exclude_none=True), 2000)
        return SignalRefused(step=event.step, signal=event.decision.outcome, reason=reason, payload=payload)

    async def item(self, claimed: Item) -> Item | None:
        """The item as it may be stored. None if no call of the task can have led to it."""
        row = self._known.get(claimed.id)
        if row and row.item and takes_signature(row.item):
            item = _amended(row.item, claimed)
        elif await self._is_genuine(claimed):
            item = claimed
        else:
            return None
        if isinstance(item, Approval):
            item_ids = [item.id, *([item.edit.of] if item.edit else [])]
            before = row.item.ballot.votes if row and isinstance(row.item, Approval) else ()
            votes = [
                vote for vote in item.ballot.votes if vote in before or await self._evidence.has_voted(vote, item_ids)
            ]
            item = voting.with_ballot(item, item.ballot.model_copy(update={"votes": tuple(votes)}))
        self._known[item.id] = replace(row, item=item) if row else Stored(item, True, False, self._evidence.now)
        return item

    async def _is_genuine(self, item: Item) -> bool:
        evidence, task = self._evidence, self._evidence.task
        calls = [call for call in evidence.calls if call.step == item.step]
        match item:
            case Approval():
                call = next((call for call in calls if (call.position, call.tool) == (item.position, item.tool)), None)
                if call is None or item.id == call.approval_id(task):
                    return call is not None and item.arguments == call.arguments
                earlier = [*await items.of_step(evidence.sql, task, item.step), *self._known]
                return any(item.id == voting.next_id(earlier_id, item.arguments) for earlier_id in earlier)
            case Subtask() if item.id == item_id(task, "subtask", item.task):  # An undo's, which has no call.
                return True
            case Subtask() | Sleep():
                return any(item.id == item_id(task, item.kind, call.step, call.position) for call in calls)
            case Callback():
                return any(item.id == idempotency_key(task, call.step, call.position) for call in calls)
            case UnknownOutcome():
                return not item.discrepancy
        return True

    def left_out(self, pending: list[Item]) -> list[Item]:
        """The items that the batch would close with no decision."""
        pending_ids = {item.id for item in pending}
        waiting = [
            row.item
            for row_id, row in self._known.items()
            if row.item and not row.decided and row_id not in pending_ids
        ]
        discrepancies = [item for item in waiting if isinstance(item, UnknownOutcome) and item.discrepancy]
        return [item for item in waiting if takes_signature(item) and item not in discrepancies]


def _amended(stored: Item, claimed: Item) -> Item:
    """Return a stored item with those of the workflow's changes that are allowed.

    Of an item that waits for a person, only an approval's votes and timers change, and it never expires sooner.
    """
    if not (isinstance(stored, Approval) and isinstance(claimed, Approval)):
        return stored
    ballot = stored.ballot.model_copy(update={"votes": claimed.ballot.votes, "escalated": claimed.ballot.escalated})
    expires_at = max(filter(None, [stored.expires_at, claimed.expires_at]), default=None)
    timers = {"expires_at": expires_at, "remind_at": claimed.remind_at, "reminders": claimed.reminders}
    return stored.model_copy(update={"ballot": ballot, **timers})
