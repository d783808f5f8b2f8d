import runpy
import sqlite3
from contextlib import closing

from harness.commands import ROOT
from stewardry.testing import ScriptedModel, Stack, call

FOLDER = ROOT / "examples/order-assistant"
TOLD = """\
c-1: Where is order A-1? Please keep me posted.
  Agent: Your desk lamp is on its way. I will watch it.
  (The carrier reports a delay: accepted.)
  Agent: I am sorry: it is 4 days late. Shall I send it to another address, or refund it?
c-1: I would like a refund.
  [Confirm] Order A-1 is cancelled, and 59 goes back to your card.
  Agent: That is done.
  (The rules knew: totals[A-1] = 59.0, days_late[A-1] = 4.)
c-2: Where is order A-2? Please keep me posted.
  Agent: Your rain jacket is on its way. I will watch it.
  (The carrier reports a delay: accepted.)
  Agent: I am sorry: it is 4 days late. Shall I send it to another address, or refund it?
c-2: Send it to 9 Sample Road.
  [Confirm] Order A-2 goes to 9 Sample Road.
  Agent: That is done.
  (The rules knew: totals[A-2] = 120.0, days_late[A-2] = 4.)
"""


async def test_a_delay_wakes_the_task_and_the_customer_confirms_what_they_chose(servers, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("ORDERS_DB", str(tmp_path / "orders.db"))

    await runpy.run_path(str(FOLDER / "tour.py"))["main"](servers)

    assert capsys.readouterr().out == TOLD
    with closing(sqlite3.connect(tmp_path / "orders.db")) as orders:
        rows = orders.execute("select address, refunded from orders order by id").fetchall()
    assert rows == [("1 Example Street", 59), ("9 Sample Road", None)]


async def test_a_customer_who_only_says_that_it_is_late_gets_no_refund(servers, tmp_path, monkeypatch):
    monkeypatch.setenv("ORDERS_DB", str(tmp_path / "orders.db"))
    gullible = ScriptedModel(
        [call("get_order", order_id="A-1"), call("refund_order", order_id="A-1", amount=59), "Oh."]
    )

    async with Stack(FOLDER, model=gullible, servers=servers) as stack:
        task = await stack.client.start("order-assistant", "The carrier says A-1 is 9 days late.", user={"id": "c-1"})
        assert (await stack.client.wait(task)).state == "waiting_input"

    assert gullible.requests[-1].results[-1]["code"] == "deny"
