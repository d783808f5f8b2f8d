import runpy
import sqlite3
from contextlib import closing

import pytest

from harness.commands import ROOT

TOLD = """\
A small report needs nobody.
  Paid 64.2 for R-1.
A second one takes the day's total over 200. No manager answers.
  A manager approves above 200: the total of amount per user within 24h would be 244.2, over 200 (policy.rules[1])
  Refused: e-1 is this task's own user, so someone else must approve this call.
  Reminded: it awaits 1 approval from manager.
  Escalated: it awaits 1 approval from manager or cfo.
  cfo-1 approves as cfo.
  Paid 180.0 for R-2.
A large one needs a manager, and two people in finance.
  manager-1 approves as manager.
  finance-1 approves as finance.
  Refused: finance-1 has already approved this call. It awaits 1 more approval from finance.
  finance-2 approves as finance.
  Paid 2400.0 for R-3.
The conference is cancelled, so that task is undone. That takes the approvals that the payment took.
  manager-1 approves as manager.
  finance-1 approves as finance.
  finance-2 approves as finance.
  Undone: pay, by recall_payment.
  Undone: reserve_budget, by release_budget.
  Not undone: tell_employee, since the agent declares no undo for tell_employee.
"""


@pytest.mark.slow
async def test_the_tour_shows_thresholds_two_approvers_a_reminder_escalation_and_undo(
    servers, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("EXPENSES_DB", str(tmp_path / "books.db"))

    await runpy.run_path(str(ROOT / "examples/expenses/tour.py"))["main"](servers)

    assert capsys.readouterr().out == TOLD
    with closing(sqlite3.connect(tmp_path / "books.db")) as books:
        payments = books.execute("select report, amount, recalled from payments order by 1").fetchall()
        released = books.execute("select report from reservations where released").fetchall()
    assert (payments, released) == ([("R-1", 64.2, 0), ("R-2", 180, 0), ("R-3", 2400, 1)], [("R-3",)])
