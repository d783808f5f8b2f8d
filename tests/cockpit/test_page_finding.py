"""Finding things on the page, keeping one's place among them, and deciding by keys."""

import csv
import re
import runpy
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.async_api import expect

from harness.browser import DESK, PHONE, answers_from, button, card, field, place, refresh
from stewardry import InvalidInput
from stewardry.testing import call

pytestmark = pytest.mark.slow

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/cockpit_lists.py"))


async def among_300_tasks(rig, visitors, at, **options):
    """Thirty of them have a card and an event, and the others a write."""
    await BENCHMARK["fill"](rig.settings.database_url, 300)
    return await visitors.person(await rig.cockpit(), "ana", "operator", at=at, **options)


def rows(page):
    return page.locator("tbody tr")


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


async def test_each_list_is_searched_and_filtered_and_the_writes_are_exported(rig, visitors):
    page = await among_300_tasks(rig, visitors, "inbox", timezone_id="Pacific/Kiritimati")
    await rig.sql(
        "update stewardry.writes set claimed_at = '2030-01-01 11:00Z' where arguments ->> 'payment' = 'PAY-7'"
    )
    await expect(page.get_by_role("article")).to_have_count(30)

    await page.keyboard.press("/")
    await page.keyboard.type(" pay-20  broken")
    await expect(page.get_by_role("article")).to_have_count(1)
    for view, search, found in [("Tasks", "PAY-7", "Order 7 came"), ("Events", "parcel-30", "event-30")]:
        await link(page, view).click()
        await expect(page.get_by_role("heading", level=1)).to_have_text(view)
        await field(page, "Search").fill(search)
        await expect(rows(page)).to_contain_text([found])
        await expect(rows(page)).to_have_count(1)

    await link(page, "Writes").click()
    await link(rows(page).first, "ana").click()
    await field(page, "Tool").fill("refund")
    await field(page, "From").fill("2030-01-02")
    await field(page, "To").fill("2030-01-02")
    await expect(page).to_have_url(re.compile("since=2030-01-02&until=2030-01-02&tool=refund&approver=ana$"))
    await page.reload()
    await expect(rows(page)).to_have_text([re.compile(r"Jan 2, 2030.*task-7.*refund.*PAY-7.*Landed\s*ana")])
    async with page.expect_download() as download:
        await link(page, "Export CSV").click()
    saved = (await (await download.value).path()).read_text("utf-8-sig")
    assert [row["task"] for row in csv.DictReader(saved.splitlines())] == ["task-7"]

    await field(page, "Approver").fill("bob")
    await expect(page.get_by_role("main")).to_contain_text("“bob” must be the approver\u2019s whole name")
    await link(page, "Clear the filters").click()
    await expect(rows(page)).to_have_count(50)

    for query, said in [("since=2030-01-03&until=2030-01-02", "is later than"), ("since=soon", "is not a day")]:
        await page.goto(f"/#/writes?{query}")
        await expect(page.get_by_role("main")).to_contain_text(said)
    with pytest.raises(InvalidInput, match="since should be earlier than until"):
        await rig.client.inbox(since="2030-01-03", until="2030-01-02")


async def test_back_returns_to_the_same_row_though_others_have_come_and_gone(rig, visitors):
    page = await among_300_tasks(rig, visitors, "tasks?q=order", viewport=PHONE)
    to_the_top = "update stewardry.tasks set created_at = $1 where id in ('task-201', 'task-202')"
    decided = "update stewardry.items set open = false where agent = 'rare'"

    async def leave_and_return(target, *meanwhile):
        await target.scroll_into_view_if_needed()
        before = await place(target)
        await target.click()
        await page.get_by_role("complementary").wait_for()
        await rig.sql(*meanwhile)
        await page.go_back()
        await expect(target).to_be_in_viewport()
        assert await place(target) == pytest.approx(before, abs=1)

    await button(page, "Show more").click()
    await leave_and_return(page.get_by_role("link", name="Order 77 "), to_the_top, datetime.now(UTC) + timedelta(1))
    await expect(field(page, "Search")).to_have_value("order")

    await link(page, "Writes").click()
    await leave_and_return(link(page, "task-41"), "delete from stewardry.tasks where id = 'task-1'")

    await page.get_by_role("link", name="Inbox").click()
    await leave_and_return(page.get_by_role("link", name="Order 120 "), decided)
    await page.get_by_text("Date, tool and approver").click()
    assert await page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


async def test_the_compact_inbox_has_thirty_cards_on_two_screens_and_answers_only_on_an_open_one(rig, visitors):
    page = await among_300_tasks(rig, visitors, "inbox")

    await field(page, "Compact").check()
    await expect(page.get_by_role("button", expanded=False)).to_have_count(30)
    assert await page.evaluate("document.documentElement.scrollHeight") < 2 * DESK["height"]
    await expect(button(page, "Approve")).to_have_count(0)

    await page.keyboard.type("jj")
    await expect(button(page, "Approve")).to_have_count(1)
    await expect(button(page.get_by_role("article", name="in task-290"), "Approve")).to_be_visible()

    await link(page, "Tasks").click()
    await page.get_by_role("link", name="Inbox").click()
    await page.get_by_role("button", name="Order 10 came").click()
    await expect(button(page.get_by_role("article").last, "Approve")).to_be_visible()


async def test_a_key_answers_only_a_card_that_was_picked_and_shown_whole(rig, visitors):
    orders = {"first": "A-1", "second": "B-2", "tall": "C-3" + "\nand so on" * 60}
    rig.model.script = [lambda request: call("refund", order_id=orders[request.goal], amount=80), "Done."]
    await rig.worker(rig.agent())
    tasks = []
    for goal in orders:
        tasks.append(await rig.start(goal))
        await tasks[-1].pending("approval")
    first, second, tall = tasks
    page = await visitors.person(await rig.cockpit(), "ana", "operator", clock=True)
    sent, keys, said = answers_from(page), page.keyboard, page.locator("#toasts")
    await button(card(page, tall), "Approve").wait_for()

    async def after_reading(key):
        await page.evaluate("new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
        await page.clock.fast_forward(3000)
        await keys.press(key)

    await keys.type("ja")
    await expect(said).to_contain_text("too soon")
    await keys.type("net")
    await after_reading("a")
    await expect(said).to_contain_text("first pick the card")
    await keys.type("/ja")
    await after_reading("a")
    await expect(field(page, "Search")).to_have_value("jaa")
    await field(page, "Search").fill("")
    await keys.press("Enter")
    await page.clock.fast_forward(1000)
    await expect(page).to_have_url(re.compile("inbox$"))
    await button(card(page, tall), "Approve").wait_for()
    assert sent == []

    await keys.press("j")
    await page.clock.fast_forward(1000)
    await keys.down("a")
    await expect(card(page, first)).to_contain_text("Approved by ana")
    await button(card(page, first), "Dismiss").press("Enter")
    await expect(card(page, second)).to_be_focused()
    await page.clock.fast_forward(1000)
    await keys.down("a")
    await keys.up("a")
    await after_reading("a")
    await expect(said).to_contain_text("first pick the card")

    await keys.press("j")
    await second.message("Do not pay", by="carol")
    await second.until(lambda task: task.pending[0].messages)
    await refresh(page)
    await expect(card(page, second)).to_contain_text("Do not pay")
    await page.clock.fast_forward(1000)
    await keys.press("a")
    await expect(card(page, second).get_by_role("alert")).to_contain_text("a message has just come")
    await after_reading("r")
    await keys.type("a jar")
    await expect(field(page, "Why not?")).to_have_value("a jar")
    await keys.press("Control+Enter")
    await expect(card(page, second)).to_contain_text("You rejected")

    await keys.press("j")
    await after_reading("a")
    await expect(said).to_contain_text("off screen")
    assert sent == ["approve", "reject"]
    await expect(button(card(page, tall), "Approve")).to_be_in_viewport()
    await after_reading("a")
    await tall.completes()
    assert [arguments["order_id"][:3] for arguments in rig.shop.arguments("refund")] == ["A-1", "C-3"]
