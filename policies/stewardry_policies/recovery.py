"""What to do next about a write, given its rows in the ledger. This is what keeps a write from happening twice."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from stewardry.config.policy import CheckRecovery
from stewardry.items import Decision
from stewardry.records.calls import SEND_WINDOW, Attempt, Basis, Result, Settlement, doubts
from stewardry.records.values import format_duration
from stewardry.records.versions import Tool

KEY_RESENDS = 3
LONGEST_WAIT = timedelta(seconds=35)
"""The longest wait for a write to settle. Waiting holds a worker's slot, and delays a cancel."""
_RECOVERY_CLAIMS = ("recovery", "settles_within", "key_argument")
_GIVEN_UP = Result(
    status="error",
    code="failed",
    fault="tool",
    message="A person found that this call did not land, and chose not to have it sent again.",
    suggestion="Do not repeat it unless you are asked to.",
)


@dataclass(frozen=True)
class Send:
    basis: Basis


@dataclass(frozen=True)
class Check:
    tool: str


@dataclass(frozen=True)
class Ask:
    reason: str
    obstacle: Settlement | None = None
    """The failure that keeps the doubt from being settled unaided, if that is all that does."""


@dataclass(frozen=True)
class Done:
    result: Result


@dataclass(frozen=True)
class GiveUp:
    result: Result


def safest(pinned: Tool, deployed: Tool | None) -> Tool:
    """The pinned tool, with its claims about recovery cut down to those that the deployed version still makes.

    `recovery` and `errors` are claims about the tool's code, and no task pins code. So they hold only while the
    deployed version makes them.
    """
    if deployed is None:
        return pinned.model_copy(update={"recovery": "ask", "errors": "uncertain"})
    unchanged = all(getattr(deployed, claim) == getattr(pinned, claim) for claim in _RECOVERY_CLAIMS)
    safer = {
        "recovery": pinned.recovery if unchanged else "ask",
        "key_lifetime": min(pinned.key_lifetime, deployed.key_lifetime),
        "errors": deployed.errors,
    }
    return pinned.model_copy(update=safer)


def is_resend(attempts: Sequence[Attempt]) -> bool:
    """Whether the next attempt follows one that may have arrived, whatever anyone has said about the earlier one."""
    return any(attempt.unknown for attempt in attempts)


def key_time_left(tool: Tool, attempts: Sequence[Attempt]) -> timedelta:
    """For how much longer the service can be relied on to know the key of a write that is in doubt."""
    return tool.key_lifetime - max(attempt.age for attempt in attempts if attempt.unknown)


def next_move(
    tool: Tool, attempts: Sequence[Attempt], resolution: Decision | None, *, mended: bool = False, probing: bool = False
) -> Send | Check | Ask | Done | GiveUp:
    """Decide what to do next about a write, given its attempts so far.

    `resolution` is a person's decision about the latest attempt. `mended` says that a person has seen to the cause of
    its refusal. `probing` allows one more resend under the key, however many there have been.
    """
    if landed := [attempt.settlement for attempt in attempts if attempt.landed and attempt.settlement]:
        return Done(landed[0].result)
    latest = attempts[-1].settlement if attempts else None
    if resolution and resolution.outcome == "failed":
        return GiveUp(_GIVEN_UP)
    if resolution and resolution.outcome == "landed" and not _refused(attempts):
        return Done(Result(status="ok", data=resolution.result, message="A person confirmed that this call landed."))
    if not (doubted := doubts(attempts)):
        refusal = latest.result if latest and _refused(attempts) else None
        return Done(refusal) if refusal and not (mended and refusal.needs_person) else Send("first")
    if resolution and resolution.outcome == "not_landed":
        return Send("person")
    if isinstance(tool.recovery, CheckRecovery):
        return Check(tool.recovery.check)
    if tool.recovery != "key" or _resend_refused(attempts) or any(map(_abandoned, doubted)):
        return Ask(_doubt_reason(attempts, doubted))
    if key_time_left(tool, attempts) <= timedelta():
        lifetime = (
            f"It is older than key_lifetime ({format_duration(tool.key_lifetime)}), so its key may have been forgotten."
        )
        return Ask(f"{_doubt_reason(attempts, doubted)} {lifetime}")
    if _resends(attempts, "key") >= KEY_RESENDS and not probing:
        return Ask(_doubt_reason(attempts, doubted), obstacle=latest)
    return Send("key")


def after_check(tool: Tool, attempts: Sequence[Attempt], found: Result | None) -> Send | Ask | Done:
    """Decide what to do about a write in doubt, once its check has answered.

    `found` is the write's result if the check says that it landed. `attempts` were read before the check began.
    """
    if found:
        return Done(found)
    doubted = doubts(attempts)
    if not all(_cannot_land_later(tool, attempt) for attempt in doubted):
        return Ask(f"{_doubt_reason(attempts, doubted)} Its check does not find it, but it may still be under way.")
    if _resend_refused(attempts) or _resends(attempts, "check") >= KEY_RESENDS:
        return Ask(f"{_doubt_reason(attempts, doubted)} Its check does not find it, after {len(attempts)} attempts.")
    return Send("check")


def surprise(tool: Tool, attempts: Sequence[Attempt], decision: Decision | None) -> str | None:
    """What staff must be told if an outcome that came late contradicts what the task went by. Otherwise None.

    `decision` is a person's decision about the last attempt.
    """
    first_landed = next((index for index, attempt in enumerate(attempts) if attempt.landed), None)
    decided = decision.outcome if decision else None
    if first_landed is None:
        refused = decided == "landed" and not doubts(attempts) and attempts[-1].settlement
        return (
            f"A person said that this write landed, but its answer came late: {_message(refused)}" if refused else None
        )
    later = attempts[first_landed + 1 :]
    repeats = [attempt for attempt in later if not _repeats_nothing(tool, attempts[first_landed], attempt)]
    if any(attempt.landed for attempt in repeats):
        return "This write landed twice: it was sent again, and the first attempt turned out to have landed too."
    if repeats:
        return "This write may have landed twice: it was sent again, and the first attempt turned out to have landed."
    if decided == "failed":
        return "A person gave this write up as not landed, but its answer came late: it did land."
    never_resent = any(attempt.basis == "person" for attempt in later) and all(map(_never_left, later))
    if decided == "not_landed" or never_resent:
        return "A person said that this write had not landed, but its answer came late: it did land."
    return None


def _never_left(attempt: Attempt) -> bool:
    return attempt.settlement is not None and attempt.settlement.outcome == "unsent"


def _repeats_nothing(tool: Tool, landed: Attempt, later: Attempt) -> bool:
    """Whether a later attempt cannot have done a second time what a landed one did."""
    keyed = tool.recovery == "key" and landed.age - later.age < tool.key_lifetime
    return later.basis == "key" or keyed or not (later.landed or later.unknown) or _resend_refused([later])


def _refused(attempts: Sequence[Attempt]) -> bool:
    """Whether the tool itself turned the write down, and nothing of it is in doubt."""
    latest = attempts[-1].settlement if attempts and not attempts[-1].asks else None
    return latest is not None and latest.outcome in ("refused", "reported") and not doubts(attempts)


def _resend_refused(attempts: Sequence[Attempt]) -> bool:
    """Whether the latest attempt was a resend that the tool refused.

    A ledger of format 1 has such an attempt as `refused` or `reported`.
    """
    latest = None if attempts[-1].asks else attempts[-1].settlement
    return latest is not None and (latest.resend_refused or latest.outcome in ("refused", "reported"))


def _resends(attempts: Sequence[Attempt], basis: Basis) -> int:
    return sum(attempt.basis == basis for attempt in attempts)


def wait_before_check(tool: Tool, attempts: Sequence[Attempt]) -> timedelta:
    """How long until a check that finds nothing allows a resend, if that is worth waiting for."""
    if tool.settles_within is None or any(map(_outlasted, doubts(attempts))):
        return timedelta()
    left = SEND_WINDOW + tool.settles_within - min(attempt.age for attempt in doubts(attempts))
    return left if timedelta() < left <= LONGEST_WAIT else timedelta()


def _outlasted(attempt: Attempt) -> bool:
    """Whether the attempt is known to have gone on in a way that `settles_within` does not cover."""
    return attempt.settlement is not None and (attempt.settlement.outlasted or attempt.settlement.abandoned)


def _abandoned(attempt: Attempt) -> bool:
    return attempt.settlement is not None and attempt.settlement.abandoned


def _cannot_land_later(tool: Tool, attempt: Attempt) -> bool:
    if _outlasted(attempt):
        return False
    return tool.settles_within is not None and attempt.age >= SEND_WINDOW + tool.settles_within


def _doubt_reason(attempts: Sequence[Attempt], doubted: Sequence[Attempt]) -> str:
    if _resend_refused(attempts) and (refusal := attempts[-1].settlement):
        first = next(
            (attempt.settlement for attempt in attempts if attempt.unknown and attempt.settlement is not refusal), None
        )
        reason = (
            f"The write was sent again and refused, perhaps because an earlier attempt has landed: {_message(refusal)}"
        )
        return f"{reason} The first in doubt had got: {_message(first)}" if first else reason
    if settlement := doubted[-1].settlement:
        return f"The write was sent and its outcome is unknown: {_message(settlement)}"
    return "The worker that was sending this write stopped before it recorded an outcome."


def _message(settlement: Settlement) -> str:
    return f"{(settlement.result.message or '').rstrip('.')}."
