"""Resolving an unknown outcome that no workflow holds: its task has ended, or its write landed twice."""

from uuid import UUID

from stewardry.errors import Refused
from stewardry.items import Decision, UnknownOutcome
from stewardry.records import voters
from stewardry.records.ballots import Ballot
from stewardry.records.events import Decided, SignalRefused
from stewardry.records.signals import Resolve, unsigned
from stewardry.records.values import cut
from stewardry.store import approvers, events, item_messages, items, signatures, tasks
from stewardry.store.session import Session
from stewardry.temporal.protocol import AcknowledgeRequest


async def ballot(sql: Session, task: UUID, item: UnknownOutcome) -> Ballot:
    """Who may resolve an item, whether or not it was stored with a ballot."""
    if item.ballot:
        return item.ballot
    write = (await approvers.by_write(sql, task, item.step)).get(item.idempotency_key)
    return write.to_resolve if write else Ballot()


async def resolve(sql: Session, task_id: str, answer: Resolve, signed: bool) -> Decided | SignalRefused | None:
    """Take or refuse an answer as a workflow would, and return the event that records it.

    Returns None if the item is a workflow's to answer.
    """
    row = await sql.row("items.without_workflow", task_id, answer.id)
    if row is None:
        return None
    task, item = row["key"], UnknownOutcome(**row["body"])
    await tasks.lock(sql, task)
    try:
        await _ensure_acceptable(sql, task, item, answer, signed)
    except Refused as refusal:
        payload = cut(answer.model_dump_json(exclude_defaults=True), 2000)
        refused = SignalRefused(step=item.step, signal="resolve", reason=str(refusal), payload=payload)
        await events.append(sql, task, [refused])
        return refused
    return await _decide(sql, task, item, answer)


async def acknowledge(sql: Session, request: AcknowledgeRequest) -> bool:
    """Close an item about a write that landed twice, on a signal. Returns False if the signal does not close one.

    The cockpit closes such items itself, so what comes through Temporal is never signed.
    """
    task, answer = request.task, request.answer
    await tasks.lock(sql, task)
    row = (await items.stored(sql, task, [answer.id])).get(answer.id)
    if not (row and isinstance(row.item, UnknownOutcome) and row.item.discrepancy):
        return False
    if row.decided:  # By this very answer, if the activity is run again.
        return (await items.decisions(sql, task, [answer.id]))[answer.id] == _decision(row.item, answer)
    if await signatures.demanded(sql, task):
        return False
    await _decide(sql, task, row.item, answer)
    return True


async def _ensure_acceptable(sql: Session, task: UUID, item: UnknownOutcome, answer: Resolve, signed: bool) -> None:
    if not signed and await signatures.demanded(sql, task):
        raise Refused(unsigned("resolve"))
    if first := (await items.decisions(sql, task, [item.id])).get(item.id):
        raise Refused(f"{item.id} was already answered: {first}.")
    if answer.seen is not None and (missed := item_messages.missed(item, answer.seen)):
        raise Refused(missed)
    if not item.discrepancy:
        voters.ensure_may_resolve(await ballot(sql, task, item), answer)


def _decision(item: UnknownOutcome, answer: Resolve) -> Decision:
    """Return the decision that an answer makes. Any answer about a write that landed twice only acknowledges that."""
    return Decision(outcome="landed", by=answer.by) if item.discrepancy else answer.decision


async def _decide(sql: Session, task: UUID, item: UnknownOutcome, answer: Resolve) -> Decided:
    decided = Decided(step=item.step, id=item.id, decision=_decision(item, answer))
    await sql.run("items.decide", task, item.id, decided.decision)
    write = (await approvers.by_write(sql, task, item.step)).get(item.idempotency_key)
    if write and decided.decision.outcome != "landed":
        await sql.run("ledger.rule_out", task, item.step, write.position)  # It no longer counts in totals.
    await events.append(sql, task, [decided])
    return decided
