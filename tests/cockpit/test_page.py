import asyncio
from urllib.parse import quote

import pytest
from playwright.async_api import expect

from harness.browser import PHONE, button, card, field, region
from harness.rig import LOOK, NOTE, REFUND
from harness.tool_server import schema
from stewardry.testing import Reply, call

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)><b id=made>bold</b><script>alert(2)</script>"


async def test_an_operator_signs_in_starts_a_task_watches_it_and_approves_an_edited_refund(rig, visitors):
    rig.model.script = [Reply("I'll read the order.", [LOOK]), REFUND, "Refunded."]
    await rig.worker(rig.agent())
    looking = rig.shop.hold("get_order")
    page = await visitors.stranger(await rig.cockpit())

    await field(page, "Token").fill("stw_wrong")
    await button(page, "Sign in").click()
    await expect(page.get_by_role("alert")).to_contain_text("token")
    await field(page, "Token").fill(await rig.client.tokens.create("ana", ["operator"]))
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
    await page.get_by_role("link", name="New task").click()
    await field(page, "Goal").fill("Order 7 came broken")
    await button(page, "Start task").click()

    timeline = region(page, "Timeline")
    await expect(timeline).to_contain_text("I'll read the order.")
    await expect(timeline).not_to_contain_text("refund ")
    looking.set()
    await button(page, "Edit").click()
    await field(page, "amount").fill("thirty")
    await expect(page.get_by_role("article")).to_contain_text("amount should be a number")
    await field(page, "amount").fill("30")
    await expect(field(page, "Changes")).to_have_text("amount80→30")
    await button(page, "Approve with changes").click()

    await expect(region(page, "Output")).to_contain_text("Refunded.")
    await expect(page.locator("main header").first).to_contain_text("Completed")
    [refund] = rig.shop.requests("refund")
    assert (refund.arguments, refund.meta["stewardry/approvers"]) == ({"order_id": "7", "amount": 30}, ["ana"])
    await button(page, "Prompt of step 1").click()
    await expect(page.get_by_role("dialog")).to_contain_text("You settle tickets.")


async def test_markup_in_a_goal_an_argument_and_a_result_stays_text(rig, visitors):
    rig.shop.on["get_order"] = lambda request: {"remark": MARKUP}
    script = [Reply(MARKUP, [LOOK]), call("refund", order_id=MARKUP, amount=1, reason=MARKUP), MARKUP]
    rig.model.script = script
    await rig.worker(rig.agent())
    task = await rig.start(MARKUP, id=f"{rig.folder.name}/<b id=made>?#", user={"id": MARKUP})
    page = await visitors.person(await rig.cockpit(), f"ana {MARKUP}", "operator")
    made = page.locator("#made, img[src=x], body script")

    await expect(card(page, task).locator(".arguments")).to_contain_text(MARKUP)
    assert await made.count() == 0
    await card(page, task).get_by_role("link", name=MARKUP).click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    await expect(region(page, "Timeline")).to_contain_text(f"remark: {MARKUP}")
    await button(page, "Approve").click()
    await expect(region(page, "Output")).to_contain_text(MARKUP)
    await button(page, "Prompt of step 2").click()
    await expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
    assert await made.count() == 0

    refused = "() => { try { document.body.innerHTML = '<i>'; } catch (error) { return error.name; } }"
    other = await page.context.new_page()
    await other.goto("/")
    assert await other.evaluate(refused) == "TypeError"


async def test_an_approver_sees_every_digit_and_character_and_an_edit_keeps_them(rig, visitors):
    rig.shop.schemas["refund"] = schema("account", "amount", account="integer", amount="number", payee="string")
    given = {"account": 2**63 + 1, "amount": 80, "payee": "ana\u202emoc.live\r\n"}
    task = await rig.run([call("refund", **given), "Refunded."])
    page = await visitors.person(await rig.cockpit(), "ana", "operator", viewport=PHONE)

    await expect(card(page, task)).to_contain_text("9223372036854775809")
    await expect(card(page, task)).to_contain_text("anaU+202Emoc.live")
    await button(page, "Edit").click()
    await field(page, "amount").fill("8.5")
    assert await page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    await button(page, "Approve with changes").click()

    await task.completes()
    assert rig.shop.arguments("refund") == [given | {"amount": 8.5}]


async def test_each_kind_of_item_is_answered_from_the_inbox(rig, visitors):
    asking, escalating = call("ask_user", question="Which order?"), call("escalate", reason="Not covered")
    script = [asking, REFUND, NOTE, escalating, "Done."]
    rig.shop.hold("add_note")
    task = await rig.run(script, risks={"add_note": {"risk": "write", "timeout": "300ms"}})
    page = await visitors.person(await rig.cockpit(), "ana", "operator")

    for opener, label, text, submit in [
        ("Answer", "Your answer", "Order 7", "Send"),
        ("Reject", "Why not?", "Ask for a photo", "Reject call"),
        ("It landed", "What it returned", '{"note": 12}', "Record as landed"),
        ("Resume", "Note for the agent", "It is covered", "Resume task"),
    ]:
        await button(page, opener).press("Enter")
        await field(page, label).fill(text)
        await button(page, submit).press("Enter")

    await task.completes()
    heard = str(rig.model.requests[-1].messages)
    assert all(said in heard for said in ("Order 7", "Ask for a photo", "12", "It is covered"))
    assert (rig.shop.requests("refund"), len(rig.shop.requests("add_note"))) == ([], 1)


async def test_the_emergency_stop_holds_a_write_until_it_is_lifted_and_a_viewer_only_watches(rig, visitors):
    task = await rig.run([REFUND, "Refunded."])
    cockpit = await rig.cockpit()
    page, viewer = await asyncio.gather(
        visitors.person(cockpit, "ana", "operator"), visitors.person(cockpit, "vic", "viewer")
    )
    await expect(card(viewer, task)).to_contain_text("refund")
    await viewer.keyboard.press("j")
    await expect(card(viewer, task)).to_be_focused()
    assert await viewer.get_by_role("main").get_by_role("button").count() == 0

    await button(page, "Emergency stop").click()
    await button(page, "Stop now").click()
    await expect(page.get_by_text("All agents are stopped")).to_be_visible()
    await button(page, "Approve").click()
    await task.pending("handover")
    assert rig.shop.requests("refund") == []
    await button(page, "Lift…").click()
    await button(page, "Lift").click()
    await task.completes()

    await viewer.get_by_role("link", name="Overview").click()
    await expect(region(viewer, "Completion rate")).to_contain_text("100% 1 of 1")
    await viewer.get_by_role("link", name="Tasks").click()
    await field(viewer, "Search").fill("no such order")
    await expect(viewer.get_by_text("No task matches")).to_be_visible()


async def test_a_shadow_call_is_marked_and_its_task_rated_until_the_cockpit_goes_away(rig, visitors):
    task = await rig.run([REFUND, "Refunded."], mode="shadow")
    await task.completes()
    cockpit = await rig.cockpit()
    page = await visitors.person(cockpit, "ana", "operator", at="shadow")

    await button(page, "Right").click()
    await expect(page.get_by_role("table", name="Agreement")).to_contain_text("1 of 1")
    await page.goto(f"/#/tasks/{quote(task.id)}")
    await button(page, "Bad").click()
    await field(page, "Correction").fill("Ask for a photo")
    await button(page, "Rate as bad").click()
    await expect(region(page, "Timeline")).to_contain_text("Ask for a photo")
    assert (await task.get()).rating is False

    await cockpit.stop()
    await expect(page.get_by_role("alert").filter(has_text="Trying again").first).to_be_visible()
    await expect(region(page, "Output")).to_contain_text("Refunded.")


async def test_an_admin_pages_through_tokens_and_revokes_one(rig, visitors):
    for number in range(50):
        await rig.client.tokens.create(f"user-{number}", ["requester"])
    last = await rig.client.tokens.create("last", ["viewer"])
    page = await visitors.person(await rig.cockpit(), "ana", "admin", at="tokens")

    await button(page, "Show more").click()
    await button(page.get_by_role("row", name="last"), "Revoke…").click()
    await button(page, "Revoke").click()
    await expect(page.get_by_role("row", name="last")).to_have_count(0)
    assert await rig.client.tokens.find(last) is None


async def test_a_card_shows_what_a_webhook_has_said_since_it_was_asked(rig, visitors):
    rig.model.script = [REFUND]
    await rig.worker(rig.agent(triggers={"carrier": {"webhook": {"secret_env": "HOOK_SECRET"}, "key": "'order-7'"}}))
    task, cockpit = await rig.start(matter="order-7"), await rig.cockpit()
    await task.pending("approval")
    await cockpit.hook({"said": "The bank has paid them back"})
    page = await visitors.person(cockpit, "ana", "operator")

    await expect(card(page, task)).to_contain_text("The bank has paid them back")
