"""What to do next about a write, given its rows in the ledger. This is what keeps a write from happening twice."""

from collections.abc import Sequence
from dataclasses import dataclass

from stewardry.calls import SEND_WINDOW, Attempt, Basis, Result, doubts
from stewardry.items import Decision
from stewardry.policy import CheckRecovery
from stewardry.versions import Tool

KEY_RESENDS = 3


@dataclass(frozen=True)
class Send:
    basis: Basis


@dataclass(frozen=True)
class Check:
    tool: str


@dataclass(frozen=True)
class Ask:
    reason: str


@dataclass(frozen=True)
class Done:
    result: Result


def safest(pinned: Tool, today: Tool | None) -> Tool:
    """`recovery` is a claim about the tool's code, which no task pins. It is relied on only while it is made."""
    claims = ("recovery", "settles_within", "key_argument")
    if today and all(getattr(today, claim) == getattr(pinned, claim) for claim in claims):
        return pinned
    return pinned.model_copy(update={"recovery": "ask"})


def next_move(
    tool: Tool, attempts: Sequence[Attempt], resolution: Decision | None, *, mended: bool = False
) -> Send | Check | Ask | Done:
    """`resolution` is a person's answer about the latest attempt. `mended`: one has seen to its refusal."""
    settlements = [attempt.settlement for attempt in attempts if attempt.settlement]
    if landed := [settlement for settlement in settlements if settlement.outcome in ("landed", "accepted")]:
        return Done(landed[0].result)
    latest = attempts[-1].settlement if attempts else None
    refusal = latest.result if latest and latest.outcome in ("refused", "reported") else None
    doubted = doubts(attempts)
    if not doubted:
        return Done(refusal) if refusal and not (mended and refusal.needs_person) else Send("first")
    if resolution and resolution.outcome == "landed":
        return Done(Result(status="ok", data=resolution.result, message="A person confirmed that this call landed."))
    if resolution and resolution.outcome == "not_landed":
        return Send("person")
    if isinstance(tool.recovery, CheckRecovery):
        return Check(tool.recovery.check)
    if refusal:
        return Ask(f"{_trouble(doubted)} Sent again, it was refused, perhaps for that very reason: {refusal.message}")
    if tool.recovery == "key" and sum(attempt.basis == "key" for attempt in attempts) < KEY_RESENDS:
        return Send("key")
    return Ask(_trouble(doubted))


def after_check(tool: Tool, attempts: Sequence[Attempt], found: Result | None) -> Send | Ask | Done:
    """`found` is the write's result if the check says that it landed. `attempts` were read before the check began."""
    if found:
        return Done(found)
    doubted = doubts(attempts)
    if not all(_cannot_land_later(tool, attempt) for attempt in doubted):
        return Ask(f"{_trouble(doubted)} Its check does not find it, but it may still be under way.")
    if sum(attempt.basis == "check" for attempt in attempts) >= KEY_RESENDS:
        return Ask(f"{_trouble(doubted)} Its check does not find it, after {len(attempts)} attempts.")
    return Send("check")


def _cannot_land_later(tool: Tool, attempt: Attempt) -> bool:
    return tool.settles_within is not None and attempt.age >= SEND_WINDOW + tool.settles_within


def _trouble(doubted: Sequence[Attempt]) -> str:
    if settlement := doubted[-1].settlement:
        return f"The write was sent and its outcome is unknown: {(settlement.result.message or '').rstrip('.')}."
    return "The worker that was sending this write stopped before it recorded an outcome."
