"""That the page says where a task stands, and keeps its controls while it does, in a real browser."""

import re

import pytest
from playwright.async_api import expect

from harness.browser import button, card, centre, field, refresh, region
from harness.files import picture
from harness.rig import LOOK, NOTE, REFUND
from harness.tool_server import schema
from stewardry import File
from stewardry.testing import Reply

pytestmark = pytest.mark.slow

UNDOABLE = {
    "refund": {"risk": "write", "undo": {"tool": "charge", "arguments": {"payment": "result.id"}}},
    "charge": {"risk": "high", "withheld": True},
}


def header(page):
    return page.locator("main header").first


async def confirm(page, name):
    await button(page.get_by_role("dialog"), name).press("Enter")


async def test_an_undo_is_previewed_names_its_starter_and_shows_on_the_task_that_it_undoes(rig, visitors):
    rig.shop.schemas["charge"] = schema("payment", payment="string")
    rig.shop.on["refund"] = lambda request: {"id": "PAY-1"}
    rig.model.script = [NOTE, REFUND, "Refunded."]
    await rig.worker(rig.agent(risks=UNDOABLE))
    task = await rig.start(attachments=[File(picture(), "broken.png")])
    await task.completes()
    page = await visitors.person(await rig.cockpit(), "ana", "operator", at=f"tasks/{task.id}")
    undo = rig.task(f"undo-{task.id}")

    await button(page, "Undo…").click()
    await expect(page.get_by_role("dialog")).to_contain_text("To be undone by chargepaymentPAY-1")
    await expect(page.get_by_role("dialog")).not_to_contain_text("Undone")
    await expect(page.get_by_role("dialog")).to_contain_text("for 1 approval, since charge has the risk high.")
    await confirm(page, "Undo 1 write")
    await expect(header(page)).to_contain_text("started just now by ana")
    await expect(card(page, undo).get_by_role("button", name="broken.png 1 kB")).to_be_visible()
    await expect(button(page, "Edit")).to_be_disabled()

    await page.go_back()
    await expect(header(page)).to_contain_text("Being undone")
    await undo.approve((await undo.pending("approval")).id)
    await undo.completes()
    await refresh(page)
    await expect(header(page)).to_contain_text("1 write undone")
    await expect(button(page, "Undo…")).to_have_count(0)
    assert (await task.undo(by="ana", dry_run=True)).writes[0].obstacle.endswith("its compensation, which landed")
    await expect(region(page, "Working state")).to_contain_text(re.compile("landedadd_note.*were undonerefund"))
    await region(page, "Timeline").get_by_role("link", name=undo.id).click()
    await expect(region(page, "Output")).to_contain_text(f"1 write of {task.id} undone, and 1 not.")
    await expect(region(page, "Output")).to_contain_text("Not undoneThe agent declares no undo for add_note.")
    await page.get_by_role("navigation").get_by_role("link", name="Tasks").click()
    await expect(page.get_by_role("row", name="Order 7 came broken")).to_contain_text("1 write undone")


async def test_a_press_on_pause_outlasts_a_redraw_and_a_requested_pause_or_cancel_shows(rig, visitors):
    looking, noting = rig.shop.hold("get_order"), rig.shop.hold("add_note")
    task = await rig.run([LOOK, NOTE, "Done."])
    page = await visitors.person(await rig.cockpit(), "ana", "operator", at=f"tasks/{task.id}")
    await rig.shop.got("get_order")

    await page.mouse.move(*await centre(button(page, "Pause…")))
    await page.mouse.down()
    looking.set()
    await expect(region(page, "Working state")).to_contain_text("Sent, with no known outcomeadd_note")
    await page.mouse.up()
    await field(page, "Note").fill("Let me look")
    await confirm(page, "Pause task")
    await expect(page.get_by_role("main")).to_contain_text("Pause requested by ana: Let me look")

    await button(page, "Cancel…").click()
    await confirm(page, "Cancel task")
    await expect(page.get_by_role("main")).to_contain_text("Cancel requested by ana")
    noting.set()
    await expect(header(page)).to_contain_text("Cancelled")
    await expect(header(page)).not_to_contain_text("requested")
    await expect(region(page, "Working state")).to_contain_text("Writes that landedadd_note")
    started = (await task.get()).created_at.astimezone()
    await expect(region(page, "Timeline")).to_contain_text(f"Step 1{started:%b} {started.day}, {started.year}")


async def test_an_approved_refund_that_is_held_is_not_said_to_resume_nor_dropped_without_a_word(rig, visitors):
    rig.model.script = [Reply(calls=[REFUND, NOTE])]
    await rig.worker(rig.agent(risks={"add_note": "high"}))
    task = await rig.start()
    refund = await task.pending("approval")
    await rig.client.controls.halt(by="bo")
    await task.approve(refund.id, by="bo")
    await task.pending("handover")
    await task.pause(by="bo")
    page = await visitors.person(await rig.cockpit(), "ana", "operator", at=f"tasks/{task.id}")

    await button(page, "Lift…").click()
    await confirm(page, "Lift")
    await expect(page.get_by_text("Lifted. 0 tasks resumed.")).to_be_visible()
    await expect(region(page, "Timeline")).to_contain_text("Hold lifted by ana")

    await page.get_by_role("link", name="Inbox").click()
    paused = page.get_by_role("article").filter(has_text="Paused by bo")
    await expect(paused).to_contain_text("will be sent once the task goes on:refund approved by boorder_id: 7")
    await expect(button(paused, "Finish")).to_be_disabled()
    await field(page, "Compact").check()
    await expect(paused.get_by_role("button", expanded=False)).to_contain_text("1 write to send")
    await page.go_back()
    await button(page, "Finish…").click()
    await expect(page.get_by_role("dialog")).to_contain_text(re.compile("cannot be finished yet.*refund approved by"))
    await button(page, "Close").click()

    await expect(region(page, "Working state")).to_contain_text("Awaiting a personadd_note")
    await button(page, "Cancel…").click()
    await expect(page.get_by_role("dialog")).to_contain_text(re.compile("never be sent:refund.*never run:add_note"))
    await confirm(page, "Cancel task")
    await expect(region(page, "Working state")).to_contain_text("Approved, and never sentrefund")
    await expect(region(page, "Working state")).not_to_contain_text("Awaiting a person")


async def test_a_write_that_raised_is_a_tool_failure_and_is_listed_once_it_is_found_to_have_landed(rig, visitors):
    python = """
        @tool(risk="write")
        def refund(order_id: str, amount: int):
            "Pay back."
            raise RuntimeError("The line went dead")
    """
    task = await rig.run([REFUND], python=python)
    doubt = await task.pending("unknown_outcome")
    await task.cancel()
    await task.reaches("cancelled")
    await task.resolve(doubt.id, landed=True)
    page = await visitors.person(await rig.cockpit(), "ana", "operator", at=f"tasks/{task.id}")

    await expect(region(page, "Working state")).to_contain_text("Writes that landedrefund")
    await page.get_by_role("link", name="Overview").click()
    await expect(region(page, "Tool failures")).to_contain_text("1 of 1 call")

    await page.get_by_text("Figures by day").last.click()
    await (await rig.start()).pending("unknown_outcome")
    await refresh(page)
    await expect(region(page, "Tool failures")).to_contain_text("2 of 2 calls")
    await expect(page.get_by_role("table", name="Figures by day")).to_be_visible()
    await expect(page.locator("summary")).to_be_focused()


async def test_shadow_says_how_many_marks_are_missing(rig, visitors):
    await (await rig.run([REFUND, "Refunded."], mode="shadow")).completes()
    page = await visitors.person(await rig.cockpit(), "ana", "operator", at="shadow")

    await expect(page.get_by_role("main")).to_contain_text(re.compile("73 more right marks.*1 mark missing"))
    await button(page, "Right").press("Enter")
    await expect(page.get_by_role("table", name="Agreement")).to_contain_text("72 more right marks")
