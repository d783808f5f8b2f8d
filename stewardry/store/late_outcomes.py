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
    last, unknown_id = attempts[-1], attempts[-1].unknown_outcome_id(task)
    if any(attempt.landed for attempt in attempts):
        decision = Decision(outcome="landed", note="The tool's own answer came late.")
    else:
        decision = Decision(outcome="withdrawn", note="The tool's own answer came late, and was an error.")
    await sql.run("items.expect", task, unknown_id, last.step)
    if not await sql.value("items.decide", task, unknown_id, decision):
        return False
    await events.append(sql, task, [Decided(step=last.step, id=unknown_id, decision=decision)])
    await sql.run("watchdog.expect_movement_by_key", task)
    return True


async def answer_on(sql: Session, task: UUID, attempt: Attempt) -> Decision | None:
    """Return the decision on the item that asked about this attempt's outcome, if there is one."""
    unknown_id = attempt.unknown_outcome_id(task)
    return (await items.decisions(sql, task, [unknown_id])).get(unknown_id)


async def report(sql: Session, task: UUID, attempt: Attempt, reason: str) -> None:
    """Open an item that tells staff that a write's real outcome differs from what the task believes.

    The task does not wait for them.
    """
    report_id = item_id(task, "late_outcome", attempt.step, attempt.position)
    item = attempt.unknown_outcome(task, reason).model_copy(update={"id": report_id, "discrepancy": True})
    if not await items.open_for_staff(sql, task, item):
        await sql.run("items.refresh", task, report_id, item, "staff")
