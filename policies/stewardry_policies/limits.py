"""The limits on one task, checked before each model call."""

from collections.abc import Sequence
from dataclasses import dataclass

from stewardry.config.agent import Limits
from stewardry.records.steps import Allowance
from stewardry.records.values import format_duration


@dataclass(frozen=True, kw_only=True)
class Progress:
    step: int
    active_ms: int
    repeated_tool: str
    repeats: int
    """How often, within the allowance, the latest step's most repeated call has given the same result."""


@dataclass(frozen=True)
class Trip:
    """One or more limits that a task has reached."""

    reason: str
    renewed: Allowance
    """The allowance after a resume: a fresh start for the limits that tripped, and for no other."""


def trip(limits: Limits, allowance: Allowance, progress: Progress) -> Trip | None:
    """The limits that a task has reached, or None if it may take another step."""
    reasons, renewals = [], {}
    if progress.step - allowance.steps_after >= limits.steps:
        reasons.append(f"The steps limit of {limits.steps} model calls is reached.")
        renewals["steps_after"] = progress.step
    if progress.active_ms - allowance.active_after_ms >= limits.active_time.total_seconds() * 1000:
        reasons.append(f"The active_time limit of {format_duration(limits.active_time)} is reached.")
        renewals["active_after_ms"] = progress.active_ms
    if progress.repeats >= limits.repeats:
        reasons.append(
            f"The repeats limit is reached: the same call to {progress.repeated_tool} "
            f"gave the same result {progress.repeats} times."
        )
        renewals["repeats_after"] = progress.step
    if progress.step - allowance.errors_after >= limits.errors:
        reasons.append(f"The errors limit is reached: every call has been an error for {limits.errors} steps.")
        renewals["errors_after"] = progress.step
    return Trip(" ".join(reasons), allowance.model_copy(update=renewals)) if reasons else None


def next_turn(allowance: Allowance, step: int) -> Allowance:
    """The allowance for a conversation's next turn: steps and repeats start again with each answered question."""
    return allowance.model_copy(update={"steps_after": step, "repeats_after": step})


def after_step(allowance: Allowance, step: int, statuses: Sequence[str]) -> Allowance:
    """The allowance after a step. Errors count only while they come in a row, so any other step resets their count."""
    all_errors = statuses and all(status == "error" for status in statuses)
    return allowance if all_errors else allowance.model_copy(update={"errors_after": step})
