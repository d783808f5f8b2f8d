"""What follows when an attempt's outcome comes after people were asked about it."""

from collections.abc import Sequence
from uuid import UUID

from stewardry.items import Decision, item_id
from stewardry.records.calls import Attempt, doubts
from stewardry.records.events import Decided
from stewardry.store import events, items
from stewardry.store.session import Session


async def close_settled(sql: Session, task: UUID, attempts: Sequence[Attempt]) -> bool:
    """Close the item that asks whether a write landed, if the ledger knows. Returns whether the task must be woken.

    The decision is stored even if the workflow has yet to open the item, so that it cannot be opened afterwards.
    """
    if doubts(attempts):
        return False
    last, name = attempts[-1], attempts[-1].unknown_outcome_id(task)
    if any(attempt.landed for attempt in attempts):
        decision = Decision(outcome="landed", note="The tool's own answer came late.")
    else:
        decision = Decision(outcome="withdrawn", note="The tool's own answer came late, and was an error.")
    await sql.run("items.expect", task, name, last.step)
    if not await sql.value("items.decide", task, name, decision):
        return False
    await events.append(sql, task, [Decided(step=last.step, id=name, decision=decision)])
    await sql.run("watchdog.nudge_by_key", task)
    return True


async def answer_on(sql: Session, task: UUID, attempt: Attempt) -> Decision | None:
    name = attempt.unknown_outcome_id(task)
    return (await items.decisions(sql, task, [name])).get(name)


async def report(sql: Session, task: UUID, attempt: Attempt, reason: str) -> None:
    """Tell staff that a write did not go as the task takes it to have gone. The task does not wait for them."""
    name = item_id(task, "late_outcome", attempt.step, attempt.position)
    item = attempt.unknown_outcome(task, reason).model_copy(update={"id": name, "discrepancy": True})
    if not await items.open_for_staff(sql, task, item):
        await sql.run("items.refresh", task, name, item, "staff")
