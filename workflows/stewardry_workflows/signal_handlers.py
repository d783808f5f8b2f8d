"""Taking the signals and Updates by which people answer a task."""

import asyncio
from collections.abc import Sequence
from typing import TypeVar, assert_never

from temporalio import workflow
from temporalio.common import RawValue

from stewardry.config.validation import read, suggest
from stewardry.errors import InvalidInput, Refused
from stewardry.items import Approval, Callback, Decision, Edit, Handover, Item, Remark, UnknownOutcome
from stewardry.records.ballots import Needs
from stewardry.records.events import Granted, MessageReceived, Replied, Requested, SignalRefused, Voted
from stewardry.records.signals import (
    GIVEN,
    SIGNALS,
    Approve,
    Complete,
    Finish,
    Grant,
    Message,
    Pause,
    Reject,
    Reply,
    Resolve,
    Resume,
    Signal,
    unsigned,
)
from stewardry.records.tasks import ensure_small
from stewardry.records.values import Json, clean, cut, digest
from stewardry.records.voters import ensure_may_resolve, voter
from stewardry.temporal.protocol import DELIVERY, WAKE, Reviewed
from stewardry_policies import voting
from stewardry_workflows.activity_calls import Activities
from stewardry_workflows.task_state import Answer, TaskState

Answerable = TypeVar("Answerable", Approval, UnknownOutcome, Callback, Handover)


class SignalHandlers:
    def __init__(self, task_state: TaskState, activities: Activities) -> None:
        self._task_state = task_state
        self._activities = activities
        self._turn = asyncio.Lock()
        self._delivered: set[str] = set()
        self._taking = 0
        self._decisions = self._finishes = 0
        self._with_later_keys = self._with_attachments = 0
        self._messages_behind = 0
        """How many messages wait for their turn."""

    @property
    def busy(self) -> bool:
        """Whether a signal has come that is not yet applied or refused."""
        return self._taking > 0

    async def take(self, name: str, payloads: Sequence[RawValue]) -> str | MessageReceived | Replied | None:
        """Apply a signal, or record and return why it is refused. Signals take effect in the order that they came.

        A message or a reply is returned, since the journal has yet to take or refuse it.
        """
        if name == WAKE:
            if not self._task_state.ending:
                self._task_state.event_buffer.request_trigger_events()
            return None
        self._taking += 1
        self._messages_behind += name == "message"
        async with self._turn:
            self._messages_behind -= name == "message"
            try:
                payload = _payload(name, payloads)
                delivery = str(payload.pop(DELIVERY, "")) if isinstance(payload, dict) else ""
                if delivery and delivery in self._delivered:
                    return None
                self._delivered.add(delivery)
                signal = read(SIGNALS[name], payload, f"The payload of {name}")
                self._ensure_keys_known(name, signal)
                await self._ensure_signed(clean(delivery[:100]), name, signal)
                self._task_state.event_buffer.delivery = clean(delivery[:100])
                return await self._apply(signal)
            except (InvalidInput, Refused) as refusal:
                sent = " ".join(payload.payload.data[:2000].decode(errors="replace") for payload in payloads[:5])
                reason = cut(str(refusal), 2000)
                event = SignalRefused(
                    step=self._task_state.step, signal=cut(clean(name), 100), reason=reason, payload=clean(sent)
                )
                self._task_state.event_buffer.append(event)
                return reason
            finally:
                self._task_state.event_buffer.delivery = None
                self._taking -= 1

    def _ensure_keys_known(self, name: str, signal: Signal) -> None:
        """Refuse a signal's newer keys, when replaying a history from before they existed.

        A history in which a worker refused a key that it did not know yet must replay as it ran.
        """
        if later := signal.model_fields_set & ({"roles"} if name == "complete" else {"seen", "item", "resend"}):
            self._with_later_keys += 1
            if not (workflow.patched("seen") or workflow.patched(f"seen-{self._with_later_keys}")):
                raise InvalidInput(f"The payload of {name} is not valid: {min(later)} is not a known key.")
        if "attachments" in signal.model_fields_set:
            self._with_attachments += 1
            if not (workflow.patched("attachments") or workflow.patched(f"attachments-{self._with_attachments}")):
                raise InvalidInput(f"The payload of {name} is not valid: attachments is not a known key.")

    async def _ensure_signed(self, delivery: str, name: str, signal: Signal) -> None:
        """Refuse a signal that decides something and lacks a signature that its task demands."""
        task_state = self._task_state
        match signal:
            case Resume():  # What ends a halt or a budget's hold is in the journal, which the task reads again.
                held = any(item.hold and item.id == signal.id for item in task_state.handovers)
                decides = not held or signal.note is not None
            case Complete():
                decides = bool(task_state.unknown_under(signal.id))
            case _:
                decides = isinstance(signal, Approve | Reject | Resolve | Grant)
        if not decides:
            return
        self._decisions += 1
        # A run that replayed a decision from before signatures keeps its no to the first patch for good.
        checks = workflow.patched("signed") or workflow.patched(f"signed-{self._decisions}")
        if checks and not await task_state.event_buffer.verify_signature(delivery, name, signal):
            raise Refused(unsigned(name))

    async def _apply(self, signal: Signal) -> MessageReceived | Replied | None:
        task_state = self._task_state
        if (
            isinstance(signal, Approve | Reject | Resolve)
            and signal.id not in task_state.items
            and self._activities.running
        ):
            # If a worker died just after it stored an item, the answer arrives together with what opens it again.
            await workflow.sleep(0.001)
        self._ensure_not_ending()
        match signal:
            case Approve():
                await self._approve(signal)
            case Reject():
                self._reject(signal)
            case Resolve():
                await self._resolve(signal)
            case Grant():
                await self._grant(signal)
            case Message():
                return self._message(signal)
            case Reply():
                return self._reply(signal)
            case Pause():
                self._pause(signal)
            case Resume():
                await self._resume(signal)
            case Finish():
                await self._finish(signal)
            case Complete():
                self._complete(signal)
            case _:
                assert_never(signal)
        return None

    def _ensure_not_ending(self) -> None:
        if self._task_state.ending:
            raise Refused(f"The task has ended: it is {self._task_state.ending.state}.")

    def _open(self, item_id: str) -> Item:
        task_state = self._task_state
        if item_id in task_state.items:
            task_state.expire_if_due(task_state.items[item_id])
        if decision := task_state.decided.get(item_id):
            anew = " Earlier votes are void, and the edited call has a new id." if decision.outcome == "edited" else ""
            raise Refused(f"{item_id} was already answered: {decision}.{anew}")
        if item_id in task_state.items:
            return task_state.items[item_id]
        if answer := task_state.answered.get(item_id):
            raise Refused(f"{item_id} was already answered: {answer.how}")
        pending = ", ".join(f"{other.kind} {other.id}" for other in task_state.items.values())
        raise Refused(f"Nothing with the id {item_id} is pending. Pending now: {pending or 'nothing'}.")

    def _item(self, item_id: str, kind: type[Answerable]) -> Answerable:
        item = self._open(item_id)
        if not isinstance(item, kind):
            raise Refused(f"{item_id} is of the kind {item.kind}, which this signal does not answer.")
        return item

    async def _ensure_seen(self, item_id: str | None, seen: int | None) -> None:
        """Refuse an answer whose sender has missed a message. The item is still open when this returns."""
        if seen is None:
            return
        if item_id is None:
            raise InvalidInput("seen counts the messages of one item, so the answer must name that.")
        self._open(item_id)
        refusal = await self._task_state.event_buffer.unseen(item_id, seen)
        self._ensure_not_ending()
        self._open(item_id)
        if refusal or self._messages_behind:
            raise Refused(refusal or "A message has just come, so your answer was not taken. Read the item again.")

    async def _approve(self, signal: Approve) -> None:
        approval, reviewed = self._item(signal.id, Approval), None
        if signal.arguments is not None:
            reviewed = await self._activities.review(approval, signal.arguments)
            if reviewed.refusal is not None:
                raise Refused(
                    f"The original is still pending, since this edit cannot be used: {reviewed.refusal.rstrip('.')}. "
                    "An edit replaces all the arguments."
                )
            self._ensure_not_ending()
        await self._ensure_seen(signal.id, signal.seen)  # After the review, during which messages can come.
        approval = self._item(signal.id, Approval)
        if reviewed and reviewed.arguments != approval.arguments:
            return self._edit(approval, signal, reviewed)
        vote = voting.vote_of(approval.ballot, signal.by, signal.roles, signal.note)
        ballot = voting.cast(approval.ballot, vote)
        if voting.carried(ballot):
            return self._task_state.decide(
                approval.id, Decision(outcome="approved", by=signal.by, note=signal.note, ballot=ballot)
            )
        voted = Voted(step=self._task_state.step, id=approval.id, vote=vote, awaits=voting.awaits(ballot))
        return self._task_state.amend(voting.with_ballot(approval, ballot), voted)

    def _edit(self, approval: Approval, signal: Approve, reviewed: Reviewed) -> None:
        vote = voting.vote_of(approval.ballot, signal.by, signal.roles, signal.note)
        voting.ensure_may_edit(approval, vote)
        successor = reviewed.approval
        ballot = voting.after_edit(approval.ballot, successor.ballot.needs if successor else Needs(demands=()), vote)
        edit = Decision(outcome="edited", by=signal.by, note=signal.note, arguments=reviewed.arguments)
        if successor and not voting.carried(ballot):
            voided = tuple(
                earlier for earlier in approval.ballot.votes if earlier.confirms or voter(earlier) != voter(vote)
            )
            shown = {
                "edit": Edit(of=approval.id, by=signal.by, note=signal.note, before=approval.arguments, voided=voided),
                "messages": approval.messages,
                "message_count": approval.message_count,
            }
            self._task_state.decide(approval.id, edit, voting.with_ballot(successor, ballot).model_copy(update=shown))
        else:
            self._task_state.decide(approval.id, edit.model_copy(update={"outcome": "approved", "ballot": ballot}))

    def _reject(self, signal: Reject) -> None:
        approval = self._item(signal.id, Approval)
        voting.ensure_may_reject(approval, voting.vote_of(approval.ballot, signal.by, signal.roles))
        self._task_state.decide(approval.id, Decision(outcome="rejected", by=signal.by, note=signal.note))

    async def _resolve(self, signal: Resolve) -> None:
        task_state = self._task_state
        held = signal.id in task_state.items or signal.id in task_state.decided
        if not held and workflow.patched(f"acknowledge-{self._decisions}"):
            if await task_state.event_buffer.acknowledge(signal):
                return
            self._ensure_not_ending()
        await self._ensure_seen(signal.id, signal.seen)
        if ballot := self._item(signal.id, UnknownOutcome).ballot:
            ensure_may_resolve(ballot, signal)
        task_state.decide(signal.id, signal.decision)

    async def _grant(self, signal: Grant) -> None:
        task_state = self._task_state
        task_state.grants += 1  # As with resumes: a reset must not start a grant's time again.
        grant_id = digest("grant", task_state.grants, signal)
        if refusal := (await self._activities.review_grant(signal)).refusal:
            raise Refused(refusal)
        self._ensure_not_ending()
        until = workflow.now() + signal.expires
        task_state.event_buffer.append(
            Granted(step=task_state.step, id=grant_id, tool=signal.tool, by=signal.by, until=until, note=signal.note)
        )

    def _complete(self, signal: Complete) -> None:
        task_state = self._task_state
        if signal.error is not None and signal.result is not None:
            raise Refused("Give either a result or an error.")
        # A quick callback comes before the tool's own answer, so the key of any call under way will do.
        if signal.id in task_state.decided or not (
            signal.id in self._activities.keys or task_state.unknown_under(signal.id)
        ):
            self._item(signal.id, Callback)
        for item_id in task_state.unknown_under(signal.id):
            ballot = self._item(item_id, UnknownOutcome).ballot
            if ballot and signal.error and workflow.patched(f"failure-takes-roles-{self._decisions}"):
                ensure_may_resolve(ballot, signal)
        for item_id in (signal.id, *task_state.unknown_under(signal.id)):
            task_state.decide(item_id, signal.decision)

    def _message(self, signal: Message) -> MessageReceived | None:
        task_state = self._task_state
        # A reset applies the same messages in the same order, which gives them the same ids again.
        files = tuple(signal.attachments or ())
        message_id = GIVEN + signal.id if signal.id else digest(task_state.messages, signal.text, signal.by, *files)
        remark, with_files = Remark(text=signal.text, by=signal.by), " ".join([message_id, *files])
        if signal.item:
            if signal.item not in task_state.items and task_state.answered.get(signal.item) == Answer(
                message=with_files, how=cut(str(remark), 300)
            ):
                return None  # It is the very message that answered it, sent again.
            self._open(signal.item)
            self._ensure_not_ending()  # A question whose time is up ends its conversation.
        answers = next((each.id for each in task_state.questions if each.call and signal.item in (None, each.id)), None)
        event = MessageReceived(
            step=task_state.step, id=message_id, text=signal.text, by=signal.by, answers=answers, attachment_ids=files
        )
        task_state.event_buffer.append(event)
        task_state.add_message(with_files, remark, answers)
        return event

    def _reply(self, signal: Reply) -> Replied:
        task_state = self._task_state
        if task_state.is_session:
            raise Refused("A gateway's session cannot carry a reply: its caller gets only the results of its calls.")
        if signal.item:
            self._item(signal.item, Handover)
        if not task_state.handovers:
            raise Refused("The agent has the word. Pause the task first, to reply in its place.")
        reply_id = f"reply:{signal.id or digest(task_state.messages, signal.text, signal.by)}"
        event = Replied(step=task_state.step, id=reply_id, text=signal.text, by=signal.by)
        task_state.event_buffer.append(event)
        return event

    def _pause(self, signal: Pause) -> None:
        task_state = self._task_state
        if task_state.pausing or any(handover.cause == "paused" for handover in task_state.handovers):
            raise Refused("The task is already paused, or about to be.")
        task_state.event_buffer.append(Requested(step=task_state.step, action="pause", by=signal.by, note=signal.note))
        task_state.pause(
            "Paused" + (f" by {signal.by}" if signal.by else "") + (f": {signal.note}" if signal.note else ".")
        )

    async def _resume(self, signal: Resume) -> None:
        task_state = self._task_state
        # Refused ones count too, so that each has the same number when a reset applies it again.
        task_state.resumes += 1
        await self._ensure_seen(signal.id, signal.seen)
        only = [self._item(signal.id, Handover)] if signal.id else None
        if not task_state.pausing and not task_state.handovers:
            raise Refused(
                "A write's outcome is unknown; answer with resolve."
                if task_state.unknown
                else "The task is not paused."
            )
        resume_id = digest("resume", task_state.resumes, signal.note, signal.by)
        task_state.event_buffer.append(
            Requested(step=task_state.step, action="resume", id=resume_id, by=signal.by, note=signal.note)
        )
        task_state.pausing = task_state.pausing if only else None
        for handover in only or task_state.handovers:
            task_state.decide(handover.id, Decision(outcome="resumed", by=signal.by))

    async def _finish(self, signal: Finish) -> None:
        task_state = self._task_state
        self._finishes += 1
        unsent = workflow.patched(f"unsent-{self._finishes}") and await task_state.event_buffer.unsent()
        # The ledger is asked too, since after a reset the workflow does not know of earlier writes.
        in_doubt = await task_state.event_buffer.has_writes_in_doubt()
        await self._ensure_seen(signal.item, signal.seen)
        if signal.item:
            self._open(signal.item)
        self._ensure_not_ending()
        if self._activities.writing:
            raise Refused("A write is in flight. Finish the task once it has settled.")
        if in_doubt or task_state.unknown:
            raise Refused("A write's outcome is unknown. Resolve or complete it first, or cancel the task.")
        if unsent:
            raise Refused(unsent)
        task_state.event_buffer.append(Requested(step=task_state.step, action="finish", by=signal.by))
        latest = next((each.text for each in task_state.questions if not each.call), task_state.reply)
        reason = f"Finished by {signal.by}." if signal.by else "Finished on request."
        task_state.end("completed", reason=reason, output=latest if signal.output is None else signal.output)
        if workflow.patched("finish-commits"):
            await task_state.event_buffer.barrier()


def _payload(name: str, payloads: Sequence[RawValue]) -> Json:
    if name not in SIGNALS:
        remedy = suggest(name, SIGNALS) or f"the signals are {', '.join(SIGNALS)}"
        raise InvalidInput(f"There is no signal named {cut(clean(name), 100)}; {remedy}")
    if len(payloads) > 1:
        raise InvalidInput(f"{name} takes one payload, not {len(payloads)}.")
    try:
        payload: Json = workflow.payload_converter().from_payload(payloads[0].payload) if payloads else None
    except (KeyError, RuntimeError, ValueError):
        raise InvalidInput(f"The payload of {name} is not JSON.") from None
    ensure_small(payload, f"The payload of {name}")
    return {} if payload is None else payload
