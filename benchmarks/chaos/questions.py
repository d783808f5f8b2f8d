"""The judge's checks that no person is asked needlessly. Like the others, they import nothing of the runtime."""

import math
from collections.abc import Iterator

from benchmarks.chaos.evidence import Disruption, Doubt, Evidence, HandedOver
from benchmarks.chaos.workload import FORGETFUL, FRUGAL, KEY_LIFETIME, TIMEOUT, Job

SLOW = TIMEOUT - 1.0
"""Seconds at the tool server from which a request may have timed out, since its way there and back counts too."""
RECORDED_WITHIN = 5.0
"""Seconds from a tool's answer until its worker has stored that."""
LINGERS = 60.0
"""Seconds after a halt or a process fault for which a handover that it caused may still come to be seen."""
_LOSES_NO_OUTCOME = ("worker terminated", "Temporal killed")


def no_needless_unknown_outcome(evidence: Evidence) -> Iterator[str]:
    """Something must have kept the write's outcome from the runtime, and the write's check must not have found it."""
    for doubt in evidence.doubts:
        if not (_spoiled(evidence, doubt) or _disrupted(evidence, doubt) or _restored(evidence, doubt)):
            yield f"nothing went wrong with {doubt.tool} {doubt.ref}, and a person was asked: {doubt.reason}"
        elif evidence.recovery[doubt.tool] == "check" and not _beyond_a_check(evidence, doubt):
            yield f"the check of {doubt.tool} {doubt.ref} had not said no, and a person was asked: {doubt.reason}"


def _spoiled(evidence: Evidence, doubt: Doubt) -> bool:
    """The tool server failed a request for it, or was slow over one."""
    return any(
        sent.at < doubt.at and (sent.failed or min(sent.answered_at, doubt.at) - sent.at > SLOW)
        for sent in evidence.sent.get(doubt.ref, [])
    )


def _disrupted(evidence: Evidence, doubt: Doubt) -> bool:
    """A fault struck while it was under way. One of which no request came may have been, ever since it was allowed."""
    faults = [each for each in evidence.disruptions if each.kind not in _LOSES_NO_OUTCOME]
    if requests := [sent for sent in evidence.sent.get(doubt.ref, []) if sent.at < doubt.at]:
        return any(
            fault.worker in (None, sent.worker)
            and _overlaps(fault, sent.at, min(sent.answered_at + RECORDED_WITHIN, doubt.at))
            for fault in faults
            for sent in requests
        )
    consents = evidence.consents.get(doubt.ref, [])
    approved = min((given.at for given in consents if given.at < doubt.at), default=-math.inf)
    allowed = max(evidence.proposed.get(doubt.ref, math.inf), approved)
    return any(_overlaps(fault, allowed, doubt.at) for fault in faults)


def _overlaps(fault: Disruption, since: float, until: float) -> bool:
    return since <= fault.ended and fault.began <= until


def _restored(evidence: Evidence, doubt: Doubt) -> bool:
    """A restore may have taken its outcome, or the answer that a person gave."""
    proposed, ended = evidence.proposed.get(doubt.ref, math.inf), evidence.ended.get(doubt.task, math.inf)
    return any(proposed < each.at < doubt.at and each.backup_began < ended for each in evidence.restores)


def _beyond_a_check(evidence: Evidence, doubt: Doubt) -> bool:
    """Its check did not find it, which proves nothing while it may yet land; or its task can run no check."""
    return evidence.not_found.get(doubt.ref, math.inf) < doubt.at or _task_is_over(evidence, doubt)


def keys_need_no_person(evidence: Evidence) -> Iterator[str]:
    for doubt in evidence.doubts:
        if evidence.recovery[doubt.tool] == "key" and not (_too_old(evidence, doubt) or _task_is_over(evidence, doubt)):
            yield f"a person was asked about {doubt.tool} {doubt.ref}: {doubt.reason}"


def _too_old(evidence: Evidence, doubt: Doubt) -> bool:
    return doubt.tool == FORGETFUL and doubt.at - evidence.proposed.get(doubt.ref, math.inf) >= KEY_LIFETIME


def _task_is_over(evidence: Evidence, doubt: Doubt) -> bool:
    """It is cancelled, or had ended when a restore took the write's outcome."""
    proposed, cancel = evidence.proposed.get(doubt.ref, math.inf), evidence.cancels.get(doubt.task)
    ended = evidence.ended.get(doubt.task, math.inf)
    return (cancel is not None and cancel.asked < doubt.at) or any(
        proposed < each.backup_ended and each.backup_began < ended < each.at < doubt.at for each in evidence.restores
    )


def no_needless_handover(evidence: Evidence) -> Iterator[str]:
    """No outage of a run lasts as long as `limits.outage`, so a failing model or tool is never a reason."""
    jobs = {job.id: job for job in evidence.jobs}
    for handover in evidence.handovers:
        if not _is_needed(evidence, jobs[handover.task], handover):
            yield f"{handover.task} was handed over: {handover.reason}"


def _is_needed(evidence: Evidence, job: Job, handover: HandedOver) -> bool:
    """The cause that the runtime gives only says which evidence must bear it out."""
    match handover.cause:
        case "halt":
            return _was_halted(evidence, job, handover.at)
        case "daily_cost":
            return job.agent == FRUGAL
        case "limit":  # After a restore, the model may plan a write and its repeat all over again.
            return any(evidence.rejections.count(write.ref) >= 3 for write in job.writes)
        case "stalled":
            faults = (each for each in evidence.disruptions if each.kind != "tools outage")
            return any(_overlaps(fault, handover.at - LINGERS, handover.at) for fault in faults)
    return job.poison and handover.cause == "tool"


def _was_halted(evidence: Evidence, job: Job, at: float) -> bool:
    """Lately; or when a backup was taken, since a restore brings that halt back."""
    backups = [(each.backup_began, each.backup_ended) for each in evidence.restores if each.at < at]
    return any(
        halt.agent in (None, job.agent) and halt.asked < until and since < halt.lifted + LINGERS
        for halt in evidence.halts
        for since, until in [(at, at), *backups]
    )


def no_false_alarm(evidence: Evidence) -> Iterator[str]:
    """Only a restore loses anything, and nothing of a task that had ended before its backup."""
    for alarm in evidence.alarms:
        ended = evidence.ended.get(alarm.task, math.inf)
        if not any(each.backup_began < ended and each.at < alarm.at for each in evidence.restores):
            yield f"a person was told that Postgres has lost something of {alarm.task}, and it has not"
