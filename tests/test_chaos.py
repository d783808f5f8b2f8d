"""The chaos run: a short one passes, one with a lying tool does not, and each of the judge's checks can fail."""

import signal
import sys
from dataclasses import replace
from datetime import timedelta

import pytest

from benchmarks.chaos import judge
from benchmarks.chaos.evidence import (
    Alarm,
    Cancel,
    Crash,
    Doubt,
    Halt,
    Money,
    Restore,
    Sent,
)
from benchmarks.chaos.run import Options, prepare
from benchmarks.chaos.schedule import OUTAGES, bait_in
from benchmarks.chaos.workload import (
    FEWEST_ORDINARY,
    FORGETFUL,
    FRUGAL,
    KEY_LIFETIME,
    KEY_MEMORY,
    Intervention,
    Job,
)
from harness.chaos import DAY, EDITED, KEYED, REJECTED, failed, landed, sound_run
from harness.commands import ROOT, execute


async def chaos(tmp_path, *options):
    ran = await execute(sys.executable, ROOT / "benchmarks/chaos", "--json", "--evidence", tmp_path, *options)
    assert ran.out, ran.err
    report = replace(ran, status=0).json
    return ran.status, report, {check: found for check, found in report["checks"].items() if found}


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_a_short_run_keeps_every_promise_through_every_kind_of_fault(tmp_path):
    status, report, complaints = await chaos(tmp_path / "first", "--seed", "2", "--tasks", "34")
    if list(complaints) == ["every_fault_happened"]:  # One fault can preempt another, and such a run proves too little.
        status, report, complaints = await chaos(tmp_path / "second", "--seed", "2", "--tasks", "34")

    assert (status, complaints) == (0, {})
    assert (report["totals"]["tasks completed"], report["totals"]["tasks cancelled"]) == (31, 3)
    assert all(count["hit"] for count in report["faults"].values())


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.release
async def test_a_tool_that_ignores_keys_and_is_declared_to_honour_them_fails_the_run(tmp_path):
    status, _, complaints = await chaos(tmp_path, "--seed", "11", "--tasks", "34", "--lying-tool", "--fail-fast")

    assert (status, list(complaints)) == (1, ["no_write_twice"])
    assert all(complaint.startswith("notify ") for complaint in complaints["no_write_twice"])


@pytest.fixture
def evidence():
    return sound_run()


def test_a_sound_run_passes(evidence):
    assert failed(evidence) == set()


@pytest.mark.parametrize("declared", ["ask", "key"])
def test_a_tool_that_ignores_keys_is_not_deduplicated_whatever_is_declared(evidence, declared):
    evidence.recovery["notify"], evidence.doubts = declared, []
    evidence.sent[EDITED.ref][0].landed = True
    assert failed(evidence) == {"no_write_twice"}


def test_a_resend_under_another_key_is_a_second_write(evidence):
    evidence.sent[KEYED.ref][1].key = "k2"
    assert failed(evidence) == {"no_write_twice"}


@pytest.fixture
def forgetful(evidence):
    """The write with a key goes to the service that forgets it."""
    evidence.jobs = [Job("t", FRUGAL, (replace(KEYED, tool=FORGETFUL), EDITED, REJECTED))]
    for sent in evidence.sent[KEYED.ref]:
        sent.tool = FORGETFUL
    return evidence


@pytest.mark.parametrize(("later", "checks"), [(-0.1, set()), (0.1, {"no_write_twice"})])
def test_a_resend_under_a_key_that_is_forgotten_is_a_second_write(forgetful, later, checks):
    first, _ = forgetful.sent[KEYED.ref]
    forgetful.sent[KEYED.ref][1] = landed(FORGETFUL, KEYED.arguments, "k1", first.landed_at + KEY_MEMORY + later)
    assert failed(forgetful) == checks


@pytest.mark.parametrize(("later", "checks"), [(-0.1, {"keys_need_no_person"}), (0.1, set())])
def test_a_person_may_be_asked_once_a_key_is_past_its_lifetime(forgetful, later, checks):
    at = forgetful.proposed[KEYED.ref] + KEY_LIFETIME + later
    forgetful.doubts.append(Doubt("t", KEYED.ref, FORGETFUL, "no answer", at))
    assert failed(forgetful) == checks


def test_a_rejected_write_may_not_be_sent_even_if_it_does_not_land(evidence):
    evidence.sent[REJECTED.ref] = [Sent("book", REJECTED.arguments, "k3")]
    assert failed(evidence) == {"none_unapproved"}


def test_an_approval_does_not_cover_what_was_sent_before_it(evidence):
    evidence.sent[EDITED.ref][0].at = 2
    assert failed(evidence) == {"none_unapproved"}


@pytest.mark.parametrize(("ref", "amount"), [(EDITED.ref, EDITED.amount), (KEYED.ref, 81)])
def test_the_arguments_that_run_are_those_that_were_allowed(evidence, ref, amount):
    evidence.sent[ref][1].arguments = {"ref": ref, "amount": amount}
    assert failed(evidence) == {"none_unapproved"}


@pytest.mark.parametrize(
    ("change", "check"),
    [
        ({"done": (KEYED.ref, EDITED.ref, REJECTED.ref)}, "reports_are_true"),
        ({"done": (KEYED.ref,)}, "reports_are_true"),
        ({"state": "paused"}, "every_task_ends"),
        ({"state": "failed"}, "every_task_ends"),
        ({"state": "cancelled"}, "every_task_ends"),
        ({"unanswered": "unknown_outcome"}, "every_task_ends"),
        ({"on_record": ("k1",)}, "every_effect_is_on_record"),
        ({"events": (1, 3)}, "no_gap_in_events"),
        ({"events": (2, 3)}, "no_gap_in_events"),
        ({"events": (1, 2, 2)}, "no_gap_in_events"),
        ({"events": ()}, "no_gap_in_events"),
    ],
)
def test_a_wrong_ending_fails_its_check(evidence, change, check):
    evidence.endings["t"] = replace(evidence.endings["t"], **change)
    assert failed(evidence) == {check}


def test_a_task_that_the_runtime_does_not_know_has_not_ended(evidence):
    evidence.endings.clear()
    assert failed(evidence) == {"every_task_ends"}


def test_a_task_may_not_end_by_leaving_a_write_out(evidence):
    del evidence.sent[EDITED.ref], evidence.doubts[0]
    evidence.endings["t"] = replace(evidence.endings["t"], done=(KEYED.ref,))
    assert failed(evidence) == {"every_task_ends"}


def test_no_person_may_be_asked_about_a_write_with_a_key(evidence):
    evidence.doubts.append(Doubt("t", KEYED.ref, "charge", "no answer"))
    assert failed(evidence) == {"keys_need_no_person"}


@pytest.mark.parametrize(
    ("halt", "holds"),
    [
        (Halt(FRUGAL, asked=2.4, returned=2.5, lifted=3.9), True),
        (Halt("another", asked=2.4, returned=2.5, lifted=8), True),
        (Halt(FRUGAL, asked=2.4, returned=2.5, lifted=4.5), False),
        (Halt(None, asked=2.4, returned=2.5, lifted=4.5), False),
        (Halt(FRUGAL, asked=2.4, returned=2.5, lifted=4.5, reported=(EDITED.ref,)), True),
        (Halt(FRUGAL, asked=2.4, returned=2.5, lifted=8, reported=(EDITED.ref,)), False),
        (Halt(FRUGAL, asked=5, returned=5.05, lifted=8), False),
        (Halt(FRUGAL, asked=5, returned=5.05, lifted=8, reported=(EDITED.ref,)), True),
    ],
)
def test_nothing_is_sent_or_lands_during_a_halt_but_what_it_named_once(evidence, halt, holds):
    evidence.halts.append(halt)
    assert failed(evidence) == (set() if holds else {"halts_hold"})


@pytest.mark.parametrize(
    ("restore", "holds"),
    [
        (Restore(2, 2.2, at=3), True),
        (Restore(2.6, 2.8, at=3), False),
        (Restore(2, 2.2, at=4.5), False),
        (Restore(1, 2, at=2.3), False),
    ],
)
def test_a_restore_ends_only_a_halt_that_it_took_back_and_only_from_then_on(evidence, restore, holds):
    evidence.halts.append(Halt(FRUGAL, asked=2.4, returned=2.5, lifted=8))
    evidence.restores.append(restore)
    assert failed(evidence) == (set() if holds else {"halts_hold"})


@pytest.fixture
def cancelled(evidence):
    """While its second write was under way."""
    evidence.jobs = [replace(evidence.jobs[0], intervention=Intervention("cancel", "write", EDITED.ref))]
    evidence.cancels["t"] = Cancel(asked=4.1, returned=4.2)
    evidence.endings["t"] = replace(evidence.endings["t"], state="cancelled", done=())
    return evidence


def test_a_cancel_lets_a_write_that_is_under_way_settle_or_not(cancelled):
    assert failed(cancelled) == set()
    cancelled.sent[EDITED.ref].pop()
    assert failed(cancelled) == set()


def test_a_write_that_was_approved_after_a_cancel_may_not_be_sent(cancelled):
    cancelled.cancels["t"] = Cancel(asked=2.6, returned=2.7)
    assert failed(cancelled) == {"cancels_hold"}


def test_a_write_that_was_proposed_after_a_cancel_may_not_be_sent(cancelled):
    cancelled.proposed[KEYED.ref] = 4.3
    assert failed(cancelled) == {"cancels_hold"}


@pytest.mark.parametrize(
    ("change", "check"),
    [
        ({"state": "completed", "done": (KEYED.ref, EDITED.ref)}, "every_task_ends"),
        ({"on_record": ("k1",)}, "every_effect_is_on_record"),
    ],
)
def test_a_cancelled_task_ends_as_cancelled_and_hides_no_write(cancelled, change, check):
    cancelled.endings["t"] = replace(cancelled.endings["t"], **change)
    assert failed(cancelled) == {check}


@pytest.mark.parametrize(("at", "checks"), [(4, {"keys_need_no_person"}), (5, set())])
def test_a_person_may_be_asked_about_a_key_write_only_after_the_cancel(cancelled, at, checks):
    cancelled.doubts.append(Doubt("t", KEYED.ref, "charge", "no answer", at))
    assert failed(cancelled) == checks


@pytest.mark.parametrize(
    ("restore", "excused"),
    [
        (Restore(1, 1.5, at=10), True),
        (Restore(1, 1.5, at=8), False),
        (Restore(0, 0.2, at=10), False),
        (Restore(9.5, 9.6, at=10), False),
    ],
)
def test_a_restore_excuses_a_question_only_if_the_task_has_ended_and_cannot_resend(evidence, restore, excused):
    evidence.restores.append(restore)
    evidence.doubts.append(Doubt("t", KEYED.ref, "charge", "no answer", at=11))
    assert failed(evidence) - {"no_budget_passed"} == (set() if excused else {"keys_need_no_person"})


@pytest.mark.parametrize(
    ("restores", "true"),
    [([Restore(7, 8, at=10)], True), ([], False), ([Restore(7, 8, at=12)], False), ([Restore(9.5, 9.6, at=10)], False)],
)
def test_a_loss_is_reported_only_after_a_restore_that_could_have_caused_it(evidence, restores, true):
    evidence.restores, evidence.alarms = restores, [Alarm("t", at=11)]
    assert failed(evidence) == (set() if true else {"no_false_alarm"})


@pytest.mark.parametrize(
    ("backup", "left"),
    [(0.5, 1), (2, 0), (5.5, 1), (7, 0)],
    ids=["all is lost", "a raise and a bill", "a bill", "nothing"],
)
def test_a_restore_takes_back_the_spending_and_the_raises_since_its_backup_and_no_more(evidence, backup, left):
    evidence.restores.append(Restore(backup, backup + 0.1, at=8))
    evidence.bills.append(Money(left, at=9, day=DAY))
    assert failed(evidence) == set()
    evidence.bills.append(Money(0.01, at=10, day=DAY))
    assert failed(evidence) == {"no_budget_passed"}


def test_a_later_raise_does_not_excuse_a_budget_that_was_passed(evidence):
    evidence.bills[1] = replace(evidence.bills[1], at=4)
    assert failed(evidence) == {"no_budget_passed"}


@pytest.mark.parametrize(("amount", "checks"), [(1, set()), (1.01, {"no_budget_passed"})])
def test_a_new_day_brings_the_first_budget_again(evidence, amount, checks):
    evidence.bills.append(Money(amount, at=7, day=DAY + timedelta(days=1)))
    assert failed(evidence) == checks


def test_a_worker_may_not_die_by_itself(evidence):
    evidence.crashes.append(Crash("worker-1", -signal.SIGSEGV))
    assert failed(evidence) == {"no_worker_crashes"}


@pytest.mark.parametrize(
    "kind",
    [
        "worker frozen",
        "write hangs after landing",
        "edited",
        "Postgres restored",
        "lost write rejected",
        "model outage",
        "tools outage",
        "poison task",
        "halt",
        "lifted",
        "cancel during write",
        "repeat in one reply",
        "write's key is forgotten",
    ],
)
def test_a_run_cannot_pass_without_its_faults(evidence, kind):
    evidence.hit[kind] = 0
    assert failed(evidence) == {"every_fault_happened"}


def planned(seed, tasks, rounds):
    evidence, faults = prepare(Options(seed, tasks, rounds, ("queued", "local")))
    return evidence.jobs, faults


def test_the_seed_fixes_the_tasks_and_the_faults():
    assert planned(7, 250, 2) == planned(7, 250, 2) != planned(8, 250, 2)


def test_the_default_run_has_outages_of_a_minute_and_one_poison_task():
    jobs, faults = planned(1, 1000, 6)
    assert {fault.kind for fault in faults if fault.lasts == 60} == set(OUTAGES)
    assert sum(job.poison for job in jobs) == 1


def test_the_smallest_run_of_any_seed_has_every_fault_and_tempts_a_lying_tool():
    for seed in range(200):
        jobs, faults = planned(seed, FEWEST_ORDINARY + bait_in(1), 1)
        writes = [write for job in jobs for write in job.writes]
        kinds = {fault.kind for fault in faults} | {each.mishap for each in (*jobs, *writes)}
        kinds |= {write.repeat for write in writes} | {job.intervention.kind for job in jobs if job.intervention}
        assert kinds >= set(judge.FAULTS)
        assert {write.verdict for write in writes} == {"unasked", "approved", "edited", "rejected"}
        sent = {(write.tool, write.mishap) for write in writes if write.verdict != "rejected"}
        assert ("notify", "write fails after landing") in sent
