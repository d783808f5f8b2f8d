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
    """One with no votes, on just these terms."""
    return Ballot(needs=Needs(demands=(Demand.of(terms),)), user=names_of(user))


def person(name: str) -> str:
    """`Ana` and `ana ` are one voter."""
    return "".join(c for c in unicodedata.normalize("NFKC", name).casefold() if c.isprintable()).strip()


def voter(vote: Vote) -> str | None:
    """The task's user is one voter under any of their names."""
    return None if vote.own else person(vote.by)


def roles_for(demand: Demand, ballot: Ballot) -> tuple[str, ...]:
    return demand.roles and demand.roles + (demand.escalate_to if demand in ballot.escalated else ())


def counts(vote: Vote, demand: Demand, ballot: Ballot) -> bool:
    roles = roles_for(demand, ballot)
    has_role = bool({*roles} & {*vote.roles}) if roles else REQUESTER not in vote.roles
    return not vote.confirms and (demand.self_approval or not vote.own) and has_role


def lacking(demand: Demand, ballot: Ballot) -> int:
    return demand.quorum - len({voter(vote) for vote in ballot.votes if counts(vote, demand, ballot)})


def unmet(ballot: Ballot) -> list[Demand]:
    return [demand for demand in ballot.needs.demands if lacking(demand, ballot) > 0]


def awaits(ballot: Ballot) -> str:
    """Who has yet to answer, in words."""
    staff = []
    for demand in unmet(ballot):
        short, roles = lacking(demand, ballot), roles_for(demand, ballot)
        number = f"{short}{' more' * (short < demand.quorum)} approval{'s' * (short > 1)}"
        staff.append(number + (f" from {' or '.join(roles)}" if roles else ""))
    user = [f"the confirmation of the task's user ({', '.join(ballot.user)})"] if ballot.awaits_user else []
    return ", then ".join([*user, *filter(None, [" and ".join(staff)])])


def vote_of(ballot: Ballot, by: str, roles: Sequence[str], note: str | None = None) -> Vote:
    own = person(by) in map(person, ballot.user)
    return Vote(by=by, roles=tuple(roles), note=note, own=own, confirms=own and ballot.awaits_user)


def ensure_entitled(ballot: Ballot, vote: Vote, to: str, terms: ApprovalSettings | None = None) -> None:
    """Raises `Refused` unless this person is among the staff whose votes count, or would by `terms` if any were due."""
    demands = ballot.needs.demands or (Demand.of(terms or ApprovalSettings()),)
    vote = vote.model_copy(update={"confirms": False})
    if any(counts(vote, demand, ballot) for demand in demands):
        return
    if vote.own and not any(demand.self_approval for demand in demands):
        raise Refused(f"{vote.by} is this task's own user, so someone else must {to}.")
    wanted = " or ".join(dict.fromkeys(role for demand in demands for role in roles_for(demand, ballot)))
    raise Refused(f"It takes the role {wanted} to {to}, and {vote.by} has {', '.join(vote.roles) or 'none'}.")


def ensure_may_resolve(ballot: Ballot, answer: Resolve | Complete) -> None:
    """Raises `Refused` unless this person may say this of a write whose outcome is unknown.

    That it did not land lets it be made again, so that takes someone who could have approved it. That it landed can
    cause no second write, and anyone may say it.
    """
    if isinstance(answer, Resolve) and not answer.landed:
        to = "have this write sent again" if answer.resend else "give this write up as failed"
    elif isinstance(answer, Complete) and answer.error and any(demand.roles for demand in ballot.needs.demands):
        to = "say that this write failed, since its outcome is unknown"
    else:
        return
    ensure_entitled(ballot, vote_of(ballot, answer.by or "its sender", answer.roles), to)
