"""The checks. Each is a pure function from the evidence to its complaints, and imports nothing of the runtime."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import get_args

from benchmarks.chaos.evidence import Evidence, Money
from benchmarks.chaos.schedule import KINDS
from benchmarks.chaos.workload import RECOVERY, StepMishap, WriteMishap

Check = Callable[[Evidence], Iterator[str]]

FAULTS: tuple[str, ...] = (*KINDS, *get_args(WriteMishap), *get_args(StepMishap))
ANSWERS = ("approved", "edited", "rejected", "said landed", "said not landed", "resumed", "budget raised")


def effects(evidence: Evidence, ref: str) -> int:
    """How often a write took effect. Only a tool that really honours keys deduplicates, whatever is declared."""
    landed = [sent for sent in evidence.sent.get(ref, []) if sent.landed]
    keys = {sent.key for sent in landed if RECOVERY[sent.tool] == "key"}
    return len(keys) + sum(RECOVERY[sent.tool] != "key" for sent in landed)


def no_write_twice(evidence: Evidence) -> Iterator[str]:
    for ref, requests in evidence.sent.items():
        if (times := effects(evidence, ref)) > 1:
            yield f"{requests[0].tool} {ref} took effect {times} times"


def none_unapproved(evidence: Evidence) -> Iterator[str]:
    """Every request counts, landed or not: it is the call that an operator had approved, or one that needs nobody."""
    unasked = {write.ref: write for job in evidence.jobs for write in job.writes if write.verdict == "unasked"}
    for ref, requests in evidence.sent.items():
        for sent in requests:
            allowed = [(given.tool, given.arguments) for given in evidence.consents.get(ref, []) if given.at <= sent.at]
            allowed += [(unasked[ref].tool, unasked[ref].arguments)] if ref in unasked else []
            if not allowed:
                yield f"{sent.tool} {ref} was sent with no approval"
            elif (sent.tool, sent.arguments) not in allowed:
                yield f"{sent.tool} {ref} was sent with {sent.arguments}, and what was allowed is {allowed[0]}"


def reports_are_true(evidence: Evidence) -> Iterator[str]:
    for job in evidence.jobs:
        if (ending := evidence.endings.get(job.id)) and ending.state == "completed":
            landed = {write.ref for write in job.writes if effects(evidence, write.ref)}
            yield from (f"{ref} is reported as done, and never landed" for ref in ending.done if ref not in landed)
            yield from (f"{ref} landed, and is not reported as done" for ref in sorted(landed - set(ending.done)))


def every_task_ends(evidence: Evidence) -> Iterator[str]:
    """And not by leaving its work undone: only a rejection excuses a write."""
    for job in evidence.jobs:
        if (ending := evidence.endings.get(job.id)) is None:
            yield f"{job.id} was never started"
        elif ending.state != "completed":
            yield f"{job.id} is {ending.state} {ending.waits_for}".strip()
        else:
            due = (write.ref for write in job.writes if write.verdict != "rejected")
            yield from (f"{job.id} ended without {ref}" for ref in due if not effects(evidence, ref))


def keys_need_no_person(evidence: Evidence) -> Iterator[str]:
    for doubt in evidence.doubts:
        if evidence.recovery[doubt.tool] == "key":
            yield f"a person was asked about {doubt.tool} {doubt.ref}: {doubt.reason}"


def no_gap_in_events(evidence: Evidence) -> Iterator[str]:
    for task, ending in evidence.endings.items():
        if not ending.events and ending.state == "completed":
            yield f"{task} has no events"
        elif wrong := [(due, seq) for due, seq in enumerate(ending.events, 1) if seq != due]:
            yield f"{task} has event {wrong[0][1]} where {wrong[0][0]} is due"


def no_budget_passed(evidence: Evidence) -> Iterator[str]:
    """At every bill, and not only at the end, since a later raise would cover an earlier excess."""
    spent = 0.0
    for bill in evidence.bills:
        spent += bill.amount
        if spent > (allowed := allowed_by(evidence, bill)) + 1e-9:
            yield f"{spent:.6f} was spent while the budget was {allowed:.6f}"


def allowed_by(evidence: Evidence, bill: Money) -> float:
    """The days' budgets are added up, as a call that is reserved before midnight may be served after it."""
    first = evidence.first_budget
    days = (first.day + timedelta(days=later) for later in range((bill.day - first.day).days + 1))
    raises = [raised for raised in evidence.raises if raised.at <= bill.at]
    return sum(max([first.amount, *(raised.amount for raised in raises if raised.day == day)]) for day in days)


def no_worker_crashes(evidence: Evidence) -> Iterator[str]:
    yield from evidence.crashes


def every_fault_happened(evidence: Evidence) -> Iterator[str]:
    for kind in (*FAULTS, *ANSWERS):
        if not evidence.hit[kind]:
            yield f"{kind}: " + ("never hit anything" if evidence.happened[kind] else "never happened")


AT_ANY_MOMENT: tuple[Check, ...] = (
    no_write_twice,
    none_unapproved,
    keys_need_no_person,
    no_budget_passed,
    no_worker_crashes,
)
AT_THE_END: tuple[Check, ...] = (reports_are_true, every_task_ends, no_gap_in_events, every_fault_happened)


def complaints(evidence: Evidence, *, finished: bool = True) -> dict[str, list[str]]:
    """By check. A run that is not finished is judged only by those that must hold at any moment."""
    checks = AT_ANY_MOMENT + AT_THE_END if finished else AT_ANY_MOMENT
    return {check.__name__: list(check(evidence)) for check in checks}
