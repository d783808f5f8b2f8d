"""Whose vote counts for what. The workflow, `act` and the client all judge people by this."""

import unicodedata
from collections.abc import Sequence

from stewardry.config.policy import ApprovalSettings
from stewardry.errors import Refused
from stewardry.records.ballots import REQUESTER, Ballot, Demand, Needs, Vote
from stewardry.records.signals import Complete, Resolve
from stewardry.records.values import JsonObject, as_text


def names_of(user: JsonObject | None) -> tuple[str, ...]:
    return tuple(as_text(user[key]) for key in ("id", "email") if user and user.get(key) not in (None, ""))


def ballot_for(terms: ApprovalSettings, user: JsonObject | None) -> Ballot:
    """Return a ballot with no votes, whose one demand is these approval settings."""
    return Ballot(needs=Needs(demands=(Demand.of(terms),)), user=names_of(user))


def person(name: str) -> str:
    """Normalise a name, so that `Ana` and `ana ` are one voter."""
    return "".join(c for c in unicodedata.normalize("NFKC", name).casefold() if c.isprintable()).strip()


def voter(vote: Vote) -> str | None:
    """Return who cast a vote. None stands for the task's user, who is one voter under any of their names."""
    return None if vote.own else person(vote.by)


def roles_for(demand: Demand, ballot: Ballot) -> tuple[str, ...]:
    """Return the roles that may meet a demand, with those that it has been escalated to. Empty if it names none."""
    return demand.roles and demand.roles + (demand.escalate_to if demand in ballot.escalated else ())


def counts(vote: Vote, demand: Demand, ballot: Ballot) -> bool:
    """Whether a vote counts towards a demand."""
    roles = roles_for(demand, ballot)
    has_role = bool({*roles} & {*vote.roles}) if roles else REQUESTER not in vote.roles
    return not vote.confirms and (demand.self_approval or not vote.own) and has_role


def lacking(demand: Demand, ballot: Ballot) -> int:
    """Return how many more voters a demand needs."""
    return demand.quorum - len({voter(vote) for vote in ballot.votes if counts(vote, demand, ballot)})


def unmet(ballot: Ballot) -> list[Demand]:
    return [demand for demand in ballot.needs.demands if lacking(demand, ballot) > 0]


def awaits(ballot: Ballot) -> str:
    """Who has yet to answer, in words."""
    staff = []
    for demand in unmet(ballot):
        missing, roles = lacking(demand, ballot), roles_for(demand, ballot)
        number = f"{missing}{' more' * (missing < demand.quorum)} approval{'s' * (missing > 1)}"
        staff.append(number + (f" from {' or '.join(roles)}" if roles else ""))
    user = [f"the confirmation of the task's user ({', '.join(ballot.user)})"] if ballot.awaits_user else []
    return ", then ".join([*user, *filter(None, [" and ".join(staff)])])


def vote_of(ballot: Ballot, by: str, roles: Sequence[str], note: str | None = None) -> Vote:
    own = person(by) in map(person, ballot.user)
    return Vote(by=by, roles=tuple(roles), note=note, own=own, confirms=own and ballot.awaits_user)


def ensure_entitled(ballot: Ballot, vote: Vote, action: str, terms: ApprovalSettings | None = None) -> None:
    """Raise `Refused` unless this person is among the staff whose votes count. `action` is for the message.

    If the ballot has no demands, the person is judged by the demand that `terms` would make.
    """
    demands = ballot.needs.demands or (Demand.of(terms or ApprovalSettings()),)
    vote = vote.model_copy(update={"confirms": False})
    if any(counts(vote, demand, ballot) for demand in demands):
        return
    if vote.own and not any(demand.self_approval for demand in demands):
        raise Refused(f"{vote.by} is this task's own user, so someone else must {action}.")
    wanted = " or ".join(dict.fromkeys(role for demand in demands for role in roles_for(demand, ballot)))
    raise Refused(f"It takes the role {wanted} to {action}, and {vote.by} has {', '.join(vote.roles) or 'none'}.")


def ensure_may_resolve(ballot: Ballot, answer: Resolve | Complete) -> None:
    """Raise `Refused` unless this person may give this answer about a write whose outcome is unknown.

    Saying that it did not land lets it be made again, so that needs someone who could have approved it. Saying that it
    landed can cause no second write, so anyone may.
    """
    if isinstance(answer, Resolve) and not answer.landed:
        action = "have this write sent again" if answer.resend else "give this write up as failed"
    elif isinstance(answer, Complete) and answer.error and any(demand.roles for demand in ballot.needs.demands):
        action = "say that this write failed, since its outcome is unknown"
    else:
        return
    ensure_entitled(ballot, vote_of(ballot, answer.by or "its sender", answer.roles), action)
