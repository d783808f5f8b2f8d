"""That `Client` says where a task really stands."""

import pytest

from harness.rig import NOTE, REFUND
from stewardry import Refused
from stewardry.records.oversight import Agreement
from stewardry.records.tasks import StopRequest
from stewardry.testing import call

RAISING = """
    @tool(risk="write")
    def refund(order_id: str, amount: int):
        "Pay back."
        raise RuntimeError("The line went dead")
"""


async def test_a_task_cannot_be_finished_until_its_approved_write_has_run(rig):
    task = await rig.run([REFUND, call("ask_user", question="Anything else?")])
    approval = await task.pending("approval")
    await task.pause()
    await task.approve(approval.id, arguments={"order_id": "7", "amount": 30})

    with pytest.raises(Refused, match=r"refund .*30.*, approved by ana"):
        await task.finish()
    await task.resume()
    await task.pending("question")
    await task.finish()

    await task.completes()
    assert [(write.arguments["amount"], write.status) for write in await task.task_writes()] == [(30, "landed")]


async def test_a_task_for_which_a_raised_budget_is_still_too_small_is_not_said_to_go_on(rig):
    task = await rig.run(["Done."], limits={"daily_cost": 0.000001})
    await task.pending("handover")

    assert await rig.client.controls.set_budget("refunds", 0.000002) == []
    assert await rig.client.controls.set_budget("refunds", 5) == [task.id]


async def test_a_requested_pause_shows_until_it_is_taken_back_or_takes_effect(rig):
    noting = rig.shop.hold("add_note")
    task = await rig.run([NOTE, "Done."])
    await rig.shop.got("add_note")

    await task.pause(by="ana", note="Let me look")
    assert (await task.get()).requested == StopRequest(action="pause", by="ana", note="Let me look")
    await task.resume()
    assert (await task.get()).requested is None
    await task.pause()
    noting.set()
    assert (await task.reaches("paused")).requested is None


async def test_a_pause_and_a_cancel_show_while_no_worker_runs(rig):
    task, rig.client.patience = await rig.start(), 0.05

    assert await task.pause(by="ana") == "queued"
    assert (await task.get()).requested == StopRequest(action="pause", by="ana")
    await task.cancel(by="bo")
    assert (await task.get()).requested == StopRequest(action="cancel", by="bo")
    await rig.worker(rig.agent())
    assert (await task.reaches("cancelled")).requested is None


@pytest.mark.parametrize("answer", [{"landed": True}, {"landed": False, "resend": False}])
async def test_a_write_that_raises_is_one_failed_call_before_and_after_it_is_resolved(rig, answer):
    task = await rig.run([REFUND, "Done."], python=RAISING)
    doubt = await task.pending("unknown_outcome")
    before = (await rig.client.controls.overview()).total
    await task.resolve(doubt.id, **answer)
    await task.completes()

    after = (await rig.client.controls.overview()).total
    assert [(figures.tool_calls, figures.tool_failures) for figures in (before, after)] == [(1, 1), (1, 1)]


async def test_the_state_of_an_ended_task_has_a_write_that_was_resolved_afterwards(rig):
    task = await rig.run([REFUND], python=RAISING)
    doubt = await task.pending("unknown_outcome")
    await task.cancel()
    await task.reaches("cancelled")
    await task.resolve(doubt.id, landed=True)

    assert [action.tool for action in (await task.state()).actions] == ["refund"]


@pytest.mark.parametrize("mode", ["shadow", "guarded"])
@pytest.mark.parametrize(("agreed", "judged"), [(0, 0), (72, 72), (9, 10), (0, 1), (0, 5000)])
def test_exactly_the_missing_judgements_make_a_tool_ready(mode, agreed, judged):
    def after(more):
        counts = {"judged": judged + more, "agreed": agreed + more, "asked": more, "approved": more}
        return Agreement(agent="refunds", tool="refund", mode=mode, unmarked=0, **counts)

    missing = after(0).missing

    assert (bool(after(missing - 1).promote_to), bool(after(missing).promote_to)) == (False, True)
