"""The chaos run's judge fails a run in which a person is asked needlessly, or a poison task is not contained."""

import signal
from dataclasses import replace

import pytest

from benchmarks.chaos.evidence import (
    Crash,
    Disruption,
    Doubt,
    Halt,
    HandedOver,
    Restore,
)
from benchmarks.chaos.questions import LINGERS, RECORDED_WITHIN, SLOW
from benchmarks.chaos.workload import (
    FRUGAL,
)
from harness.chaos import AS_EDITED, EDITED, failed, landed, sound_run


@pytest.fixture
def evidence():
    return sound_run()


@pytest.fixture
def poisoned(evidence):
    """Its task has cost one worker, and has been handed over for that."""
    evidence.jobs, evidence.poisoned = [replace(evidence.jobs[0], poison=True)], 0.1
    evidence.crashes.append(Crash("worker-1", -signal.SIGSEGV, at=0.2))
    evidence.handovers.append(HandedOver("t", "tool", "segfault is the likely cause", at=0.4, poison_runs=3))
    return evidence


def test_a_poison_task_may_cost_one_worker_and_no_more(poisoned):
    assert failed(poisoned) == set()
    poisoned.crashes.append(Crash("worker-2", -signal.SIGSEGV, at=0.3))
    assert failed(poisoned) == {"no_worker_crashes"}


@pytest.mark.parametrize("change", [{"status": 1}, {"at": 0.05}])
def test_a_poison_task_excuses_no_crash_that_it_cannot_have_caused(poisoned, change):
    poisoned.crashes[0] = replace(poisoned.crashes[0], **change)
    assert failed(poisoned) == {"no_worker_crashes"}


@pytest.mark.parametrize("change", [None, {"reason": "segfault failed on every attempt"}, {"poison_runs": 4}])
def test_a_poison_task_is_handed_over_as_the_likely_cause_after_three_runs_at_most(poisoned, change):
    poisoned.handovers = [replace(poisoned.handovers[0], **change)] if change else []
    assert failed(poisoned) == {"poison_is_handed_over"}


@pytest.mark.parametrize("cause", ["model", "tool", "worker", "limit", "other", "halt", "stalled"])
def test_an_outage_is_no_reason_for_a_handover(evidence, cause):
    evidence.disruptions.append(Disruption("tools outage", None, began=6, ended=7))
    evidence.handovers.append(HandedOver("t", cause, "It is failing.", at=8))
    assert failed(evidence) == {"no_needless_handover"}


@pytest.mark.parametrize(("times", "checks"), [(3, set()), (2, {"no_needless_handover"})])
def test_a_limit_is_reached_only_by_a_write_that_was_rejected_three_times(evidence, times, checks):
    evidence.rejections += [EDITED.ref] * times
    evidence.handovers.append(HandedOver("t", "limit", "The repeats limit is reached.", at=4))
    assert failed(evidence) == checks


@pytest.mark.parametrize(("agent", "checks"), [(FRUGAL, set()), ("queued", {"no_needless_handover"})])
def test_only_the_agent_with_a_small_budget_is_held_for_it(evidence, agent, checks):
    evidence.jobs = [replace(evidence.jobs[0], agent=agent)]
    evidence.handovers.append(HandedOver("t", "daily_cost", "The day's budget is spent.", at=4))
    assert failed(evidence) == checks


@pytest.mark.parametrize(
    ("agent", "at", "restores", "needed"),
    [
        (FRUGAL, 7.5, [], True),
        (None, 7.5, [], True),
        ("another", 7.5, [], False),
        (FRUGAL, 6.5, [], False),
        (FRUGAL, 9 + LINGERS, [], False),
        (FRUGAL, 9 + LINGERS, [Restore(7.4, 7.5, at=20)], True),
        (FRUGAL, 9 + LINGERS, [Restore(6.4, 6.5, at=20)], False),
    ],
)
def test_a_task_is_held_only_for_a_halt_of_its_agent_that_was_in_force(evidence, agent, at, restores, needed):
    evidence.halts, evidence.restores = [Halt(agent, asked=7, returned=7.1, lifted=8)], restores
    evidence.handovers.append(HandedOver("t", "halt", "Halted.", at))
    assert failed(evidence) == (set() if needed else {"no_needless_handover"})


@pytest.mark.parametrize(("at", "needed"), [(5, False), (20, True), (8 + LINGERS, False)])
def test_a_task_is_reported_as_stalled_only_after_a_process_fault(evidence, at, needed):
    evidence.disruptions.append(Disruption("Temporal killed", None, began=6, ended=7))
    evidence.handovers.append(HandedOver("t", "stalled", "The task has stalled.", at))
    assert failed(evidence) == (set() if needed else {"no_needless_handover"})


@pytest.fixture
def answered(evidence):
    """A person is asked about a write whose one request was answered at once."""
    evidence.sent[EDITED.ref] = [replace(landed("notify", AS_EDITED, "k2", 4), worker="worker-1")]
    evidence.doubts = [Doubt("t", EDITED.ref, "notify", "no answer", at=20)]
    return evidence


@pytest.mark.parametrize(
    ("change", "needed"),
    [({}, False), ({"failed": True}, True), ({"answered_at": 4.1 + SLOW}, True), ({"answered_at": 3.9 + SLOW}, False)],
)
def test_an_outcome_is_unknown_if_the_tool_failed_or_was_slow(answered, change, needed):
    answered.sent[EDITED.ref] = [replace(answered.sent[EDITED.ref][0], **change)]
    assert failed(answered) == (set() if needed else {"no_needless_unknown_outcome"})


@pytest.mark.parametrize(
    ("fault", "needed"),
    [
        (Disruption("worker killed", "worker-1", 4.1, 4.1), True),
        (Disruption("Postgres killed", None, 4.3, 7), True),
        (Disruption("worker killed", "worker-2", 4.1, 4.1), False),
        (Disruption("worker terminated", "worker-1", 4.1, 4.1), False),
        (Disruption("Temporal killed", None, 4.1, 7), False),
        (Disruption("Postgres killed", None, 2, 3.9), False),
        (Disruption("Postgres killed", None, 4.3 + RECORDED_WITHIN, 15), False),
    ],
)
def test_an_outcome_is_unknown_if_a_fault_that_can_lose_it_struck_its_sender_meanwhile(answered, fault, needed):
    answered.disruptions.append(fault)
    assert failed(answered) == (set() if needed else {"no_needless_unknown_outcome"})


@pytest.mark.parametrize(("struck", "needed"), [(2.8, False), (3.2, True), (3.8, False)])
def test_a_write_that_never_came_is_in_doubt_only_if_a_fault_struck_after_its_approval(answered, struck, needed):
    answered.doubts = [replace(answered.doubts[0], at=3.5)]
    answered.disruptions.append(Disruption("worker killed", "worker-2", struck, struck))
    assert failed(answered) == (set() if needed else {"no_needless_unknown_outcome"})


def test_an_approval_that_came_only_after_the_question_does_not_hide_a_fault(answered):
    answered.doubts = [replace(answered.doubts[0], at=2.9)]
    answered.disruptions.append(Disruption("worker killed", "worker-2", 2.8, 2.8))
    assert failed(answered) == set()


@pytest.mark.parametrize(("restore", "needed"), [(Restore(7, 8, at=10), True), (Restore(9.5, 9.6, at=10), False)])
def test_a_restore_puts_in_doubt_no_write_of_a_task_that_had_ended_before_its_backup(answered, restore, needed):
    answered.restores.append(restore)
    assert failed(answered) == (set() if needed else {"no_needless_unknown_outcome"})


@pytest.mark.parametrize(("not_found", "needed"), [({}, False), ({EDITED.ref: 4.2}, True), ({EDITED.ref: 4.8}, False)])
def test_a_write_with_a_check_needs_a_person_only_once_that_has_not_found_it(evidence, not_found, needed):
    evidence.recovery["notify"], evidence.not_found = "check", not_found
    assert failed(evidence) == (set() if needed else {"no_needless_unknown_outcome"})
