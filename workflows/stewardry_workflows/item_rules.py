"""What follows from a task's open items: the task's state, their deadlines, and whether a no stops the task."""

from datetime import datetime

from stewardry.items import (
    ABOUT_ONE_CALL,
    Approval,
    Callback,
    Decision,
    Handover,
    Item,
    Outage,
    Question,
    Subtask,
    UnknownOutcome,
)
from stewardry.records.tasks import State
from stewardry.records.values import format_duration
from stewardry_policies import voting


def holds_all(handovers: list[Handover], *, in_session: bool) -> bool:
    """Whether nothing of a task may go on. A gateway's session is not held by the trouble of one call."""
    return not all(each.outage or (in_session and each.cause in ABOUT_ONE_CALL) for each in handovers)


def state_of(items: list[Item], *, in_session: bool = False) -> tuple[State, str | None]:
    if in_session and not items:
        return "waiting_input", None
    if stops := [item for item in items if isinstance(item, Handover | UnknownOutcome)]:
        return "paused", stops[0].reason
    if any(isinstance(item, Approval) for item in items):
        return "waiting_approval", None
    if not all(isinstance(item, Subtask | Outage) or (isinstance(item, Callback) and item.poll) for item in items):
        return "waiting_input", None
    return "running", next((str(item) for item in items if isinstance(item, Outage)), None)


def with_deadline(item: Item, now: datetime) -> Item:
    if isinstance(item, Approval):
        return voting.opened(item, now)
    if isinstance(item, Callback):
        return item.model_copy(update={"expires_at": now + item.completes_within})
    if isinstance(item, Question) and item.idle_timeout:
        return item.model_copy(update={"expires_at": now + item.idle_timeout})
    return item


def why_overdue(item: Callback) -> str:
    return (
        f"{item.tool} has not {'finished' if item.poll else 'called back'} within "
        f"{format_duration(item.completes_within)}. Give the call its result with complete (its id is {item.id}) and "
        "resume, or just resume to wait as long again."
    )


def stops_the_task(approval: Approval, decision: Decision, *, in_session: bool) -> bool:
    if in_session and decision.by in approval.ballot.user:  # A caller that takes a call back holds up no others.
        return False
    if decision.outcome == "expired" and approval.terms.on_expiry == "pause":
        return True
    return decision.outcome in ("rejected", "expired") and approval.terms.on_reject == "pause"
