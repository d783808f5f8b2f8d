"""What a task is told once, or tells once: its deadline, and that it is using more tokens than expected."""

from collections.abc import Collection
from datetime import UTC

from stewardry.items import Handover, item_id
from stewardry.records.events import Alert, Planned
from stewardry.records.steps import Step
from stewardry.temporal.protocol import Deadline
from stewardry_activities.runtime.task_context import TaskContext
from stewardry_policies.budgets import ALERT_AT

WARN_AFTER = 0.8
"""The share of a task's time that has passed when it is warned."""


def deadline(ctx: TaskContext) -> Deadline | None:
    started, usual = ctx.task.created_at, ctx.version.limits.deadline
    due = ctx.task.terms.due(started) or (started + usual if usual else None)
    return Deadline(warn_at=min(due, started + (due - started) * WARN_AFTER), at=due) if due else None


def too_late(ctx: TaskContext, decided: Collection[str]) -> Handover | None:
    """Return a handover if the deadline has passed before the first step.

    The workflow learns of the deadline from the first plan, and by then that step would be under way.

    Once anything has been decided, it has had a plan, and keeps the deadline itself.
    """
    due, handover_id = deadline(ctx), item_id(ctx.key, "deadline")
    if ctx.task.step or due is None or ctx.task.now < due.at or decided:
        return None
    when = f"{due.at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
    return Handover(
        id=handover_id,
        step=0,
        cause="deadline",
        reason=f"The deadline had passed before the first step: it was {when}.",
    )


def for_model(ctx: TaskContext, before: Step | None) -> dict[str, str]:
    """Return what the model has yet to be told of the deadline, by the name under which it is noted as told."""
    due, now = deadline(ctx), ctx.task.now
    if due is None:
        return {}
    times = f"{due.at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC, and it is now {now.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
    if now >= due.at:
        name, text = "deadline passed", f"The deadline has passed: it was {times}. Finish as soon as you can."
    elif now >= due.warn_at:
        name, text = "deadline near", f"The deadline is near: it is {times}. Finish, or escalate."
    else:
        name, text = "deadline", f"This task has a deadline: it is {times}."
    return {} if before and name in before.noted else {name: text}


def alerts(ctx: TaskContext, before: Step | None, planned: Planned) -> dict[str, Alert]:
    """Return an alert, once for a task, when it has used `ALERT_AT` times the tokens that were expected."""
    expected = ctx.task.terms.expected_tokens or ctx.version.limits.expected_tokens
    used = ctx.task.tokens + planned.input_tokens + planned.output_tokens
    if expected is None or used < ALERT_AT * expected or (before and "tokens" in before.noted):
        return {}
    text = f"The task has used {used:,} tokens, and {expected:,} were expected."
    return {"tokens": Alert(step=planned.step, about="tokens", text=text)}
