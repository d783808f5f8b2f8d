"""Nobody can decide, on the page, anything but what they have been shown."""

import asyncio
from urllib.parse import quote

import pytest
from playwright.async_api import expect

from harness.browser import TOUCH, answers_from, button, card, centre, field, place, refresh, region
from harness.rig import NOTE, REFUND
from harness.tool_server import schema
from stewardry.items import UnknownOutcome
from stewardry.records.events import Asked
from stewardry.store import events
from stewardry.testing import call

pytestmark = pytest.mark.slow

# Presses a spot in the very moment that some text appears or goes, which no driver outside the page can do.
PRESS_WHEN = """([text, present, x, y]) => new MutationObserver((changes, observer) => {
  if (document.body.textContent.includes(text) !== present) return;
  observer.disconnect();
  document.elementFromPoint(x, y).closest("button")?.click();
}).observe(document.body, { subtree: true, childList: true })"""


async def refunds(rig, *orders, **agent):
    """A task for each order, whose refunds wait in that order."""
    rig.model.script = [lambda request: call("refund", order_id=request.goal, amount=80), "Refunded."]
    await rig.worker(rig.agent(**agent))
    tasks = []
    for order in orders:
        tasks.append(await rig.start(order))
        await (tasks[-1].completes() if agent.get("mode") == "shadow" else tasks[-1].pending("approval"))
    return tasks


async def as_bob(task, answer, **more):
    await getattr(task, answer)((await task.pending("approval")).id, by="bob", **more)


def paid(rig):
    return [arguments["order_id"] for arguments in rig.shop.arguments("refund")]


async def test_two_browsers_work_one_inbox_and_neither_approves_what_it_has_not_shown(rig, visitors):
    first, second, third = await refunds(rig, "A-1", "B-2", "C-3")
    cockpit = await rig.cockpit()
    phone, desk = await asyncio.gather(
        visitors.person(cockpit, "ana", "operator", **TOUCH), visitors.person(cockpit, "bob", "operator")
    )
    sent = answers_from(phone)
    finger = await centre(button(card(phone, first), "Approve"))

    await button(card(desk, first), "Approve").click()
    await first.completes()
    await refresh(phone)
    await expect(card(phone, first)).to_contain_text("Approved by bob")
    await phone.touchscreen.tap(*finger)
    assert sent == []

    await button(card(desk, second), "Approve").hover()
    await third.message("Do not pay", by="carol")
    await third.until(lambda task: task.pending[0].messages)
    await refresh(desk)
    await expect(card(desk, third)).to_contain_text("Do not pay")

    await phone.route("**/inbox*", lambda route: route.abort())
    await second.message("Nor this one", by="carol")
    await button(card(phone, second), "Approve").tap()
    await expect(card(phone, second).get_by_role("alert")).to_contain_text("message")
    assert paid(rig) == ["A-1"]

    await phone.unroute("**/inbox*")
    await refresh(phone)
    await expect(card(phone, second)).to_contain_text("Message from carolNor this one")
    await button(card(phone, second), "Approve").tap()
    await second.completes()
    assert paid(rig) == ["A-1", "B-2"]


async def test_a_button_stays_under_the_pointer_while_what_is_above_it_grows_is_edited_and_stops(rig, visitors):
    above, mine = await refunds(rig, "A-1", "B-2", approval={"quorum": 2})
    page = await visitors.person(await rig.cockpit(), "ana", "operator")
    approve = button(card(page, mine), "Approve")
    await approve.hover()
    pointer = await place(approve)

    await above.message("One\nmore\nthing", by="carol")
    await as_bob(above, "approve", arguments={"order_id": "A-1", "amount": 900})
    await rig.client.controls.halt(by="dan")
    await above.until(lambda task: task.pending and task.pending[0].arguments["amount"] == 900)
    await refresh(page)

    await expect(page.get_by_role("article").first).to_contain_text("Edited by bob")
    await expect(page.get_by_text("All agents are stopped")).to_be_visible()
    assert await place(approve) == pointer


async def test_a_second_tap_or_enter_after_ones_own_answer_answers_nothing_else(rig, visitors):
    first, second, _ = await refunds(rig, "A-1", "B-2", "C-3")
    page = await visitors.person(await rig.cockpit(), "ana", "operator", **TOUCH)
    sent = answers_from(page)
    finger = await centre(button(card(page, first), "Approve"))

    await page.touchscreen.tap(*finger)
    await expect(card(page, first)).to_contain_text("Approved by ana")
    await page.touchscreen.tap(*finger)
    await button(card(page, second), "Approve").press("Enter")
    await expect(card(page, second)).to_contain_text("Approved by ana")
    await page.keyboard.press("Enter")

    assert sent == ["approve", "approve"]


async def test_a_tap_on_a_toast_does_not_reach_the_button_under_it(rig, visitors):
    [task] = await refunds(rig, "A-1")
    page = await visitors.person(await rig.cockpit(), "ana", "operator", **TOUCH)
    sent = answers_from(page)
    finger = await centre(button(card(page, task), "Approve"))
    await page.set_viewport_size({"width": TOUCH["viewport"]["width"], "height": finger[1] + 95})
    await button(page, "Switch theme").tap()

    toast = page.get_by_text("The theme is")
    edge, approve = (await toast.bounding_box())["x"] + 5, await button(page, "Approve").bounding_box()
    assert edge < approve["x"] + approve["width"]
    await page.touchscreen.tap(edge, finger[1])

    assert (await toast.count(), sent) == (0, [])


async def test_a_message_that_comes_an_instant_before_the_press_stops_the_answer(rig, visitors):
    [task] = await refunds(rig, "A-1")
    page = await visitors.person(await rig.cockpit(), "ana", "operator")
    sent = answers_from(page)
    spot = await centre(button(page, "Approve"))
    await page.evaluate(PRESS_WHEN, ["Message from carol", True, *spot])

    await task.message("Do not pay", by="carol")
    await task.until(lambda task: task.pending[0].messages)
    await refresh(page)

    await expect(card(page, task).get_by_role("alert")).to_contain_text("a message has just come")
    assert sent == []


async def test_messages_that_a_card_has_cut_or_left_out_are_shown_whole_before_it_approves(rig, visitors):
    [task] = await refunds(rig, "A-1")
    for text in ("Do not pay", *"12345", "As I was saying. " * 30 + "It is a fraud."):
        await task.message(text, by="carol")
    page = await visitors.person(await rig.cockpit(), "ana", "operator", **TOUCH)
    sent = answers_from(page)

    await button(page, "Approve").tap()

    await expect(card(page, task).get_by_role("alert")).to_contain_text("had not been shown in full")
    await expect(page.get_by_text("Do not pay")).to_be_in_viewport()
    await expect(card(page, task)).to_contain_text("It is a fraud.")
    assert sent == []
    await button(page, "Approve").tap()
    await task.completes()


async def test_a_decided_card_leaves_once_the_person_has_gone_and_the_next_cannot_be_pressed_at_once(rig, visitors):
    first, second = await refunds(rig, "A-1", "B-2")
    page = await visitors.person(await rig.cockpit(), "ana", "operator", clock=True)
    sent = answers_from(page)
    spot = await place(button(card(page, first), "Approve"))
    await as_bob(first, "reject", note="A fraud")
    await first.completes()
    await refresh(page)
    await expect(card(page, first)).to_contain_text("Rejected by bob: A fraud")
    await page.evaluate(PRESS_WHEN, ["A fraud", False, *spot])

    await page.clock.fast_forward("02:00")
    await expect(page.get_by_role("article")).to_have_count(2)
    await page.clock.fast_forward("04:00")
    await expect(page.get_by_role("article")).to_have_count(1)

    assert (await centre(button(card(page, second), "Approve")), sent) == (spot, [])


async def test_an_edited_call_says_who_changed_what_and_which_votes_fell(rig, visitors):
    [task] = await refunds(rig, "A-1", approval={"quorum": 2})
    await task.approve((await task.pending("approval")).id, by="carol")
    await as_bob(task, "approve", arguments={"order_id": "A-1", "amount": 900}, note="With the sofa")
    await task.until(lambda task: task.pending and task.pending[0].arguments["amount"] == 900)
    page = await visitors.person(await rig.cockpit(), "ana", "operator")

    await expect(card(page, task)).to_contain_text(
        "Edited by bob: With the sofaamount80→900Votes that no longer count: carol"
    )


async def test_a_tab_whose_sign_in_was_replaced_says_so_and_does_nothing_as_the_other(rig, visitors):
    [task] = await refunds(rig, "A-1")
    page = await visitors.person(await rig.cockpit(), "ana é", "operator")
    spot = await centre(button(page, "Approve"))

    token = await rig.client.tokens.create("bob", ["operator"])
    await page.context.request.post("/auth/session", headers={"Authorization": f"Bearer {token}"})
    await page.mouse.click(*spot)

    await expect(page.get_by_role("alert")).to_contain_text("This tab was signed in as ana é")
    await button(page, "Continue as bob").click()
    await expect(button(card(page, task), "Approve")).to_be_visible()
    assert await task.events("decided") == []


async def test_a_dialog_that_was_left_open_does_not_finish_a_task_that_a_colleague_resumed(rig, visitors):
    task = await rig.run([call("escalate", reason="Not covered"), REFUND])
    await task.pending("handover")
    page = await visitors.person(await rig.cockpit(), "ana", "operator", at=f"tasks/{quote(task.id)}")
    await button(page, "Finish…").click()

    await task.resume(by="bob")
    await task.pending("approval")
    await button(page, "Finish task").click()

    await expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("resumed by bob")


async def test_an_answer_that_comes_after_a_colleagues_is_not_taken_for_the_next_question(rig, visitors):
    task = await rig.run([call("ask_user", question="Which order?"), call("ask_user", question="Pay it?")])
    page = await visitors.person(await rig.cockpit(), "ana", "operator")
    await button(page, "Answer").click()
    await field(page, "Your answer").fill("Yes, that one")
    await page.route("**/inbox*", lambda route: route.abort())

    await task.message("Order 7", by="bob")
    await task.until(lambda task: task.pending and task.pending[0].text == "Pay it?")
    await button(page, "Send").click()
    await expect(card(page, task).get_by_role("alert")).to_contain_text("bob")
    await page.unroute("**/inbox*")
    await refresh(page)

    await expect(page.get_by_role("article").first).to_contain_text("Answered by bob: Order 7")
    await expect(field(page, "Your answer")).to_have_value("Yes, that one")
    assert [message.by for message in await task.events("message")] == ["bob"]


async def test_a_lift_is_refused_until_every_stop_has_been_shown(rig, visitors):
    await rig.client.controls.halt(by="bob", note="A drill")
    page = await visitors.person(await rig.cockpit(), "ana", "operator")
    await button(page, "Lift…").click()

    await rig.client.controls.halt(by="carol", note="Do not lift")
    await button(page, "Lift").click()

    await expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("carol")
    await expect(page.locator(".halt p")).to_have_text(
        ["All agents are stopped by bob, just now: A drill", "Stopped again by carol, just now: Do not lift"]
    )


async def test_a_stale_shadow_card_shows_the_mark_that_stands_which_only_the_tasks_page_replaces(rig, visitors):
    first, _ = await refunds(rig, "A-1", "B-2", mode="shadow")
    page = await visitors.person(await rig.cockpit(), "ana", "operator", at="shadow", **TOUCH)
    finger = await centre(button(card(page, first), "Right"))

    await first.mark(1, right=False, by="bob", note="Too much")
    await page.touchscreen.tap(*finger)
    await expect(card(page, first)).to_contain_text("Marked wrong by bob: Too much")
    await page.touchscreen.tap(*finger)
    assert [mark.by for mark in await first.events("marked")] == ["bob"]

    await card(page, first).get_by_role("link").tap()
    await expect(region(page, "Timeline")).to_contain_text("Marked wrong by bob")
    await button(page, "Right").tap()
    await button(page, "Mark as right").tap()
    await expect(region(page, "Timeline")).to_contain_text("Marked right by ana")


async def test_an_edit_sends_what_was_given_or_changed_with_its_digits_and_no_default(rig, visitors):
    decimal = {"type": ["number", "string"]}
    known = schema("amount", amount=decimal, fee=decimal, private={"type": "boolean", "default": False})
    rig.shop.schemas["refund"] = known | {"additionalProperties": True}
    given = {"amount": "80.10", "rate": 2.0, "account": 10**19 + 1, "payee": "p\u0430ypal"}
    task = await rig.run([call("refund", **given), "Refunded."])
    page = await visitors.person(await rig.cockpit(), "ana", "operator")

    await expect(card(page, task).locator(".arguments")).to_have_text(
        [
            'amount"80.10"rate2.0account10000000000000000001payeep\u0430ypalMixes alphabets',
            "Not given, so the tool uses its defaultsprivatefalse",
        ]
    )
    await button(page, "Edit").click()
    await field(page, "fee").fill("0.10")
    await button(page, "Approve with changes").press("Enter")

    await task.completes()
    [sent] = rig.shop.arguments("refund")
    assert (sent, type(sent["rate"])) == (given | {"fee": "0.10"}, float)


async def test_a_write_that_did_not_land_is_given_up_and_a_double_enter_does_not_confirm_that(rig, visitors):
    rig.shop.hold("add_note")
    task = await rig.run([NOTE, "It failed."], risks={"add_note": {"risk": "write", "timeout": "300ms"}})
    page = await visitors.person(await rig.cockpit(), "ana", "operator")
    sent = answers_from(page)

    await button(page, "It failed: do not resend").press("Enter")
    await expect(button(page, "Record as failed")).to_be_visible()
    await page.keyboard.press("Enter")
    assert sent == []
    await button(page, "Record as failed").press("Enter")

    await task.completes()
    assert len(rig.shop.requests("add_note")) == 1


async def test_a_discrepancy_is_only_acknowledged_and_is_not_said_to_have_landed(rig, visitors):
    task = await rig.run(["Done."])
    await task.completes()
    reason = "A restore has lost this write."
    item = UnknownOutcome(
        id="lost", step=1, tool="refund", arguments={}, idempotency_key="k", reason=reason, discrepancy=True
    )

    async def report(sql, key):
        await sql.run("items.open", key, item.id, item.step, item, "staff")
        await events.append(sql, key, [Asked(step=item.step, item=item)])

    await rig.client._database.write(report, (await task.get()).key)
    page = await visitors.person(await rig.cockpit(), "ana", "operator", at=f"tasks/{quote(task.id)}")

    await expect(card(page, task).get_by_role("heading")).to_have_text("Check what refund did")
    await expect(card(page, task)).to_contain_text(reason)
    await expect(card(page, task).get_by_role("button")).to_have_text(["Acknowledge"])
    await button(page, "Acknowledge").click()
    await expect(region(page, "Timeline")).to_contain_text("Acknowledged by ana")
