import asyncio
import re

import pytest

from harness.commands import ROOT
from harness.rig import NOTE, REFUND

EXPENSES = ROOT / "examples/expenses"


@pytest.mark.slow
@pytest.mark.release
async def test_shadow_calls_are_marked_and_the_report_counts_marks_and_approvals(rig):
    rig.model.script = [[NOTE] * 3, REFUND, "Done."]
    await rig.worker(
        rig.agent(mode="shadow", risks={"refund": {"risk": "write", "mode": "guarded"}}, limits={"repeats": 9})
    )
    agreed, edited, rejected = tasks = [await rig.start() for _ in range(3)]
    await agreed.approve((await agreed.pending("approval")).id)
    await edited.approve((await edited.pending("approval")).id, arguments={"order_id": "7", "amount": 1})
    await rejected.reject((await rejected.pending("approval")).id)
    for task in tasks:
        await task.completes()

    await agreed.mark(1, 0, right=True, by="ana")
    wrong, real = await asyncio.gather(*(rig.stewardry("mark", agreed.id, call, "--wrong") for call in ("1.1", "2.0")))
    report, proposals = await asyncio.gather(rig.stewardry("report"), rig.stewardry("proposals", "--json"))

    assert (wrong.status, real.status, "not made in shadow" in real.err) == (0, 2, True)
    assert [line.split()[1:8] for line in report.out.splitlines()[4:]] == [
        ["add_note", "shadow", "1", "of", "2", "9.5%", "7"],
        ["refund", "guarded", "1", "of", "3", "6.1%", "0"],
    ]
    assert report.out.splitlines()[1].split()[2:5] == ["3", "100.0%", "3.0"]
    assert (len(proposals.json), rig.shop.requests("add_note")) == (7, [])


@pytest.mark.slow
@pytest.mark.release
async def test_an_operator_halts_votes_lifts_and_undoes_from_the_terminal(rig):
    risks = {"refund": {"risk": "high", "undo": {"tool": "add_note", "arguments": {"text": "'Undo ' + args.order_id"}}}}
    task = await rig.run([REFUND, "Done."], risks=risks, approval={"roles": "finance", "quorum": 2})
    approval = await task.pending("approval")

    halted, vote = await asyncio.gather(
        rig.stewardry("halt", "--note", "Drill"), rig.stewardry("approve", task.id, approval.id, "--role", "finance")
    )
    await task.approve(approval.id, roles=["finance"])
    await task.pending("handover")
    assert "Not yet sent" in (await rig.stewardry("inbox")).ok().out
    lifted = await rig.stewardry("halt", "--lift")
    await task.completes()
    undone, shown = await asyncio.gather(
        rig.stewardry("undo", task.id, "--role", "finance"), rig.stewardry("show", task.id)
    )

    assert "Every agent is halted" in halted.ok().out
    assert "It awaits 1 more approval from finance" in vote.ok().out
    assert "Tasks that go on: 1." in lifted.ok().out
    assert ("by add_note" in undone.ok().out, "(finance)" in shown.ok().out) == (True, True)
    undo = rig.task(f"undo-{task.id}")
    for by in ("ana", "bo"):
        await undo.approve((await undo.pending("approval")).id, by=by, roles=["finance"])
    await undo.completes()
    assert rig.shop.arguments("add_note") == [{"text": "Undo 7"}]


async def test_check_explains_a_verdict_and_runs_nothing(rig):
    call = ["--call", "pay", '{"report_id": "R-3", "amount": "2400"}', "--user", "e-2"]

    known, unknown = await asyncio.gather(
        rig.stewardry("check", EXPENSES, *call, "--facts", '{"totals": {"R-3": 2400}}', cwd=rig.folder),
        rig.stewardry("check", EXPENSES, *call, cwd=rig.folder),
    )

    assert "It needs 1 approval from manager and 2 approvals from finance, within 3d." in known.ok().out
    assert "deny: policy.rules[0] cannot be evaluated" in unknown.ok().out
    assert list(rig.folder.iterdir()) == []


async def test_halt_shows_every_stop_and_its_lift_is_refused_once_another_has_come(rig):
    await rig.client.controls.halt(by="ana", note="Bad prompt")
    shown = (await rig.stewardry("halt", "--by", "bo", "--note", "Still bad")).out
    await rig.client.controls.halt(by="cy", note="Do not lift")

    lift = await rig.stewardry(*shown.partition("To end it: stewardry")[2].split())

    assert re.search(r"by ana .*: Bad prompt\n.*by bo .*: Still bad", shown)
    assert "another stop, by cy: Do not lift" in lift.err
