"""The chaos run: a short one passes, one with a lying tool does not, and each of the judge's checks can fail."""

import sys
from collections import Counter
from dataclasses import replace
from datetime import date, timedelta

import pytest

from benchmarks.chaos import judge
from benchmarks.chaos.evidence import Consent, Doubt, Ending, Evidence, Money, Sent
from benchmarks.chaos.run import Options, prepare
from benchmarks.chaos.schedule import KINDS
from benchmarks.chaos.workload import FEWEST_ORDINARY, FRUGAL, RECOVERY, Job, Write
from harness.commands import ROOT, execute

DAY = date(2030, 1, 31)
KEYED = Write("t/a", "charge", 80, "unasked")
EDITED = Write("t/b", "notify", 900, "edited")
REJECTED = Write("t/c", "book", 700, "rejected")
AS_EDITED = EDITED.arguments | {"amount": 600}


async def chaos(tmp_path, *options):
    ran = await execute(sys.executable, ROOT / "benchmarks/chaos", "--json", "--evidence", tmp_path, *options)
    assert ran.out, ran.err
    report = replace(ran, status=0).json
    return ran.status, report, {check: found for check, found in report["checks"].items() if found}


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_a_short_run_keeps_every_promise_through_every_kind_of_fault(tmp_path):
    status, report, complaints = await chaos(tmp_path, "--seed", "2", "--tasks", "30")

    assert (status, complaints, report["totals"]["tasks completed"]) == (0, {}, 30)
    assert all(count["hit"] for count in report["faults"].values())


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_a_tool_that_ignores_keys_and_is_declared_to_honour_them_fails_the_run(tmp_path):
    status, _, complaints = await chaos(tmp_path, "--seed", "11", "--tasks", "30", "--lying-tool", "--fail-fast")

    assert (status, list(complaints)) == (1, ["no_write_twice"])
    assert all(complaint.startswith("notify ") for complaint in complaints["no_write_twice"])


@pytest.fixture
def evidence():
    """Of a run in which nothing is wrong, though both writes were sent twice."""
    return Evidence(
        jobs=[Job("t", FRUGAL, (KEYED, EDITED, REJECTED))],
        recovery=dict(RECOVERY),
        first_budget=Money(1, at=0, day=DAY),
        raises=[Money(2, at=5, day=DAY)],
        bills=[Money(1, at=1, day=DAY), Money(1, at=6, day=DAY)],
        sent={
            KEYED.ref: [Sent("charge", KEYED.arguments, "k1", landed=True, at=at) for at in (1, 2)],
            EDITED.ref: [Sent("notify", AS_EDITED, "k2", at=4), Sent("notify", AS_EDITED, "k2", landed=True, at=5)],
        },
        consents={EDITED.ref: [Consent("notify", AS_EDITED, at=3)]},
        doubts=[Doubt(EDITED.ref, "notify", "no answer")],
        endings={"t": Ending("completed", done=(KEYED.ref, EDITED.ref), events=(1, 2, 3))},
        happened=Counter([*judge.FAULTS, *judge.ANSWERS]),
        hit=Counter([*judge.FAULTS, *judge.ANSWERS]),
    )


def failed(evidence):
    return {check for check, found in judge.complaints(evidence).items() if found}


def test_a_sound_run_passes(evidence):
    assert failed(evidence) == set()


@pytest.mark.parametrize("declared", ["ask", "key"])
def test_a_tool_that_ignores_keys_is_not_deduplicated_whatever_is_declared(evidence, declared):
    evidence.recovery["notify"], evidence.doubts = declared, []
    evidence.sent[EDITED.ref][0].landed = True
    assert failed(evidence) == {"no_write_twice"}


def test_a_resend_under_another_key_is_a_second_write(evidence):
    evidence.sent[KEYED.ref][1].key = "another"
    assert failed(evidence) == {"no_write_twice"}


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
    del evidence.sent[EDITED.ref]
    evidence.endings["t"] = replace(evidence.endings["t"], done=(KEYED.ref,))
    assert failed(evidence) == {"every_task_ends"}


def test_no_person_may_be_asked_about_a_write_with_a_key(evidence):
    evidence.doubts.append(Doubt(KEYED.ref, "charge", "no answer"))
    assert failed(evidence) == {"keys_need_no_person"}


def test_a_later_raise_does_not_excuse_a_budget_that_was_passed(evidence):
    evidence.bills[1] = replace(evidence.bills[1], at=4)
    assert failed(evidence) == {"no_budget_passed"}


@pytest.mark.parametrize(("amount", "checks"), [(1, set()), (1.01, {"no_budget_passed"})])
def test_a_new_day_brings_the_first_budget_again(evidence, amount, checks):
    evidence.bills.append(Money(amount, at=7, day=DAY + timedelta(days=1)))
    assert failed(evidence) == checks


def test_a_worker_may_not_die_by_itself(evidence):
    evidence.crashes.append("worker-1 exited with 1 while serving")
    assert failed(evidence) == {"no_worker_crashes"}


@pytest.mark.parametrize("kind", ["worker frozen", "write hangs after landing", "edited"])
def test_a_run_cannot_pass_without_its_faults(evidence, kind):
    evidence.hit[kind] = 0
    assert failed(evidence) == {"every_fault_happened"}


def planned(seed, tasks, rounds):
    evidence, faults = prepare(Options(seed, tasks, rounds, ("queued", "local")))
    return evidence.jobs, faults


def test_the_seed_fixes_the_tasks_and_the_faults():
    assert planned(7, 250, 2) == planned(7, 250, 2) != planned(8, 250, 2)


def test_the_smallest_run_of_any_seed_has_every_fault_and_tempts_a_lying_tool():
    for seed in range(200):
        jobs, faults = planned(seed, FEWEST_ORDINARY + len(KINDS), 1)
        writes = [write for job in jobs for write in job.writes]
        kinds = {fault.kind for fault in faults} | {each.mishap for each in (*jobs, *writes)}
        assert kinds >= set(judge.FAULTS)
        assert {write.verdict for write in writes} == {"unasked", "approved", "edited", "rejected"}
        sent = {(write.tool, write.mishap) for write in writes if write.verdict != "rejected"}
        assert ("notify", "write fails after landing") in sent
