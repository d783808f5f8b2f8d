"""The checks. Each is a pure function from the evidence to its complaints, and imports nothing of the runtime."""

import math
import signal
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import get_args

from benchmarks.chaos import questions
from benchmarks.chaos.evidence import Evidence, Halt, Money, Raise, Sent
from benchmarks.chaos.schedule import Kind
from benchmarks.chaos.workload import (
    FORGETFUL,
    KEY_MEMORY,
    POISON,
    RECOVERY,
    Job,
    Moment,
    Repeat,
    StepMishap,
    WriteMishap,
)

Check = Callable[[Evidence], Iterator[str]]

MOST_POISON_RUNS = 3
FAULTS: tuple[str, ...] = (
    *get_args(Kind),
    *get_args(WriteMishap),
    *get_args(StepMishap),
    *get_args(Repeat),
    "halt",
    *(f"cancel during {moment}" for moment in get_args(Moment)),
)
ANSWERS = (
    *("approved", "edited", "rejected", "said landed", "said not landed", "resumed", "budget raised", "lifted"),
    *("resumed after a restore", "lost write acknowledged", "lost write rejected"),
)


def effective(evidence: Evidence, ref: str) -> list[Sent]:
    """The requests that took effect. A tool deduplicates only if, and for as long as, it really honours keys."""
    took: list[Sent] = []
    for sent in sorted((sent for sent in evidence.sent.get(ref, []) if sent.landed), key=lambda sent: sent.landed_at):
        memory = KEY_MEMORY if sent.tool == FORGETFUL else math.inf if RECOVERY[sent.tool] == "key" else -math.inf
        if not any(earlier.key == sent.key and sent.at - earlier.landed_at < memory for earlier in took):
            took.append(sent)
    return took


def effects(evidence: Evidence, ref: str) -> int:
    return len(effective(evidence, ref))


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


def halts_hold(evidence: Evidence) -> Iterator[str]:
    """From the return of `halt` to its lift, nothing arrives or takes effect but one request for each that it named."""
    for halt in evidence.halts:
        since, until, named = halt.returned, _end_of(evidence, halt), Counter(halt.reported)
        for ref in (write.ref for job in evidence.jobs if halt.agent in (None, job.agent) for write in job.writes):
            if sum(since < sent.at < until for sent in evidence.sent.get(ref, [])) > named[ref]:
                yield f"{ref} was sent during a halt"
            elif not named[ref] and any(since < sent.landed_at < until for sent in effective(evidence, ref)):
                yield f"{ref} landed during a halt that had not named it"


def _end_of(evidence: Evidence, halt: Halt) -> float:
    """A restore takes back a halt that its backup may not have."""
    lost = (each.at for each in evidence.restores if each.backup_began < halt.returned and halt.asked < each.at)
    return min([halt.lifted, *lost])


def cancels_hold(evidence: Evidence) -> Iterator[str]:
    """A write that was under way may go on. One that the model proposed, or a person approved, afterwards may not."""
    for job in evidence.jobs:
        if cancel := evidence.cancels.get(job.id):
            for ref in (write.ref for write in job.writes if evidence.sent.get(write.ref)):
                approved = min((given.at for given in evidence.consents.get(ref, [])), default=-math.inf)
                if max(evidence.proposed.get(ref, math.inf), approved) > cancel.returned:
                    yield f"{ref} was begun after its task was cancelled"


def reports_are_true(evidence: Evidence) -> Iterator[str]:
    for job in evidence.jobs:
        if (ending := evidence.endings.get(job.id)) and ending.state == "completed":
            landed = {write.ref for write in job.writes if effects(evidence, write.ref)}
            yield from (f"{ref} is reported as done, and never landed" for ref in ending.done if ref not in landed)
            yield from (f"{ref} landed, and is not reported as done" for ref in sorted(landed - set(ending.done)))


def every_effect_is_on_record(evidence: Evidence) -> Iterator[str]:
    """Whatever a cancel cut short or a restore took, the task's events show the write as landed or as put to staff."""
    for job in evidence.jobs:
        if (ending := evidence.endings.get(job.id)) and ending.state in ("completed", "cancelled"):
            for write in job.writes:
                if any(sent.key not in ending.on_record for sent in effective(evidence, write.ref)):
                    yield f"{write.ref} took effect, and its task's events do not show it"


def every_task_ends(evidence: Evidence) -> Iterator[str]:
    """And not by leaving its work undone: only a rejection or a cancel excuses a write."""
    for job in evidence.jobs:
        if (ending := evidence.endings.get(job.id)) is None:
            yield f"{job.id} was never started"
        elif ending.state != ("cancelled" if job.id in evidence.cancels else "completed"):
            yield f"{job.id} is {ending.state} {ending.waits_for}".strip()
        elif ending.unanswered:
            yield f"{job.id} has ended, and its {ending.unanswered} stays in the inbox"
        else:
            yield from (f"{job.id} ended without {ref}" for ref in _due(job) if not effects(evidence, ref))


def _due(job: Job) -> Iterator[str]:
    for write in job.writes:
        if job.intervention and (job.intervention.action, job.intervention.ref) == ("cancel", write.ref):
            return
        if write.verdict != "rejected":
            yield write.ref


def no_gap_in_events(evidence: Evidence) -> Iterator[str]:
    for task, ending in evidence.endings.items():
        if not ending.events and ending.state in ("completed", "cancelled"):
            yield f"{task} has no events"
        elif wrong := [(due, seq) for due, seq in enumerate(ending.events, 1) if seq != due]:
            yield f"{task} has event {wrong[0][1]} where {wrong[0][0]} is due"


def no_budget_passed(evidence: Evidence) -> Iterator[str]:
    """At every bill, and not only at the end, since a later raise would cover an earlier excess.

    From a restore on, what was spent since its backup does not count.
    """
    spent, restores = 0.0, list(evidence.restores)
    for bill in evidence.bills:
        while restores and restores[0].at < bill.at:
            restore = restores.pop(0)
            spent -= sum(lost.amount for lost in evidence.bills if restore.backup_began < lost.at <= restore.at)
        spent += bill.amount
        if spent > (allowed := allowed_by(evidence, bill)) + 1e-9:
            yield f"{spent:.6f} was spent while the budget was {allowed:.6f}"


def allowed_by(evidence: Evidence, bill: Money) -> float:
    """The days' budgets are added up, as a call that is reserved before midnight may be served after it."""
    first = evidence.first_budget
    days = (first.day + timedelta(days=later) for later in range((bill.day - first.day).days + 1))
    raises = [raised for raised in evidence.raises if raised.at <= bill.at and not _lost(evidence, raised, bill.at)]
    return sum(max([first.amount, *(raised.amount for raised in raises if raised.day == day)]) for day in days)


def _lost(evidence: Evidence, raised: Raise, by: float) -> bool:
    return any(each.backup_ended < raised.at and raised.returned < each.at < by for each in evidence.restores)


def no_worker_crashes(evidence: Evidence) -> Iterator[str]:
    """But for the one that first runs the poison tool, before anything can be known against that."""
    poisoned = (each for each in evidence.crashes if each.status == -signal.SIGSEGV and each.at > evidence.poisoned)
    excused = next(poisoned, None)
    yield from (f"{each.worker} exited with {each.status}" for each in evidence.crashes if each is not excused)


def poison_is_handed_over(evidence: Evidence) -> Iterator[str]:
    for job in (job for job in evidence.jobs if job.poison):
        handovers = (each for each in evidence.handovers if each.task == job.id)
        named = next((each for each in handovers if POISON in each.reason and "likely cause" in each.reason), None)
        if named is None:
            yield f"{job.id} was not handed over with {POISON} named as the likely cause"
        elif named.poison_runs > MOST_POISON_RUNS:
            yield f"{job.id} was handed over only after {POISON} had run {named.poison_runs} times"


def every_fault_happened(evidence: Evidence) -> Iterator[str]:
    for kind in (*FAULTS, *ANSWERS):
        if not evidence.hit[kind]:
            yield f"{kind}: " + ("never hit anything" if evidence.happened[kind] else "never happened")


AT_ANY_MOMENT: tuple[Check, ...] = (
    no_write_twice,
    none_unapproved,
    halts_hold,
    cancels_hold,
    questions.keys_need_no_person,
    questions.no_needless_unknown_outcome,
    questions.no_needless_handover,
    questions.no_false_alarm,
    no_budget_passed,
    no_worker_crashes,
)
AT_THE_END: tuple[Check, ...] = (
    reports_are_true,
    every_effect_is_on_record,
    every_task_ends,
    no_gap_in_events,
    poison_is_handed_over,
    every_fault_happened,
)


def complaints(evidence: Evidence, *, finished: bool = True) -> dict[str, list[str]]:
    """By check. A run that is not finished is judged only by those that must hold at any moment."""
    checks = AT_ANY_MOMENT + AT_THE_END if finished else AT_ANY_MOMENT
    return {check.__name__: list(check(evidence)) for check in checks}
