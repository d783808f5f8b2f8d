"""What people must do before a call runs, and what each has done."""

from stewardry.config.policy import ApprovalSettings
from stewardry.records.values import Record

REQUESTER = "requester"
"""The role of an end user, who may confirm a call but is never one of the staff who approve it."""


class Demand(Record):
    """A number of different people who must approve, each holding one of `roles`.

    Each check of the gate makes one demand.
    """

    quorum: int = 1
    roles: tuple[str, ...] = ()
    escalate_to: tuple[str, ...] = ()
    self_approval: bool = False

    @classmethod
    def of(cls, terms: ApprovalSettings) -> "Demand":
        roles, escalate_to = tuple(terms.roles), tuple(terms.escalate_to)
        return cls(quorum=terms.quorum, roles=roles, escalate_to=escalate_to, self_approval=terms.self_approval)


class Needs(Record):
    """Everything that people must do before a call runs. All of it must be met."""

    demands: tuple[Demand, ...] = (Demand(),)
    confirm: bool = False
    """The task's own user must accept the call."""
    shown: tuple[str, ...] = ()
    """The idempotency keys of earlier writes that the approvers must have been told of."""

    @property
    def roles(self) -> list[str]:
        """Every role that a demand names, those that it may be escalated to included."""
        return [role for demand in self.demands for role in (*demand.roles, *demand.escalate_to)]


class Vote(Record):
    by: str
    roles: tuple[str, ...] = ()
    note: str | None = None
    own: bool = False
    """The voter is the task's user."""
    confirms: bool = False
    """It is the user's confirmation, which never counts towards a quorum."""


class Ballot(Record):
    """The state of voting on one call with one set of arguments."""

    needs: Needs = Needs()
    user: tuple[str, ...] = ()
    """The names by which the task's user is known."""
    votes: tuple[Vote, ...] = ()
    escalated: tuple[Demand, ...] = ()
    """The demands that were unmet at expiry, and that their `escalate_to` roles may now meet."""

    @property
    def awaits_user(self) -> bool:
        return self.needs.confirm and not any(vote.confirms for vote in self.votes)
