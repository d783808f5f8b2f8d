"""Answering on the page: who may, with what, and what is kept of an answer that has not got through."""

import asyncio

import pytest
from playwright.async_api import expect

from harness.browser import PHONE, button, card, field, lose_response, refresh
from harness.cockpit import queue_at_once
from harness.rig import REFUND
from harness.tool_server import schema
from stewardry.testing import call

pytestmark = pytest.mark.slow

LINE = schema("sku", sku="integer", amount={"type": ["number", "string"]}, gift={"type": "boolean", "default": False})
NESTED = schema(
    "lines",
    lines={"type": "array", "items": {"$ref": "#/$defs/line"}},
    payee={"oneOf": [schema("kind", kind={"const": kind}, **{key: "string"}) for kind, key in ("ab", "cd")]},
    address={"anyOf": [schema("city", city="string", zip="string"), {"type": "null"}]},
    pickup=schema("store", store="string"),
    extra="object",
) | {"$defs": {"line": LINE}}
GIVEN = {
    "lines": [{"sku": 2**63 + 1, "amount": "80.10"}, {"sku": 2, "amount": 5}, {"sku": 3, "amount": 2.0}],
    "payee": {"kind": "c", "d": "x\r\n"},
    "extra": {"rate": 1.5},
}


def group(page, name):
    return page.get_by_role("group", name=name, exact=True)


async def press(within, name):
    """By key, which need not wait for a button that has just moved."""
    await button(within, name).press("Enter")


async def sign_in(rig, page, name):
    await field(page, "Token").fill(await rig.client.tokens.create(name, ["operator"]))
    await page.keyboard.press("Enter")


async def without_cookie(page, route):
    await page.context.clear_cookies()
    await route.fulfill(response=await route.fetch(headers=route.request.headers | {"cookie": ""}))


async def stored(page):
    """All that the tab keeps but its places in lists."""
    kept = "Object.entries(sessionStorage).filter(([key]) => !key.startsWith('place '))"
    return await page.evaluate(f"JSON.stringify(Object.fromEntries({kept}))")


async def test_each_person_is_offered_only_what_would_count_and_an_approval_takes_a_note(rig, visitors):
    rig.model.script = [REFUND, "Refunded."]
    await rig.worker(rig.agent(approval={"quorum": 2, "roles": ["finance"]}))
    task, cockpit = await rig.start(user={"id": "uma"}), await rig.cockpit()
    page = await visitors.person(cockpit, "olga", "operator")

    async def become(name):
        await page.goto(f"/#/inbox?token={await rig.client.tokens.create(name, ['finance'])}")

    await expect(card(page, task).locator(".origins li")).to_have_text(
        ["order_id in the user's words", "amount nowhere in the text that the task was given"]
    )
    await expect(card(page, task)).to_contain_text("It takes the role finance to approve this call, and olga has")
    await expect(card(page, task).get_by_role("button")).to_have_count(0)

    await become("uma")
    await expect(card(page, task)).to_contain_text("uma is this task's own user, so someone else must approve")
    await expect(card(page, task).get_by_role("button", disabled=False)).to_have_text(["Reject"])

    await become("bob")
    await expect(button(page, "Approve")).to_be_enabled()
    await press(page, "Add note")
    await field(page, "Note").fill("I saw the photo")
    await lose_response(page, "approve")
    await press(page, "Approve with note")
    await expect(page.get_by_text("Your answer did arrive.")).to_be_visible()
    await expect(card(page, task)).to_contain_text("Approved by bob (finance): I saw the photo")
    await expect(card(page, task).get_by_role("button", disabled=False)).to_have_text(["Edit", "Reject"])
    await expect(page.get_by_role("main").get_by_role("alert")).to_have_count(0)

    await field(page, "Compact").check()
    await expect(page.get_by_role("button", expanded=False)).to_contain_text("1 vote, with yours")
    await become("uma")
    await expect(page.get_by_role("button", expanded=False)).to_contain_text("1 voteNot yours")

    await become("cy")
    await page.get_by_role("button", name="1 vote").click()
    await page.route("**/approve", lambda route: without_cookie(page, route))
    await press(page, "Approve")
    await expect(page.get_by_role("alert")).to_contain_text("your last answer or change was not sent")
    await expect(page.get_by_text("Bearer")).to_have_count(0)


async def test_nested_arguments_are_edited_in_fields_which_keep_every_digit_and_add_nothing(rig, visitors):
    rig.shop.schemas["refund"] = NESTED
    task = await rig.run([call("refund", **GIVEN), "Refunded."])
    page = await visitors.person(await rig.cockpit(), "ana", "operator", viewport=PHONE)

    await press(page, "Edit")
    await expect(field(group(page, "payee"), "d")).to_be_visible()
    await press(page, "Remove lines.1")
    await expect(field(page, "Changes")).to_have_text("lines.1sku2amount5→not set")
    await field(group(page, "lines.0"), "amount").fill("70.10")
    await press(page, "Add to lines")
    await field(group(page, "lines.3"), "sku").fill("many")
    await press(page, "Approve with changes")
    await expect(field(group(page, "lines.3"), "sku")).to_be_focused()
    await expect(group(page, "lines.3")).to_contain_text("lines.3.sku should be a whole number.")
    await expect(page.get_by_text("should be a whole number")).to_have_count(1)
    await field(group(page, "lines.3"), "sku").fill(str(10**19 + 1))
    await press(page, "Fill in address")
    await field(page, "city").fill("Oslo")
    await page.reload()
    await expect(field(page, "city")).to_have_value("Oslo")
    assert await page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    await press(page, "Edit as JSON")
    await field(page, "Arguments").fill((await field(page, "Arguments").input_value()).replace("rate", "fee"))
    await press(page, "Edit as fields")
    await field(page, "fee").fill("2.5")
    await press(page, "Approve with changes")

    await task.completes()
    await expect(card(page, task)).to_contain_text("Approved by ana")
    [sent] = rig.shop.arguments("refund")
    lines = [{"sku": 2**63 + 1, "amount": "70.10"}, GIVEN["lines"][2], {"sku": 10**19 + 1}]
    assert sent == GIVEN | {"lines": lines, "address": {"city": "Oslo"}, "extra": {"fee": 2.5}}
    assert (type(sent["lines"][1]["amount"]), "Oslo" in await stored(page)) == (float, False)


async def test_a_draft_outlives_a_filter_back_and_a_sign_in_but_not_its_arguments_or_its_writer(rig, visitors):
    task = await rig.run([REFUND], approval={"quorum": 2})
    page = await visitors.person(await rig.cockpit(), "ana", "operator")
    await press(page, "Edit")
    await field(page, "amount").fill("30")

    await field(page, "Kind").select_option("approval")
    await expect(card(page, task)).to_contain_text("Your draft is restored")
    await page.get_by_role("link", name="New task").click()
    await field(page, "Goal").fill("Call Ms Okafor")
    await page.go_back()
    await expect(field(page, "amount")).to_have_value("30")
    await rig.client.tokens.revoke("ana")
    await refresh(page)
    await sign_in(rig, page, "ana")
    await expect(field(page, "Changes")).to_have_text("amount80→30")

    await page.go_forward()
    await expect(field(page, "Goal")).to_have_value("Call Ms Okafor")
    await task.approve((await task.pending("approval")).id, by="bob", arguments={"order_id": "8", "amount": 900})
    await task.until(lambda task: task.pending and task.pending[0].edit)
    await page.go_back()
    await press(page, "Edit")
    await expect(field(page, "amount")).to_have_value("900")

    await rig.client.tokens.revoke("ana")
    await refresh(page)
    await sign_in(rig, page, "carol")
    await press(page, "Reject")
    await field(page, "Why not?").fill("Mr Lund lied")
    assert ("Okafor" in await stored(page), "Lund" in await stored(page)) == (False, True)
    await press(page, "Sign out")
    await field(page, "Token").wait_for()
    assert await stored(page) == "{}"


async def test_a_handover_shows_what_was_replied_what_got_through_and_what_is_queued(rig, visitors, monkeypatch):
    rig.model.script = [call("escalate", reason="Not covered"), "Done."]
    await rig.worker(rig.agent())
    task, other = await rig.start(), await rig.start()
    await asyncio.gather(task.pending("handover"), other.pending("handover"))
    await task.reply("We are **on it**", by="bob")
    await task.message("Any news?", by="uma")
    page = await visitors.person(await rig.cockpit(), "ana", "operator")

    await expect(field(card(page, task), "Replies").get_by_role("listitem")).to_have_text(
        ["Sent to the user by bob, just nowWe are on it", "1 message since the last reply."]
    )

    await page.route("**/inbox*", lambda route: route.abort())
    await lose_response(page, "finish")
    await press(card(page, other), "Finish")
    await press(page, "Finish task")
    await expect(card(page, other).get_by_role("alert")).to_contain_text("This may or may not have been done.")
    await page.unroute("**/inbox*")
    await refresh(page)
    await expect(card(page, other)).to_contain_text("The task has moved on: CompletedFinished by ana.")
    await expect(page.get_by_role("main").get_by_role("alert")).to_have_count(0)

    await rig.stop_worker()
    queue_at_once(monkeypatch)
    await press(card(page, task), "Resume")
    await press(page, "Resume task")
    await expect(card(page, task)).to_contain_text("Your resume was queued")
    await page.reload()
    await expect(card(page, task)).to_contain_text("Your resume was queued just now")


async def test_errors_are_in_the_pages_words_and_the_last_admin_is_warned(rig, visitors):
    page = await visitors.person(await rig.cockpit(), "ana", "admin", at="tokens")
    alert = page.get_by_role("dialog").get_by_role("alert")

    await press(page, "New token")
    await field(page, "Name").fill("bob")
    await field(page, "Expires after").fill("soon")
    await press(page, "Create token")
    await expect(alert).to_contain_text("“Expires after” should be")
    await expect(alert).not_to_contain_text("Expected an object")
    await expect(field(page, "Expires after")).to_be_focused()
    down = {"detail": "Postgres at db:5432 refused the connection."}
    await page.route("**/tokens", lambda route: route.fulfill(status=503, json=down), times=1)
    await press(page, "Create token")
    await expect(alert).to_contain_text("The cockpit cannot reach a server that it needs.")
    assert "db:5432" not in await alert.inner_text()
    await alert.get_by_text("Details").click()
    assert "db:5432" in await alert.inner_text()
    await page.keyboard.press("Escape")

    await press(page, "Revoke…")
    await press(page, "Revoke")
    await expect(alert).to_contain_text("Nothing is revoked yet")
    assert len(await rig.client.tokens.list()) == 1
    await press(page, "Revoke anyway")
    await expect(field(page, "Token")).to_be_visible()
