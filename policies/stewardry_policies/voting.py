"""When an approval has its votes, and what follows an edit or an expiry. The workflow and `act` both decide by this."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from stewardry.errors import Refused
from stewardry.items import Approval, Decision, Edit
from stewardry.records.ballots import Ballot, Demand, Needs, Vote
from stewardry.records.values import JsonObject, digest
from stewardry.records.voters import awaits as awaits
from stewardry.records.voters import ballot_for as ballot_for
from stewardry.records.voters import counts, lacking, unmet, voter
from stewardry.records.voters import ensure_entitled as ensure_entitled
from stewardry.records.voters import names_of as names_of
from stewardry.records.voters import vote_of as vote_of


def together(needs: Sequence[Needs]) -> Needs:
    """Combine several needs into one, leaving out each demand that another implies."""
    demands = list(dict.fromkeys(demand for part in needs for demand in part.demands))
    kept: list[Demand] = []
    for demand in demands:
        if not any(_implies(other, demand) for other in kept):
            kept = [*(other for other in kept if not _implies(demand, other)), demand]
    shown = tuple(dict.fromkeys(key for part in needs for key in part.shown))
    return Needs(demands=tuple(kept), confirm=any(part.confirm for part in needs), shown=shown)


def _implies(one: Demand, other: Demand) -> bool:
    """Whether any votes that meet one demand meet the other, before escalation and after it."""
    roles = not other.roles or (
        bool(one.roles) and {*one.roles} <= {*other.roles} and {*one.escalate_to} <= {*other.roles, *other.escalate_to}
    )
    return roles and one.quorum >= other.quorum and one.self_approval <= other.self_approval


def carried(ballot: Ballot) -> bool:
    """Whether a ballot has all the votes that it needs, and the user's confirmation if it needs that."""
    return not ballot.awaits_user and not unmet(ballot)


def cast(ballot: Ballot, vote: Vote) -> Ballot:
    """The ballot with a vote added. Raises `Refused` for a vote that would bring the call no nearer to running."""
    if not vote.confirms:
        if ballot.awaits_user:
            raise Refused(f"This call awaits {awaits(ballot)}.")
        ensure_entitled(ballot, vote, "approve this call")
        if any(voter(other) == voter(vote) and not other.confirms for other in ballot.votes):
            raise Refused(f"{vote.by} has already approved this call. It awaits {awaits(ballot)}.")
        if not any(counts(vote, demand, ballot) for demand in unmet(ballot)):
            raise Refused(
                f"Enough people with the roles of {vote.by} have approved. This call awaits {awaits(ballot)}."
            )
    return ballot.model_copy(update={"votes": (*ballot.votes, vote)})


def ensure_may_edit(approval: Approval, vote: Vote) -> None:
    ensure_entitled(approval.ballot, vote, "edit this call", approval.terms)


def ensure_may_reject(approval: Approval, vote: Vote) -> None:
    """One no is enough, from anyone whose yes would count. The task's own user may always withdraw a call."""
    if not vote.own:
        ensure_entitled(approval.ballot, vote, "reject this call", approval.terms)


def after_edit(ballot: Ballot, needs: Needs, editor: Vote) -> Ballot:
    """The new ballot for a call whose arguments were edited.

    Earlier votes and the user's confirmation are dropped, since they were for another call. The editor's vote stands,
    if it counts for the edited one.
    """
    escalated = tuple(demand for demand in ballot.escalated if demand in needs.demands)
    fresh = Ballot(needs=needs, user=ballot.user, escalated=escalated)
    editor = editor.model_copy(update={"confirms": False})
    editor_counts = not needs.demands or any(counts(editor, demand, fresh) for demand in needs.demands)
    # If the edit turns the call into a repeat of an earlier write, the editor made it without knowing that.
    informed = {*needs.shown} <= {*ballot.needs.shown}
    return fresh.model_copy(update={"votes": (editor,) if editor_counts and informed else ()})


def with_ballot(approval: Approval, ballot: Ballot) -> Approval:
    plain = ballot.needs.demands == Needs().demands and not ballot.needs.confirm
    return approval.model_copy(update={"ballot": ballot, "awaits": None if plain else awaits(ballot)})


def opened(approval: Approval, now: datetime) -> Approval:
    """The approval with its timers for expiry and reminders set from now."""
    every = approval.terms.remind_every
    return approval.model_copy(update={"expires_at": now + approval.terms.expires, "remind_at": every and now + every})


Due = Literal["reminded", "escalated", "expired"]


def due_action(approval: Approval, now: datetime) -> tuple[Due | None, Approval]:
    """What falls due for an open approval, and the approval after that."""
    ballot, every = approval.ballot, approval.terms.remind_every
    if approval.expires_at and now >= approval.expires_at:
        waiting_for_staff = [] if ballot.awaits_user or ballot.escalated else unmet(ballot)
        if not (raised := tuple(demand for demand in waiting_for_staff if demand.escalate_to)):
            return "expired", approval
        return "escalated", opened(with_ballot(approval, ballot.model_copy(update={"escalated": raised})), now)
    if every and approval.remind_at and now >= approval.remind_at:
        return "reminded", approval.model_copy(update={"remind_at": now + every, "reminders": approval.reminders + 1})
    return None, approval


def next_id(approval_id: str, arguments: JsonObject) -> str:
    """The id of the approval that follows another.

    It depends on the arguments, so that a vote never lands on arguments that its voter did not see.
    """
    return digest(approval_id, arguments)


@dataclass(frozen=True)
class Standing:
    """The last of a call's approvals."""

    id: str
    arguments: JsonObject
    decision: Decision | None
    open: bool = False
    """People have been asked, so whatever the gate now says, the call does not run until they answer."""
    edit: Edit | None = None
    """The latest edit that led to `arguments`."""

    @property
    def ballot(self) -> Ballot | None:
        """The votes by which the call was approved."""
        if self.decision is None or self.decision.outcome != "approved":
            return None
        return self.decision.ballot or Ballot(votes=(Vote(by=self.decision.by or ""),))

    @property
    def approvers(self) -> tuple[str, ...]:
        return tuple(vote.by for vote in self.ballot.votes if not vote.confirms) if self.ballot else ()

    def meets(self, needs: Needs) -> bool:
        """Whether the votes are enough for what the call needs now, which may be more than when they were cast."""
        if (ballot := self.ballot) is None or not {*needs.shown} <= {*ballot.needs.shown}:
            return False
        if needs.confirm and not any(vote.confirms for vote in ballot.votes):
            return False
        met = [demand for demand in ballot.needs.demands if lacking(demand, ballot) <= 0]
        return all(
            lacking(demand, ballot) <= 0 or any(_implies(other, demand) for other in met) for demand in needs.demands
        )


def standing(
    first_id: str, arguments: JsonObject, decisions: Mapping[str, Decision], asked: Collection[str] = ()
) -> Standing:
    """Follow a call's chain of approvals to the last one.

    An edit leads to a next approval, and so does a verdict that has come to need more than the votes give.
    """
    approval_id, edited, edit = first_id, False, None
    while decision := decisions.get(approval_id):
        if decision.arguments is not None:
            edit = Edit(of=approval_id, by=decision.by or "", note=decision.note, before=arguments)
            arguments = decision.arguments
        following_id, edited = next_id(approval_id, arguments), decision.outcome == "edited"
        if not edited and following_id not in decisions and following_id not in asked:
            return Standing(approval_id, arguments, decision, edit=edit)
        approval_id = following_id
    return Standing(approval_id, arguments, None, open=edited or approval_id in asked, edit=edit)
