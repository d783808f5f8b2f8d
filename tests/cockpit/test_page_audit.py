"""The audit log on the page."""

import re

import pytest
from playwright.async_api import expect

from harness.audit import PUBLIC, signing
from harness.browser import PHONE, field, refresh
from harness.rig import REFUND
from stewardry.audit import exports
from stewardry.records.audit import Action
from stewardry.records.principals import Principal

pytestmark = pytest.mark.slow


async def test_an_admin_sees_who_really_voted_and_how_far_the_checkpoint_reaches_and_exports_the_log(rig, visitors):
    task = await rig.run([REFUND, "Done."], approval={"quorum": 2})
    cockpit, item = await rig.cockpit(), (await task.pending("approval")).id
    root = rig.client.acting_as(Principal(name="root", roles=["admin"], via="oidc"))
    ana = cockpit.caller(await root.tokens.create("ana", ["operator"]))
    await ana.do(f"/tasks/{task.id}/approve", id=item, note="<b>Fine</b>")
    await task.approve(item, by="bo")
    await task.completes()
    page = await visitors.person(cockpit, "di", "admin", at="audit")
    rows = page.get_by_role("table", name="Audit log").locator("tbody tr")

    await expect(rows.filter(has_text="Voted")).to_contain_text(re.compile("<b>Fine</b>.*ana.*Token.*Made by root"))
    await expect(rows.filter(has_text="Approved")).to_contain_text("bo Only claimed")
    await expect(page.get_by_text("No checkpoint has been taken yet.")).to_be_visible()
    await expect(page.get_by_role("link", name="Export")).to_be_hidden()
    offered = await field(page, "Action").locator("option").evaluate_all("all => all.map((each) => each.value)")
    assert set(offered) == {"", *Action.__args__}

    count = (await signing(rig).audit.checkpoint()).number
    await refresh(page)
    await expect(page.get_by_text(f"covers {count} of {count} entries. It is signed")).to_be_visible()
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Export").click()
    assert exports.verify(await (await download.value).path(), [PUBLIC]).problems == []

    await page.set_viewport_size(PHONE)
    await field(page, "Search").fill("root")
    await expect(rows).to_have_count(2)
    await field(page, "Action").select_option("voted")
    await expect(rows).to_have_count(1)
    assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
