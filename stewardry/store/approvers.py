"""Who answers for a write once it has been sent, as the journal tells it: who may resolve it, and who may undo it."""

from dataclasses import dataclass
from uuid import UUID

from stewardry.config.policy import ApprovalSettings
from stewardry.records import voters
from stewardry.records.ballots import Ballot, Demand, Needs
from stewardry.records.calls import Verdict, idempotency_key
from stewardry.records.undo import UndoStarter
from stewardry.store import agents, tasks
from stewardry.store.session import Session


@dataclass(frozen=True)
class Approvers:
    """Who may resolve or undo one write. The ballots have no votes."""

    position: int
    terms: ApprovalSettings
    took: Ballot | None
    """What its approval or its grant demanded. None if it needed neither."""
    to_resolve: Ballot
    """Those who approved it or could have, or else its tool's approvers."""


async def by_write(sql: Session, task: UUID, step: int | None = None) -> dict[str, Approvers]:
    """Return the approvers of each write of a task, or of one step, by idempotency key.

    Pruning leaves all that this needs.
    """
    row = await tasks.row(sql, task)
    tools = (await agents.version(sql, row.version)).tools if row.version else {}
    approvers = {}
    for call in await sql.rows("approvers.writes", task, step):
        verdict = Verdict(**call["verdict"])
        terms = tools[call["tool"]].approval if call["tool"] in tools else ApprovalSettings()
        tool_ballot = voters.ballot_for(terms, row.user)
        approved = Ballot(**call["ballot"]) if call["ballot"] else Ballot(needs=verdict.needs or Needs(demands=()))
        demanded = None
        if approved.needs.demands:
            demanded = Ballot(
                needs=Needs(demands=approved.needs.demands), user=tool_ballot.user, escalated=approved.escalated
            )
        elif call["granted"]:
            demanded = Ballot(
                needs=Needs(demands=(Demand.of(terms).model_copy(update={"quorum": 1}),)), user=tool_ballot.user
            )
        key = idempotency_key(task, call["step"], call["position"])
        approvers[key] = Approvers(call["position"], verdict.terms or terms, demanded, demanded or tool_ballot)
    return approvers


async def propose_undo(sql: Session, task: UUID, undo_id: str, starter: UndoStarter) -> None:
    """Store who starts an undo of a task. The workflow's input cannot say that, since anyone could write it."""
    await sql.run("approvers.propose_undo", task, undo_id, starter)


async def take_undo(sql: Session, task: UUID, undo_id: str, undo: UUID) -> None:
    """Bind the stored starter to this undo. Only the first undo with that id gets it."""
    await sql.run("approvers.take_undo", task, undo_id, str(undo))


async def undo_starter(sql: Session, task: UUID, undo: UUID) -> UndoStarter | None:
    starter = await sql.value("approvers.undo_starter", task, str(undo))
    return UndoStarter(**starter) if starter else None
