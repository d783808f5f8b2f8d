"""Whether the journal bears out a decision that a workflow reports, for a task that demands signatures."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from stewardry.errors import Refused
from stewardry.items import Approval, Callback, ConsentRequest, Decision, Handover, Sleep, Subtask, UnknownOutcome
from stewardry.records import voters
from stewardry.records.ballots import Vote
from stewardry.records.calls import Call, idempotency_key
from stewardry.records.signals import Approve, Complete, Reject, Resolve, Signal
from stewardry.store import items, ledger, resolutions, signatures
from stewardry.store.items import Stored
from stewardry.store.session import Session

_CLOCK_SKEW = timedelta(seconds=30)
"""By how much Temporal's clock may be ahead of Postgres's."""


@dataclass(frozen=True)
class Evidence:
    """What the cockpit and the activities have stored, none of which a workflow can write."""

    sql: Session
    task: UUID
    calls: Sequence[Call]
    now: datetime

    async def bears_out(self, item_id: str, decision: Decision, row: Stored | None) -> bool:
        """Whether the journal supports a decision on an item.

        The cockpit signs an answer before the workflow judges it, so its sender's roles are judged again here.
        """
        if row is None or row.item is None or isinstance(row.item, Callback):
            return decision.outcome in ("completed", "failed") and await self._called_back(item_id, decision)
        match item := row.item:
            case Approval() if decision.outcome == "expired":
                return self._has_expired(item, row.opened_at)
            case Approval():
                return await self._answered(item, decision)
            case UnknownOutcome():
                return not item.discrepancy and await self._resolved(item, decision)
            case Handover() if item.hold or item.outage:  # The task looks again at what held it before it goes on.
                return decision.outcome == "resumed"
            case Handover():
                signed = await signatures.resumes_since(self.sql, self.task, row.opened_at)
                return any(
                    resume.id in (None, item_id) and decision == Decision(outcome="resumed", by=resume.by)
                    for resume in signed
                )
            case Subtask() | Sleep():  # Anyone may end a sub-task or a sleep, and `act` reads how it ended.
                return decision.outcome in ("completed", "expired")
            case ConsentRequest():  # The journal itself stores the user's answer.
                return decision.outcome == "expired"
        return False

    async def has_voted(self, vote: Vote, on: list[str]) -> bool:
        signed = [signal for signal in await self._signed(*on) if isinstance(signal, Approve)]
        return any((signal.by, tuple(signal.roles)) == (vote.by, vote.roles) for signal in signed)

    async def has_resumed(self, by: str | None, note: str) -> bool:
        signed = await signatures.resumes_since(self.sql, self.task, datetime.min.replace(tzinfo=self.now.tzinfo))
        return any((resume.by, resume.note) == (by, note) for resume in signed)

    async def _signed(self, *item_ids: str) -> list[Signal]:
        return await signatures.on_items(self.sql, self.task, list(item_ids))

    def _has_expired(self, approval: Approval, opened_at: datetime) -> bool:
        due = [approval.expires_at or opened_at + approval.terms.expires]
        # Whoever had the approval opened chose those, but not the terms of the gate's verdict.
        first = next((call for call in self.calls if call.approval_id(self.task) == approval.id), None)
        due += [opened_at + first.verdict.terms.expires] if first and first.verdict.terms else []
        return self.now + _CLOCK_SKEW >= max(due)

    async def _answered(self, approval: Approval, decision: Decision) -> bool:
        """Whether someone entitled to has signed this decision on an approval.

        Whether the votes are enough, and for these arguments, is for `act` to say.
        """
        ballot, rejects = approval.ballot, decision.outcome == "rejected"
        if not rejects and decision.outcome not in ("approved", "edited"):
            return False
        edits = decision.arguments is not None
        # An editor's vote is carried over to the approval that follows, where it may be the last that is cast.
        carried_over = [approval.edit.of] if approval.edit and decision.outcome == "approved" and not edits else []
        for signed in await self._signed(approval.id, *carried_over):
            if not isinstance(signed, Approve | Reject) or signed.by != decision.by:
                continue
            if isinstance(signed, Reject):
                fits = rejects and not edits and signed.note == decision.note
            else:
                fits = not rejects and (signed.arguments is not None if edits else decision.outcome == "approved")
            vote = voters.vote_of(ballot, signed.by, signed.roles)
            with suppress(Refused):
                if not (vote.own and rejects) and not (vote.confirms and not edits):
                    voters.ensure_entitled(ballot, vote, "answer", approval.terms)
                if fits:
                    return True
        return False

    async def _resolved(self, unknown: UnknownOutcome, decision: Decision) -> bool:
        ballot = await resolutions.ballot(self.sql, self.task, unknown)
        for signed in await self._signed(unknown.id, unknown.idempotency_key):
            if isinstance(signed, Resolve | Complete) and signed.decision == decision:
                with suppress(Refused):
                    voters.ensure_may_resolve(ballot, signed)
                    return True
        return False

    async def _called_back(self, key: str, decision: Decision) -> bool:
        """Whether a callback may close the call with this idempotency key.

        A tool's callback has no signature. It counts for a call that is under way, and never for one in doubt.
        """
        call = next((each for each in self.calls if idempotency_key(self.task, each.step, each.position) == key), None)
        if call is None or call.result or not call.writes:
            return call is not None
        for row in (await items.unanswered(self.sql, self.task)).values():
            if isinstance(row.item, UnknownOutcome) and row.item.idempotency_key == key:
                return await self._resolved(row.item, decision)
        if not (attempts := await ledger.attempts(self.sql, self.task, call)):
            return False
        latest = attempts[-1]
        if await items.stored(self.sql, self.task, [latest.unknown_outcome_id(self.task)]):
            under_way = False  # A person has been asked about it, though its worker died and it was never settled.
        else:
            under_way = latest.settlement is None
        if under_way or any(each.settlement and each.settlement.outcome in ("accepted", "landed") for each in attempts):
            return True
        return await self._resolved(latest.unknown_outcome(self.task, ""), decision)
